"""The docs' examples, run as written against a real server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import servers
from tiltcert.core import errors

ROOT = Path(__file__).parents[2]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_examples_run():
    (curl,) = (block for block in blocks("README.md", "sh") if "curl" in block)
    pages = {
        "README.md": "['c",
        "docs/lims.md": "True",
        "docs/other-models.md": "'certified'",
        "docs/python.md": "hits_at_least",
    }
    with servers.tiltcert() as server:
        environment = os.environ | {
            "TILTCERT_URL": server.url,
            "TILTCERT_API_KEY": server.key,
            "TILTCERT_HOME": str(server.home),
        }
        environment["PATH"] = PATH

        def output(*command):
            done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        assert output("bash", "-c", curl).count(",true,") > 30
        for page, expected in pages.items():
            (script,) = blocks(page, "python")
            assert expected in output(sys.executable, "-c", script)


@pytest.mark.parametrize("page", ["README.md", "docs/plates.md", "docs/protein.md", "docs/molecules.md"])
def test_the_commands_run_as_written_with_no_server(page, data, tmp_path):
    for source in (ROOT / "models", *data.glob("*.csv.gz")):
        (tmp_path / source.name).symlink_to(source)
    script = "".join(block for block in blocks(page, "sh") if "curl" not in block)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TILTCERT_")}
    environment |= {"TILTCERT_HOME": str(tmp_path / "home"), "PATH": PATH}
    command = ["bash", "-ec", re.sub(r"(?m)^pip install .*", "", script)]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Make these 96: at least" in done.stdout


def test_links_lead_somewhere_and_every_error_code_is_documented():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                assert anchor in [
                    title.lower().replace(" ", "-").replace("/", "")
                    for title in re.findall(r"^#+ (.*)", linked.read_text(), re.M)
                ]
    guide = (ROOT / "docs/api.md").read_text()
    assert [code for code, status in errors.STATUS.items() if status != 500 and f"`{code}`" not in guide] == []

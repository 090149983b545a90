"""A kind of answer is one module, and its entry in the list of kinds."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import Lab

ROOT = Path(__file__).parents[2]
RANKS = """
from pydantic import Field

from tiltcert.answers.answer import Answer, Findings


class Ranks(Answer):
    ranks_from: int | None = Field(None, description="Numbers the candidates, best first.")

    name = "ranks"
    depends_on_batch = True
    columns = {"rank": int}

    def is_asked(self):
        return self.ranks_from is not None

    def find(self, case):
        return Findings({"rank": self.ranks_from + (-case.candidates.mu).argsort().argsort()})

    def promise(self, goal, method):
        return "none."
"""


def test_an_answer_with_an_option_and_an_integer_column_reaches_the_commands_and_verifies(tmp_path):
    for folder in ("app", "migrations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    answers = tmp_path / "app/tiltcert/answers"
    (answers / "ranks.py").write_text(RANKS)
    with (answers / "__init__.py").open("a") as kinds:
        kinds.write("from tiltcert.answers.ranks import Ranks; KINDS += (Ranks,)")
    lab = Lab()
    lab.calibration.to_csv(tmp_path / "calibration")
    lab.candidates.to_csv(tmp_path / "candidates")

    def run(*arguments):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TILTCERT_")}
        environment |= {"PYTHONPATH": "app", "TILTCERT_HOME": "home"}
        program = [sys.executable, "-m", "tiltcert", *arguments]
        return subprocess.run(program, env=environment, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    tables = ["--calibration=calibration", "--candidates=candidates", "--features=a,b", "--held-out"]
    run("certify", *tables, "--response", lab.response, "--threshold=50", "--ranks-from=1", "--out=c.json")
    certificate = json.loads((tmp_path / "c.json").read_text())
    best = max(certificate["results"], key=lambda row: row["mu"])
    assert (certificate["ranks_from"], repr(best["rank"])) == (1, "1")
    (tmp_path / "key.pem").write_bytes(run("keys", "public"))
    assert b"Verified" in run("verify", "c.json", "--public-key=key.pem")
    assert b"80 results" in run("replay", certificate["id"])

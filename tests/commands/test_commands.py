import re
import socket
import subprocess
import sys

import numpy as np
import pandas as pd

from benchmarks.servers import free_port
from tests.service.test_design_problems import FEATURES, LIBRARY
from tests.support import Lab, command


def test_the_demo_shows_the_surrogate_going_wrong_and_certification_not(tmp_path):
    output = command("demo", home=tmp_path / "unused", database_url="postgresql://127.0.0.1:1/unused").stdout
    assert "simulated" in output
    floor, hits = map(int, re.search(r"Fill 96 wells +at least (\d+) hits +96 +(\d+)", output).groups())
    assert f"Make these 96: at least {floor}" in output
    assert 60 < floor <= hits
    (naive, naive_hits), (made, hits) = (
        map(int, re.search(rf"{rule} .* (\d+) +(\d+) *\n", output).groups()) for rule in ("its word", "the certified")
    )
    assert naive_hits / naive < 0.75
    assert made > 30
    assert hits / made > 0.9
    assert not (tmp_path / "unused").exists()


def test_help_and_the_client_import_nothing_heavy():
    script = "import sys, tiltcert.cli; from tiltcert import Client; print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "httpx" in loaded
    assert not loaded & {"numpy", "pandas", "pyarrow", "sklearn", "fastapi", "sqlalchemy", "pydantic"}


def test_from_the_superconductor_history_to_certified_compounds_in_three_commands(data, tmp_path):
    here = {"cwd": tmp_path, "home": tmp_path / "home"}
    command(
        "split", data / "superconductivity.csv.gz", "--out", "parts", "--group", "material", "--candidates", 0.1, **here
    )
    command("train", "parts/training.csv", "--response", "critical_temp", "--out", "model.joblib", **here)
    files = [f"--{part}=parts/{part}.csv" for part in ("training", "calibration", "candidates")]
    certify = ["certify", "--surrogate", "model.joblib", *files, "--response", "critical_temp"]
    first = command(*certify, "--threshold", 77, "--out", "certified.csv", **here)
    assert "TILTCERT_URL is not set" in first.stderr

    parts = {path.stem: pd.read_csv(path) for path in (tmp_path / "parts").iterdir()}
    assert sum(map(len, parts.values())) == 21_263
    assert not set(parts["training"]["material"]) & set(parts["calibration"]["material"])
    results = pd.read_csv(tmp_path / "certified.csv").merge(parts["candidates"], on="id")
    assert results["certified"].sum() > 50
    covered = ~(results["critical_temp"] < results["lower_bound"])
    assert covered.mean() > 0.875
    assert (results["critical_temp"][results["certified"]] < 77).mean() < 0.1
    assert results["lower_bound"].notna().mean() > 0.99

    again = command(*certify, "--threshold", 200, expect=3, **here)
    assert "The threshold is the cause" in again.stdout
    assert re.findall(r"study-\w+", again.stdout) == re.findall(r"study-\w+", first.stdout)


def test_the_moonshot_export_goes_in_as_it_is(data, tmp_path, sqlite_server):
    export, column = data / "lab_exports/moonshot_weizmann_HTS_128_mol_DR.csv", 11
    table = pd.read_csv(export)
    molecules = table.drop_duplicates("Molecule Name")
    # A stand-in model: more inhibition in the screen predicts a lower IC50.
    designs = pd.DataFrame({"id": molecules["Molecule Name"], "mu": 8 - molecules.iloc[:, 8].fillna(0) / 15})
    designs.to_csv(tmp_path / "designs.csv", index=False)
    arguments = [
        *("certify", "--calibration", "designs.csv", "--candidates", "designs.csv", "--features", "", "--held-out"),
        *("--responses", export, "--response", "IC50", "--goal", "minimize", "--threshold", 10, "--alpha", 0.25),
        *("--column", table.columns[column], "--responses-id-column", "Molecule Name", "--out", "out.csv"),
    ]
    remote = {"cwd": tmp_path, "url": sqlite_server.url, "api_key": sqlite_server.key}
    for flag, value in (("--no-value", "(IC50 could not be calculated)"), ("--replicates", "mean")):
        assert flag in command(*arguments, expect=1, **remote).stderr
        arguments += [flag, value]
    command(*arguments, **remote)
    assert 0 < pd.read_csv(tmp_path / "out.csv")["upper_bound"].dropna().max() < 29.9


def test_split_and_train_take_a_european_spreadsheet_with_text(tmp_path, sqlite_server):
    lab = Lab(calibration=600)
    history = lab.calibration.drop(columns=["mu", "id"]).assign(
        salt=["NaCl", "KCl", None] * 200, label=[f"lot {row}" for row in range(600)]
    )
    (tmp_path / "history.csv").write_text(
        "Runs\n\n" + history.to_csv(sep=";", decimal=",", index=False), encoding="cp1252"
    )
    here = {"cwd": tmp_path, "url": sqlite_server.url, "api_key": sqlite_server.key}
    command("split", "history.csv", "--out", ".", "--candidates", 0.1, **here)
    assert "overwritten" in command("split", "history.csv", "--out", ".", "--seed", 1, expect=2, **here).stderr
    trained = command("train", "training.csv", "--response", lab.response, "--out", "m.joblib", **here).stdout
    assert "3 features: 'a', 'b', 'salt'" in trained
    files = [f"--{part}={part}.csv" for part in ("training", "validation", "calibration", "candidates")]
    assert (
        "are certified"
        in command(
            "certify", "--surrogate=m.joblib", *files, "--response", lab.response, "--threshold", 45, **here
        ).stdout
    )


def test_ids_stay_text_in_the_terminal(tmp_path, sqlite_server):
    lab = Lab(candidates=12)
    lab.candidates.loc[:1, "id"] = ["\x1b[2Jwiped", "[bold]loud[/]"]
    for name in ("calibration", "candidates"):
        getattr(lab, name).to_csv(tmp_path / name, index=False)
    arguments = [
        "--calibration=calibration",
        "--candidates=candidates",
        "--features=a,b",
        "--held-out",
        "--threshold=0",
        "--unit=[/]",
    ]
    output = command(
        "certify",
        *arguments,
        "--response",
        lab.response,
        cwd=tmp_path,
        url=sqlite_server.url,
        api_key=sqlite_server.key,
    ).stdout
    assert "\x1b" not in output
    assert all(text in output for text in (r"\x1b[2Jwiped", "[bold]loud[/]", "Prediction ([/])"))


def test_a_named_server_that_is_down_is_a_failure_and_not_a_local_run(tmp_path):
    assert (
        "unreachable" in command("keys", "list", url=f"http://127.0.0.1:{free_port()}", home=tmp_path, expect=1).stderr
    )
    assert not list(tmp_path.iterdir())


def test_design_sweeps_proposes_and_reports(tmp_path):
    rows = np.random.default_rng(0).integers(32, size=60)
    LIBRARY.to_csv(tmp_path / "library.csv", index=False)
    LIBRARY.iloc[rows].assign(y=LIBRARY[FEATURES].sum(axis=1).iloc[rows] + np.sin(np.arange(60))).to_csv(
        tmp_path / "measured.csv"
    )
    arguments = [
        "--library=library.csv",
        "--measurements=measured.csv",
        "--response=y",
        "--features=?",
        "--penalty=1",
        "--threshold=0",
    ]
    asked = ["--tradeoff=0,0.5", "--inverse-temperature=0.5", "--seed=0", "--out=c.json", "--report=r.html"]
    done = command("design", *arguments, *asked, cwd=tmp_path, home=tmp_path / "home")
    assert all(text in done.stdout for text in ("Median width", "Confidence set", "are certified"))
    assert "100%" in done.stderr
    assert "plot-tradeoff" in (tmp_path / "r.html").read_text()
    (tmp_path / "key.pem").write_text(command("keys", "public", home=tmp_path / "home").stdout)
    command("verify", "c.json", "--public-key", "key.pem", cwd=tmp_path)


def test_mistakes_are_caught_before_anything_is_made(tmp_path):
    (tmp_path / "t.csv").write_text("id,mu\n")
    here = {"cwd": tmp_path, "home": tmp_path / "typo"}
    certify = ["certify", "--calibration=t.csv", "--candidates=t.csv", "--response=y", "--threshold=1", "--held-out"]
    assert "give 0.1" in command(*certify, "--fdr=10", expect=2, **here).stderr
    assert ".csv or .json" in command(*certify, "--out=results.xlsx", expect=2, **here).stderr
    assert "no database" in command("keys", "public", expect=1, **here).stderr
    assert not (tmp_path / "typo").exists()


def test_a_busy_port_is_a_failure(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in command("serve", "--port", taken.getsockname()[1], home=tmp_path, expect=1).stderr

"""`tiltcert demo`."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory

from tiltcert.cli import flags, results, terminal
from tiltcert.client import Certificate, Client
from tiltcert.core import paths

_THRESHOLD = 60.0


def demo(report: flags.Report = None) -> None:
    """Certify a simulated campaign, over HTTP, on a throwaway server."""
    example = paths.bundled("models")
    terminal.say(f"A simulated campaign: which of an optimiser's proposals will reach a yield of {_THRESHOLD:g}%?")
    with TemporaryDirectory(prefix="tiltcert-demo-") as home:
        with Client.local(home) as client:
            with terminal.steps() as on_step:
                certificate = client.run_study(
                    name="simulated-campaign",
                    response="yield",
                    unit="%",
                    threshold=_THRESHOLD,
                    fdr=0.1,
                    surrogate=example / "surrogate.joblib",
                    training=example / "training.csv",
                    calibration=example / "calibration.csv",
                    candidates=example / "candidates.csv",
                    on_step=on_step,
                )
            terminal.say()
            results.show(client, certificate)
            client.add_outcomes(certificate, example / "outcomes.csv")
            results.save(client, certificate["id"], None, report)
    _compare(certificate, example / "outcomes.csv")


def _compare(certificate: Certificate, outcomes: Path) -> None:
    with outcomes.open() as file:
        missed = {row["id"] for row in csv.DictReader(file) if float(row["yield"]) < _THRESHOLD}
    rows = certificate["results"]
    rules = {
        "Take the surrogate at its word": {row["id"] for row in rows if row["mu"] >= _THRESHOLD},
        "Make the certified": {row["id"] for row in rows if row["certified"]},
        "Make the selected (fdr 0.1)": {row["id"] for row in rows if row["selected"]},
    }
    terminal.say()
    terminal.say("The campaign is simulated, so every candidate's outcome is known:")
    table = (
        [rule, str(len(made)), str(len(made & missed)), f"{len(made & missed) / max(1, len(made)):.0%}"]
        for rule, made in rules.items()
    )
    terminal.print_table(["Rule", "Made", "Missed the threshold", "Wasted"], table, numeric=range(1, 4))

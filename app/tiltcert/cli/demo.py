"""`tiltcert demo`."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from tiltcert import paths
from tiltcert.cli import flags, results, terminal

if TYPE_CHECKING:
    from tiltcert.shapes import Certificate

_THRESHOLD = 60.0


def demo(report: flags.Report = None) -> None:
    """Certify a simulated campaign, over HTTP, on a throwaway server."""
    from tiltcert.api.server import local_server
    from tiltcert.client import Client
    from tiltcert.settings import Settings

    example = paths.bundled("models")
    terminal.say(f"A simulated campaign: which of an optimiser's proposals will reach a yield of {_THRESHOLD:g}%?")
    with TemporaryDirectory(prefix="tiltcert-demo-") as home:
        # Every setting is given, so that the demo never touches a database or key that the environment names.
        settings = Settings(home=Path(home), database_url=None, admin_key=None, signing_key_file=None)
        with (
            local_server(settings) as url,
            Client(url, paths.admin_key_file(settings.home).read_text()) as client,
        ):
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


def _compare(certificate: "Certificate", outcomes: Path) -> None:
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

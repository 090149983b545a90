"""`tiltcert demo`."""

import csv
from tempfile import TemporaryDirectory

from tiltcert.cli import flags, results, terminal
from tiltcert.client import Client
from tiltcert.core import paths
from tiltcert.core.text import TextTable
from tiltcert.schema.files import FileOptions

_THRESHOLD = 60.0
_WELLS = 96


def demo(order: flags.Order = None, report: flags.Report = None) -> None:
    """Fill a plate in a simulated campaign, over HTTP, on a throwaway server."""
    example = paths.bundled("models")
    tables = {role: example / f"{role}.csv" for role in ("training", "calibration", "candidates")}
    terminal.say(
        f"A simulated campaign. I have {_WELLS} wells: which designs, and how many will yield {_THRESHOLD:g}%?"
    )
    with TemporaryDirectory(prefix="tiltcert-demo-") as home, Client.local(home) as client:
        with terminal.steps() as on_step:
            plate = client.run_study(
                name="simulated-campaign",
                response="yield",
                unit="%",
                threshold=_THRESHOLD,
                wells=_WELLS,
                surrogate=example / "surrogate.joblib",
                on_step=on_step,
                **tables,  # type: ignore[arg-type]
            )
        terminal.say()
        results.show(client, plate)
        client.add_outcomes(plate, example / "outcomes.csv")
        results.Files(order, None, report).save(
            client, plate["id"], results.rows_of(tables["candidates"], "id", FileOptions())
        )
        rows = client.certify(plate["study"], _THRESHOLD, fdr=0.1)["results"]

    with (example / "outcomes.csv").open() as file:
        hits = {row["id"] for row in csv.DictReader(file) if float(row["yield"]) >= _THRESHOLD}
    lists = [
        (
            f"Fill {_WELLS} wells",
            f"at least {plate['plate']['hits_at_least']} hits",
            [row for row in plate["results"] if row["in_plate"]],
        ),
        ("Make the selected (fdr 0.1)", "90% hits, on average", [row for row in rows if row["selected"]]),
        ("Make the certified", "90% hits, on average", [row for row in rows if row["certified"]]),
        ("Take the surrogate at its word", "nothing", [row for row in rows if row["mu"] >= _THRESHOLD]),
    ]
    terminal.say()
    terminal.say("The campaign is simulated, so every candidate's outcome is known:")
    table = [
        [rule, promise, str(len(made)), str(sum(row["id"] in hits for row in made))] for rule, promise, made in lists
    ]
    terminal.print_table(TextTable(["Rule", "Promised", "Made", "Hits"], table, range(2, 4)))

"""A certificate in the terminal, and in files."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from tiltcert.cli import flags, terminal
from tiltcert.reports import wording

if TYPE_CHECKING:
    from tiltcert.client import Certificate, Client

_ROWS_SHOWN = 15


def show(client: "Client", certificate: "Certificate") -> None:
    terminal.say(wording.verdict(certificate))
    for warning in wording.warnings(certificate):
        terminal.say(f"Warning: {warning}")
    header, rows = wording.candidate_table(certificate, certificate["results"], _ROWS_SHOWN)
    terminal.print_table(header, rows, numeric=range(1, 4))
    if (hidden := len(certificate["results"]) - len(rows)) > 0:
        terminal.say(f"… and {hidden:,} more, which --out FILE.csv saves.")
    if remark := wording.which_to_order(certificate["results"]):
        terminal.say(remark)
    if not certificate["summary"]["certified"] and certificate["threshold"] is not None:
        advice = client.advice(certificate)
        terminal.say(" ".join(advice["explanation"]))
        if misses := advice["nearest_misses"]:
            nearest = ([miss["id"], wording.number(miss["mu"]), f"{miss['alpha']:g}"] for miss in misses)
            terminal.print_table(["Nearest miss", "Prediction", "Would pass at α"], nearest, numeric=range(1, 3))
    terminal.say()
    terminal.say(certificate["guarantee"])
    subject = certificate["name"] or certificate.get("study") or certificate["design_problem"]
    terminal.say(f"Certificate {certificate['id']}, of {subject}.")


def save(client: "Client", id: str, out: list[Path] | None, report: Path | None) -> None:
    for path in out or ():
        path.write_bytes(client.export(id, "json" if path.suffix.lower() == ".json" else "csv"))
        terminal.note(f"Wrote {path}")
    if report:
        report.write_bytes(client.export(id, "html"))
        terminal.note(f"Wrote {report}")


def exit_with(certificate: "Certificate") -> typer.Exit:
    summary = certificate["summary"]
    found = summary["certified"] or summary.get("selected") or certificate["threshold"] is None
    return typer.Exit(0 if found else flags.NOTHING_CERTIFIED)

"""`tiltcert export`."""

from pathlib import Path
from typing import Annotated

import typer

from tiltcert.cli import connection, flags, results, terminal
from tiltcert.schema.files import FileOptions


def export(
    certificate: Annotated[str, typer.Argument(help="A certificate's id.")],
    order: flags.Order = None,
    candidates: Annotated[Path | None, flags.file("Your table of the designs, whose columns join the order.")] = None,
    out: flags.Out = None,
    report: flags.Report = None,
) -> None:
    """Show an earlier certificate, or save it as CSV, JSON or a report."""
    files = results.Files(order, out, report)
    files.refuse_to_overwrite(candidates)
    with connection.client() as client:
        status = client.status(certificate)
        if status["status"] != "current":
            terminal.say(f"Warning: this certificate is {status['status']}. {status['reason']}")
        own_rows = None
        if candidates:
            issued = client.certificate(certificate)
            subject = (
                client.study(issued["study"]) if "study" in issued else client.design_problem(issued["design_problem"])
            )
            own_rows = results.rows_of(candidates, subject["id_column"], FileOptions())
        files.save(client, certificate, own_rows)
        if not (order or out or report or status["status"] == "withdrawn"):
            results.show(client, client.certificate(certificate))

"""`tiltcert export`."""

from typing import Annotated

import typer

from tiltcert.cli import connection, flags, results


def export(
    certificate: Annotated[str, typer.Argument(help="A certificate's id.")],
    out: flags.Out = None,
    report: flags.Report = None,
) -> None:
    """Show an earlier certificate, or save it as CSV, JSON or a report."""
    with connection.client() as client:
        results.save(client, certificate, out, report)
        if not out and not report:
            results.show(client, client.certificate(certificate))

"""`tiltcert correct`."""

from typing import Annotated

import typer

from tiltcert.cli import connection, terminal


def correct(
    study: Annotated[str, typer.Argument(help="Its name or id.")],
    id: Annotated[str, typer.Argument(help="The design's id.")],
    value: Annotated[str, typer.Option(help="The right value, which may be censored, as in '<5'.")],
    reason: Annotated[str, typer.Option(help="Why, for the audit trail.")],
    response: Annotated[str | None, typer.Option(help="Needed only where there are several targets.")] = None,
) -> None:
    """Replace a response that was recorded wrongly. The old value stays on record."""
    with connection.client() as client:
        corrected = client.correct(study, id, value, reason, response=response)
    terminal.say(f"The study is at revision {corrected['revision']}. Ask again before you order.")

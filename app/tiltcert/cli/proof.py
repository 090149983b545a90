"""`tiltcert verify`, `audit` and `replay`."""

from pathlib import Path
from typing import Annotated

import typer

from tiltcert.cli import connection, flags, terminal

audit = typer.Typer(help="The audit trail.", no_args_is_help=True)


def verify(
    certificate: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A certificate, as JSON.")],
    public_key: Annotated[Path, flags.file("The PEM from GET /public-key.")],
) -> None:
    """Check a certificate offline. Exits with 0 only if it is untouched."""
    from tiltcert.receipts import signatures

    receipt = signatures.verify(certificate.read_bytes(), signatures.load_public_key(public_key.read_bytes()))
    terminal.say(f"Verified: untouched, signed by {receipt.key_id} as event {receipt.sequence:,} of its trail.")


@audit.command("verify")
def verify_trail(
    export: Annotated[
        Path | None,
        typer.Argument(exists=True, dir_okay=False, help="From GET /audit/export. By default, the database."),
    ] = None,
    against: Annotated[
        list[Path] | None, flags.file("A kept certificate or receipt, which shows a cut-off trail. Repeatable.")
    ] = None,
) -> None:
    """Check the trail and, in a database, everything stored. Exits with 0 only if all of it is intact."""
    kept = [path.read_bytes() for path in against or ()]
    if export:
        from tiltcert.receipts.chain import verify_export

        with export.open("rb") as lines:
            events = verify_export(lines, kept)
    else:
        from tiltcert.store.verification import verify_database

        with connection.store() as store, terminal.progress_bar("Verifying") as progress:
            events = verify_database(store.engine, kept, progress)
    terminal.say(f"Verified: {events:,} events are intact{'' if export else ', with every stored record'}.")
    if not kept:
        terminal.say("A trail that was cut off or rolled back shows only --against a certificate kept elsewhere.")


@audit.command()
def receipt() -> None:
    """Print a signed receipt for everything done so far. Keep one after a revocation or a withdrawal."""
    with connection.client() as client:
        print(client.trail_receipt().decode())


def replay(certificate: Annotated[str, typer.Argument(help="A certificate's id.")]) -> None:
    """Recompute a certificate from what the database holds. Exits with 0 only if it comes out the same."""
    from tiltcert.follow_up import lookup, replay

    with connection.store() as store:
        results = replay.replay(lookup.look_up(store, certificate))
    terminal.say(f"Replayed: all {results:,} results match the certificate.")

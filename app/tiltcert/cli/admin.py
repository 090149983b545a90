"""`tiltcert serve`, `backup` and `keys`."""

import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from tiltcert.cli import connection, terminal
from tiltcert.core import paths
from tiltcert.core.errors import TiltcertError
from tiltcert.core.text import TextTable

keys = typer.Typer(help="API keys, and the key that signs receipts.", no_args_is_help=True)


def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes. Each uses about one core.")] = 1,
) -> None:
    """Migrate the database, and serve."""
    from tiltcert.api import server

    with connection.reachable_database():
        try:
            server.serve(host, port, workers)
        except SystemExit as stopped:
            if stopped.code:  # uvicorn's own status would read as "nothing certified"
                raise TiltcertError("misconfigured", f"The server did not start. Is port {port} in use?") from None


def backup(folder: Annotated[Path, typer.Argument(file_okay=False, help="A new folder.")]) -> None:
    """Copy a SQLite home and its keys, consistently, even while it is in use."""
    from tiltcert.store.backup import back_up

    with connection.store() as store:
        back_up(store, folder)
    terminal.say(f"Backed up. To restore, start the service with TILTCERT_HOME={folder}")


@keys.command()
def first() -> None:
    """Print the admin key that was made on the first start."""
    with connection.store() as store:
        secret = paths.admin_key(store.settings.home)
        if not (secret and store.keys.check(secret)):
            why = "The home folder holds no admin key that is still valid. Make one with `tiltcert keys recover`."
            raise TiltcertError("not-found", why)
    print(secret)


@keys.command()
def recover() -> None:
    """Make a new admin key without an old one. It needs the database and the signing key."""
    with connection.store() as store:
        store.signer.reload()
        print(store.keys.recover_admin(store.settings.home, _actor()))


@keys.command()
def create(
    name: str,
    role: Annotated[str, typer.Option(help="reader, lims, scientist or admin.")],
    days: Annotated[float | None, typer.Option(help="It expires after this long. By default, never.")] = None,
) -> None:
    """Make an API key. It is printed once."""
    with connection.client() as client:
        print(client.create_key(name, role, days=days)["key"])


@keys.command("list")
def list_keys() -> None:
    """List the API keys."""
    with connection.client() as client:
        listed = client.keys()
        fields = ("id", "name", "role", "prefix", "created_at", "expires_at", "revoked_at")
        terminal.print_table(
            TextTable(list(fields), [[str(key.get(field) or "") for field in fields] for key in listed])
        )


@keys.command()
def revoke(id: str) -> None:
    """Revoke an API key, by its id."""
    with connection.client() as client:
        client.revoke_key(id)
    terminal.say(f"Revoked {id}. So that a restore cannot undo it unseen, keep the output of `tiltcert audit receipt`.")


@keys.command()
def public(
    id: Annotated[str | None, typer.Argument(help="A receipt's key_id. By default, the current key.")] = None,
) -> None:
    """Print the PEM that verifies receipts."""
    with connection.client() as client:
        sys.stdout.write(client.public_key(id).decode())


@keys.command()
def rotate(
    from_file: Annotated[
        bool, typer.Option("--from-file", help="Use the key now in the signing key file, not a new one.")
    ] = False,
    lost: Annotated[bool, typer.Option("--lost", help="The current key is lost for good.")] = False,
) -> None:
    """Sign with a new key from now on. Run it where the database and the key file are. Old receipts still verify."""
    with connection.store() as store:
        key_id = store.signer.adopt_file(_actor()) if from_file else store.signer.rotate(_actor(), is_lost=lost)
    terminal.say(
        f"Receipts are now signed by {key_id}. Back up {store.settings.signing_key_path}, and give it to any replica."
    )


def _actor() -> str:
    return f"{getpass.getuser()} (command line)"

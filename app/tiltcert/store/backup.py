"""A consistent copy of a SQLite home, taken while it is in use."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tiltcert.core import paths
from tiltcert.core.errors import TiltcertError
from tiltcert.core.settings import Settings
from tiltcert.store import Store, home
from tiltcert.store.files import write_private


def back_up(store: Store, folder: Path) -> None:
    """Makes `folder` a home that a server can start from."""
    settings = store.settings
    if settings.database_url:
        raise TiltcertError("misconfigured", "Back Postgres up with pg_dump, and copy the signing key beside it.")
    if folder.exists() and any(folder.iterdir()):
        raise TiltcertError("misconfigured", f"{folder} is not empty. Name a new folder.")
    signing_key = store.signer.current_file().read_bytes()
    copy = Settings.of_folder(folder)
    write_private(copy.sqlite_file, b"")
    with (
        closing(sqlite3.connect(settings.sqlite_file)) as live,
        closing(sqlite3.connect(copy.sqlite_file)) as target,
    ):
        live.backup(target)
    write_private(copy.signing_key_path, signing_key)
    for file_in in (paths.admin_key_file, home.note_file):
        if file_in(settings.home).exists():
            write_private(file_in(folder), file_in(settings.home).read_bytes())

"""A consistent copy of a SQLite home, taken while it is in use."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tiltcert.core import paths
from tiltcert.core.errors import TiltcertError
from tiltcert.core.settings import Settings
from tiltcert.store.files import write_private


def back_up(settings: Settings, folder: Path) -> None:
    """Makes `folder` a home that a server can start from."""
    if settings.database_url:
        raise TiltcertError("misconfigured", "Back Postgres up with pg_dump, and copy the signing key beside it.")
    if not settings.sqlite_file.exists():
        raise TiltcertError("misconfigured", f"There is no database in {settings.home}. Set TILTCERT_HOME.")
    if folder.exists() and any(folder.iterdir()):
        raise TiltcertError("misconfigured", f"{folder} is not empty. Name a new folder.")
    copy = Settings(home=folder, signing_key_file=None)
    write_private(copy.sqlite_file, b"")
    with (
        closing(sqlite3.connect(settings.sqlite_file)) as live,
        closing(sqlite3.connect(copy.sqlite_file)) as target,
    ):
        live.backup(target)
    admin_keys = [paths.admin_key_file(home) for home in (settings.home, copy.home)]
    for source, destination in ((settings.signing_key_path, copy.signing_key_path), admin_keys):
        if source.exists():
            write_private(destination, source.read_bytes())

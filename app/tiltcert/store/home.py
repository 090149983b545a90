"""A home belongs to one database. Its keys must not start, or vouch for, another."""

from contextlib import suppress
from pathlib import Path

from tiltcert.core import paths
from tiltcert.core.errors import TiltcertError
from tiltcert.core.settings import Settings
from tiltcert.store.files import write_private


def note_file(home: Path) -> Path:
    return home / "database.txt"


def require_own(settings: Settings, first_event: str | None) -> None:
    """A trail is known by the hash of its first event, which a restore keeps. None means an empty database."""
    note = note_file(settings.home)
    admin_key = paths.admin_key_file(settings.home)
    if note.exists():
        kind, _, noted = note.read_text().strip().partition(" ")
        if noted == first_event:
            return
    elif first_event or not admin_key.exists():
        return
    else:
        kind = "existing"
    raise TiltcertError(
        "misconfigured",
        f"The keys in {settings.home} belong to another {kind} database. Set TILTCERT_DATABASE_URL as the service has "
        f"it, or TILTCERT_URL to reach the service. For a new database, name a new TILTCERT_HOME.",
    )


def bind(settings: Settings, first_event: str) -> None:
    if not note_file(settings.home).exists():
        with suppress(OSError):  # a home that cannot be written cannot hold a stray database either
            kind = "Postgres" if settings.database_url else "SQLite"
            write_private(note_file(settings.home), f"{kind} {first_event}\n".encode())

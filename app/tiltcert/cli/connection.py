"""Where a command does its work."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from tiltcert.cli import terminal
from tiltcert.core.errors import TiltcertError

if TYPE_CHECKING:
    from tiltcert.client import Client
    from tiltcert.core.settings import Settings
    from tiltcert.store import Store


@contextmanager
def client(*, may_start_home: bool = False) -> Iterator["Client"]:
    """Of the server at TILTCERT_URL, or else of one that runs in the home folder for the length of the command."""
    from tiltcert.client import Client

    with ExitStack() as stack:
        if not os.environ.get("TILTCERT_URL"):
            from tiltcert.core.settings import Settings

            settings = Settings()
            if not may_start_home:
                _require_database(settings)
            place = "the database at TILTCERT_DATABASE_URL" if settings.database_url else settings.home
            terminal.note(f"TILTCERT_URL is not set, so this works in {place}")
            stack.enter_context(reachable_database())
        yield stack.enter_context(Client.configured())


@contextmanager
def store() -> Iterator["Store"]:
    """The configured database as it stands: it is neither made nor migrated, and no signing key is needed."""
    import sqlalchemy as sa

    from tiltcert.core.settings import Settings
    from tiltcert.store import Store

    settings = Settings()
    _require_database(settings)
    with reachable_database(), closing(Store(settings)) as opened:
        if not sa.inspect(opened.engine).has_table("head"):
            raise TiltcertError("misconfigured", "The database holds no tiltcert tables. `tiltcert serve` makes them.")
        opened.require_own_home()
        yield opened


def _require_database(settings: "Settings") -> None:
    """A mistyped home must not become a new one, with keys of its own."""
    from tiltcert.store import home

    if not settings.database_url and not settings.sqlite_file.exists():
        home.require_own(settings, None)
        why = f"There is no database in {settings.home}. Set TILTCERT_HOME, or run `tiltcert serve` to make one."
        raise TiltcertError("misconfigured", why)


@contextmanager
def reachable_database() -> Iterator[None]:
    import sqlalchemy as sa

    try:
        yield
    except (sa.exc.DatabaseError, sa.exc.TimeoutError) as error:
        cause = str(getattr(error, "orig", error)).splitlines()[0]
        raise TiltcertError("unavailable", f"The database cannot be used: {cause}") from error

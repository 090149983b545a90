"""Connecting to SQLite or Postgres, and bringing its schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import sqlalchemy as sa

from tiltcert.core import paths
from tiltcert.core.errors import TiltcertError
from tiltcert.core.settings import Settings
from tiltcert.store import home

# What a lost connection, a full disk or a lock that never came looks like.
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)

_START_UP_LOCK = 0x74696C74


def connect(settings: Settings) -> sa.Engine:
    # hide_parameters keeps responses and key hashes out of error messages, and so out of logs.
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "max_overflow": 36}
    if settings.database_url is None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise TiltcertError("misconfigured", f"SQLite 3.35 is needed, and Python has {sqlite3.sqlite_version}.")
        if not settings.sqlite_file.exists():  # opening and closing a file drops this process's locks on it
            home.require_own(settings, None)
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            settings.sqlite_file.touch(0o600)
        url = sa.URL.create("sqlite", database=str(settings.sqlite_file))
        engine = sa.create_engine(url, connect_args={"timeout": 30}, **options)
        sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=FULL"))
        return engine
    scheme, _, address = settings.database_url.get_secret_value().partition("://")
    if scheme not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise TiltcertError(
            "misconfigured", "TILTCERT_DATABASE_URL must start with postgresql://. Unset it for SQLite."
        )
    timeouts = {"connect_timeout": 5, "tcp_user_timeout": 30_000}
    engine = sa.create_engine(f"postgresql+psycopg://{address}", connect_args=timeouts, pool_pre_ping=True, **options)
    sa.event.listen(engine, "connect", _set_up_session, insert=True)
    return engine


def _set_up_session(connection: Any, _: object) -> None:
    """Whatever the server's own defaults are. Any setting that waits for the disk is kept."""
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';"
        "SET default_transaction_isolation = 'read committed';"
        "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0"
    )
    connection.commit()


@contextmanager
def migrated(engine: sa.Engine, settings: Settings) -> Iterator[None]:
    """Migrates, and keeps other processes from starting up until the block ends."""
    from alembic import command
    from alembic.config import Config
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", str(paths.bundled("migrations")).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with _start_up_lock(engine, settings):
        with engine.begin() as connection:
            if engine.name == "sqlite":
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver would commit each CREATE alone
            if (current := MigrationContext.configure(connection).get_current_revision()) not in {
                None,
                *known,
            }:
                detail = f"The database has schema {current}, from a newer tiltcert than this one. Upgrade tiltcert."
                raise TiltcertError("misconfigured", detail)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
        yield


@contextmanager
def _start_up_lock(engine: sa.Engine, settings: Settings) -> Iterator[None]:
    if engine.name == "sqlite":
        # An empty second database is a file lock that works on every platform.
        with closing(sqlite3.connect(settings.home / "start-up.lock", timeout=600)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            yield
    else:
        with engine.begin() as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_START_UP_LOCK)))
            yield

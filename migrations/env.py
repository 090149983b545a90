"""Run by the server with its own locked connection, or by the `alembic` command with the configured database."""

from alembic import context

from tiltcert.core.settings import Settings
from tiltcert.store.database import connect
from tiltcert.store.tables import metadata


def migrate(connection):
    context.configure(connection=connection, target_metadata=metadata)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    migrate(given)
else:
    with connect(Settings()).begin() as own:
        migrate(own)

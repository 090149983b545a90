"""The audit trail, and the records and blobs that it vouches for."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SEQUENCE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    head = op.create_table(
        "head",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    op.bulk_insert(head, [{"id": 1, "sequence": 0, "hash": "0" * 64}])
    op.create_table(
        "events",
        sa.Column("sequence", SEQUENCE, primary_key=True, autoincrement=False),
        sa.Column("study", sa.Text),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_index("events_by_study", "events", ["study", "sequence"])
    op.create_table(
        "records",
        sa.Column("sequence", SEQUENCE, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("study", sa.Text),
        sa.Column("claim", sa.Text),
        sa.Column("receipt", sa.LargeBinary),
        sa.Column("document", sa.LargeBinary, nullable=False),
        sa.Column("payload", sa.LargeBinary, nullable=False),
    )
    op.create_index("records_by_version", "records", ["kind", "id", "version"], unique=True)
    op.create_index("records_by_study", "records", ["kind", "study", "sequence"])
    claimed = sa.text("claim IS NOT NULL")
    op.create_index(
        "records_by_claim", "records", ["claim"], unique=True, sqlite_where=claimed, postgresql_where=claimed
    )
    op.create_table(
        "blobs",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    _make_append_only("events", "records", "blobs")


def _make_append_only(*tables: str) -> None:
    if op.get_bind().dialect.name == "sqlite":
        for table in tables:
            for change in ("update", "delete"):
                op.execute(
                    f"CREATE TRIGGER {table}_refuse_{change} BEFORE {change} ON {table} "
                    "BEGIN SELECT RAISE(ABORT, 'the table is append-only'); END"
                )
        return
    op.execute(
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE EXCEPTION 'the table is append-only'; END $$"
    )
    for table in tables:
        op.execute(
            f"CREATE TRIGGER {table}_refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "EXECUTE FUNCTION refuse_change()"
        )
    # Packed floats hardly compress, and trying to costs more than writing them.
    op.execute("ALTER TABLE blobs ALTER data SET STORAGE EXTERNAL")
    op.execute("ALTER TABLE records ALTER payload SET STORAGE EXTERNAL")

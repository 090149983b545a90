"""The tables. `migrations/` makes them, and a test holds the two together."""

import sqlalchemy as sa

# Of every record written now. A release that changes what a document or blob holds raises it.
FORMAT = 2

metadata = sa.MetaData()
_SEQUENCE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_CLAIMED = sa.text("claim IS NOT NULL")

# One row. Updating it is the lock that every writer takes, on either database.
head = sa.Table(
    "head",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
)

events = sa.Table(
    "events",
    metadata,
    sa.Column("sequence", _SEQUENCE, primary_key=True, autoincrement=False),
    sa.Column("study", sa.Text),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("events_by_study", "study", "sequence"),
)

# A version of a study, key, certificate and so on, under the sequence of the event that holds its digest.
records = sa.Table(
    "records",
    metadata,
    sa.Column("sequence", _SEQUENCE, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("study", sa.Text),
    sa.Column("claim", sa.Text),
    sa.Column("receipt", sa.LargeBinary),
    sa.Column("document", sa.LargeBinary, nullable=False),
    sa.Column("payload", sa.LargeBinary, nullable=False),
    sa.Index("records_by_version", "kind", "id", "version", unique=True),
    sa.Index("records_by_study", "kind", "study", "sequence"),
    sa.Index("records_by_claim", "claim", unique=True, sqlite_where=_CLAIMED, postgresql_where=_CLAIMED),
)

# Surrogates, parsed tables and frozen weights, once for each SHA-256.
blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# Large blobs that are being written ahead, and that nothing refers to yet. Only their parts may be deleted.
unfinished = sa.Table("unfinished", metadata, sa.Column("digest", sa.Text, primary_key=True))

"""Format 2. Records of format 1 stay as they were hashed, and are upgraded when they are read."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_IS_FINISHED = "NOT EXISTS (SELECT 1 FROM unfinished WHERE unfinished.digest = OLD.digest)"


def upgrade() -> None:
    """The parts of an upload that failed become deletable. Every other blob stays append-only."""
    op.create_table("unfinished", sa.Column("digest", sa.Text, primary_key=True))
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP TRIGGER blobs_refuse_delete")
        op.execute(
            f"CREATE TRIGGER blobs_refuse_delete BEFORE DELETE ON blobs WHEN {_IS_FINISHED} "
            "BEGIN SELECT RAISE(ABORT, 'the table is append-only'); END"
        )
        return
    op.execute("DROP TRIGGER blobs_refuse_change ON blobs")
    op.execute("CREATE TRIGGER blobs_refuse_change BEFORE UPDATE OR TRUNCATE ON blobs EXECUTE FUNCTION refuse_change()")
    op.execute(
        "CREATE FUNCTION refuse_finished() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN IF {_IS_FINISHED} THEN RAISE EXCEPTION 'the table is append-only'; END IF; RETURN OLD; END $$"
    )
    op.execute(
        "CREATE TRIGGER blobs_refuse_delete BEFORE DELETE ON blobs FOR EACH ROW EXECUTE FUNCTION refuse_finished()"
    )

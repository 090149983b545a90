"""Format 2. A release that cannot read it knows no such revision, and so refuses the database."""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Records of format 1 stay as they were hashed, and are upgraded when they are read."""

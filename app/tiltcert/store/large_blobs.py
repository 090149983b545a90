"""A large blob is written ahead of its record, part by part, so that others can commit between."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import blocks
from tiltcert.store.database import OUTAGES
from tiltcert.store.entries import Blob
from tiltcert.store.new_rows import PART_BYTES
from tiltcert.store.tables import unfinished
from tiltcert.store.write_connection import WriteConnection

# For SQLite's log, and for the certificates that come after.
_SPARE_BYTES = 2**24

Work = Callable[[WriteConnection], None]


class LargeBlobs:
    def __init__(self, engine: sa.Engine, in_transaction: Callable[[Work], None]) -> None:
        self._engine = engine
        self._in_transaction = in_transaction
        self._has_vacuumed = False

    def write_ahead(self, blob: Blob) -> None:
        """What does not fit is taken out again."""
        self._require_room(len(blob.data))
        try:
            for part, span in enumerate(blocks(len(blob.data), PART_BYTES)):
                self._write_part(blob, part, span)
                # A first vacuum makes files of its own, which it could not do once the disk was full.
                if not self._has_vacuumed:
                    self._vacuum()
        except OUTAGES:
            with suppress(*OUTAGES):
                self._discard(blob.digest)
            raise

    def discard_unfinished(self) -> None:
        """A replica that was still writing one finds it gone when it commits, and is told so."""
        with self._engine.connect() as connection:
            digests = list(connection.scalars(sa.select(unfinished.c.digest)))
        for digest in digests:
            self._discard(digest)

    def _write_part(self, blob: Blob, part: int, span: slice) -> None:
        self._in_transaction(lambda database: database.add_part(blob.digest, part, memoryview(blob.data)[span]))

    def _discard(self, digest: str) -> None:
        self._in_transaction(lambda database: database.discard_blob(digest))
        self._vacuum()

    def _vacuum(self) -> None:
        """Gives the space of deleted parts back."""
        self._has_vacuumed = True
        if self._engine.name == "postgresql":
            with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                connection.exec_driver_sql("VACUUM (SKIP_LOCKED) blobs")

    def _require_room(self, size: int) -> None:
        """SQLite never gives space back, and needs some even to delete."""
        if self._engine.name == "sqlite":
            free = shutil.disk_usage(Path(self._engine.url.database or "").parent).free
            if free < size + _SPARE_BYTES:
                why = f"The server's disk has {free / 1e6:,.0f} MB free, too little to store {size / 1e6:,.0f} MB more."
                raise TiltcertError("unavailable", why)

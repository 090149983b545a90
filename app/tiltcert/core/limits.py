"""The most that one request may bring. docs/limits.md states the same figures."""

from tiltcert.core.errors import TiltcertError

BODY_BYTES = 2**30
SETTINGS_BYTES = 2**22  # a JSON body that is not a table, or one row of a table
UNPACKED_BYTES = 2**31
ROWS = 2_000_000
COLUMNS = 20_000
CELLS = 200_000_000
TARGETS = 20

# In each worker. A request under SMALL_BYTES never waits, and any other waits for at most QUEUE_SECONDS.
SMALL_BYTES = 2**20
BYTES_AT_ONCE = 2**26
DESIGN_JOBS_AT_ONCE = 2
QUEUE_SECONDS = 120
STALLED_BODY_SECONDS = 20

# Leaves room to square, sum and divide any two inputs without overflow.
MAGNITUDE = 1e100

# For reading a workbook, and for a surrogate's trial, which also gets four times its unpacked size.
ISOLATED_SECONDS = 120
ISOLATED_BYTES = 2**31

DESIGN_MEASUREMENTS = 5000
DESIGN_TERMS = 4000
DESIGN_CELLS = 100_000_000
DESIGN_SECONDS = 1200
GRID_VALUES = 2000


def require_at_most(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise TiltcertError("too-large", f"The limit is {limit:,} {what}. Send less in one request.")


def require_table_size(rows: int, columns: int) -> None:
    require_at_most(rows, ROWS, "rows in a table")
    require_at_most(columns, COLUMNS, "columns in a table")
    require_at_most(rows * columns, CELLS, "cells in a table")

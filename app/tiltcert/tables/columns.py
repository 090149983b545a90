"""What a table should hold, and how its header is matched to that."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

from tiltcert.core import limits
from tiltcert.core.errors import CellError, TiltcertError, quoted
from tiltcert.tables.companions import Companion, companions_of
from tiltcert.tables.table import MOST_ERRORS, unreadable

Kind = Literal[
    "number",
    "feature",  # a number that may also be missing, TRUE or FALSE
    "descriptor",  # a feature that is also missing where its calculation failed: infinite, or an error's text
    "reading",  # a feature that may also be censored
    "text",
    "either",  # a feature or text, whichever most of its cells are
    "unknown",  # a descriptor or text, in the same way
]

ROWS_ABOVE_HEADER = 200
MISSING_COLUMN = "The column is missing."


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    required: bool = True


@dataclass(frozen=True, eq=False)
class Schema:
    id_column: str
    columns: Sequence[Column]
    # "optional" ids are unique too, and numbered from 1 if there is no such column. "any" may repeat,
    # and "unused" may also be absent.
    ids: Literal["unique", "optional", "any", "unused"] = "unique"
    others: Kind | None = None  # the kind of every column not named here; by default they are ignored
    only_ids: frozenset[str] | None = None  # rows with any other id are skipped, whatever they hold

    @cached_property
    def wanted(self) -> list[Column]:
        return [Column(self.id_column, "text", self.ids in ("unique", "any")), *self.columns]

    @cached_property
    def _names(self) -> Counter[str]:
        return Counter(normalised(column.name) for column in self.wanted)

    @cached_property
    def landmarks(self) -> set[str]:
        """The names that mark a header. With optional ones among them, a second table lower down could win."""
        return {normalised(column.name) for column in self.wanted if column.required} or set(self._names)

    def recognises(self, cells: Sequence[object]) -> int:
        return len(self.landmarks & {normalised(cell) for cell in cells if isinstance(cell, str) and len(cell) < 1000})


@dataclass(frozen=True)
class Layout:
    """Where the wanted columns are in one header."""

    columns: list[Column]
    positions: list[int]
    ignored: list[str]
    # Text columns that may say more about a reading, by the reading's name.
    companions: dict[str, list[Companion]] = field(default_factory=dict)

    @cached_property
    def numeric_names(self) -> list[str]:
        return [column.name for column in self.columns if column.kind != "text"]


def normalised(name: str) -> str:
    # LightGBM records "dose mM" as "dose_mM", so spaces and underscores count as one.
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name.strip())).casefold()


def find_header(rows: Sequence[Sequence[object]], schema: Schema) -> tuple[tuple[int, int], int]:
    """How well the likeliest header among the first `rows` fits, and its index."""
    filled = [sum(1 for cell in row if str(cell).strip()) for row in rows]
    # Among rows that name as many wanted columns, a title is narrower than the table under it. The header
    # may be one cell short of the rows, over an index column.
    usual = max(Counter(filter(None, filled)).most_common(1), default=(0, 0))[0]
    fits = [(schema.recognises(row), min(width, max(2, usual - 1))) for row, width in zip(rows, filled, strict=True)]
    best = max(fits, default=(0, 0))
    return best, fits.index(best) if fits else 0


@lru_cache(maxsize=64)
def match(schema: Schema, header: tuple[str, ...]) -> Layout:
    limits.require_table_size(0, len(header))
    alike = defaultdict(list)
    for position, name in enumerate(header):
        alike[normalised(name)].append(position)

    found: dict[int, Column] = {}
    absent = []
    for column in schema.wanted:
        key = normalised(column.name)
        exact = [position for position in alike[key] if header[position].strip() == column.name.strip()]
        positions = exact if exact or schema._names[key] > 1 else alike[key]
        if len(positions) > 1:
            raise unreadable("More than one column has this name. Keep one.", column=column.name)
        if positions:
            found[positions[0]] = column
        elif column.required:
            absent.append(column.name)
    if absent:
        raise _missing_columns(absent, header)

    rest = {position: name.strip() for position, name in enumerate(header) if position not in found and name.strip()}
    readings = [column.name for column in found.values() if column.kind == "reading"]
    companions = {name: companions_of(name, list(rest.values()), header) for name in readings}
    beside = {companion.column for each in companions.values() for companion in each}
    found |= {position: Column(name, "text") for position, name in rest.items() if name in beside}
    if schema.others is None:
        return Layout(list(found.values()), list(found), list(rest.values()), companions)
    for name, count in Counter(rest.values()).items():
        if count > 1:
            raise unreadable("More than one column has this name. Keep one.", column=name)
    found |= {position: Column(name, schema.others) for position, name in rest.items() if name not in beside}
    return Layout([found[position] for position in sorted(found)], sorted(found), [], companions)


def _missing_columns(absent: list[str], header: Sequence[str]) -> TiltcertError:
    faults = [CellError(row=None, id=None, column=name, detail=MISSING_COLUMN) for name in absent]
    names = [name for name in header if name.strip()]
    # A response is usually among the last columns of a wide table.
    present = quoted(names, 12) if len(names) <= 12 else f"{quoted(names[:-4], 8)}, and last {quoted(names[-4:])}"
    detail = f"The table has no column {quoted(absent)}. The columns found are {present or 'none'}."
    return TiltcertError("invalid-table", detail, faults[:MOST_ERRORS])

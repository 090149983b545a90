"""A table once it is read, and errors that point into it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from tiltcert.conformal.censoring import Readings
from tiltcert.core.errors import CellError, TiltcertError
from tiltcert.numerics.arrays import Flags, Floats, Integers, Text

MOST_ERRORS = 20


@dataclass(slots=True)
class Table:
    ids: list[str]
    row_numbers: Sequence[int]  # in the upload, where empty rows count
    numeric: list[str]
    numbers: Floats  # (rows, numeric), NaN where missing
    text: dict[str, Text]
    ignored_columns: list[str]
    numbered: bool  # the upload had no ids
    semicolons: bool
    relations: dict[str, Integers] = field(default_factory=dict)  # of reading columns: −1 for "<" and 1 for ">"
    # Of reading columns: where there is a word for no value, such as "n.d.", and not an empty cell.
    failed: dict[str, Flags] = field(default_factory=dict)
    units: dict[str, list[str]] = field(default_factory=dict)  # of reading columns, as other cells state them
    is_single_precision: bool = False  # its format has types, and every number that may have a fraction is a float32
    remarks: list[str] = field(default_factory=list)  # on what was passed over

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, column: str) -> bool:
        return column in self.text or column in self.numeric

    def column(self, name: str) -> Floats:
        return self.numbers[:, self.numeric.index(name)]

    def readings(self, name: str) -> Readings:
        return Readings(self.column(name), self.relations.get(name, np.zeros(len(self), np.int64)))

    def is_blank(self, name: str) -> Flags:
        """Where a reading's cell is empty."""
        return np.isnan(self.column(name)) & ~self.failed.get(name, np.False_)

    def by_name(self) -> dict[str, Floats | Text]:
        """Every column but the ids."""
        return {**dict(zip(self.numeric, self.numbers.T, strict=True)), **self.text}

    def as_given(self, features: Sequence[str]) -> dict[str, Any]:
        """`by_name`, with these columns in the precision that they came in."""
        columns: dict[str, Any] = self.by_name()
        single = [name for name in features if name in self.numeric and self.is_single_precision]
        return columns | {name: columns[name].astype(np.float32) for name in single}

    def fault(self, row: int, column: str | None, detail: str) -> CellError:
        return CellError(row=int(self.row_numbers[row]), id=self.ids[row] or None, column=column, detail=detail)

    def refuse(self, rows: Iterable[int], column: str | None, detail: str, code: str = "invalid-table") -> None:
        """Raises if there are any `rows`."""
        if faults := [self.fault(row, column, detail) for row in islice(rows, MOST_ERRORS)]:
            raise invalid(faults, code)


def invalid(faults: Sequence[CellError], code: str = "invalid-table") -> TiltcertError:
    first = faults[0]
    places = [f"{part} {first[part]!r}"[:160] for part in ("row", "id", "column") if first[part] is not None]
    place = ", ".join(places)
    others = " There are more like it." if len(faults) > 1 else ""
    detail = f"{place[:1].upper()}{place[1:]}: {first['detail']}{others}" if place else first["detail"]
    return TiltcertError(code, detail, faults[:MOST_ERRORS])


def unreadable(detail: str, *, row: int | None = None, column: str | None = None) -> TiltcertError:
    return invalid([CellError(row=row, id=None, column=column, detail=detail)])

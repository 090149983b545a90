"""A table once it is read, and errors that point into it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from tiltcert.core.errors import CellError, TiltcertError
from tiltcert.numerics.arrays import Floats, Integers, Text

MOST_ERRORS = 20


@dataclass(slots=True)
class Table:
    ids: list[str]
    row_numbers: Sequence[int]  # in the upload, where empty rows count
    numeric: list[str]
    numbers: Floats  # (rows, numeric), NaN where missing
    text: dict[str, Text]
    relations: Integers | None  # of the reading column, if there is one: −1 for "<" and 1 for ">"
    ignored_columns: list[str]
    numbered: bool  # the upload had no ids
    semicolons: bool

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, column: str) -> bool:
        return column in self.text or column in self.numeric

    def column(self, name: str) -> Floats:
        return self.numbers[:, self.numeric.index(name)]

    def by_name(self) -> dict[str, Floats | Text]:
        """Every column but the ids."""
        return {**dict(zip(self.numeric, self.numbers.T, strict=True)), **self.text}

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

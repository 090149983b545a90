"""A certificate, and the forms in which it leaves the service."""

import csv
import io
import re
from dataclasses import dataclass
from functools import cache
from math import inf
from typing import Any

import msgspec
import numpy as np

from tiltcert.arrays import Floats, blocks
from tiltcert.errors import TiltcertError, quoted
from tiltcert.receipts import Receipt
from tiltcert.store import Store
from tiltcert.store.reader import Row

KIND = "certificate"
# What a certificate is worked out by, and so replays under. Rule 1 had no ceiling.
RULE = 2
Columns = dict[str, list[Any]]

_FORMULA = re.compile(r"[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


@dataclass(slots=True)
class Certificate:
    header: dict[str, Any]  # every field but the results and the receipt
    columns: Columns
    receipt: Receipt

    @classmethod
    def get(cls, store: Store, id: str) -> "Certificate":
        if (row := store.read.record(KIND, id)) is None:
            raise TiltcertError("not-found", f"There is no certificate {quoted([id])}.")
        return cls.from_row(row)

    @classmethod
    def from_row(cls, row: Row) -> "Certificate":
        header, stored = msgspec.json.decode(row.document), msgspec.msgpack.decode(row.payload)
        return cls(header, stored, msgspec.json.decode(row.receipt, type=Receipt))

    def __len__(self) -> int:
        return len(self.columns["id"])

    @property
    def subject(self) -> str:
        """The id of its study or design problem."""
        return str(self.header.get("study") or self.header["design_problem"])

    def numbers(self, column: str) -> Floats:
        """NaN where the certificate has null."""
        return np.array(self.columns[column], float)

    def to_json(self) -> bytes:
        names, columns = self._ordered()
        row = _row_type(tuple(names))
        results = b",".join(
            msgspec.json.encode(list(map(row, *[values[block] for values in columns])))[1:-1]
            for block in blocks(len(self), 2000)
        )
        return msgspec.json.encode(self.header | {"results": msgspec.Raw(b"[%b]" % results), "receipt": self.receipt})

    def to_csv(self) -> bytes:
        names, columns = self._ordered()
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(names)
        writer.writerows(zip(*map(_csv_cells, columns), strict=True))
        return text.getvalue().encode()

    def _ordered(self) -> tuple[list[str], list[list[Any]]]:
        names = [name for name in _FIELD_ORDER if name in self.columns]
        return names, [self.columns[name] for name in names]


# Stored columns are sorted by name, for hashing. This is the order in which people read them.
_FIELD_ORDER = (
    *("id", "mu", "sigma", "log_weight", "intervals", "lower_bound", "upper_bound", "test_atom_mass"),
    *("p_value", "certified", "reason", "selection_p_value", "selected"),
)


@cache
def _row_type(names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Result", names, gc=False)


def column(values: Floats) -> list[float | None]:
    """Numbers as a certificate holds them: null where infinite, and never −0.0."""
    return [value + 0.0 if -inf < value < inf else None for value in values.tolist()]


def _csv_cells(values: list[Any]) -> list[Any]:
    if isinstance(values[0], str):
        # A leading apostrophe keeps a spreadsheet from running the cell as a formula.
        return [f"'{v}" if v and _FORMULA.match(v) and not _PLAIN_NUMBER.fullmatch(v) else v for v in values]
    if isinstance(values[0], bool | list):
        return [msgspec.json.encode(value).decode() for value in values]
    return values

"""The forms in which a certificate leaves the service."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import msgspec

from tiltcert.answers.answer import Columns
from tiltcert.answers.reply_types import COLUMNS
from tiltcert.certificates.certificate import Certificate
from tiltcert.core.text import for_a_spreadsheet
from tiltcert.numerics.arrays import blocks

# Stored columns are sorted by name, for hashing. People read them in this order, and any other after these.
_PLACES = {
    name: place
    for place, name in enumerate(("id", "mu", "nearest_to_failing", "sigma", "log_weight", "intervals", *COLUMNS))
}


def to_json(certificate: Certificate[Any]) -> bytes:
    columns = readable(certificate.columns)
    row = _row_type(tuple(columns))
    results = b",".join(
        msgspec.json.encode(list(map(row, *[values[block] for values in columns.values()])))[1:-1]
        for block in blocks(len(certificate), 2000)
    )
    ending = {"results": msgspec.Raw(b"[%b]" % results), "receipt": certificate.receipt}
    return msgspec.json.encode(certificate.header | ending)


def to_csv(columns: Columns) -> bytes:
    columns = readable(columns)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(zip(*map(_csv_cells, columns.values()), strict=True))
    return text.getvalue().encode()


def readable(columns: Columns) -> Columns:
    """Every column, in the order that people read them, and with whole numbers as such again."""
    return {
        name: list(map(int, columns[name])) if COLUMNS.get(name) is int else columns[name]
        for name in _in_order(tuple(columns))
    }


@cache
def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (_PLACES.get(name, len(_PLACES)), name))


@cache
def _row_type(names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Result", names, gc=False)


def _csv_cells(values: Sequence[Any]) -> Sequence[Any]:
    if values and isinstance(values[0], str):
        return [value and for_a_spreadsheet(value) for value in values]
    if values and isinstance(values[0], bool | list):
        return [msgspec.json.encode(value).decode() for value in values]
    return values

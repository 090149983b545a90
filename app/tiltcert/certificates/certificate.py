"""An issued certificate, and how its results are held."""

from dataclasses import dataclass
from math import inf
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from tiltcert.answers.answer import Columns
from tiltcert.answers.question import Question
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.numerics.arrays import Floats
from tiltcert.receipts.signatures import Receipt
from tiltcert.schema.certificate import Header
from tiltcert.store import Store
from tiltcert.store.reader import Row

KIND = "certificate"
# What a certificate is worked out by, and so replays under. Rule 1, which none records, had no ceiling.
RULE = 2
FIRST_RULE = 1

H = TypeVar("H", bound=Header, covariant=True)


@dataclass(frozen=True, slots=True)
class Certificate(Generic[H]):
    subject: str  # the id of its study or design problem
    header: H
    columns: Columns
    receipt: Receipt

    @classmethod
    def get(cls, store: Store, id: str) -> "Certificate[Any]":
        return cls.from_row(stored_row(store, id))

    @classmethod
    def from_row(cls, row: Row) -> "Certificate[Any]":
        header = msgspec.json.decode(row.document)
        return cls(
            row.study, header, msgspec.msgpack.decode(row.payload), msgspec.json.decode(row.receipt, type=Receipt)
        )

    def __len__(self) -> int:
        return len(self.columns["id"])

    @property
    def question(self) -> Question:
        return Question(self.header)

    def order(self) -> Columns:
        """The results to make, best first."""
        return self.question.order(self.header, self.columns)

    def numbers(self, column: str) -> Floats:
        """NaN where the certificate has null."""
        return np.array(self.columns[column], float)


def stored_row(store: Store, id: str, *, with_payload: bool = True) -> Row:
    if (row := store.read.record(KIND, id, with_payload=with_payload)) is None:
        raise TiltcertError("not-found", f"There is no certificate {quoted([id])}.")
    return row


def column(values: np.ndarray) -> list[Any]:
    """As a certificate holds and hashes them: every number a float, null where infinite, and never −0.0."""
    if values.dtype.kind not in "iuf":
        return values.tolist()  # type: ignore[no-any-return]
    return [value + 0.0 if -inf < value < inf else None for value in values.tolist()]

"""Measurements as they arrive and are corrected: a study's responses, or a certificate's outcomes.

Each plate or correction is stored once, with the version of the document that took it, so storage grows only with
what was sent.
"""

from collections.abc import Sequence
from itertools import chain

import msgspec
import numpy as np
from pydantic import BaseModel

from tiltcert.conformal import criteria
from tiltcert.conformal.censoring import Readings
from tiltcert.core.errors import CellError, TiltcertError, quoted
from tiltcert.numerics.arrays import Flags, Keys, unpack
from tiltcert.schema import replies
from tiltcert.schema.files import MeasurementOptions
from tiltcert.schema.studies import CorrectionRequest
from tiltcert.store import Store
from tiltcert.store.documents import Document
from tiltcert.tables.measurements import Assay, read_measurements, spelled
from tiltcert.tables.table import MOST_ERRORS, invalid


class Correction(BaseModel):
    id: str
    previous: float | str | None
    value: float | str | None
    reason: str
    response: str | None = None  # where there are several
    key: str | None = None  # the request's idempotency key


class Opening(BaseModel):
    """What format 1 stored, which was the whole ledger in every version. Later entries follow it."""

    as_sent: str  # a blob, like the next two
    corrected: str
    held_records: str
    corrections: list[Correction] = []


class Kept(Document):
    """A document that keeps a ledger."""

    opening: Opening | None = None
    corrections_made: int = 0


class _Entry(msgspec.Struct):
    """Oriented readings. Each list has an item for each of them."""

    cells: list[int]  # assay × rows + row
    values: list[float]
    relations: list[int]
    held_records: list[int]
    correction: dict[str, float | str | None] | None = None


_decoder = msgspec.msgpack.Decoder(_Entry)


def held_records(store: Store, document: Kept) -> Keys:
    """The record keys of the rows that it has ever held a value for."""
    entries = _entries(store, document)
    opening = [unpack(store.read.blob(document.opening.held_records), Keys)] if document.opening else []
    return np.concatenate(
        [*opening, np.fromiter(chain.from_iterable(each.held_records for each in entries), np.uint64)]
    )


def corrections(store: Store, document: Kept) -> list[replies.Correction]:
    made = _corrections(document, _entries(store, document)) if document.corrections_made else []
    return [
        {"id": each.id, "previous": each.previous, "value": each.value, "reason": each.reason, "revision": revision}
        | ({"response": each.response} if each.response else {})  # type: ignore[misc]
        for revision, each in enumerate(made, 2)
    ]


class Ledger:
    """As of one version of its document, for rows with these `ids`. Readings are laid end to end, assay by assay."""

    def __init__(self, store: Store, document: Kept, ids: Sequence[str], assays: Sequence[Assay]) -> None:
        self._ids = ids
        self._assays = assays
        self._as_sent = Readings.empty(len(assays) * len(ids))
        self._current = Readings.empty(len(assays) * len(ids))
        if opening := document.opening:
            self._as_sent = self._as_sent.overlaid(unpack(store.read.blob(opening.as_sent), Readings))
            self._current = self._current.overlaid(unpack(store.read.blob(opening.corrected), Readings))
        entries = _entries(store, document)
        self._corrections = _corrections(document, entries)
        _write(self._as_sent, [entry for entry in entries if not entry.correction])
        _write(self._current, entries)

    def by_assay(self) -> list[Readings]:
        """As they now stand, each in its response's own direction."""
        parts = (np.split(each, len(self._assays)) for each in (self._current.value, self._current.relation))
        return [Readings(*each).oriented(assay.goal) for assay, *each in zip(self._assays, *parts, strict=True)]

    def combined(self) -> Readings:
        """One oriented reading a row: its response or, with targets, 1 if it meets them all and 0 if not."""
        rules = [assay.criterion for assay in self._assays if assay.criterion]
        return criteria.meets_all(rules, self.by_assay()) if rules else self._current

    def is_complete(self) -> bool:
        """Whether no row is still out. One that was corrected to a failed assay has come back."""
        return bool((self.combined().received | ~self._by_row(~self._as_sent.received)).all())

    def is_censored(self) -> Flags:
        return self._by_row(self._current.relation != 0)

    def add(self, plate: Sequence[Readings], record_keys: Keys | None, *, is_sealed: bool) -> bytes | None:
        """Takes in what is new on a plate, and returns the entry to store. None if nothing is."""
        sent = Readings(
            np.concatenate([each.value for each in plate]), np.concatenate([each.relation for each in plate])
        )
        # A value that has since been corrected may still come from a script that is run again.
        known = [version.received & ~version.differs_from(sent) for version in (self._as_sent, self._current)]
        new = sent.received & ~known[0] & ~known[1]
        # Another property of a design that has already missed changes nothing, so it may come after the seal.
        is_closed = np.tile(~self.combined().received, len(plate)) & is_sealed
        if (refused := np.flatnonzero(new & (self._as_sent.received | self._current.received | is_closed))).size:
            why = "This value is already recorded, or was sealed as failed. To change it, send a correction."
            faults = [
                CellError(row=None, id=self._ids[row], column=self._assays[assay].column, detail=why)
                for assay, row in (divmod(cell, len(self._ids)) for cell in refused[:MOST_ERRORS].tolist())
            ]
            raise invalid(faults, "response-already-recorded")
        return self._enter(sent, np.flatnonzero(new), record_keys, None) if new.any() else None

    def correct(
        self, request: CorrectionRequest, key: str | None, record_keys: Keys | None, *, is_sealed: bool
    ) -> tuple[bytes, Correction] | None:
        """Takes in a correction, and returns the entry to store. None if it changes nothing, or was made before."""
        id = str(request.id)
        if id not in self._ids:
            raise TiltcertError("invalid-request", f"No row has the id {quoted([id])}.")
        place = self._place_of(request.response)
        assay = self._assays[place]
        cell = place * len(self._ids) + self._ids.index(id)
        if not (is_sealed or self._as_sent.received[cell] or self._current.received[cell]):
            raise TiltcertError("invalid-request", f"{quoted([id])} has no value to correct. Send it as a measurement.")
        row = msgspec.json.encode([{"id": id, "value": request.value}])
        (new,), _ = read_measurements(row, MeasurementOptions(column="value"), ids=[id], id_column="id", assays=[assay])
        old = Readings(self._current.value[[cell]], self._current.relation[[cell]])
        (previous,), (value,) = (spelled(each.oriented(assay.goal)) for each in (old, new))
        response = assay.response if len(self._assays) > 1 else None
        made = Correction(id=id, previous=previous, value=value, reason=request.reason, response=response, key=key)
        if self._was_made(made) or previous == value:
            return None
        shape = self._current.value.shape
        everywhere = Readings(np.broadcast_to(new.value, shape), np.broadcast_to(new.relation, shape))
        return self._enter(everywhere, np.array([cell]), record_keys, made), made

    def _place_of(self, response: str | None) -> int:
        names = [assay.response for assay in self._assays]
        if response in names or (response is None and len(names) == 1):
            return names.index(response or names[0])
        raise TiltcertError("invalid-request", f"Name the `response` to correct, as one of {quoted(names)}.")

    def _was_made(self, correction: Correction) -> bool:
        """A late retry must not undo a newer correction. Without a key, a retry is the same value and reason."""
        for earlier in self._corrections:
            is_same = earlier.model_copy(update={"previous": correction.previous, "key": correction.key}) == correction
            if correction.key and earlier.key == correction.key and not is_same:
                why = "This Idempotency-Key was used for a different correction. Use a new one."
                raise TiltcertError("idempotency-key-reused", why)
            if is_same and correction.key in (None, earlier.key):
                return True
        return False

    def _enter(
        self, readings: Readings, cells: np.ndarray, record_keys: Keys | None, correction: Correction | None
    ) -> bytes:
        entry = _Entry(
            cells.tolist(),
            readings.value[cells].tolist(),
            readings.relation[cells].tolist(),
            [] if record_keys is None else record_keys[np.unique(cells % len(self._ids))].tolist(),
            correction.model_dump() if correction else None,
        )
        _write(self._current, [entry])
        _write(self._as_sent, [] if correction else [entry])
        return msgspec.msgpack.encode(entry)

    def _by_row(self, cells: Flags) -> Flags:
        return np.asarray(cells.reshape(len(self._assays), -1).any(axis=0))


def _entries(store: Store, document: Kept) -> list[_Entry]:
    return list(map(_decoder.decode, store.read.payloads(document.stamp)))


def _corrections(document: Kept, entries: Sequence[_Entry]) -> list[Correction]:
    later = [Correction.model_validate(entry.correction) for entry in entries if entry.correction]
    return [*(document.opening.corrections if document.opening else ()), *later]


def _write(readings: Readings, entries: Sequence[_Entry]) -> None:
    """Of several values for one cell, numpy keeps the last."""
    cells = np.fromiter(chain.from_iterable(entry.cells for entry in entries), np.int64)
    readings.value[cells] = list(chain.from_iterable(entry.values for entry in entries))
    readings.relation[cells] = list(chain.from_iterable(entry.relations for entry in entries))

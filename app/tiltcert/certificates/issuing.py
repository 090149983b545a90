"""From computed results to a signed certificate in the trail."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from tiltcert.answers.answer import Columns
from tiltcert.certificates.certificate import KIND, Certificate
from tiltcert.core.errors import TiltcertError
from tiltcert.receipts import signatures
from tiltcert.receipts.signatures import Receipt
from tiltcert.store import Store
from tiltcert.store.entries import Blob, Claimed, Entry, Record, Version, claim, new_id, now
from tiltcert.store.keys import ApiKey
from tiltcert.store.trail import Outcome


@dataclass(frozen=True, slots=True)
class Caller:
    key: ApiKey
    idempotency_key: str | None = None

    @property
    def claim(self) -> str | None:
        return self.idempotency_key and claim(KIND, self.key.id, self.idempotency_key)


def fingerprint(*request: Any) -> str:
    """Tells a retry from another request under the same idempotency key, on parsed content."""
    return hashlib.sha256(msgspec.json.encode(request)).hexdigest()


def earlier_answer(store: Store, caller: Caller, request: str) -> Certificate[Any] | None:
    if not caller.claim or (row := store.read.claimant(caller.claim)) is None:
        return None
    first = Certificate.from_row(row)
    if first.header["provenance"]["request"] != request:
        raise TiltcertError(
            "idempotency-key-reused", "This Idempotency-Key was used for a different request. Use a new one."
        )
    return first


class Draft:
    """A certificate that is worked out, but is not one until its entry is in the trail.

    The entry is Superseded if its basis or the signing key has changed, and Claimed if it is a retry.
    """

    def __init__(
        self,
        store: Store,
        caller: Caller,
        basis: Version,
        fields: dict[str, Any],
        columns: Columns,
        blobs: Sequence[Blob] = (),
    ) -> None:
        id = new_id("ct")
        key = store.signer.current
        payload = signatures.canonical_columns(columns)
        self._subject = basis.id
        self._columns = columns
        self._header: Any = {"id": id, "created_at": now(), **fields}
        self.request: str = fields["provenance"]["request"]
        self.entry = Entry(
            action="certificate-issued",
            actor=caller.key.actor,
            study=basis.id,
            details={"certificate": id, **fields["summary"]},
            record=Record(Version(KIND, id, 1), msgspec.json.encode(self._header), payload, blobs, caller.claim),
            requires=(basis, key.version),
            sign=partial(key.sign, signatures.content_digest(self._header, payload)),
        )

    def certificate(self, receipt: Receipt) -> Certificate[Any]:
        return Certificate(self._subject, self._header, self._columns, receipt)


def settle(store: Store, caller: Caller, draft: Draft, outcome: Outcome) -> Certificate[Any] | None:
    """The certificate, or the first one for a retry. None if the draft must be made again."""
    if isinstance(outcome, Receipt):
        return draft.certificate(outcome)
    if isinstance(outcome, Claimed):
        return earlier_answer(store, caller, draft.request)
    store.signer.reload()
    return None

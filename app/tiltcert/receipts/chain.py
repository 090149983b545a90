"""Checks a sequence of audit events. It needs no database, so it serves an export too."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tiltcert.core.errors import TiltcertError
from tiltcert.receipts import signatures


def broken(sequence: int, why: str) -> TiltcertError:
    return TiltcertError("not-verified", f"The trail is broken at event {sequence}: {why}.")


class ChainCheck:
    """Is given every event in order. `kept` are certificates held elsewhere, each of which pins a head."""

    def __init__(self, kept: Sequence[bytes] = ()) -> None:
        self.sequence = 0
        self.hash = "0" * 64
        self._keys: dict[str, Ed25519PublicKey] = {}
        self._kept = [signatures.open_certificate(certificate) for certificate in kept]

    def start_after(self, sequence: int, hash: str, pems: Iterable[str]) -> None:
        """For one stretch of a trail. What comes before it, with the signing keys added there, is checked elsewhere."""
        self.sequence = sequence
        self.hash = hash
        for pem in pems:
            self._learn(pem)

    def add(self, line: bytes) -> dict[str, Any]:
        self.sequence += 1
        try:
            event: dict[str, Any] = msgspec.json.decode(line)
            stated = event.pop("hash")
            if event["sequence"] != self.sequence:
                raise broken(self.sequence, f"it is missing or out of order, and {event['sequence']} is in its place")
            if signatures.event_hash(event) != stated:
                raise broken(self.sequence, "it was edited")
            if event["previous"] != self.hash:
                raise broken(self.sequence, "it does not follow from the event before, so one of them was replaced")
            if event["action"] == "signing-key-added":
                self._learn(event["details"]["pem"])
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise broken(self.sequence, "it is not an event") from error
        self.hash = stated
        for receipt, content in self._kept:
            if receipt.sequence == self.sequence and not (receipt.hash == stated and self.is_signed(receipt, content)):
                raise broken(
                    self.sequence,
                    "it is not what the kept certificate signs, so one of the two was rewritten",
                )
        return event

    def is_signed(self, receipt: signatures.Receipt, content: str) -> bool:
        return receipt.key_id in self._keys and signatures.is_signed(receipt, content, self._keys[receipt.key_id])

    def finish(self) -> int:
        """The number of events."""
        if not self.sequence:
            raise broken(1, "there are no events")
        for receipt, _ in self._kept:
            if not 0 < receipt.sequence <= self.sequence:
                why = (
                    f"it ends before event {receipt.sequence} of the kept certificate, so it was cut off or rolled back"
                )
                raise broken(self.sequence + 1, why)
        return self.sequence

    def _learn(self, pem: str) -> None:
        key = signatures.load_public_key(pem.encode())
        self._keys[signatures.key_id(key)] = key


def verify_export(lines: Iterable[bytes], kept: Sequence[bytes] = ()) -> int:
    check = ChainCheck(kept)
    for line in lines:
        if line.strip():
            check.add(line)
    return check.finish()

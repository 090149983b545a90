"""What is hashed and what is signed. docs/receipts.md specifies the same, for other verifiers.

Values are hashed, not text, so that a certificate still verifies after a LIMS has parsed and rewritten it.
"""

import base64
import hashlib
import json
from typing import Any

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from tiltcert.core.errors import TiltcertError

VERSION = 1

_UNCHANGED = {str, bool, type(None)}
_encoder = msgspec.msgpack.Encoder(order="sorted")


class Receipt(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    key_id: str
    sequence: int
    hash: str
    signature: str


def canonical(value: Any) -> bytes:
    """MessagePack, with sorted keys and every number as a float64."""
    return _encoder.encode(_with_floats(value))


def canonical_columns(columns: dict[str, list[Any]]) -> bytes:
    """`canonical`, at native speed, for columns whose numbers are floats already and never −0.0."""
    return _encoder.encode(columns)


def _with_floats(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _UNCHANGED else _with_floats(item) for key, item in value.items()}
    if kind is float or kind is int:
        return value + 0.0  # which also makes −0.0 into 0.0, as JavaScript writes it
    return [_with_floats(item) for item in value] if kind is list or kind is tuple else value


def content_digest(header: dict[str, Any], columns: bytes) -> str:
    """Of a certificate's fields other than `results` and `receipt`, and of its canonical result columns."""
    digest = hashlib.sha256(canonical(header))
    digest.update(columns)
    return digest.hexdigest()


def event_hash(event: dict[str, Any]) -> str:
    return hashlib.sha256(canonical(event)).hexdigest()


def statement(key_id: str, sequence: int, hash: str, content: str) -> bytes:
    """What a signature covers: a certificate's content, and its place in the trail."""
    return f"tiltcert-receipt\n{VERSION}\n{key_id}\n{sequence}\n{hash}\n{content}".encode()


def key_id(public_key: Ed25519PublicKey) -> str:
    return hashlib.sha256(public_key.public_bytes_raw()).hexdigest()[:16]


def load_public_key(pem: bytes) -> Ed25519PublicKey:
    try:
        if isinstance(key := load_pem_public_key(pem), Ed25519PublicKey):
            return key
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise TiltcertError("invalid-key", "That is not an Ed25519 public key in PEM. Get it from GET /public-key.")


def is_signed(receipt: Receipt, content: str, public_key: Ed25519PublicKey) -> bool:
    try:
        signature = base64.b64decode(receipt.signature, validate=True)
        # By libsodium, in two thirds of OpenSSL's time. Checking a long trail is mostly this.
        signed = statement(receipt.key_id, receipt.sequence, receipt.hash, content)
        VerifyKey(public_key.public_bytes_raw()).verify(signed, signature)
    except (BadSignatureError, ValueError):
        return False
    # Base64's last character has spare bits, so a changed one can decode to the same signature.
    return receipt.version == VERSION and base64.b64encode(signature).decode() == receipt.signature


def open_certificate(document: bytes) -> tuple[Receipt, str]:
    """A certificate's receipt, and the digest of its content as it now stands."""
    try:
        header = json.loads(document, object_pairs_hook=_without_repeated_keys)
        # A LIMS may have written the sequence 41 as 41.0.
        fields = {k: int(v) if type(v) is float and v.is_integer() else v for k, v in header.pop("receipt").items()}
        receipt = msgspec.convert(fields, Receipt)
        if "trail_as_of" in header:  # a receipt for the trail itself
            return receipt, content_digest(header, b"")
        results = header.pop("results")
        if any(row.keys() != results[0].keys() for row in results):
            raise ValueError("its results differ in their fields")
        return receipt, content_digest(header, canonical({name: [row[name] for row in results] for name in results[0]}))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        why = "This is not JSON. Get the signed certificate with `tiltcert export ID --out certificate.json`."
        raise TiltcertError("not-verified", why) from error
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise TiltcertError("not-verified", f"This is not a whole certificate ({error!r}).") from error


def verify(document: bytes, public_key: Ed25519PublicKey) -> Receipt:
    receipt, content = open_certificate(document)
    if receipt.key_id != key_id(public_key):
        raise TiltcertError(
            "not-verified", f"The receipt names another key. Get it with `tiltcert keys public {receipt.key_id}`."
        )
    if not is_signed(receipt, content, public_key):
        raise TiltcertError("not-verified", "The certificate has changed since it was signed.")
    return receipt


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Parsers disagree on which of two values wins, so a reader could see one that was not verified.
    if len(fields := dict(pairs)) != len(pairs):
        raise ValueError("a field appears twice")
    return fields

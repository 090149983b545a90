"""The key that signs receipts. Its private half is a file, and every public half is in the trail."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tiltcert.core.errors import TiltcertError
from tiltcert.receipts import signatures
from tiltcert.store.entries import Entry, Record, Version, now
from tiltcert.store.files import write_private
from tiltcert.store.reader import Reader
from tiltcert.store.trail import Trail

KIND = "signing-key"


class PublicKey(msgspec.Struct):
    key_id: str
    pem: str


@dataclass(frozen=True)
class SigningKey:
    id: str
    private: Ed25519PrivateKey
    version: Version  # a certificate requires it, so that nothing is signed by a key that was rotated out

    def sign(self, content: str, sequence: int, hash: str) -> signatures.Receipt:
        signature = self.private.sign(signatures.statement(self.id, sequence, hash, content))
        return signatures.Receipt(signatures.VERSION, self.id, sequence, hash, base64.b64encode(signature).decode())


class Signer:
    current: SigningKey

    def __init__(self, read: Reader, trail: Trail, file: Path) -> None:
        self._read = read
        self._trail = trail
        self._file = file
        # A new key waits here until the trail has it, so that a rotation which fails loses neither key.
        self._next_file = file.with_name(f"{file.name}.next")

    def public_keys(self) -> list[PublicKey]:
        """Oldest first."""
        return [msgspec.json.decode(row.document, type=PublicKey) for row in self._read.versions(KIND)]

    def ensure_key(self) -> None:
        if not self.public_keys():
            if not self._file.exists():
                write_private(self._file, _new_pem())
            self.adopt_file("tiltcert")
        self.reload()

    def reload(self) -> None:
        known = self.public_keys()
        _, private = self._holder_of(known[-1].key_id)
        self.current = SigningKey(known[-1].key_id, private, Version(KIND, "receipts", len(known)))

    def current_file(self) -> Path:
        """Raises unless this process can sign for the database."""
        return self._holder_of(self.public_keys()[-1].key_id)[0]

    def rotate(self, actor: str, *, is_lost: bool) -> str:
        """Unless the key `is_lost`, the file must hold it: any other file is not the one that the service reads."""
        if not is_lost:
            self.current_file().replace(self._file)
        owner = next((path for path in (self._file, self._file.parent) if path.exists()), None)
        write_private(self._next_file, _new_pem(), owned_like=owner)
        key_id = self._add(_private_key(self._next_file), actor)
        self._next_file.replace(self._file)
        return key_id

    def adopt_file(self, actor: str) -> str:
        """Makes the key that is in the file the current one."""
        return self._add(_private_key(self._file), actor)

    def receipt_for_head(self) -> dict[str, Any]:
        """A signed statement that the trail reaches this far, which a later rollback contradicts."""
        self.reload()
        sequence, hash = self._read.head()
        header = {"trail_as_of": now()}
        receipt = self.current.sign(signatures.content_digest(header, b""), sequence, hash)
        return header | {"receipt": msgspec.to_builtins(receipt)}

    def _add(self, private: Ed25519PrivateKey, actor: str) -> str:
        public = private.public_key()
        pem = public.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        key = PublicKey(signatures.key_id(public), pem.decode())
        before = Version(KIND, "receipts", len(self.public_keys()))
        record = Record(before._replace(number=before.number + 1), msgspec.json.encode(key))
        self._trail.append(Entry("signing-key-added", actor, None, msgspec.to_builtins(key), record, [before]))
        return key.key_id

    def _holder_of(self, key_id: str) -> tuple[Path, Ed25519PrivateKey]:
        # In the order that a rotation moves it.
        for file in (self._next_file, self._file):
            with suppress(FileNotFoundError):
                if signatures.key_id((private := _private_key(file)).public_key()) == key_id:
                    return file, private
        raise TiltcertError(
            "unavailable",
            f"This database's receipts are signed by the key {key_id}, which is not in TILTCERT_SIGNING_KEY_FILE (by "
            "default signing-key.pem in the home folder). Set that as the service has it, or restore the file. If the "
            "key is lost for good, run `tiltcert keys rotate --lost`.",
        )


def _new_pem() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _private_key(file: Path) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError):
        if isinstance(key := serialization.load_pem_private_key(file.read_bytes(), None), Ed25519PrivateKey):
            return key
    raise TiltcertError("unavailable", "The signing key file does not hold an unencrypted Ed25519 key in PEM.")

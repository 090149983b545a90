"""The key that signs receipts. Its private half is a file, and every public half is in the trail."""

import base64
from dataclasses import dataclass
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tiltcert.core.errors import TiltcertError
from tiltcert.receipts import signatures
from tiltcert.store.entries import Entry, Record, Version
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

    def public_keys(self) -> list[PublicKey]:
        """Oldest first."""
        return [msgspec.json.decode(row.document, type=PublicKey) for row in self._read.versions(KIND)]

    def ensure_key(self) -> None:
        if not self.public_keys():
            self.rotate("tiltcert", reuse_file=self._file.exists())
        self.reload()

    def reload(self) -> None:
        known = self.public_keys()
        private = self._from_file() if self._file.exists() else None
        if private is None or signatures.key_id(private.public_key()) != known[-1].key_id:
            raise TiltcertError(
                "unavailable",
                f"This database's receipts are signed by the key {known[-1].key_id}, which is not in "
                "TILTCERT_SIGNING_KEY_FILE (by default signing-key.pem in the home folder). Restore that file "
                "from a backup or another replica, or run `tiltcert keys rotate` to start a new key.",
            )
        self.current = SigningKey(known[-1].key_id, private, Version(KIND, "receipts", len(known)))

    def rotate(self, actor: str, *, reuse_file: bool = False) -> str:
        """Makes a new key the current one: a fresh one, written to the file, or the one already there."""
        if not reuse_file:
            pem = Ed25519PrivateKey.generate().private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
            # The file comes first, so that a worker which finds its key rotated out finds the new one there.
            write_private(self._file, pem)
        public = self._from_file().public_key()
        pem = public.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        key = PublicKey(signatures.key_id(public), pem.decode())
        before = Version(KIND, "receipts", len(self.public_keys()))
        record = Record(before._replace(number=before.number + 1), msgspec.json.encode(key))
        self._trail.append(Entry("signing-key-added", actor, None, msgspec.to_builtins(key), record, [before]))
        return key.key_id

    def _from_file(self) -> Ed25519PrivateKey:
        try:
            if isinstance(key := serialization.load_pem_private_key(self._file.read_bytes(), None), Ed25519PrivateKey):
                return key
        except (ValueError, TypeError):
            pass
        raise TiltcertError("unavailable", "The signing key file does not hold an unencrypted Ed25519 key in PEM.")

"""API keys and their roles. Only a key's hash is stored."""

import hashlib
import hmac
import secrets
import time
from contextlib import suppress
from typing import cast, get_args

from pydantic import BaseModel

from tiltcert.core import paths
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.core.settings import Settings
from tiltcert.schema import replies
from tiltcert.schema.vocabulary import KeyRole
from tiltcert.store.entries import Entry, Record, Superseded, Version, claim, new_id, now
from tiltcert.store.files import write_private
from tiltcert.store.reader import Reader, Row
from tiltcert.store.trail import Trail

RANK: dict[str, int] = {role: rank for rank, role in enumerate(get_args(KeyRole))}

_KIND = "api-key"
# How long another worker may go on accepting a revoked key.
_TRUSTED_SECONDS = 0.8
SESSION_SECONDS = 8 * 3600


class ApiKey(BaseModel):
    id: str
    name: str
    role: KeyRole
    prefix: str
    created_at: str
    revoked_at: str | None = None

    @property
    def actor(self) -> str:
        return f"{self.name} ({self.id})"

    def view(self) -> replies.ApiKey:
        return cast(replies.ApiKey, self.model_dump(include=set(replies.ApiKey.__annotations__)))


class _StoredKey(ApiKey):
    session_secret: str


class ApiKeys:
    def __init__(self, read: Reader, trail: Trail) -> None:
        self._read = read
        self._trail = trail
        self._recent: dict[str, tuple[float, ApiKey]] = {}  # holds valid keys only, so it is bounded
        self._rechecking: set[str] = set()

    def recently_checked(self, secret: str) -> ApiKey | None:
        """Needs no database, so it may be called on the event loop."""
        expiry, key = self._recent.get(secret, (0.0, None))
        left = expiry - time.monotonic()
        if left < _TRUSTED_SECONDS / 2 and key and secret not in self._rechecking:
            # One caller looks the key up early, so that they do not all have to when it expires.
            self._rechecking.add(secret)
            return None
        return key if left > 0 else None

    def check(self, secret: str) -> ApiKey | None:
        expiry = time.monotonic() + _TRUSTED_SECONDS
        if key := _unrevoked(self._read.claimant(claim(_KIND, secret))):
            self._recent[secret] = expiry, key
        else:
            self._recent.pop(secret, None)
        self._rechecking.discard(secret)
        return key

    def all(self) -> list[ApiKey]:
        return [ApiKey.model_validate_json(row.document) for row in self._read.latest(_KIND)]

    def create(self, name: str, role: KeyRole, actor: str, secret: str | None = None) -> tuple[ApiKey, str]:
        secret = secret or _new_secret()
        # A key that someone chose may be short, and must not be given away by its prefix.
        prefix = secret[:7] if len(secret) >= 32 else ""
        key = _StoredKey(
            id=new_id("ak"),
            name=name,
            role=role,
            prefix=prefix,
            created_at=now(),
            session_secret=_new_secret(),
        )
        record = Record(Version(_KIND, key.id, 1), key.model_dump_json().encode(), claim=claim(_KIND, secret))
        self._trail.append(Entry("key-created", actor, None, {"key": key.id, "name": name, "role": role}, record))
        return ApiKey(**key.model_dump()), secret

    def revoke(self, id: str, actor: str) -> None:
        if (row := self._read.record(_KIND, id)) is None:
            raise TiltcertError("not-found", f"There is no key {quoted([id])}. Give its id, from the list of keys.")
        if (key := _unrevoked(row)) is None:
            return
        admins = [other.id for other in self.all() if other.role == "admin" and not other.revoked_at and other.id != id]
        if not admins:
            raise TiltcertError("last-admin-key", "This is the last admin key. Make another before revoking it.")
        key.revoked_at = now()
        # Requiring another admin key to be unrevoked stops two admins from revoking each other at once.
        requires = [Version(_KIND, id, 1), Version(_KIND, admins[0], 1)]
        record = Record(Version(_KIND, id, 2), key.model_dump_json().encode())
        try:
            self._trail.append(Entry("key-revoked", actor, None, {"key": id, "name": key.name}, record, requires))
        except Superseded:
            self.revoke(id, actor)
        self._recent.clear()

    def ensure_admin(self, settings: Settings) -> None:
        if self.all():
            return
        if settings.admin_key:
            secret = settings.admin_key.get_secret_value().strip()
        else:
            secret = _new_secret()
            write_private(paths.admin_key_file(settings.home), f"{secret}\n".encode())
        self.create("admin", "admin", "tiltcert", secret)

    def open_session(self, secret: str) -> str | None:
        """A browser's token. It is not the key, because a cookie goes to every port of its host."""
        key = _unrevoked(self._read.claimant(claim(_KIND, secret)))
        return _token(key, int(time.time()) + SESSION_SECONDS) if key else None

    def check_session(self, token: str) -> ApiKey | None:
        with suppress(ValueError):
            id, expiry, _ = token.split(".")
            key = _unrevoked(self._read.record(_KIND, id))
            if (
                key
                and time.time() < int(expiry)
                and hmac.compare_digest(token.encode(), _token(key, int(expiry)).encode())
            ):
                return key
        return None


def _unrevoked(row: Row | None) -> _StoredKey | None:
    key = _StoredKey.model_validate_json(row.document) if row else None
    return key if key and not key.revoked_at else None


def _new_secret() -> str:
    return "tc_" + secrets.token_urlsafe(32)


def _token(key: _StoredKey, expiry: int) -> str:
    return f"{key.id}.{expiry}.{hmac.digest(key.session_secret.encode(), b'%d' % expiry, hashlib.sha256).hex()}"

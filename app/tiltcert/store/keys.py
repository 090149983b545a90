"""API keys and their roles. Only a key's hash is stored."""

import hashlib
import hmac
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import cast, get_args

from pydantic import BaseModel

from tiltcert.core import paths
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.core.settings import Settings
from tiltcert.schema import replies
from tiltcert.schema.vocabulary import KeyRole
from tiltcert.store.entries import Claimed, Entry, Record, Superseded, Version, claim, new_id, now
from tiltcert.store.files import write_private
from tiltcert.store.reader import Reader, Row
from tiltcert.store.trail import Trail

RANK: dict[str, int] = {role: rank for rank, role in enumerate(get_args(KeyRole))}

_KIND = "api-key"
_ENDED = "ended-session"
_SHORTEST_CHOSEN_KEY = 16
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
    expires_at: str | None = None

    @property
    def is_valid(self) -> bool:
        return not self.revoked_at and (self.expires_at is None or now() < self.expires_at)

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
        if key := _valid(self._read.claimant(claim(_KIND, secret))):
            self._recent[secret] = expiry, key
        else:
            self._recent.pop(secret, None)
        self._rechecking.discard(secret)
        return key

    def all(self) -> list[ApiKey]:
        return [ApiKey.model_validate_json(row.document) for row in self._read.latest(_KIND)]

    def create(
        self, name: str, role: KeyRole, actor: str, secret: str | None = None, *, days: float | None = None
    ) -> tuple[ApiKey, str]:
        secret = secret or _new_secret()
        # A key that someone chose may be short, and must not be given away by its prefix.
        prefix = secret[:7] if len(secret) >= 32 else ""
        key = _StoredKey(
            id=new_id("ak"),
            name=name,
            role=role,
            prefix=prefix,
            created_at=now(),
            expires_at=now(days) if days else None,
            session_secret=_new_secret(),
        )
        record = Record(Version(_KIND, key.id, 1), key.model_dump_json().encode(), claim=claim(_KIND, secret))
        details = {"key": key.id, "name": name, "role": role, "expires_at": key.expires_at}
        self._trail.append(Entry("key-created", actor, None, details, record))
        return ApiKey(**key.model_dump()), secret

    def revoke(self, id: str, actor: str) -> None:
        if (row := self._read.record(_KIND, id)) is None:
            raise TiltcertError("not-found", f"There is no key {quoted([id])}. Give its id, from the list of keys.")
        if (key := _StoredKey.model_validate_json(row.document)).revoked_at:
            return
        admins = [other.id for other in self.all() if other.role == "admin" and other.is_valid and other.id != id]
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
        if not settings.admin_key:
            secret = _new_secret()
            write_private(paths.admin_key_file(settings.home), f"{secret}\n".encode())
        elif len(secret := settings.admin_key.get_secret_value().strip()) < _SHORTEST_CHOSEN_KEY:
            why = f"TILTCERT_ADMIN_KEY needs {_SHORTEST_CHOSEN_KEY} characters or more. Unset it to have one made."
            raise TiltcertError("misconfigured", why)
        self.create("admin", "admin", "tiltcert", secret)

    def recover_admin(self, home: Path, actor: str) -> str:
        """A new admin key, which the home folder then holds for the commands."""
        _, secret = self.create("admin", "admin", actor)
        write_private(paths.admin_key_file(home), f"{secret}\n".encode(), owned_like=home if home.exists() else None)
        return secret

    def open_session(self, secret: str) -> str | None:
        """A browser's token. It is not the key, because a cookie goes to every port of its host."""
        key = _valid(self._read.claimant(claim(_KIND, secret)))
        return _token(key, time.time_ns() + SESSION_SECONDS * 10**9) if key else None

    def check_session(self, token: str) -> ApiKey | None:
        with suppress(ValueError):
            id, expiry, _ = token.split(".")
            key = _valid(self._read.record(_KIND, id))
            if (
                key
                and time.time_ns() < int(expiry)
                and hmac.compare_digest(token.encode(), _token(key, int(expiry)).encode())
                and not self._read.claimant(claim(_ENDED, token))
            ):
                return key
        return None

    def end_session(self, token: str) -> None:
        """On every worker, and for any copy of the cookie."""
        if key := self.check_session(token):
            record = Record(Version(_ENDED, new_id("so"), 1), b"{}", claim=claim(_ENDED, token))
            with suppress(Claimed):
                self._trail.append(Entry("signed-out", key.actor, None, {}, record))


def _valid(row: Row | None) -> _StoredKey | None:
    key = _StoredKey.model_validate_json(row.document) if row else None
    return key if key and key.is_valid else None


def _new_secret() -> str:
    return "tc_" + secrets.token_urlsafe(32)


def _token(key: _StoredKey, expiry: int) -> str:
    return f"{key.id}.{expiry}.{hmac.digest(key.session_secret.encode(), b'%d' % expiry, hashlib.sha256).hex()}"

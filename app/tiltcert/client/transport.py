"""Sending requests: the key, retries, and problems as exceptions."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ExitStack, suppress
from json import dumps
from typing import Any

import httpx
import msgspec

from tiltcert.core import paths
from tiltcert.core.errors import TiltcertError

DEFAULT_URL = "http://127.0.0.1:8000"
Progress = Callable[[int, int], None]

_RETRIED = (502, 503, 504)
_THIS_MACHINE = ("127.0.0.1", "localhost", "::1", "0.0.0.0")


class Transport:
    def __init__(self, url: str | None, api_key: str | None, http: httpx.Client | None, retries: int) -> None:
        self._retries = retries
        self.resources = ExitStack()  # closed with it
        self._http = http or self.resources.enter_context(_own_client())
        self._url = (url or str(self._http.base_url) or os.environ.get("TILTCERT_URL") or DEFAULT_URL).rstrip("/")
        brings_key = not {"authorization", "x-api-key"}.isdisjoint(self._http.headers)
        key = api_key or (None if brings_key else os.environ.get("TILTCERT_API_KEY") or self._home_key())
        self._headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}

    def close(self) -> None:
        self.resources.close()

    def send(
        self,
        method: str,
        path: str,
        *,
        json: Mapping[str, Any] | None = None,
        content: bytes | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = True,
        progress: Progress | None = None,
    ) -> bytes:
        """The reply's body. A request that is not `repeatable` is retried only if it never left."""
        # Python writes NaN and Infinity as such, for the service to refuse. As null they would mean "none".
        body = (content or b"") if json is None else dumps(json, default=plain_value).encode()
        headers = {**self._headers, **(headers or {}), "Content-Length": str(len(body))}
        if progress:
            headers["Accept"] = "application/x-ndjson"
        request = self._http.build_request(
            method, self._url + path, content=_Pieces(body), params=_given(params or {}), headers=headers
        )
        attempt = 0
        while True:
            try:
                return self._once(request, progress)
            except _Transient as transient:
                if attempt == self._retries or (transient.was_sent and not repeatable):
                    raise transient.error from transient.__cause__
                time.sleep(max(transient.retry_after, 0.25 * 2**attempt))
                attempt += 1

    def _once(self, request: httpx.Request, progress: Progress | None) -> bytes:
        try:
            response = self._http.send(request, stream=True)
            try:
                if progress and response.is_success:
                    return _followed(response, progress)
                body = response.read()
            finally:
                response.close()
        except httpx.TransportError as error:
            unreachable = TiltcertError("unreachable", f"No answer from {self._url} ({error}). Is the server running?")
            raise _Transient(unreachable, was_sent=not isinstance(error, httpx.ConnectError)) from error
        if response.is_success:
            return body
        refusal = _problem(body) or TiltcertError(
            "bad-reply", f"{self._url} answered {response.status_code}, and not as tiltcert does."
        )
        if response.status_code in _RETRIED:
            wait = response.headers.get("retry-after", "")
            raise _Transient(refusal, was_sent=True, retry_after=min(int(wait), 30) if wait.isdecimal() else 0)
        raise refusal

    def _home_key(self) -> str | None:
        # It is this machine's admin key, so it is not offered to any other.
        return paths.admin_key(paths.home()) if httpx.URL(self._url).host in _THIS_MACHINE else None


def _own_client() -> httpx.Client:
    """A proxy that the environment names is not used for this machine: it would be sent the key, and in the clear."""
    direct: dict[str, httpx.BaseTransport | None] = {
        f"all://[{host}]" if ":" in host else f"all://{host}": None for host in _THIS_MACHINE
    }
    return httpx.Client(timeout=httpx.Timeout(1800, connect=10), mounts=direct)


class _Pieces:
    """httpx copies what is left of a body after each partial write, which for a large one takes seconds."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        return (self._body[start : start + 2**20] for start in range(0, len(self._body), 2**20))


class _Transient(Exception):
    def __init__(self, error: TiltcertError, *, was_sent: bool, retry_after: float = 0) -> None:
        self.error = error
        self.was_sent = was_sent
        self.retry_after = retry_after


def plain_value(item: Any) -> Any:
    """What JSON holds for one of numpy's or pandas's values, or for anything else that it does not know."""
    if getattr(getattr(item, "dtype", None), "kind", None) in ("m", "M"):
        return str(item)  # a duration or a time would otherwise be a bare count of nanoseconds
    return item.tolist() if hasattr(item, "tolist") else list(item) if isinstance(item, Set) else str(item)


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _followed(response: httpx.Response, progress: Progress) -> bytes:
    # Not iter_lines, which also breaks at separators that an id may hold.
    pending = bytearray()
    for chunk in response.iter_bytes():
        pending += chunk
        while pending.startswith(b'{"done"') and (end := pending.find(b"\n")) > 0:
            progress(*msgspec.json.decode(pending[:end]).values())
            del pending[: end + 1]
    if pending.startswith(b'{"type"') or not pending:
        raise _problem(bytes(pending)) or TiltcertError("bad-reply", "The reply ended before its result.")
    return bytes(pending)


def _problem(body: bytes) -> TiltcertError | None:
    with suppress(ValueError, LookupError, TypeError):
        problem = msgspec.json.decode(body)
        return TiltcertError(problem["code"], problem["detail"], problem.get("errors", ()))
    return None

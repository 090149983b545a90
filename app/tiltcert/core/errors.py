"""The one error that the service raises and the client raises again."""

from collections.abc import Sequence
from typing import Any

from typing_extensions import TypedDict

LEAKAGE = (
    "responses-before-freeze",
    "split-unconfirmed",
    "overlapping-splits",
    "calibration-reused",
    "weights-frozen",
    "response-already-recorded",
    "proposal-mismatch",
)
STATUS = {
    **dict.fromkeys(LEAKAGE, 409),
    "unauthorized": 401,
    "forbidden": 403,
    "not-found": 404,
    "method-not-allowed": 405,
    "name-taken": 409,
    "missing-table": 409,
    "not-calibrated": 409,
    "study-withdrawn": 409,
    "surrogate-changed": 409,
    "last-admin-key": 409,
    "too-large": 413,
    "invalid-request": 422,
    "invalid-table": 422,
    "invalid-surrogate": 422,
    "unsupported-surrogate": 422,
    "idempotency-key-reused": 422,
    "internal-error": 500,
    "unavailable": 503,
}


class CellError(TypedDict):
    row: int | None  # counted from 1, under the header
    id: str | None
    column: str | None
    detail: str


class TiltcertError(Exception):
    """`code` is stable, `detail` says what to do next, and `errors` points at the cells of a table."""

    def __init__(self, code: str, detail: str, errors: Sequence[CellError] = ()) -> None:
        super().__init__(code, detail, errors)
        self.code = code
        self.detail = detail
        self.errors = list(errors)

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"

    @property
    def status(self) -> int | None:
        """The HTTP status, or None for a failure on the caller's side."""
        return STATUS.get(self.code)

    def problem(self) -> dict[str, Any]:
        """The RFC 9457 document."""
        return {
            "type": f"urn:tiltcert:{self.code}",
            "title": self.code.replace("-", " ").capitalize(),
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
            **({"errors": self.errors} if self.errors else {}),
        }


def quoted(names: Sequence[object], most: int = 5) -> str:
    """A few of the user's own words, for a message."""
    shown = ", ".join(repr(str(name)[:120]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")

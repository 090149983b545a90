"""Works a certificate out again from what the database holds."""

from typing import Any

import numpy as np

from tiltcert.core.errors import TiltcertError
from tiltcert.follow_up.lookup import Issued


def replay(issued: Issued) -> int:
    """The number of results, all of which came out again as they were certified."""
    stored = issued.certificate.columns
    again = issued.replay()
    for name, values in stored.items():
        for id, certified, recomputed in zip(stored["id"], values, again.columns[name], strict=True):
            if certified != recomputed:
                _require_close(f"The {name} of {id!r}", certified, recomputed)
    for name, recomputed in again.fields.items():
        _require_close(f"The {name}", issued.certificate.header.get(name), recomputed)
    return len(stored["id"])


def _require_close(what: str, certified: Any, recomputed: Any) -> None:
    if not _close(certified, recomputed):
        raise TiltcertError(
            "not-verified", f"{what} is {certified} in the certificate, and {recomputed} when recomputed."
        )


def _close(one: Any, other: Any) -> bool:
    """Another processor or library may round differently."""
    if isinstance(one, dict):
        return bool(one.keys() == other.keys()) and all(_close(one[name], other[name]) for name in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_close, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return bool(np.isclose(one, other, 1e-9, 1e-12))
    return bool(one == other)

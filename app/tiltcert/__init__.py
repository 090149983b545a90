"""Conformal certificates for model-proposed designs."""

from typing import TYPE_CHECKING

from tiltcert.core.errors import TiltcertError

if TYPE_CHECKING:
    from tiltcert.client import Client

__version__ = "0.1.0"
__all__ = ["Client", "TiltcertError", "__version__"]


def __getattr__(name: str) -> object:
    # On first use, so that the commands and the surrogate's trial process start without httpx.
    if name == "Client":
        from tiltcert.client import Client

        return Client
    raise AttributeError(f"module 'tiltcert' has no attribute {name!r}")

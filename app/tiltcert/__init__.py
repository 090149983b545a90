"""Which model-proposed designs are worth making, and how many will work."""

from importlib import import_module
from typing import TYPE_CHECKING

from tiltcert.core.errors import TiltcertError

if TYPE_CHECKING:
    from tiltcert.client import Certificate, Client
    from tiltcert.planning.plan import plan

__version__ = "0.2.0"
__all__ = ["Certificate", "Client", "TiltcertError", "__version__", "plan"]

# Loaded on first use, so that the commands and the isolated processes start without httpx or pandas.
_HOMES = {"Certificate": "client", "Client": "client", "plan": "planning.plan"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tiltcert' has no attribute {name!r}")
    return getattr(import_module(f"tiltcert.{_HOMES[name]}"), name)

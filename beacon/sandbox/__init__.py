"""A local server that stands in for the providers.

It shares no code with `beacon.providers`, so that each checks the other. Names load on first use, which
keeps aiohttp out of `beacon --help`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beacon.sandbox.inbox import Received, Refused
    from beacon.sandbox.sandbox import Sandbox

__all__ = ["Received", "Refused", "Sandbox"]

_MODULES = {"Received": "inbox", "Refused": "inbox", "Sandbox": "sandbox"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

"""The ways in which a provider can be told to misbehave."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(ge=0, le=366 * 24 * 3600)]
Times = Annotated[int, Meta(ge=1)] | None


class _Fault(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind", tag=str.lower):
    provider: str
    to: str | None = None


class Fail(_Fault, frozen=True, kw_only=True):
    status: Annotated[int, Meta(ge=400, le=599)] | None = None
    code: int | str | None = None
    retry_after: Seconds | None = None
    times: Times = 1


class Slow(_Fault, frozen=True, kw_only=True):
    seconds: Seconds
    times: Times = None


class Hang(_Fault, frozen=True, kw_only=True):
    accept: bool = False
    times: Times = None


class Reset(_Fault, frozen=True, kw_only=True):
    accept: bool = True
    times: Times = 1


Fault = Fail | Slow | Hang | Reset


class Armed:
    """A fault in force, and the requests that it holds."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault
        self.left = fault.times
        self.cleared = False
        self._lifted = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    def take(self, addresses: Sequence[str]) -> None:
        """A bad address spoils each batch that holds it, so only a request of its own uses that fault up."""
        self._loop = asyncio.get_running_loop()
        fault = self.fault
        bad_address = isinstance(fault, Fail) and fault.to and (fault.status or (fault.code and 400)) == 400
        if self.left is not None and not (bad_address and len(addresses) > 1):
            self.left -= 1

    async def hold(self, seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._lifted.wait()

    def lift(self, *, cleared: bool) -> None:
        self.cleared = cleared
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._lifted.set)


class Faults:
    """Set and lifted from any thread; taken on the server's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._armed: list[Armed] = []

    def add(self, fault: Fault) -> None:
        with self._lock:
            self._armed.append(Armed(fault))

    def take(self, kinds: tuple[type[Fault], ...], provider: str, addresses: Sequence[str]) -> Armed | None:
        """Use the oldest matching fault once. A spent one stays listed, since it may still hold requests."""
        with self._lock:
            for armed in self._armed:
                fault = armed.fault
                if (
                    armed.left != 0
                    and isinstance(fault, kinds)
                    and fault.provider == provider
                    and (fault.to is None or fault.to in addresses)
                ):
                    armed.take(addresses)
                    return armed
        return None

    def lift(self, provider: str | None = None, *, cleared: bool = False) -> None:
        with self._lock:
            kept = []
            for armed in self._armed:
                if provider in (None, armed.fault.provider):
                    armed.lift(cleared=cleared)
                else:
                    kept.append(armed)
            self._armed = kept

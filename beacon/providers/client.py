"""POSTs over kept-alive connections.

A general client spends more on a request than the rest of its delivery costs. This one only posts: it
follows no redirect, keeps no cookie and repeats nothing.
"""

import asyncio
import re
import socket
import ssl
from base64 import b64encode
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cached_property, lru_cache
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from aiohappyeyeballs import start_connection

from beacon.providers.base import HttpRequest, HttpResponse
from beacon.providers.connection import Connection

_KEEP_IDLE = 15.0
"""Below the usual servers' limits: a request that crosses their closing would be left in doubt."""
_KEEP_ADDRESSES = 10.0


class _Origin(NamedTuple):
    host: str
    port: int
    tls: bool


@lru_cache(maxsize=64)
def _head(url: str, headers: tuple[tuple[str, str], ...]) -> tuple[_Origin, bytes]:
    """The request up to the value of its Content-Length."""
    parts = urlsplit(url)
    host, tls = (parts.hostname or "").encode("idna").decode(), parts.scheme == "https"
    origin = _Origin(host, parts.port or (443 if tls else 80), tls)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    fields = {"User-Agent": "beacon", "Accept": "*/*", **_basic("Authorization", url), **dict(headers)}
    authority = _authority(origin).removesuffix(":443" if tls else ":80")
    return origin, _lines(f"POST {target}", {"Host": authority, **fields}) + b"Content-Length: "


def _lines(start: str, fields: dict[str, str]) -> bytes:
    lines = [f"{start} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    if start.count(" ") != 1 or re.search(r"[\x00-\x1f\x7f]", "".join(lines)):
        raise ValueError("a URL or a header holds a control character")
    return "".join(f"{line}\r\n" for line in lines).encode()


def _authority(origin: _Origin) -> str:
    return f"[{origin.host}]:{origin.port}" if ":" in origin.host else f"{origin.host}:{origin.port}"


def _basic(header: str, url: str) -> dict[str, str]:
    parts = urlsplit(url)
    login = unquote(f"{parts.username}:{parts.password or ''}")
    return {header: f"Basic {b64encode(login.encode()).decode()}"} if parts.username else {}


class Client:
    """Made and used on the engine's loop. It has no time-out: the engine cancels what overruns."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._idle: dict[_Origin, deque[Connection]] = defaultdict(deque)
        self._addresses: dict[tuple[str, int], tuple[float, asyncio.Future[Any]]] = {}
        self._proxy = getproxies().get("https")
        self._sweep = self._loop.call_later(1, self._close_idle)

    async def post(
        self, request: HttpRequest, before_writing: Callable[[], object] | None = None
    ) -> HttpResponse:
        origin, head = _head(request.url, tuple(request.headers.items()))
        idle = self._idle[origin]
        while idle and not idle[-1].reusable:
            idle.pop().close()
        connection = idle.pop() if idle else await self._connect(origin)
        answer: asyncio.Future[HttpResponse] = self._loop.create_future()
        try:
            if not connection.reusable:
                raise ConnectionResetError
            if before_writing:
                before_writing()
            connection.exchange(b"%b%d\r\n\r\n%b" % (head, len(request.body), request.body), answer)
            response = await answer
        except BaseException:
            connection.close()
            raise
        if connection.reusable and not connection.transport.get_write_buffer_size():
            connection.idle_since = monotonic()
            idle.append(connection)
        else:
            connection.close()
        return response

    def close(self) -> None:
        self._sweep.cancel()
        for idle in self._idle.values():
            while idle:
                idle.pop().close()

    def _close_idle(self) -> None:
        for idle in self._idle.values():
            while idle and idle[0].idle_since < monotonic() - _KEEP_IDLE:
                idle.popleft().close()
        self._sweep = self._loop.call_later(3, self._close_idle)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    async def _connect(self, origin: _Origin) -> Connection:
        if self._proxy and origin.tls and not proxy_bypass(f"{origin.host}:{origin.port}"):
            return await self._tunnel(
                origin, self._proxy if "://" in self._proxy else f"http://{self._proxy}"
            )
        return await self._open(origin, Connection())

    async def _open(self, origin: _Origin, connection: Connection) -> Connection:
        sock = await start_connection(
            await self._look_up(origin.host, origin.port), happy_eyeballs_delay=0.25
        )
        tls: dict[str, Any] = {"ssl": self._tls, "server_hostname": origin.host} if origin.tls else {}
        await self._loop.create_connection(lambda: connection, sock=sock, **tls)
        return connection

    async def _look_up(self, host: str, port: int) -> Any:
        """One look-up serves all the connections that open together."""
        until, found = self._addresses.get((host, port), (0.0, None))
        if found is None or (found.done() and (monotonic() > until or found.exception())):
            found = asyncio.ensure_future(self._loop.getaddrinfo(host, port, type=socket.SOCK_STREAM))
            self._addresses[host, port] = (monotonic() + _KEEP_ADDRESSES, found)
        return found.result() if found.done() else await asyncio.shield(found)

    async def _tunnel(self, origin: _Origin, proxy: str) -> Connection:
        tunnel = await self._open(_head(proxy, ())[0], Connection(tunnel=True))
        answer: asyncio.Future[HttpResponse] = self._loop.create_future()
        fields = {"Host": _authority(origin), **_basic("Proxy-Authorization", proxy)}
        connection = Connection()
        try:
            tunnel.exchange(_lines(f"CONNECT {_authority(origin)}", fields) + b"\r\n", answer)
            if (await answer).status != 200:
                raise ConnectionRefusedError
            secured = await self._loop.start_tls(
                tunnel.transport, connection, self._tls, server_hostname=origin.host
            )
        except BaseException:
            tunnel.close()
            raise
        assert secured
        connection.connection_made(secured)
        return connection

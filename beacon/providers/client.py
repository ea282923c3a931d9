"""POSTs over kept-alive connections, each of which knows whether it may have been written."""

from asyncio import Task
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

from aiohttp import ClientRequest, ClientResponse, ClientSession, ClientTimeout, DummyCookieJar, TCPConnector
from yarl import URL

from beacon.providers.base import HttpRequest, HttpResponse

MAX_RESPONSE_BYTES = 64 * 1024


class Sender:
    """A task that sends one message after another."""

    __slots__ = ("task", "written")

    task: Task[None]
    written: bool
    """Whether the provider may have the current message."""


current_sender: ContextVar[Sender] = ContextVar("current_sender")


class _MarkedRequest(ClientRequest):
    """aiohttp calls `send` once it holds a connection, which is where doubt begins."""

    def send(self, conn: Any) -> Any:
        sender = current_sender.get(None)
        if sender is not None:
            sender.written = True
        return super().send(conn)


class Client:
    """Made and used on the engine's loop. It has no time-out: the engine cancels what overruns."""

    def __init__(self, *, mark_writes: bool) -> None:
        self._session = ClientSession(
            connector=TCPConnector(limit=0),
            request_class=_MarkedRequest if mark_writes else ClientRequest,
            cookie_jar=DummyCookieJar(),
            timeout=ClientTimeout(),
            skip_auto_headers=("Accept-Encoding",),
            auto_decompress=False,
        )
        # aiohttp's `trust_env` would read the environment and .netrc on a thread for every request.
        proxy = getproxies().get("https")
        self._proxy = proxy if not proxy or "://" in proxy else f"http://{proxy}"
        self._route = lru_cache(maxsize=16)(self._find_route)

    def _find_route(self, text: str) -> tuple[URL, str | None]:
        url = URL(text, encoded=True)
        direct = not self._proxy or url.scheme != "https" or proxy_bypass(f"{url.host}:{url.port}")
        return url, None if direct else self._proxy

    async def post(self, request: HttpRequest) -> HttpResponse:
        url, proxy = self._route(request.url)
        response = await self._session.post(
            url, data=request.body, headers=request.headers, proxy=proxy, allow_redirects=False
        )
        try:
            content = response.content
            body = content.read_nowait(MAX_RESPONSE_BYTES) if content.is_eof() else await _read(response)
        finally:
            response.release()  # Closes the connection if some of the body is still to come.
        return HttpResponse(response.status, response.headers, body)

    async def close(self) -> None:
        await self._session.close()


async def _read(response: ClientResponse) -> bytes:
    """The body, cut at the limit. The status of an overlong answer still counts."""
    body = bytearray()
    while (room := MAX_RESPONSE_BYTES - len(body)) and (chunk := await response.content.read(room)):
        body += chunk
    return bytes(body)

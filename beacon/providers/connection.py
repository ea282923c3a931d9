"""One HTTP/1.1 connection: uvloop carries the bytes, and llhttp (httptools) parses the answers."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import cast

import httptools

from beacon.providers.base import HttpResponse

MAX_RESPONSE_BYTES = 64 * 1024


class _Headers(Mapping[str, str]):
    """Decoded only when asked for, which for most answers is never."""

    def __init__(self, pairs: list[tuple[bytes, bytes]]) -> None:
        self._pairs = pairs

    def __getitem__(self, name: str) -> str:
        wanted = name.lower().encode()
        for key, value in self._pairs:
            if key.lower() == wanted:
                return value.decode("latin-1").strip()
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (key.decode("latin-1") for key, _ in self._pairs)

    def __len__(self) -> int:
        return len(self._pairs)


class Connection(asyncio.Protocol):
    """Carries one exchange at a time. A `tunnel`'s only exchange is a CONNECT, whose answer has no body."""

    transport: asyncio.Transport

    def __init__(self, *, tunnel: bool = False) -> None:
        self.reusable = True
        self.idle_since = 0.0
        self._tunnel = tunnel
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[HttpResponse] | None = None
        self._status = self._size = 0
        self._headers: list[tuple[bytes, bytes]] = []
        self._body = b""

    def exchange(self, request: bytes, answer: asyncio.Future[HttpResponse]) -> None:
        self._answer, self._status, self._size, self._headers, self._body = answer, 0, 0, [], b""
        self.transport.write(request)

    def close(self) -> None:
        self.reusable = False
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)

    def data_received(self, data: bytes) -> None:
        self._size += len(data)
        if self._answer is None:  # unasked for, such as a 408 on an idle connection
            return self.close()
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close()
        if self._size > 2 * MAX_RESPONSE_BYTES:  # the status of an overlong answer still counts
            self._finish()
            self.close()

    def eof_received(self) -> None:
        headers = _Headers(self._headers)
        if "content-length" not in headers and "transfer-encoding" not in headers:
            self._finish()  # such a body ends where the connection does
        self.reusable = False

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable = False
        if self._answer and not self._answer.done():
            self._answer.set_exception(ConnectionResetError())

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        self._status = status if status >= 200 else 0  # a 1xx is followed by the real answer
        if self._tunnel:
            self._finish()

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        self.reusable = self._parser.should_keep_alive()
        self._finish()

    def _finish(self) -> None:
        if self._status and (answer := self._answer):
            self._answer = None
            if not answer.done():
                answer.set_result(
                    HttpResponse(self._status, _Headers(self._headers), self._body[:MAX_RESPONSE_BYTES])
                )

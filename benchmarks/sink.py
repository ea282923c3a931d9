"""A minimal stand-in for Twilio, SendGrid, Mailgun and Firebase, in a process of its own.

It accepts every POST and keeps the body unparsed, so that it takes little of the machine.
"""

import asyncio
import ssl
import sys
import time
from collections import Counter, defaultdict
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs

import httptools
import uvloop
from msgspec import msgpack

from beacon.embedded import Process, free_port

_RESPONSE = b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
_TOKEN = b'{"access_token":"token","expires_in":3600}'
# By the end of the path: the provider, its answer's status and body, and what a batch has one of for each message.
_PROVIDERS = {
    b"Messages.json": ("twilio", b"201 Created", b'{"sid":"SM%032x","status":"queued"}', None),
    b"send": ("sendgrid", b"202 Accepted\r\nX-Message-Id: %022x", b"", b'"beacon_id"'),
    b"messages": ("mailgun", b"200 OK", b'{"id":"<%032x@example.com>","message":"Queued."}', b'":{"'),
    b"messages:send": ("firebase", b"200 OK", b'{"name":"projects/shop/messages/%032x"}', None),
}


class Sink(Process):
    """Runs the sink, which answers after `delay` seconds, and asks it what it has received.

    With a `certificate`, a PEM file that also holds its key, `url` is an https one.
    """

    def __init__(self, delay: float, log: Path, certificate: Path | None = None) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        argv = [sys.executable, "-m", "benchmarks.sink", str(self.port), str(delay)]
        if certificate:
            self.url = f"https://127.0.0.1:{(tls_port := free_port())}"
            argv += [str(tls_port), str(certificate)]
        super().__init__(argv, cwd=Path(__file__).parents[1], log=log)

    def __enter__(self) -> Self:
        super().__enter__().wait_for_log("ready")
        return self

    def arrivals(self) -> dict[str, Any]:
        """The number of `requests` and of `messages`, and the `first` and `last` arrival by `time.monotonic`."""
        return self._get("/arrivals")

    def messages(self) -> Counter[tuple[str, str]]:
        """How often each distinct (address, text) has arrived as an SMS."""
        forms = (parse_qs(form.decode()) for form in self.bodies("twilio"))
        return Counter((form["To"][0], form["Body"][0]) for form in forms)

    def times(self, addresses: list[str]) -> dict[str, float]:
        """When each of these addresses was sent to."""
        wanted = set(addresses)
        pairs = zip(self.bodies("twilio"), self._get("/times/twilio"), strict=False)
        return {to: at for form, at in pairs if (to := parse_qs(form.decode())["To"][0]) in wanted}

    def bodies(self, provider: str) -> list[bytes]:
        return self._get(f"/bodies/{provider}")

    def _get(self, path: str) -> Any:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET", path)
            return msgpack.decode(connection.getresponse().read())
        finally:
            connection.close()


class _Record:
    def __init__(self) -> None:
        self.bodies: dict[str, list[bytes]] = defaultdict(list)
        self.times: dict[str, list[float]] = defaultdict(list)
        self.messages = 0

    def add(self, path: bytes, body: bytes) -> tuple[bytes, bytes]:
        """Returns the status and the body of the answer."""
        if path == b"/token":
            return b"200 OK", _TOKEN
        provider, status, answer, mark = _PROVIDERS[path.rpartition(b"/")[2]]
        self.bodies[provider].append(body)
        self.times[provider].append(time.monotonic())
        self.messages += (mark and body.count(mark)) or 1
        return (status, answer % self.messages) if answer else (status % self.messages, answer)

    def report(self, path: str) -> object:
        what, _, provider = path[1:].partition("/")
        if provider:
            return {"bodies": self.bodies, "times": self.times}[what].get(provider, [])
        return {
            "requests": sum(map(len, self.times.values())),
            "messages": self.messages,
            "first": min((times[0] for times in self.times.values()), default=None),
            "last": max((times[-1] for times in self.times.values()), default=None),
        }


class _Connection(asyncio.Protocol):
    def __init__(self, record: _Record, delay: float) -> None:
        self._record = record
        self._delay = delay
        self._parser = httptools.HttpRequestParser(self)
        self._path = self._body = b""

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, part: bytes) -> None:
        self._path += part

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        if self._parser.get_method() == b"POST":
            status, answer = self._record.add(self._path, self._body)
            if self._delay:
                asyncio.get_running_loop().call_later(self._delay, self._send, status, answer)
            else:
                self._send(status, answer)
        else:
            self._send(b"200 OK", msgpack.encode(self._record.report(self._path.decode())))
        self._path = self._body = b""

    def _send(self, status: bytes, body: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(_RESPONSE % (status, len(body), body))


async def _serve(port: str, delay: str, tls_port: str = "", certificate: str = "") -> None:
    record = _Record()
    listen = partial(
        asyncio.get_running_loop().create_server,
        partial(_Connection, record, float(delay)),
        "127.0.0.1",
        backlog=4096,
    )
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        await listen(int(tls_port), ssl=context)
    server = await listen(int(port))
    print("ready")
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(*sys.argv[1:]))

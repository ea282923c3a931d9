"""A minimal stand-in for Twilio, in a process of its own.

It answers every POST with 201 and keeps the form unparsed, so that it takes little of the machine.
"""

import asyncio
import json
import sys
import time
from collections import Counter
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs

import httptools
import uvloop

from beacon.embedded import Process, free_port

_RESPONSE = b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"


class Sink(Process):
    """Runs the sink, which answers after `delay` seconds, and asks it what it has received."""

    def __init__(self, delay: float, log: Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        argv = [sys.executable, "-m", "benchmarks.sink", str(self.port), str(delay)]
        super().__init__(argv, cwd=Path(__file__).parents[1], log=log)

    def __enter__(self) -> Self:
        super().__enter__().wait_for_log("ready")
        return self

    def arrivals(self) -> dict[str, Any]:
        """The number of `requests`, and the `first` and `last` arrival by `time.monotonic`."""
        return self._get("/arrivals")

    def messages(self) -> Counter[tuple[str, str]]:
        """How often each distinct (address, text) has arrived."""
        forms = map(parse_qs, self._get("/forms"))
        return Counter((form["To"][0], form["Body"][0]) for form in forms)

    def times(self, addresses: list[str]) -> dict[str, float]:
        """When each of these addresses was sent to."""
        wanted = set(addresses)
        pairs = zip(self._get("/forms"), self._get("/times"), strict=False)
        return {to: at for form, at in pairs if (to := parse_qs(form)["To"][0]) in wanted}

    def _get(self, path: str) -> Any:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET", path)
            return json.load(connection.getresponse())
        finally:
            connection.close()


class _Record:
    def __init__(self) -> None:
        self.forms: list[bytes] = []
        self.times: list[float] = []

    def add(self, form: bytes) -> int:
        self.forms.append(form)
        self.times.append(time.monotonic())
        return len(self.forms)

    def report(self, path: bytes) -> object:
        if path == b"/forms":
            return [form.decode() for form in self.forms]
        if path == b"/times":
            return self.times
        times = self.times or [None]
        return {"requests": len(self.forms), "first": times[0], "last": times[-1]}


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
            answer = b'{"sid":"SM%032x","status":"queued"}' % self._record.add(self._body)
            if self._delay:
                asyncio.get_running_loop().call_later(self._delay, self._send, b"201 Created", answer)
            else:
                self._send(b"201 Created", answer)
        else:
            self._send(b"200 OK", json.dumps(self._record.report(self._path)).encode())
        self._path = self._body = b""

    def _send(self, status: bytes, body: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(_RESPONSE % (status, len(body), body))


async def _serve(port: int, delay: float) -> None:
    record = _Record()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(record, delay), "127.0.0.1", port, backlog=4096)
    print("ready")
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), float(sys.argv[2])))

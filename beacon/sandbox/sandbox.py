"""The sandbox as a test or a demo uses it."""

import asyncio
import socket
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import uvloop
from aiohttp import web

from beacon.enums import Channel
from beacon.errors import BeaconError
from beacon.sandbox.control import Control
from beacon.sandbox.inbox import Filter, Received, Refused
from beacon.sandbox.server import MAX_BODY_BYTES, Server

HOST = "127.0.0.1"
# Workers open thousands of connections at once. The kernel lowers this to its own limit.
BACKLOG = 65_535


class Sandbox:
    """The providers' stand-ins, served on loopback from a background thread.

    Once it is started, any thread may use it. Faults take `times` (how many requests to affect; None is
    until `recover`) and `to` (affect only the requests that name this address).
    """

    def __init__(self, port: int = 0) -> None:
        self._port = port
        self._server = Server()
        self._running: ExitStack | None = None

    def start(self) -> Self:
        """Listen, on a free port unless one was given. After `stop`, it takes the same port again."""
        if self._running:
            return self
        with ExitStack() as stack:
            listener = stack.enter_context(socket.create_server((HOST, self._port), backlog=BACKLOG))
            self._port = listener.getsockname()[1]
            loop = uvloop.new_event_loop()
            stack.callback(loop.close)
            thread = threading.Thread(target=loop.run_forever, name="beacon-sandbox", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(loop.call_soon_threadsafe, loop.stop)
            runner = asyncio.run_coroutine_threadsafe(self._serve(listener), loop).result()
            stack.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())
            stack.callback(self._server.faults.lift, cleared=True)
            self._running = stack.pop_all()
        return self

    def stop(self) -> None:
        """Close every connection and drop the faults and the pending receipts. The messages stay."""
        running, self._running = self._running, None
        if running:
            running.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        if not self._port:
            raise BeaconError("The sandbox has no port yet: call start(), or use it in a `with` block")
        return f"http://{HOST}:{self._port}"

    def provider(self, name: str, folder: str | Path) -> dict[str, str]:
        """One provider's stanza for beacon.yaml. Any file that it needs is written into `folder`."""
        settings = self._server.provider(name).settings(self.url, Path(folder))
        return {"name": name, **settings, "base-url": self.url}

    def providers(self, folder: str | Path, fallbacks: bool = False) -> dict[str, dict[str, dict[str, str]]]:
        """The `providers:` section of beacon.yaml, with Termii and Mailgun if `fallbacks` is set."""
        section: dict[str, dict[str, dict[str, str]]] = {}
        for name, provider in self._server.providers.items():
            if provider.channel not in section:
                section[provider.channel] = {"primary": self.provider(name, folder)}
            elif fallbacks:
                section[provider.channel].setdefault("fallback", self.provider(name, folder))
        return section

    @property
    def received(self) -> list[Received]:
        """The accepted messages, one for each recipient, oldest first."""
        return self._server.inbox.latest()

    @property
    def refused(self) -> list[Refused]:
        """The latest thousand requests that were turned away, oldest first."""
        return self._server.inbox.refusals()

    def requests(self, provider: str | None = None, to: str | None = None) -> int:
        """How many send requests came, whatever became of them."""
        return self._server.inbox.requests(self._known(provider), to)

    def in_flight(self) -> int:
        """How many messages are accepted, with a client still waiting for the answer."""
        return self._server.in_flight

    def find(
        self,
        *,
        to: str | None = None,
        channel: str | None = None,
        provider: str | None = None,
        containing: str | None = None,
    ) -> list[Received]:
        """The accepted messages that pass every filter. `containing` looks in subject, text and html."""
        return self._server.inbox.find(self._filter(to, channel, provider, containing))

    def wait_for(
        self,
        count: int = 1,
        timeout: float = 10,
        *,
        to: str | None = None,
        channel: str | None = None,
        provider: str | None = None,
        containing: str | None = None,
    ) -> list[Received]:
        """As `find`, once there are at least `count`. A `TimeoutError` lists what did arrive."""
        return self._server.inbox.wait_for(count, timeout, self._filter(to, channel, provider, containing))

    def fail(
        self,
        provider: str,
        status: int | None = None,
        code: int | str | None = None,
        times: int | None = 1,
        to: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        """Answer with an error. The status defaults to the one that goes with `code`, else to 503."""
        self._add("fail", provider, status=status, code=code, times=times, to=to, retry_after=retry_after)

    def slow(self, provider: str, seconds: float, times: int | None = None, to: str | None = None) -> None:
        """Record the message at once, and answer late."""
        self._add("slow", provider, seconds=seconds, times=times, to=to)

    def hang(
        self, provider: str, accept: bool = False, times: int | None = None, to: str | None = None
    ) -> None:
        """Don't answer until `recover`. With `accept`, record the message first."""
        self._add("hang", provider, accept=accept, times=times, to=to)

    def reset(self, provider: str, accept: bool = True, times: int | None = 1, to: str | None = None) -> None:
        """Drop the connection without answering. With `accept`, record the message first."""
        self._add("reset", provider, accept=accept, times=times, to=to)

    def recover(self, provider: str | None = None) -> None:
        """Drop the faults. A held request whose client is still waiting goes ahead."""
        self._server.recover(provider)

    def post_receipts_to(self, public_url: str | None, delay: float = 0) -> None:
        """Post a signed receipt `delay` seconds after each message from now on. None turns this off."""
        self._server.post_receipts_to({"public_url": public_url, "delay": delay})

    def report(self, to: str, event: str | int, code: int | None = None) -> None:
        """Set the receipt that messages to an address get from now on.

        `event` is "delivered", "bounced", "failed", "complained" or "none". A Twilio error code, as `code`
        or in place of `event`, goes into Twilio's report of a failure.
        """
        self._server.report({"to": to, "event": event, "code": code})

    def text_back(self, from_number: str, text: str) -> None:
        """Have Twilio post a text that someone sent to the application's number."""
        self._server.text_back({"from_number": from_number, "text": text})

    @property
    def pending_receipts(self) -> int:
        """How many receipts and texts the application has yet to answer with a 2xx."""
        return self._server.courier.pending

    def clear(self) -> None:
        """Drop the faults, reports, messages, pending receipts and counts, and disconnect hung requests."""
        self._server.clear()

    async def _serve(self, listener: socket.socket) -> web.AppRunner:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.add_routes(self._server.routes() + Control(self._server).routes())
        app.cleanup_ctx.append(self._server.courier.running)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=BACKLOG).start()
        return runner

    def _add(self, kind: str, provider: str, **fields: object) -> None:
        self._server.add_fault({"kind": kind, "provider": provider, **fields})

    def _known(self, provider: str | None) -> str | None:
        """A misspelt name is an error, lest a test that expects nothing pass for the wrong reason."""
        return None if provider is None else self._server.provider(provider).name

    def _filter(self, to: str | None, channel: str | None, provider: str | None, text: str | None) -> Filter:
        return Filter(to, None if channel is None else Channel(channel).value, self._known(provider), text)

import asyncio
import json
import queue
import threading
import time
from dataclasses import dataclass

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from multidict import CIMultiDict

from beacon.enums import Channel
from beacon.message import Message
from beacon.providers import BUILT_IN, open_provider
from beacon.providers.base import HttpResponse

SETTINGS = {
    "twilio": {"account-sid": "AC123", "auth-token": "s3cret", "from-number": "+14155550100"},
    "sendgrid": {"api-key": "SG.s3cret", "from-email": "shop@example.com", "from-name": "Shop"},
    "firebase": {"service-account-json": "key.json"},
    "termii": {"api-key": "s3cret", "from": "Shop"},
    "mailgun": {"api-key": "s3cret", "domain": "mg.example.com", "from-email": "shop@example.com"},
}


@pytest.fixture(autouse=True)
def no_proxy_from_the_environment(monkeypatch):
    for name in ("https_proxy", "no_proxy", "HTTPS_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture(scope="session")
def rsa_pem(rsa_key):
    return rsa_key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


@pytest.fixture
def opened(tmp_path, rsa_pem):
    """Opens a built-in provider. A key set to None is left out."""
    providers = []

    def open_(name, webhook_url=None, **keys):
        key_file = {
            "project_id": "shop",
            "client_email": "beacon@shop.example.com",
            "private_key": rsa_pem,
            "private_key_id": "key-1",
            "token_uri": f"{keys.get('base_url', 'http://127.0.0.1')}/token",
        }
        (tmp_path / "key.json").write_text(json.dumps(key_file))
        values = {"name": name, **SETTINGS[name], **{k.replace("_", "-"): v for k, v in keys.items()}}
        values = {key: value for key, value in values.items() if value is not None}
        provider = open_provider(
            values, BUILT_IN[name].channel, at="primary", folder=tmp_path, webhook_url=lambda _: webhook_url
        )
        providers.append(provider)
        return provider

    yield open_
    for provider in providers:
        if "transport" in vars(provider):
            provider.transport.close()


@pytest.fixture
def message():
    def make(id="d-1", to="+14155550123", text="Hello", channel=Channel.SMS, **fields):
        return Message(id, channel, to, text, **fields)

    return make


@pytest.fixture
def classify(opened):
    def classify(name, status, body=b"", headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        return opened(name).protocol.classify(HttpResponse(status, CIMultiDict(headers), body))

    return classify


@pytest.fixture
def send(message):
    """Sends messages (or a number of them), and returns their outcomes in the same order."""
    inboxes = []

    def send(transport, messages=1, within=30):
        if isinstance(messages, int):
            messages = [message(f"d-{number}") for number in range(messages)]
        inboxes.append(inbox := queue.Queue())
        transport.start(messages, time.monotonic() + within, lambda m, outcome: inbox.put((m.id, outcome)))
        outcomes = dict(inbox.get(timeout=20) for _ in messages)
        return [outcomes[each.id] for each in messages]

    yield send
    assert all(inbox.empty() for inbox in inboxes), "a message was reported twice"


@dataclass
class Received:
    line: str
    headers: CIMultiDict
    body: bytes
    writer: asyncio.StreamWriter

    def answer(self, status, body=b"", headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", ""]
        self.writer.write("\r\n".join(lines).encode() + body)


class Server:
    """A loopback server whose handler may break HTTP in any way that it likes."""

    def __init__(self, handler):
        self.handler = handler
        self.requests = []
        self.writers = []

    async def talk(self, reader, writer):
        self.writers.append(writer)
        try:
            while True:
                line, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = CIMultiDict(field.split(": ", 1) for field in fields)
                body = await reader.readexactly(int(headers.get("Content-Length", 0)))
                self.requests.append(request := Received(line, headers, body, writer))
                if waiting := self.handler(request):
                    await waiting
        except (asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
            writer.close()


@pytest.fixture
def serve():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    listeners = []

    def serve(handler, ssl=None):
        server = Server(handler)
        starting = asyncio.start_server(server.talk, "127.0.0.1", 0, ssl=ssl, backlog=1024)
        listeners.append(listener := asyncio.run_coroutine_threadsafe(starting, loop).result())
        server.url = f"{'https' if ssl else 'http'}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        return server

    async def stop():
        for listener in listeners:
            listener.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    yield serve
    asyncio.run_coroutine_threadsafe(stop(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()

import asyncio
import datetime
import ipaddress
import os
import socket
import ssl
import subprocess
import sys
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from beacon.message import Outcome, Verdict


def accept(request):
    request.answer(201, {"sid": "SM1"})


def verdicts(outcomes):
    return {outcome.verdict for outcome in outcomes}


@pytest.fixture
def twilio(opened):
    return lambda url, **keys: opened("twilio", base_url=url, **keys).transport


@pytest.fixture
def unserved():
    """A bound socket that accepts nothing."""
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield sock


@pytest.fixture
def tls(tmp_path, rsa_key, rsa_pem):
    name = x509.Name.from_rfc4514_string("CN=loopback")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, rsa_key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(rsa_key, hashes.SHA256())
    (tmp_path / "tls.pem").write_text(certificate.public_bytes(serialization.Encoding.PEM).decode() + rsa_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "tls.pem")
    return context


def test_connections_are_kept_alive_and_cookies_are_not(twilio, serve, send):
    server = serve(lambda request: request.answer(201, {"sid": "SM1"}, ["Set-Cookie: a=b"]))
    transport = twilio(server.url, max_in_flight=4)
    assert verdicts(send(transport, 100) + send(transport, 100)) == {Verdict.SENT}
    assert (len(server.requests), len(server.writers)) == (200, 4)
    assert not any("Cookie" in request.headers for request in server.requests)


def test_a_provider_that_holds_its_answers_is_given_every_message_at_once(twilio, serve, send):
    def answer_when_all_are_here(request):
        if len(server.requests) == 300:
            for held in server.requests:
                accept(held)

    server = serve(answer_when_all_are_here)
    assert verdicts(send(twilio(server.url), 300)) == {Verdict.SENT}


def test_a_refused_connection_is_transient(twilio, unserved, send):
    outcomes = send(twilio(f"http://127.0.0.1:{unserved.getsockname()[1]}"), 50)
    assert verdicts(outcomes) == {Verdict.TRANSIENT}


def test_a_time_out_in_the_handshake_is_transient(twilio, unserved, send):
    unserved.listen()
    outcomes = send(twilio(f"https://127.0.0.1:{unserved.getsockname()[1]}", timeout="200ms"))
    assert outcomes == [Outcome(Verdict.TRANSIENT, "twilio: could not connect (timed out)")]


def test_an_untrusted_certificate_is_transient_and_nothing_is_sent(twilio, serve, send, tls):
    server = serve(accept, tls)
    [outcome] = send(twilio(server.url))
    assert outcome.verdict is Verdict.TRANSIENT
    assert "CertVerification" in outcome.reason
    assert not server.requests


async def trickle(request):
    request.writer.write(b"HTTP/1.1 201 X\r\nContent-Length: 9999\r\n\r\n")
    while not request.writer.is_closing():
        request.writer.write(b" ")
        await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda request: None, id="silence"),
        pytest.param(lambda request: request.writer.transport.abort(), id="reset"),
        pytest.param(lambda request: request.writer.write(b"+14155550123\r\n\r\n"), id="not HTTP"),
        trickle,
    ],
)
def test_a_fault_after_writing_is_unknown_and_is_not_retried(fault, twilio, serve, send):
    server = serve(accept)
    transport = twilio(server.url, timeout="700ms")
    send(transport)
    server.handler = fault
    [outcome] = send(transport)
    assert outcome.verdict is Verdict.UNKNOWN
    assert "4155550123" not in outcome.reason
    assert len(server.requests) == 2
    server.handler = accept
    assert verdicts(send(transport)) == {Verdict.SENT}


def test_a_time_out_touches_only_its_own_message(twilio, serve, send, message):
    server = serve(lambda request: None if b"hang" in request.body else accept(request))
    messages = [message(f"d-{n}", text="hang" if n % 2 else "go") for n in range(6)]
    outcomes = send(twilio(server.url, timeout="500ms", max_in_flight=2), messages)
    assert [outcome.verdict for outcome in outcomes] == [Verdict.SENT, Verdict.UNKNOWN] * 3


def test_a_redirect_is_not_followed(twilio, serve, send):
    elsewhere = serve(accept)
    server = serve(lambda request: request.answer(307, headers=[f"Location: {elsewhere.url}"]))
    assert verdicts(send(twilio(server.url))) == {Verdict.ACCOUNT}
    assert not elsewhere.requests


def test_an_overlong_answer_is_cut_short_and_judged_by_its_status(twilio, serve, send):
    head = b"HTTP/1.1 503 X\r\nContent-Length: 99999999999\r\n\r\n"
    server = serve(lambda request: request.writer.write(head + b"x" * 200_000))
    outcomes = send(twilio(server.url, max_in_flight=1), 2)
    assert [outcome.reason for outcome in outcomes] == ["twilio 503: unavailable"] * 2


def test_nothing_begins_after_the_deadline(twilio, serve, send):
    server = serve(accept)
    assert verdicts(send(twilio(server.url), 3, within=-1)) == {Verdict.TRANSIENT}
    assert not server.requests


def test_a_message_that_cannot_be_built_is_rejected_alone(twilio, serve, send, message):
    bad, good = send(twilio(serve(accept).url), [message("d-1", text="secret \ud800"), message("d-2")])
    assert bad == Outcome(Verdict.REJECTED, "twilio: build() raised UnicodeEncodeError")
    assert good.verdict is Verdict.SENT


def test_an_answer_that_cannot_be_classified_is_unknown(opened, serve, send):
    provider = opened("twilio", base_url=serve(accept).url)
    provider.protocol.classify = lambda response: {}["secret"]
    assert send(provider.transport) == [Outcome(Verdict.UNKNOWN, "twilio: classify() raised KeyError")]


def test_a_fault_in_the_report_does_not_stop_later_messages(twilio, serve, send, message):
    transport = twilio(serve(accept).url, max_in_flight=1)
    transport.start([message()], time.monotonic() + 30, lambda *_: 1 / 0)
    assert verdicts(send(transport)) == {Verdict.SENT}


def test_https_goes_through_the_proxy_unless_the_host_is_excepted(twilio, serve, send, tls, monkeypatch):
    server, proxy = serve(accept, tls), serve(lambda request: request.answer(502))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    assert verdicts(send(twilio(server.url))) == {Verdict.TRANSIENT}
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    send(twilio(server.url))
    assert [request.line for request in proxy.requests] == [
        f"CONNECT {server.url.removeprefix('https://')} HTTP/1.1"
    ]


def test_a_proxy_tunnel_is_opened_once_with_its_password(twilio, serve, send, tls, tmp_path, monkeypatch):
    server = serve(accept, tls)

    async def tunnel(request):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.url.rpartition(":")[2])
        request.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        request.writer.transport.get_protocol().data_received = writer.write
        while data := await reader.read(65536):
            request.writer.write(data)

    proxy = serve(tunnel)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//me:p%40ss@"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "tls.pem"))
    assert verdicts(send(twilio(server.url, max_in_flight=1), 3)) == {Verdict.SENT}
    assert [request.headers["Proxy-Authorization"] for request in proxy.requests] == ["Basic bWU6cEBzcw=="]
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        (b'201 OK\r\nTransfer-Encoding: chunked\r\n\r\n7\r\n{"sid":\r\n6\r\n"SM1"}\r\n0\r\n\r\n', 1),
        (b'100 Continue\r\n\r\nHTTP/1.1 201 OK\r\ncontent-length: 13\r\n\r\n{"sid":"SM1"}', 1),
        (b'201 OK\r\nConnection: close\r\nContent-Length: 13\r\n\r\n{"sid":"SM1"}', 3),
        (b'201 OK\r\nConnection: close\r\n\r\n{"sid":"SM1"}', 3),
    ],
)
def test_each_way_of_framing_an_answer_is_read_a_byte_at_a_time(answer, connections, twilio, serve, send):
    async def dribble(request):
        for byte in b"HTTP/1.1 " + answer:
            request.writer.write(bytes([byte]))
            await asyncio.sleep(0)
        if b"close" in answer:
            request.writer.close()

    server = serve(dribble)
    assert [outcome.message_id for outcome in send(twilio(server.url, max_in_flight=1), 3)] == ["SM1"] * 3
    assert len(server.writers) == connections


def test_a_connection_that_the_server_closed_while_idle_is_not_used(twilio, serve, send):
    server = serve(lambda request: accept(request) or request.writer.close())
    transport = twilio(server.url)
    for _ in range(3):
        assert verdicts(send(transport)) == {Verdict.SENT}
        time.sleep(0.1)


FORKING = """
import os, queue, sys, time
from pathlib import Path
from beacon.enums import Channel
from beacon.message import Message
from beacon.providers import open_provider

values = dict(name="twilio", account_sid="AC1", auth_token="t", from_number="+1", base_url=sys.argv[1])
provider = open_provider(values, Channel.SMS, at="", folder=Path(), webhook_url=lambda _: None)

def send():
    inbox = queue.Queue()
    message = Message("d-1", Channel.SMS, "+1", "Hi")
    provider.transport.start([message], time.monotonic() + 9, lambda _, outcome: inbox.put(outcome))
    print(inbox.get(timeout=9).verdict, flush=True)

send()
if os.fork():
    os.wait()
send()
"""


def test_a_forked_child_sends_over_tls_on_a_connection_of_its_own(serve, tls, tmp_path):
    server = serve(accept, tls)
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, server.url],
        env=os.environ | {"SSL_CERT_FILE": str(tmp_path / "tls.pem")},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.stdout.split(), done.stderr) == (["sent"] * 3, "")
    parent, child, parent_again = (request.writer for request in server.requests)
    assert parent is parent_again is not child


class Google:
    """Hands out numbered tokens, and takes a push with any that it has not revoked."""

    def __init__(self):
        self.tokens = 0
        self.revoked = 0
        self.lifetime = 3600
        self.token_status = 200

    def __call__(self, request):
        if "/token" in request.line:
            self.tokens += 1
            request.answer(self.token_status, {"access_token": str(self.tokens), "expires_in": self.lifetime})
        elif int(request.headers["Authorization"].removeprefix("Bearer ")) <= self.revoked:
            request.answer(401)
        else:
            request.answer(200, {"name": "m"})


@pytest.fixture
def google(serve, opened):
    google = Google()
    google.server = serve(google)
    google.transport = opened("firebase", base_url=google.server.url, timeout="2s").transport
    return google


def test_one_token_serves_every_push_and_one_more_replaces_it_when_revoked(google, send):
    assert (verdicts(send(google.transport, 60)), google.tokens) == ({Verdict.SENT}, 1)
    google.revoked = 1
    assert (verdicts(send(google.transport, 60)), google.tokens) == ({Verdict.SENT}, 2)


def test_a_second_401_blames_the_account(google, send):
    google.revoked = 99
    assert (verdicts(send(google.transport)), google.tokens) == ({Verdict.ACCOUNT}, 2)


def test_a_token_is_renewed_before_it_expires(google, send):
    google.lifetime = 0.4
    send(google.transport)
    time.sleep(0.25)
    assert (verdicts(send(google.transport)), google.tokens) == ({Verdict.SENT}, 2)


@pytest.mark.parametrize(
    ("status", "verdict"), [(400, Verdict.ACCOUNT), (429, Verdict.THROTTLED), (500, Verdict.TRANSIENT)]
)
def test_one_failed_exchange_answers_all_who_wait_and_leaves_none_in_doubt(status, verdict, google, send):
    google.token_status = status
    assert verdicts(send(google.transport, 60)) == {verdict}
    assert len(google.server.requests) == 1


def test_a_silent_token_server_leaves_no_push_in_doubt(opened, serve, send):
    transport = opened("firebase", base_url=serve(lambda request: None).url, timeout="200ms").transport
    assert verdicts(send(transport, 40)) == {Verdict.TRANSIENT}

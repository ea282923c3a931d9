"""`beacon serve`, as a real process."""

import sys
from contextlib import closing
from http.client import HTTPConnection

import psutil
import pytest

from beacon.demo.web import wait_for_port
from beacon.embedded import Process, free_port
from beacon.webhooks import MAX_BODY
from tests.webhooks import posts


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def server(shop, port):
    command = [
        sys.executable,
        "-m",
        "beacon",
        "-c",
        str(shop.config),
        "serve",
        "--port",
        str(port),
        "--workers",
        "2",
    ]
    with Process(command, log=shop.folder / "serve.log") as process:
        wait_for_port(process, port)
        yield process
        process.stop()
        assert process.wait() == 0


def status_of(post, port, *, chunked=False):
    with closing(HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request("POST", post.path, iter([post.body]) if chunked else post.body, post.headers)
        return connection.getresponse().status


@pytest.mark.parametrize("chunked", [False, True])
def test_it_stores_receipts(chunked, server, port, sent):
    sms = sent("sms")
    assert status_of(posts.twilio(f"?id={sms.id}", MessageStatus="delivered"), port, chunked=chunked) == 200
    assert sms.record.status == "DELIVERED"


def test_it_refuses_a_chunked_body_over_the_limit(server, port):
    assert status_of(posts.sendgrid(size=MAX_BODY), port, chunked=True) == 200
    assert status_of(posts.sendgrid(size=MAX_BODY + 1), port, chunked=True) == 413


def test_it_listens_on_loopback_alone(server):
    sockets = [each for pid in server.children() for each in psutil.Process(pid).net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_port_in_use_or_a_missing_config_is_one_line_of_error(server, port, shop):
    taken = shop.cli("serve", "--port", port, timeout=30)
    missing = shop.cli("-c", "missing.yaml", "serve", "--port", free_port(), timeout=30)
    for result, cause in ((taken, "Address already in use"), (missing, "missing.yaml")):
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr

import subprocess
import sys
import threading
from smtplib import SMTPServerDisconnected
from types import SimpleNamespace

import pytest
import requests

from beacon.message import Outcome, Verdict
from beacon.providers.base import BlockingOptions
from beacon.providers.blocking import BlockingTransport
from beacon.providers.console import Console


def transport(function, **keys):
    return BlockingTransport(SimpleNamespace(send=function), BlockingOptions.read({"name": "own", **keys}))


def wrapping(cause):
    error = RuntimeError("+14155550123")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("returned", "outcome"),
    [
        (None, Outcome(Verdict.SENT)),
        ("id-1", Outcome(Verdict.SENT, message_id="id-1")),
        (Outcome(Verdict.OPTED_OUT, "stop"), Outcome(Verdict.OPTED_OUT, "stop")),
        (False, Outcome(Verdict.UNKNOWN, "own: send() returned a bool")),
    ],
)
def test_what_send_returns_becomes_the_outcome(returned, outcome, send):
    assert send(transport(lambda message: returned)) == [outcome]


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        (ValueError("+14155550123"), Verdict.TRANSIENT),
        (SystemExit(), Verdict.TRANSIENT),
        (ConnectionRefusedError(), Verdict.TRANSIENT),
        (requests.ConnectTimeout(), Verdict.TRANSIENT),
        (TimeoutError(), Verdict.UNKNOWN),
        (ConnectionResetError(), Verdict.UNKNOWN),
        (requests.ReadTimeout(), Verdict.UNKNOWN),
        (SMTPServerDisconnected(), Verdict.UNKNOWN),
        (wrapping(BrokenPipeError()), Verdict.UNKNOWN),
    ],
)
def test_an_error_is_judged_and_named_by_its_class(error, verdict, send):
    def fail(message):
        raise error

    assert send(transport(fail)) == [Outcome(verdict, f"own: send() raised {type(error).__name__}")]


def test_sixteen_calls_run_at_once_by_default(send):
    barrier, threads = threading.Barrier(16, timeout=5), set()

    def meet(message):
        threads.add(threading.get_ident())
        barrier.wait()

    assert send(transport(meet), 32) == [Outcome(Verdict.SENT)] * 32
    assert len(threads) == 16


def test_no_call_begins_after_the_deadline(send):
    calls = []
    [outcome] = send(transport(calls.append), within=-1)
    assert (outcome.verdict, calls) == (Verdict.TRANSIENT, [])


def test_stuck_calls_are_unknown_once_and_stop_new_ones_until_they_return(send):
    release, calls = threading.Event(), []

    def hang(message):
        calls.append(threading.current_thread())
        release.wait()

    own = transport(hang, timeout="200ms", max_in_flight=2)
    assert [outcome.verdict for outcome in send(own, 2)] == [Verdict.UNKNOWN] * 2
    assert [outcome.verdict for outcome in send(own, 2)] == [Verdict.TRANSIENT] * 2
    assert len(calls) == 2
    release.set()
    for thread in calls:
        thread.join(5)
    assert send(own) == [Outcome(Verdict.SENT)]


def test_a_stuck_call_does_not_keep_the_process_alive():
    code = """
import threading, time
from beacon.message import Message
from beacon.providers.base import BlockingOptions
from beacon.providers.blocking import BlockingTransport

class Stuck:
    def send(self, message):
        begun.set()
        time.sleep(3600)

begun = threading.Event()
transport = BlockingTransport(Stuck(), BlockingOptions(name="own"))
transport.start([Message("d", "sms", "+1", "Hi")], time.monotonic() + 30, print)
assert begun.wait(20)
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=30).returncode == 0


def test_the_console_prints_past_a_redirected_stdout_and_disarms_control_characters(
    message, monkeypatch, tmp_path, capsys
):
    with (tmp_path / "out").open("w", encoding="utf-8") as real:
        monkeypatch.setattr(sys, "__stdout__", real)
        Console().send(message(text="Hi 🎉\x1b[2J"))
    assert (tmp_path / "out").read_text("utf-8") == "--- sms to +14155550123 (d-1)\nHi 🎉\\x1b[2J\n"
    assert capsys.readouterr().out == ""

"""`beacon worker` when the host's code, its queue or the machine misbehaves."""

import subprocess
import sys

import pytest

from beacon import Recipient, Status
from tests.system import new_email, new_phone

BACKLOGGED_QUEUE = """
import queue, uuid

class Queue:
    def __init__(self):
        self.messages = queue.SimpleQueue()
        for _ in range(50_000):
            self.messages.put(f"sms:2:{uuid.uuid4()}")

    def publish(self, message):
        self.messages.put(message)

    def receive(self, seconds):
        try:
            return [self.messages.get(timeout=seconds)]
        except queue.Empty:
            return []

    def close(self):
        pass
"""


@pytest.fixture
def system(make_system):
    with make_system(backend="postgresql") as system:
        yield system


def test_sigterm_stops_it_even_if_the_hosts_code_took_that_signal_as_it_loaded(system):
    (system.folder / "greedy.py").write_text(
        "import signal\nfrom host_app import Preferences\nsignal.signal(signal.SIGTERM, lambda *_: None)\n"
    )
    system.configure(resolver="greedy:Preferences")
    system.start_workers("--concurrency", "1")
    system.worker.stop(timeout=5)
    assert system.worker.wait() == 0


def test_a_heap_of_stale_messages_in_the_queue_does_not_stop_it(system):
    (system.folder / "backlogged.py").write_text(BACKLOGGED_QUEUE)
    system.configure(queue_backend="backlogged:Queue")
    system.start_workers("--concurrency", "3")
    assert system.wait_for(system.send(to=Recipient(phone=new_phone())), timeout=30).status is Status.SENT


def test_a_backlog_that_fills_every_process_does_not_starve_the_folder_watch(system):
    for channel in ("sms", "email"):
        system.settings["providers"][channel]["primary"]["rate-limit"] = "10/s"
    system.configure(watch={"folder": "items", "settle": "100ms"})
    for provider in ("twilio", "sendgrid"):
        system.sandbox.slow(provider, 0.3)
    people = (Recipient(phone=new_phone(), email=new_email()) for _ in range(500))
    system.send_all(system.request(type="SECURITY_ALERT", to=to) for to in people)
    system.start_workers("--concurrency", "1")
    system.sandbox.wait_for(6)
    (system.folder / "items/IN/prices.csv").write_text("1,price,5\n")
    system.wait(lambda: system.beacon.items.get("1"), "the file to be applied")
    assert len(system.sandbox.received) < 1000


def test_a_backend_that_fails_to_open_ends_it_without_its_words(system):
    (system.folder / "down.py").write_text(
        "URL = 'queue://:s3cret@host'\nclass Queue:\n    def __init__(self):\n        raise ConnectionError(URL)\n"
    )
    system.configure(queue_backend="down:Queue")
    result = system.cli("worker", "--concurrency", "1", timeout=30)
    assert result.returncode == 1
    assert "ConnectionError" in result.stderr and "down.py" in result.stderr
    assert "s3cret" not in result.stderr


def test_it_ends_if_it_cannot_start_all_its_processes(system):
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24)); "
        "from beacon.cli import main; main()"
    )
    command = [sys.executable, "-c", code, "-c", system.config, "worker", "--concurrency", "20"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=15)
    assert result.returncode == 1
    assert "can't start 20 processes: Too many open files" in result.stderr

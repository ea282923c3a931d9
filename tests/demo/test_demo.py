import re
import shlex
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from beacon.demo.tour import where_it_is_night
from beacon.embedded import Process, wait_until


@pytest.fixture
def demo(tmp_path):
    """Makes a demo process for a user whose own config is broken."""
    (tmp_path / "beacon.yaml").write_text("not: [valid")

    def make(*argv):
        env = {"BEACON_CONFIG": str(tmp_path / "beacon.yaml"), "BEACON_KEY": "wrong"}
        return Process([sys.executable, *argv], log=tmp_path / "demo.log", env=env, cwd=tmp_path)

    return make


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def stop_and_find_nothing_left(process, number):
    """Returns the exit status."""
    started = [child for child in psutil.Process(process.pid).children(recursive=True) if alive(child)]
    names = {child.name() for child in started}
    assert {"postgres", "redis-server"} <= names
    folders = {Path(child.cwd()) for child in started} - {Path(psutil.Process(process.pid).cwd())}
    assert any(folder.name.startswith("beacon-demo-") for folder in folders)
    process.signal(number, group=True)
    status = process.wait()
    wait_until(lambda: not any(map(alive, started)), 10, "the demo's processes to end")
    assert [folder for folder in folders if folder.exists()] == []
    assert "Traceback" not in process.output
    return status


def test_the_demo_stays_up_for_the_commands_it_prints_and_ctrl_c_leaves_nothing(demo):
    with demo("-m", "beacon", "demo") as process:
        process.wait_for_log("Ctrl-C", timeout=150)
        url = re.search(r"http://127\.0\.0\.1:\d+", process.output)[0]
        send, status = (shlex.split(line) for line in process.output.splitlines() if " -m beacon " in line)
        subprocess.run(send, check=True)
        wait_until(lambda: "hello: DELIVERED" in subprocess.check_output(status, text=True))
        assert "Your code is 123456." in requests.get(url, timeout=10).text
        dashboard = re.search(r"http://admin:\S+", process.output)[0]
        assert "hello" in requests.get(f"{dashboard}search?q=ada", timeout=10).text
        assert stop_and_find_nothing_left(process, signal.SIGINT) == 0


def test_sigterm_in_the_middle_of_a_single_tour_leaves_nothing_and_is_not_a_pass(demo):
    with demo("-m", "beacon", "demo", "--once") as process:
        process.wait_for_log("2. ", timeout=150)
        assert stop_and_find_nothing_left(process, signal.SIGTERM) == 1


def test_the_tour_fails_if_a_rolled_back_notification_is_sent(demo):
    script = """
import functools, psycopg
from beacon.cli import main
psycopg.connect = functools.partial(psycopg.connect, autocommit=True)
main(["demo", "--once"])
"""
    with demo("-c", script) as process:
        assert process.wait(timeout=150) == 1
        assert "step 2 failed. the status of receipt-2" in process.output


@settings(derandomize=True, max_examples=500)
@given(st.datetimes(datetime(2025, 1, 1), datetime(2035, 1, 1), timezones=st.just(UTC)))
def test_it_is_always_hours_before_morning_somewhere(now):
    night = where_it_is_night(now)
    assert night.timestamp() == now.timestamp()
    assert night.hour < 5

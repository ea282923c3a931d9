import os
import signal
import socket
import sys

import psutil
import pytest

from beacon.embedded import Process, ProcessError, celery_process, free_port, wait_until

STUBBORN_FAMILY = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork():
    print("ready")
time.sleep(120)
"""

OWNER = """
import os, pathlib, time
from beacon.embedded import Postgres, Process, Redis
worker = Process(["sh", "-c", "sleep 120 & sleep 120 & echo up; wait"], log=pathlib.Path("worker.log"))
with Postgres() as postgres, Redis() as redis, worker:
    worker.wait_for_log("up")
    print("folders", postgres.folder, redis.folder)
    print("ready")
    time.sleep(120)
"""


def python(script, folder, **options):
    return Process([sys.executable, "-c", script], cwd=folder, log=folder / "log", **options)


def wait_for_end(pids):
    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(ended, pids)), what=f"the end of {pids}")


def test_stop_ends_a_program_and_its_children_though_they_ignore_sigterm(tmp_path):
    with python(STUBBORN_FAMILY, tmp_path) as process:
        process.wait_for_log("ready")
        (child,) = process.children()
        process.stop(timeout=0.1)
        assert process.wait() == -signal.SIGKILL
        wait_for_end([child])


def test_a_restart_ends_the_children_that_a_killed_program_left(tmp_path):
    with python(STUBBORN_FAMILY, tmp_path) as process:
        process.wait_for_log("ready")
        (orphan,) = process.children()
        process.signal(signal.SIGKILL)
        process.wait()
        assert psutil.pid_exists(orphan)
        process.start()
        process.wait_for_log("ready")
        assert process.output == "ready\nready\n"
        wait_for_end([orphan])


def test_a_program_that_ends_early_is_reported_with_its_log(tmp_path):
    with (
        python("import sys; print('no disk'); sys.exit(3)", tmp_path) as process,
        pytest.raises(ProcessError, match=r"(?s)status 3.*no disk"),
    ):
        process.wait_for_log("ready")


def test_a_silent_program_is_reported_at_the_timeout(tmp_path):
    with python(STUBBORN_FAMILY, tmp_path) as process:
        with pytest.raises(ProcessError, match="did not log 'never'"):
            process.wait_for_log("never", timeout=0.1)
        process.kill()


def test_env_adds_to_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRST", "1")
    script = "import os; print(os.environ['FIRST'], os.environ['SECOND'])"
    with python(script, tmp_path, env={"SECOND": "2"}) as process:
        process.wait()
        assert process.output == "1 2\n"


def test_no_process_or_folder_outlives_an_owner_that_is_killed(tmp_path):
    with python(OWNER, tmp_path) as owner:
        owner.wait_for_log("ready", timeout=150)
        descendants = owner.children()
        folders = owner.output.partition("folders")[2].split()[:2]
        assert [os.path.isdir(folder) for folder in folders] == [True, True]
        assert len(descendants) >= 6
        owner.kill()
        wait_for_end(descendants)
        assert not any(map(os.path.exists, folders))


def test_a_celery_process_runs_beside_its_config_and_is_told_its_path(tmp_path):
    (tmp_path / "celery.py").write_text("import os, sys; print(*sys.argv[1:], os.environ['BEACON_CONFIG'])")
    config = tmp_path / "beacon.yaml"
    with celery_process("worker", config, "--concurrency=1") as worker:
        worker.wait()
        assert worker.output == f"-A beacon worker --concurrency=1 {config}\n"


def test_a_free_port_can_be_bound():
    port = free_port()
    with socket.create_server(("127.0.0.1", port)) as server:
        assert server.getsockname()[1] == port


def test_wait_until_returns_the_value_or_names_what_it_waited_for():
    answers = iter([None, 0, "found"])
    assert wait_until(lambda: next(answers)) == "found"
    with pytest.raises(TimeoutError, match="for the moon"):
        wait_until(lambda: False, 0.05, "the moon")

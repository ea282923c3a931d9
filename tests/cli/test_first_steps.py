import os
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from beacon.cli import main
from beacon.embedded import Process, Redis

HEAVY = {
    "aiohttp",
    "alembic",
    "celery",
    "flask",
    "google",
    "psycopg",
    "redis",
    "sendgrid",
    "sqlalchemy",
    "twilio",
}


def init(folder):
    return CliRunner().invoke(main, ["init", str(folder)], catch_exceptions=False)


def test_the_steps_that_init_prints_end_in_a_message(tmp_path, postgres):
    steps = [
        shlex.split(line, comments=True)
        for line in init(tmp_path / "my app").output.splitlines()
        if line[:2] == "  "
    ]
    with Redis() as redis, ExitStack() as stack:
        ours = {"DATABASE_URL": postgres.create_database(), "REDIS_URL": redis.url}
        env, folder, started = dict(ours), tmp_path, {}
        for program, *words in steps:
            command = [sys.executable, "-m", program, *words]
            if program == "export":
                env.setdefault(*words[0].split("=", 1))
            elif program == "cd":
                folder = folder / words[0]
            elif program == "celery":
                process = Process(command, log=tmp_path / f"{words[-1]}.log", env=env, cwd=folder)
                started[words[-1]] = stack.enter_context(process)
                stack.callback(process.kill)
            else:
                subprocess.run(command, env=os.environ | env, cwd=folder, check=True)
        started["worker"].wait_for_log("Your code is 123456.", 30)


def test_init_keeps_existing_files_and_reports_a_folder_that_it_cannot_write(tmp_path):
    (tmp_path / "beacon.yaml").write_text("mine")
    assert init(tmp_path).exit_code == 0
    assert (tmp_path / "beacon.yaml").read_text() == "mine"
    assert (tmp_path / "templates" / "otp.yaml").exists()
    refused = init(tmp_path / "beacon.yaml" / "inside")
    assert (refused.exit_code, "can't write" in refused.output) == (1, True)


def test_a_worker_with_a_wrong_setting_stops_and_names_it(idle):
    idle.configure(resolver="host_app:Misspelt")
    worker = idle.celery("worker")
    assert worker.wait() != 0
    assert "resolver: can't load 'host_app:Misspelt'" in worker.output


@pytest.mark.parametrize("arguments", [["-c", "import beacon"], ["-m", "beacon", "--help"]])
def test_importing_and_asking_for_help_load_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "beacon" in loaded
    assert not loaded & HEAVY

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml
from click.testing import CliRunner

from beacon.cli import main
from beacon.embedded import Process, Redis
from tests.manual import pages

README = pages.CHECKOUT / "README.md"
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


def follow(steps, folder, env):
    """Run shell lines as a reader would, until a worker prints the code. `env` overrides their exports."""
    logs, env, started = folder, dict(env), {}
    with ExitStack() as stack:
        for step in steps:
            program, *words = shlex.split(step, comments=True)
            command = [sys.executable, "-m", program, *words]
            if program == "export":
                env.setdefault(*words[0].split("=", 1))
            elif program == "cd":
                folder = folder / words[0]
            elif words[-1] in ("worker", "beat"):
                process = Process(command, log=logs / f"{words[-1]}.log", env=env, cwd=folder)
                started[words[-1]] = stack.enter_context(process)
                stack.callback(process.kill)
            else:
                subprocess.run(command, env=os.environ | env, cwd=folder, check=True)
        started["worker"].wait_for_log("Your code is 123456.", 30)


def indented(output):
    return [line for line in output.splitlines() if line[:2] == "  "]


@pytest.fixture
def urls(postgres):
    with Redis() as redis:
        yield {"DATABASE_URL": postgres.create_database(), "REDIS_URL": redis.url}


def test_the_steps_that_init_prints_end_in_a_message(tmp_path, urls):
    follow(indented(init(tmp_path / "my app").output), tmp_path, urls)


def test_the_steps_that_init_prints_for_postgresql_alone_end_in_a_message(tmp_path, postgres):
    output = init(tmp_path).output
    config = tmp_path / "beacon.yaml"
    config.write_text(re.sub("broker-url:.*", "", config.read_text()))
    steps = [step for step in indented(output) if "celery" not in step and "REDIS" not in step]
    follow(
        [*steps, *re.findall("`(beacon worker)`", output)],
        tmp_path,
        {"DATABASE_URL": postgres.create_database()},
    )


def test_the_readmes_steps_end_in_a_message(tmp_path, urls):
    [block] = [each.text for each in pages.blocks(README) if each.text.startswith("pip install")]
    key = CliRunner().invoke(main, ["keys", "generate"]).stdout.strip()
    steps = block.replace("$(beacon keys generate)", key).replace(" &", "").splitlines()[1:]
    follow(steps, tmp_path, urls)


def test_the_readme_shows_the_template_that_init_writes(tmp_path):
    init(tmp_path)
    name = "templates/payment_receipt.yaml"
    shown, written = yaml.safe_load(pages.files(README)[name]), yaml.safe_load((tmp_path / name).read_text())
    assert shown["email"] == written["email"]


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

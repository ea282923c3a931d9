import shutil
import subprocess
import sys
from contextlib import contextmanager
from os import environ
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def hosted(make_system):
    """Runs a system on one of the applications in apps/, which share a table of customers."""

    @contextmanager
    def start(env=(), **settings):
        with make_system(**settings) as system:
            shutil.copytree(Path(__file__).with_name("apps"), system.folder, dirs_exist_ok=True)
            system.sql("CREATE TABLE customer (id text PRIMARY KEY, phone text NOT NULL)")
            system.env.update(env)
            system.start_workers()
            yield system

    return start


@pytest.fixture(scope="session")
def play():
    """Runs an application as a script: frameworks keep global state, so each has a process of its own."""

    def run(system, script):
        done = subprocess.run(
            [sys.executable, script],
            cwd=system.folder,
            env=environ | system.env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    return run

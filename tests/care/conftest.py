import subprocess

import pytest

from tests.care.steps import prepare


@pytest.fixture
def psql(postgres):
    def run(url, script):
        command = [postgres.program("psql"), "-X", "-v", "ON_ERROR_STOP=1", url]
        done = subprocess.run(command, input=script, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture
def quiet(idle):
    """A system without workers, with the inbox types NOTE and NEWS, a digest."""
    return prepare(idle)

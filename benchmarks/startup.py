"""How long a new process takes, from its start to its end.

Bytecode is cached, as it is once a package is installed.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psycopg

from beacon.embedded import Postgres
from benchmarks import deployment
from benchmarks.figures import Effort, Goal, Table

GOAL_MILLISECONDS = 300

_PYTHON = [sys.executable, "-c"]
_BEACON = Path(sysconfig.get_path("scripts"), "beacon")
# Each with a text that it must print.
_COMMANDS = {
    "Python alone": ([*_PYTHON, "pass"], ""),
    "`import beacon`": ([*_PYTHON, "import beacon"], ""),
    "`from beacon import Beacon`": ([*_PYTHON, "from beacon import Beacon"], ""),
    "`beacon --help`": ([_BEACON, "--help"], "Commands:"),
    "`Beacon.from_config()`, with the import": ([*_PYTHON, "import beacon; beacon.Beacon.from_config()"], ""),
    "`beacon status KEY`": ([_BEACON, "status", "shipped-1"], "shipped-1: CREATED"),
}


def run(effort: Effort) -> list[Table]:
    with (
        tempfile.TemporaryDirectory(prefix="beacon-startup-") as folder,
        Postgres() as postgres,
        closing(deployment.install(Path(folder), postgres.url, None, "http://127.0.0.1")) as beacon,
    ):
        with psycopg.connect(postgres.url) as host:
            beacon.send(host, deployment.request(1))
        env = os.environ | {
            "BEACON_CONFIG": f"{folder}/beacon.yaml",
            "PYTHONPYCACHEPREFIX": f"{folder}/bytecode",
            "PYTHONDONTWRITEBYTECODE": "",
        }

        def measure() -> dict[str, float]:
            return {name: _milliseconds(*command, env) for name, command in _COMMANDS.items()}

        measure()  # to write the bytecode
        took = effort.medians(measure)
    rows = [[name, f"{each:.0f}"] for name, each in took.items()]
    goals = [
        Goal(name, took[name], "{:.0f} ms", most=GOAL_MILLISECONDS)
        for name in ("`import beacon`", "`beacon --help`")
    ]
    return [Table("startup", ["Process", "Milliseconds"], rows, goals)]


def _milliseconds(command: list[str | Path], expected: str, env: dict[str, str]) -> float:
    started = time.perf_counter()
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    assert result.returncode == 0 and expected in result.stdout, result.stdout + result.stderr
    return 1000 * seconds

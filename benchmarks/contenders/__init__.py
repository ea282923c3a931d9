"""The contenders of the drain benchmark.

Each is a module `with_<name>.py` with a context manager `contend(trial)`. It loads the backlog, boots
its workers without letting them begin, and yields a `Contender`. On exit it stops the workers.
"""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from beacon.embedded import Process


@dataclass(frozen=True)
class Trial:
    """One run's fresh servers. The backlog is the messages of `workload` numbered `range(messages)`."""

    messages: int
    delay: float  # The seconds that the sink takes to answer.
    database_url: str
    broker_url: str | None
    sink_url: str
    folder: Path

    def python(self, name: str, *args: str) -> Process:
        """A Python process, not yet started, with the servers' URLs in its environment."""
        return Process(
            [sys.executable, *args],
            env={
                "DATABASE_URL": self.database_url,
                "REDIS_URL": self.broker_url or "",
                "SINK_URL": self.sink_url,
            },
            cwd=Path(__file__).parents[2],
            log=self.folder / f"{name}.log",
        )


@dataclass(frozen=True)
class Contender:
    release: Callable[[], object]  # Lets the workers begin. The clock starts just before it.
    count_recorded: str  # SQL that counts the messages whose status is recorded as sent.
    workers: list[Process]


def names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return [name.removeprefix("with_") for name in modules if name.startswith("with_")]


def load(name: str) -> Callable[[Trial], AbstractContextManager[Contender]]:
    return importlib.import_module(f"{__name__}.with_{name}").contend

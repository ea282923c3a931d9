"""A child process that logs to a file and never outlives its owner."""

import contextlib
import os
import pwd
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from signal import SIGKILL, SIGTERM
from typing import Any, Literal, Self

import psutil

from beacon.embedded import janitor
from beacon.embedded.waiting import wait_until
from beacon.errors import BeaconError


class ProcessError(BeaconError):
    """A program could not be installed or started. The text ends with the end of its log."""


def as_user(user: pwd.struct_passwd | None) -> dict[str, Any]:
    """The `subprocess` arguments that run a program as `user`; None is the current user."""
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}


class Process:
    """A program in its own process group. It can be started again once it has ended.

    `env` is added to this process's environment, or replaces it if `inherit_env` is false.
    `orphan_signal` is what the group gets first if the owner dies.
    """

    def __init__(
        self,
        argv: Sequence[str | Path],
        *,
        log: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        inherit_env: bool = True,
        user: pwd.struct_passwd | None = None,
        orphan_signal: int = SIGKILL,
    ) -> None:
        self.argv = [str(word) for word in argv]
        self.log = log
        self._env = {**(os.environ if inherit_env else {}), "PYTHONUNBUFFERED": "1", **(env or {})}
        self._cwd = cwd
        self._user = user
        self._orphan_signal = orphan_signal
        self._child: subprocess.Popen[bytes] | None = None
        self._owns_group = False
        self._log_start = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def output(self) -> str:
        """All that the program has written, in this run and earlier ones."""
        return self._read_log(0)

    def start(self) -> None:
        """Start the program, unless it is running."""
        if self.running:
            return
        self.kill()  # An earlier run may have left children.
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                self.argv,
                env=self._env,
                cwd=self._cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **as_user(self._user),
            )
        self._owns_group = True
        janitor.watch_group(self.pid, self._orphan_signal)

    def children(self) -> list[int]:
        """The ids of the program's live descendants."""
        if not self.running:
            return []
        return [child.pid for child in psutil.Process(self.pid).children(recursive=True) if _alive(child)]

    def signal(self, sig: int, group: bool = False) -> None:
        """Signal the program, or its whole group. Does nothing if they have ended."""
        if not group:
            self._started().send_signal(sig)
        elif self._owns_group:
            janitor.signal_group(self.pid, sig)

    def kill(self) -> None:
        """SIGKILL the whole group, and wait for the program to end."""
        if self._owns_group:
            self.signal(SIGKILL, group=True)
            self._started().wait()
            self._owns_group = False
            janitor.forget(self.pid)

    def stop(self, timeout: float = 10, *, sig: int = SIGTERM) -> None:
        """Ask the program to end, wait up to `timeout` seconds, then kill what is left of its group."""
        try:
            if self.running:
                self.signal(sig)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._started().wait(timeout)
        finally:
            self.kill()

    def wait(self, timeout: float = 60) -> int:
        """Wait for the program to end, and return its exit status."""
        try:
            return self._started().wait(timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not end in {timeout:g} s") from None

    def wait_for_log(self, text: str, timeout: float = 60) -> None:
        """Wait until the latest run has written `text`. Fails at once if it ends without doing so."""

        def written() -> bool:
            return text in self._read_log(self._log_start)

        with contextlib.suppress(TimeoutError):
            wait_until(lambda: written() or not self.running, timeout)
        if written():
            return
        if self.running:
            raise self.failure(f"did not log {text!r} in {timeout:g} s")
        raise self.failure(f"ended with status {self.wait()} before it logged {text!r}")

    def failure(self, problem: str) -> ProcessError:
        """An error that names the program and its problem, and shows the end of its log."""
        tail = "\n".join(self._read_log(self._log_start).splitlines()[-30:])
        return ProcessError(f"{Path(self.argv[0]).name} {problem}. Its log ends:\n{tail}")

    def _read_log(self, offset: int) -> str:
        with self.log.open("rb") as log:
            log.seek(offset)
            return log.read().decode(errors="replace")

    def _started(self) -> "subprocess.Popen[bytes]":
        if self._child is None:
            raise ProcessError(f"{Path(self.argv[0]).name} has not been started")
        return self._child


def _alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def beacon_process(
    config: Path, *arguments: str, log: Path, env: Mapping[str, str] | None = None, module: str = "beacon"
) -> Process:
    """A command that runs with this config, in its folder. Not yet started."""
    config = config.absolute()
    return Process(
        [sys.executable, "-m", module, *arguments],
        env={**(env or {}), "BEACON_CONFIG": str(config)},
        cwd=config.parent,
        log=log,
    )


def celery_process(
    what: Literal["worker", "beat"],
    config: Path,
    *extra_args: str,
    log: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Process:
    """`celery -A beacon worker` or `beat`, not yet started. By default it logs beside `config`."""
    log = log or config.absolute().with_name(f"{what}.log")
    return beacon_process(config, "-A", "beacon", what, *extra_args, log=log, env=env, module="celery")

"""`beacon serve` as a child process."""

import socket
import sys
from collections.abc import Mapping
from pathlib import Path

from beacon.embedded import Process, wait_until
from beacon.embedded.ports import HOST


def serve_process(config: Path, port: int, env: Mapping[str, str] | None = None) -> Process:
    """Not yet started. It logs beside `config`."""
    return Process(
        [sys.executable, "-m", "beacon", "serve", "--port", str(port)],
        env={**(env or {}), "BEACON_CONFIG": str(config)},
        cwd=config.parent,
        log=config.with_name("web.log"),
    )


def wait_for_port(process: Process, port: int) -> None:
    def listening() -> bool:
        if not process.running:
            raise process.failure("has ended")
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    wait_until(listening, 60, "beacon serve to listen")

"""`beacon serve` as a child process."""

import socket
from collections.abc import Mapping
from pathlib import Path

from beacon.embedded import Process, beacon_process, wait_until
from beacon.embedded.ports import HOST


def serve_process(config: Path, port: int, env: Mapping[str, str] | None = None) -> Process:
    """Not yet started. It logs beside `config`."""
    return beacon_process(config, "serve", "--port", str(port), log=config.with_name("web.log"), env=env)


def wait_for_port(process: Process, port: int) -> None:
    def listening() -> bool:
        if not process.running:
            raise process.failure("has ended")
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    wait_until(listening, 60, "beacon serve to listen")

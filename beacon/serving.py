"""Runs a WSGI or RSGI application on granian, for the commands that serve."""

import socket
from collections.abc import Callable
from typing import Any

from granian.constants import Interfaces
from granian.log import LogLevels
from granian.server import Server

from beacon.errors import BeaconError

_THREADS = 4  # in each worker; a request spends much of its time waiting for PostgreSQL
_SECONDS_TO_STOP = 10


def serve(make_app: Callable[[], Any], *, host: str, port: int, workers: int = 1, rsgi: bool = False) -> None:
    """Serve until SIGINT or SIGTERM. Each worker process calls `make_app`, which must be picklable."""
    address = _free_address(host, port)
    print(f"Serving on http://{f'[{address}]' if ':' in address else address}:{port}", flush=True)
    server = Server(
        "beacon",
        address=address,
        port=port,
        interface=Interfaces.RSGI if rsgi else Interfaces.WSGI,
        workers=workers,
        blocking_threads=1 if rsgi else _THREADS,
        websockets=False,
        log_level=LogLevels.warning,
        respawn_failed_workers=True,
        workers_kill_timeout=_SECONDS_TO_STOP,
    )
    server.serve(target_loader=make_app, wrap_loader=False)


def _free_address(host: str, port: int) -> str:
    """Granian takes no host name, and would share a port with another granian without a word."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise BeaconError(f"can't listen on {host}, port {port}: {error.strerror}") from None
    return str(address[0])

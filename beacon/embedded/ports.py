"""Free ports on loopback."""

import random
import socket

HOST = "127.0.0.1"

# Below the range that kernels give to outgoing connections, so that a reconnecting client
# can't take the port of a server that is down.
_PORTS = range(15_000, 32_000)


def free_port() -> int:
    """A loopback port that nothing holds at this moment."""
    # SystemRandom, because processes that seed `random` alike would pick the same ports.
    for port in random.SystemRandom().sample(_PORTS, 200):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
            return port
    raise OSError(f"No free port on {HOST} from {_PORTS[0]} to {_PORTS[-1]}")

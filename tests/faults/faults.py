"""The faults. Each strikes, then does only what a supervisor would: it restarts what has ended."""

import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from signal import SIGCONT, SIGSTOP, SIGTERM
from typing import NamedTuple

import psutil
import redis

from beacon.embedded import Process
from tests.servers import BACKENDS
from tests.system import System

LEASE = 4.0
TIMEOUT = 1.8
LATENCY = 0.08
"""Providers record a message at once and answer this much later, so some request is always in doubt."""
MAX_IN_FLIGHT = 25
SPOILED = 15
"""How many requests a provider hangs on or resets in one fault."""


@dataclass
class Target:
    """What is busy at the moment of a fault."""

    system: System
    random: Random
    worker: Process
    child: psutil.Process
    provider: str


def kill_child(at):
    at.child.kill()


def kill_worker(at):
    at.worker.kill()
    at.worker.start()


def kill_beat(at):
    at.system.beat.kill()
    time.sleep(at.random.uniform(0, 1))
    at.system.beat.start()


def freeze_worker(at):
    at.worker.signal(SIGSTOP, group=True)
    time.sleep(LEASE + at.random.uniform(0.2, 1.5))
    at.worker.signal(SIGCONT, group=True)


def terminate_worker(at, group=False):
    at.worker.signal(SIGTERM, group=group)
    at.worker.wait(timeout=30)
    at.worker.start()


def terminate_group(at):
    """As systemd stops a service by default."""
    terminate_worker(at, group=True)


def flush_redis(at):
    with redis.Redis.from_url(at.system.broker.url) as client:
        client.flushall()


def restart_redis(at):
    _crash(at.system.broker, at.random)


def restart_rabbitmq(at):
    _crash(at.system.broker, at.random)


def kill_worker_and_flush_redis(at):
    kill_worker(at)
    flush_redis(at)


def crash_postgres(at):
    _crash(at.system.postgres, at.random)


def hang(at, accept=False):
    with _misbehaving(at, TIMEOUT + 0.5) as sandbox:
        sandbox.hang(at.provider, accept=accept, times=SPOILED)


def accept_and_hang(at):
    hang(at, accept=True)


def accept_and_reset(at):
    with _misbehaving(at, 0.5) as sandbox:
        sandbox.reset(at.provider, accept=True, times=SPOILED)


def throttle(at):
    with _misbehaving(at, 1) as sandbox:
        sandbox.fail(at.provider, status=429, retry_after=1, times=None)


def fail(at):
    with _misbehaving(at, 1) as sandbox:
        sandbox.fail(at.provider, status=503, times=None)


def _crash(server, random):
    server.crash()
    time.sleep(random.uniform(0, 1.5))
    server.start()


@contextmanager
def _misbehaving(at, seconds):
    yield at.system.sandbox
    time.sleep(seconds)
    at.system.sandbox.recover(at.provider)
    at.system.sandbox.slow(at.provider, LATENCY)


class Fault(NamedTuple):
    """A fault with none of the three marks below excuses no duplicate."""

    strike: Callable[[Target], None]
    stops_worker: bool = False
    loses_marks: bool = False
    loses_answers: bool = False
    backends: tuple[str, ...] = tuple(BACKENDS)

    @property
    def name(self):
        return self.strike.__name__


FAULTS = {
    fault.name: fault
    for fault in (
        Fault(kill_child, stops_worker=True),
        Fault(kill_worker, stops_worker=True),
        Fault(kill_beat, backends=("redis", "rabbitmq")),
        Fault(freeze_worker, stops_worker=True),
        Fault(terminate_worker),
        Fault(terminate_group),
        Fault(flush_redis, loses_marks=True, backends=("redis",)),
        Fault(restart_redis, loses_marks=True, backends=("redis",)),
        Fault(kill_worker_and_flush_redis, stops_worker=True, loses_marks=True, backends=("redis",)),
        Fault(restart_rabbitmq, backends=("rabbitmq",)),
        Fault(crash_postgres),
        Fault(hang, loses_answers=True),
        Fault(accept_and_hang, loses_answers=True),
        Fault(accept_and_reset, loses_answers=True),
        Fault(throttle),
        Fault(fail),
    )
}


def faults_of(backend):
    return tuple(name for name, fault in FAULTS.items() if backend in fault.backends)


class Strike(NamedTuple):
    """A fault that happened."""

    fault: Fault
    provider: str
    began: float
    ended: float

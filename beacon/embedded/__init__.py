"""Real, throwaway servers and Celery processes for the demo, the tests and the benchmarks."""

from beacon.embedded.ports import free_port
from beacon.embedded.postgres import Postgres
from beacon.embedded.process import Process, ProcessError, beacon_process, celery_process
from beacon.embedded.redis import Redis
from beacon.embedded.waiting import wait_until

__all__ = [
    "Postgres",
    "Process",
    "ProcessError",
    "Redis",
    "beacon_process",
    "celery_process",
    "free_port",
    "wait_until",
]

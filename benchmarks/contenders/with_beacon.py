"""Beacon. Its backlog is one host transaction, and the clock starts as that commits.

So its time includes admitting each key, resolving each user and fanning out, which the peers don't do.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from benchmarks import deployment
from benchmarks.contenders import Contender, Trial


@contextmanager
def contend(trial: Trial) -> Iterator[Contender]:
    beacon = deployment.install(trial.folder, trial.database_url, trial.broker_url, trial.sink_url)
    with psycopg.connect(trial.database_url) as host:
        for start in range(0, trial.messages, 10_000):
            beacon.send_many(host, map(deployment.request, range(start, min(start + 10_000, trial.messages))))
        with deployment.workers(beacon) as workers:
            yield Contender(
                host.commit, "SELECT count(*) FROM beacon.notification_status WHERE status = 'SENT'", workers
            )

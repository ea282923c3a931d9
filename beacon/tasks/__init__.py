"""The Celery application: thin tasks over the pipeline's functions."""

import gc
import logging
import sys
from functools import cached_property
from typing import Any

from celery import Celery, signals
from kombu.exceptions import OperationalError

from beacon.client import Beacon
from beacon.errors import BeaconError, DatabaseError, trace
from beacon.lanes import DEAD_LETTERS, Batch
from beacon.pipeline.duties import STEPS, Duty, Step, duties
from beacon.pipeline.runtime import Runtime
from beacon.tasks.config import OwnSettingsOnly, broker_priority, configure, queue_name
from beacon.tasks.flower import DeadLetters, dead_letters_in, errors_made_safe, listen_on_loopback
from beacon.tasks.heartbeat import keep_heartbeat
from beacon.tasks.shutdown import sigterm_deferred

log = logging.getLogger("beacon")


class Tasks:
    """Beacon's Celery app. It leaves alone any Celery of the host's that shares the process."""

    def __init__(self, beacon: Beacon) -> None:
        self.app = Celery("beacon", set_as_current=False, fixups=[], loader=OwnSettingsOnly)
        self._beacon = beacon
        self._slots = 1
        due = duties(beacon.settings)
        configure(self.app, beacon, due)
        for duty in due:
            self._register_duty(duty)
        for step in STEPS.values():
            self._register_step(step)
        signals.celeryd_after_setup.connect(self._start, weak=False)
        signals.beat_init.connect(keep_heartbeat)
        listen_on_loopback()

    @cached_property
    def runtime(self) -> Runtime:
        return Runtime(self._beacon)

    def publish(self, batch: Batch) -> None:
        self.app.send_task(
            STEPS[batch.lane.stage].name,
            (batch.id,),
            queue=queue_name(batch.lane.stage),
            priority=broker_priority(batch.lane.rank),
            ignore_result=True,
            retry=False,
        )

    def _start(self, instance: Any, **_: object) -> None:
        """Runs before the pool forks, so the children share what is loaded."""
        if instance.app is not self.app:
            return
        self._slots = instance.max_concurrency or instance.concurrency
        try:
            self.runtime.load()
        except Exception as error:  # Celery would log a signal handler's error, and go on
            print(f"beacon: {error}" if isinstance(error, BeaconError) else trace(error), file=sys.__stderr__)
            raise SystemExit(1) from None
        import beacon.providers.engine  # noqa: F401

        gc.freeze()

    def _register_duty(self, duty: Duty) -> None:
        def tick(task: Any) -> None:
            try:
                self.runtime.check_in(task.request.hostname, self._slots)
                duty.run(self.runtime, self)
            except DatabaseError as error:
                log.error("%s is waiting: %s", duty.name, error)
            except (ConnectionError, OperationalError):
                log.error("%s is waiting: the broker can't be reached", duty.name)

        limits = {"soft_time_limit": duty.time_limit, "time_limit": duty.time_limit and duty.time_limit + 60}
        self.app.task(name=duty.name, bind=True, shared=False, send_events=False, **limits)(tick)

    def _register_step(self, step: Step) -> None:
        def run(task: Any, batch_id: str) -> None:
            with sigterm_deferred():
                with errors_made_safe():
                    self.runtime.check_in(task.request.hostname, self._slots)
                    dead = step is STEPS[DEAD_LETTERS] and dead_letters_in(self.runtime.database, batch_id)
                    retry = step.run(self.runtime, batch_id)
                if retry:
                    raise task.retry(args=(retry.batch.id,), countdown=retry.countdown, retry=False)
                if dead:
                    raise dead

        self.app.task(name=step.name, bind=True, shared=False, max_retries=None, throws=(DeadLetters,))(run)

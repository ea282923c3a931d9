"""The Celery application: thin tasks over the pipeline's functions."""

import sys
from functools import cached_property
from typing import Any

from celery import Celery, signals
from kombu.exceptions import OperationalError

from beacon.client import Beacon
from beacon.errors import BeaconError, trace
from beacon.lanes import DEAD_LETTERS, Batch
from beacon.pipeline.duties import STEPS, TICK, Duty, Step, duties, limits, waiting_out
from beacon.pipeline.relay import Relay
from beacon.pipeline.runtime import Runtime
from beacon.tasks.beat import keep_heartbeat
from beacon.tasks.config import (
    ACKNOWLEDGE_WITHIN,
    PUBLISHING,
    OwnSettingsOnly,
    broker_priority,
    configure,
    queue_name,
)
from beacon.tasks.flower import DeadLetters, dead_letters_in, errors_made_safe, listen_on_loopback
from beacon.tasks.shutdown import sigterm_deferred


class Tasks:
    """Beacon's Celery app. It leaves alone any Celery of the host's that shares the process."""

    def __init__(self, beacon: Beacon) -> None:
        self.app = Celery("beacon", set_as_current=False, fixups=[], loader=OwnSettingsOnly)
        self._beacon = beacon
        self._slots = 1
        relay = Duty(
            "beacon.relay", TICK, lambda each: Relay(each, self.publish).run(), limits(beacon.settings)
        )
        due = [relay, *duties(beacon.settings)]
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
        try:
            self.app.send_task(
                STEPS[batch.lane.stage].name,
                (batch.id,),
                queue=queue_name(batch.lane.stage),
                priority=broker_priority(self._beacon.settings.broker, batch.lane.rank),
                ignore_result=True,
                **PUBLISHING,
            )
        except (OperationalError, TimeoutError):
            raise ConnectionError from None

    def _start(self, instance: Any, **_: object) -> None:
        """Runs before the pool forks, so the children share what is loaded."""
        if instance.app is not self.app:
            return
        self._slots = instance.max_concurrency or instance.concurrency
        try:
            self.runtime.prepare_to_fork()
        except Exception as error:  # Celery would log a signal handler's error, and go on
            print(f"beacon: {error}" if isinstance(error, BeaconError) else trace(error), file=sys.__stderr__)
            raise SystemExit(1) from None

    def _register_duty(self, duty: Duty) -> None:
        def tick(task: Any) -> None:
            with waiting_out(duty.name):
                self.runtime.check_in(task.request.hostname, self._slots)
                duty.run(self.runtime)

        self.app.task(
            name=duty.name,
            bind=True,
            shared=False,
            send_events=False,
            soft_time_limit=duty.limits.soft,
            time_limit=duty.limits.hard,
            acks_late=duty.limits.hard < ACKNOWLEDGE_WITHIN,
        )(tick)

    def _register_step(self, step: Step) -> None:
        def run(task: Any, batch_id: str) -> None:
            with sigterm_deferred():
                with errors_made_safe():
                    self.runtime.check_in(task.request.hostname, self._slots)
                    dead = step is STEPS[DEAD_LETTERS] and dead_letters_in(self.runtime.database, batch_id)
                    retry = step.run(self.runtime, batch_id)
                if retry:
                    raise task.retry(args=(retry.batch.id,), countdown=retry.countdown, **PUBLISHING)
                if dead:
                    raise dead

        self.app.task(name=step.name, bind=True, shared=False, max_retries=None, throws=(DeadLetters,))(run)

"""Celery's settings for Beacon. A `celeryconfig.py` beside the config file may change them."""

import logging
import os
import runpy
from functools import partial
from typing import Any

from celery import Celery, bootsteps
from celery.loaders.app import AppLoader
from kombu import Queue

from beacon.client import Beacon
from beacon.errors import ConfigError
from beacon.lanes import ROUTING, STAGES
from beacon.pipeline.duties import Duty

# The celeryconfig.py may be that of the host's own Celery, whose broker, schedule and tasks aren't ours.
_TUNABLE = ("worker_", "event_", "broker_transport_options", "broker_use_ssl", "task_send_sent_event")
_NOT_FROM_ENVIRONMENT = ("broker_url", "broker_read_url", "broker_write_url", "result_backend")


class OwnSettingsOnly(AppLoader):  # type: ignore[misc]
    """Celery would read $CELERY_CONFIG_MODULE, which is meant for the host's own Celery."""

    def read_configuration(self) -> dict[str, Any]:
        return {}


class NoRestore(bootsteps.StartStopStep):  # type: ignore[misc]
    """Keeps a worker from handing its unacknowledged tasks back to Redis, as the relay publishes them anew.

    Kombu tries that even on a connection that has just been lost, and the error ends the worker.
    """

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        consumer.task_consumer.channel.do_restore = False


def queue_name(stage: str) -> str:
    return f"beacon.{stage}"


def broker_priority(rank: int) -> int:
    """On Redis 0 is the most urgent, in steps of three."""
    return 3 * rank


def configure(app: Celery, beacon: Beacon, duties: list[Duty]) -> None:
    if beacon.settings.broker_url is None:
        raise ConfigError("broker-url: this key is required to run Celery")
    settings = _defaults(beacon.settings.broker_url.get_secret_value(), beacon.settings.lease, duties)
    if (overrides := beacon.folder / "celeryconfig.py").exists():
        for key, value in runpy.run_path(str(overrides)).items():
            if not key.startswith(_TUNABLE):
                continue
            merge = isinstance(value, dict) and isinstance(settings.get(key), dict)
            settings[key] = settings[key] | value if merge else value
    app.conf.update(settings)
    app.steps["consumer"].add(NoRestore)
    # Celery lets these variables beat any setting; when set, they are meant for the host's own Celery.
    # The first read replaces `app.conf`, and a plain assignment to it would be taken for a setting.
    _ = app.conf["task_queues"]
    fixed = {key: settings[key] for key in _NOT_FROM_ENVIRONMENT}
    object.__setattr__(app.conf, "__class__", type("Settings", (type(app.conf),), fixed))
    for name in ("celery.app.trace", "celery.worker.strategy", "celery.worker.request", "celery.beat"):
        logging.getLogger(name).addFilter(partial(_not_a_routine_tick, duties))


def _defaults(broker_url: str, lease: float, duties: list[Duty]) -> dict[str, Any]:
    return {
        **dict.fromkeys(("broker_url", "broker_read_url", "broker_write_url"), broker_url),
        "result_backend": None,
        "task_ignore_result": True,
        "broker_transport_options": {
            "global_keyprefix": "beacon:",
            # PostgreSQL knows what is unfinished. An ack to Redis on a lost connection would end the worker.
            "ack_emulation": False,
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
        },
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        # No named exchange: its bindings live in Redis, and after a flush it would drop messages.
        "task_queues": [Queue(queue_name(stage), routing_key=queue_name(stage)) for stage in STAGES],
        "task_default_queue": queue_name(ROUTING),
        "beat_scheduler": "celery.beat:Scheduler",
        "beat_schedule": {
            name: {"task": name, "schedule": every, "options": {"queue": queue_name(ROUTING), "expires": 3}}
            for name, every, *_ in duties
        },
        # Most slots wait on the network, and some must stay free for HIGH; see beacon.lanes.Slots.
        "worker_pool": "prefork",
        "worker_concurrency": min(8 + 2 * (os.cpu_count() or 1), 32),
        # Together these make a worker take a task only when it has a free slot.
        "worker_prefetch_multiplier": 1,
        "task_acks_late": True,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        # Host code that hangs is interrupted as the lease ends, and killed if it won't stop.
        "task_soft_time_limit": max(lease * 0.95, 5),
        "task_time_limit": max(lease * 2, 10),
    }


def _not_a_routine_tick(duties: list[Duty], record: logging.LogRecord) -> bool:
    return record.levelno > logging.INFO or not any(duty.name in record.getMessage() for duty in duties)

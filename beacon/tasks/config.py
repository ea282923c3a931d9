"""Celery's settings for Beacon. A `celeryconfig.py` beside the config file may change them."""

import logging
import runpy
import ssl
from copy import copy
from functools import partial
from typing import Any

from celery import Celery, bootsteps
from celery.loaders.app import AppLoader
from kombu import Queue

from beacon.brokers import Broker
from beacon.client import Beacon
from beacon.errors import ConfigError
from beacon.lanes import ALONE, ROUTING, STAGES
from beacon.pipeline.duties import SLOTS, Duty, limits
from beacon.settings import Settings

# The celeryconfig.py may be that of the host's own Celery, whose broker, schedule and tasks aren't ours.
_TUNABLE = ("worker_", "event_", "broker_transport_options", "broker_use_ssl", "task_send_sent_event")
_NOT_FROM_ENVIRONMENT = ("broker_url", "broker_read_url", "broker_write_url", "result_backend")

PUBLISHING = {"timeout": 5, "confirm_timeout": 5}
"""RabbitMQ holds publishers back for as long as it is short of memory or disk."""
ACKNOWLEDGE_WITHIN = 1800
"""RabbitMQ closes the channel of a consumer that takes longer."""

_TRANSPORT_OPTIONS = {
    Broker.REDIS: {
        "global_keyprefix": "beacon:",
        # PostgreSQL knows what is unfinished. An ack to Redis on a lost connection would end the worker.
        "ack_emulation": False,
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
        "socket_keepalive": True,
    },
    Broker.RABBITMQ: {"confirm_publish": True, "read_timeout": 5, "write_timeout": 5},
}
# Left to itself, Kombu checks no certificate on Redis, and no host name on RabbitMQ.
_TLS = {
    "rediss": {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True},
    "amqps": {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None},  # None stands for the URL's host
}
# Named, since a virtual host may make quorum queues by default, which take no x-max-priority.
_PRIORITY_QUEUE = {"x-queue-type": "classic", "x-max-priority": ALONE}
# What the key prefix does on Redis.
_APART_FROM_OTHER_APPS = {"control_exchange": "beacon", "event_exchange": "beacon.events"}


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


def broker_priority(broker: Broker, rank: int) -> int:
    """On Redis 0 is the most urgent, in steps of three. On RabbitMQ it is the least."""
    return 3 * rank if broker is Broker.REDIS else ALONE - rank


def configure(app: Celery, beacon: Beacon, duties: list[Duty]) -> None:
    url, broker = beacon.settings.broker_url, beacon.settings.broker
    if not (url and broker.runs_celery):
        raise ConfigError(f"Celery needs Redis or RabbitMQ as broker-url. For {broker}, run `beacon worker`")
    settings = _defaults(url.get_secret_value(), beacon.settings, duties)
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


def _defaults(broker_url: str, settings: Settings, duties: list[Duty]) -> dict[str, Any]:
    broker = settings.broker
    tick = {"queue": queue_name(ROUTING), "expires": 3, "priority": broker_priority(broker, 0)}
    kind = {"queue_arguments": _PRIORITY_QUEUE} if broker is Broker.RABBITMQ else {}
    return {
        **dict.fromkeys(("broker_url", "broker_read_url", "broker_write_url"), broker_url),
        "result_backend": None,
        "task_ignore_result": True,
        "broker_transport_options": _TRANSPORT_OPTIONS[broker],
        "broker_use_ssl": copy(_TLS.get(broker_url.partition(":")[0], False)),
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        # Once more and at once, as each process finds its connection stale after the broker's restart.
        "task_publish_retry_policy": {"max_retries": 1, "interval_start": 0, "interval_step": 0},
        "task_default_delivery_mode": "transient",
        # No named exchange: its bindings live in Redis, and after a flush it would drop messages.
        "task_queues": [Queue(queue_name(stage), routing_key=queue_name(stage), **kind) for stage in STAGES],
        "task_default_queue": queue_name(ROUTING),
        "beat_scheduler": "beacon.tasks.beat:Scheduler",
        "beat_schedule": {
            name: {"task": name, "schedule": every, "options": tick} for name, every, *_ in duties
        },
        "worker_pool": "prefork",
        "worker_concurrency": SLOTS,
        # Together these make a worker take a task only when it has a free slot.
        "worker_prefetch_multiplier": 1,
        "task_acks_late": True,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "task_soft_time_limit": limits(settings).soft,
        "task_time_limit": limits(settings).hard,
        **(_APART_FROM_OTHER_APPS if broker is Broker.RABBITMQ else {}),
    }


def _not_a_routine_tick(duties: list[Duty], record: logging.LogRecord) -> bool:
    return record.levelno > logging.INFO or not any(duty.name in record.getMessage() for duty in duties)

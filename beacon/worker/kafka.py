"""Kafka as a QueueBackend: one topic, and one consumer group.

Celery's own transport polls its topics one after another and has no priorities, so it isn't used.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

from beacon.errors import ConfigError

try:
    from confluent_kafka import Consumer, KafkaException, Producer
except ImportError:
    raise ConfigError("broker-url: Kafka needs the extra `kafka`, which installs confluent-kafka") from None

log = logging.getLogger("beacon.kafka")

_TOPIC = "beacon.batches"
_ANSWER_WITHIN = 2.0
# The relay publishes anew what isn't started in two seconds, so an old message is of no use.
_PRODUCER = {"linger.ms": "0", "message.timeout.ms": "2000"}
_CONSUMER = {
    "auto.offset.reset": "latest",
    "allow.auto.create.topics": "true",
    "topic.metadata.refresh.interval.ms": "10000",  # so that a topic made later is soon found
    # The least that a broker allows by default. A dead worker's partitions are idle for this long.
    "session.timeout.ms": "6000",
    "heartbeat.interval.ms": "1000",
    "socket.nagle.disable": "true",
}


class Kafka:
    """`kafka://user:password@host:port,host:port/topic?property=value`, with librdkafka's properties."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        login, _, servers = parts.netloc.rpartition("@")
        self._topic = parts.path.strip("/") or _TOPIC
        given = {"bootstrap.servers": servers}
        if login:
            user, _, password = login.partition(":")
            given |= {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}
            given |= {"sasl.username": unquote(user), "sasl.password": unquote(password)}
        given |= parse_qsl(parts.query)
        try:
            self._producer = Producer({**_PRODUCER, **given, "logger": log})
            self._consumer = Consumer({**_CONSUMER, "group.id": self._topic, **given, "logger": log})
        except KafkaException as error:
            raise ConfigError(f"broker-url: {error.args[0].str()}") from None
        self._subscribed = False

    def publish(self, message: str) -> None:
        taken: list[bool] = []
        # The key spreads messages over the partitions; without one, those sent together would share one.
        with suppress(KafkaException):
            self._producer.produce(
                self._topic, message, key=message, on_delivery=lambda error, _: taken.append(error is None)
            )
            self._producer.flush(_ANSWER_WITHIN)
        if not any(taken):
            raise ConnectionError("Kafka did not take a message")

    def receive(self, seconds: float) -> Sequence[str]:
        if not self._subscribed:  # one that only publishes must not be given partitions
            self._consumer.subscribe([self._topic])
            self._subscribed = True
        message = self._consumer.poll(seconds)
        if message is not None and (error := message.error()):
            log.error("can't read the topic %s: %s", self._topic, error.str())
            raise ConnectionError("Kafka gave an error in place of a message")
        return [] if message is None else [(message.value() or b"").decode(errors="replace")]

    def close(self) -> None:
        self._consumer.close()

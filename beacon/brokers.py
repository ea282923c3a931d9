"""What can carry batch ids to the workers."""

from enum import StrEnum


class Broker(StrEnum):
    NONE = "PostgreSQL alone"
    REDIS = "Redis"
    RABBITMQ = "RabbitMQ"
    KAFKA = "Kafka"
    OWN = "your queue-backend"

    @property
    def runs_celery(self) -> bool:
        """The others are served by `beacon worker`."""
        return self in (Broker.REDIS, Broker.RABBITMQ)


_SCHEMES = {
    "redis": Broker.REDIS,
    "rediss": Broker.REDIS,
    "amqp": Broker.RABBITMQ,
    "amqps": Broker.RABBITMQ,
    "kafka": Broker.KAFKA,
}


def broker_of(url: str) -> Broker:
    if not (broker := _SCHEMES.get(url.partition("://")[0])):
        raise ValueError(f"begin it with one of {', '.join(f'{scheme}://' for scheme in _SCHEMES)}")
    return broker

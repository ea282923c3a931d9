"""Matches as entries of a Redis stream."""

from collections.abc import Sequence

import redis

from beacon.message import Message
from beacon.providers.bulk import BulkProvider


class RedisStream(BulkProvider):
    name = "redis-stream"

    def __init__(self, url: str, stream: str, max_length: int | str | None = None) -> None:
        self._redis = redis.Redis.from_url(url, socket_timeout=5, socket_connect_timeout=2, retry=None)
        self._stream = stream
        self._max_length = int(max_length) if max_length else None

    def send_all(self, messages: Sequence[Message]) -> None:
        pipeline = self._redis.pipeline()
        for message in messages:
            pipeline.xadd(self._stream, {"id": message.id, "json": message.text}, maxlen=self._max_length)
        pipeline.execute()

"""Dedup marks in Redis: one hash for each lease, with a field set, if it is absent, before each provider call."""

from collections.abc import Mapping, Sequence
from typing import Any

import redis
from msgspec import msgpack

from beacon.ports import Marks

_KEEP_SECONDS = 7 * 86400

# `open` holds the server's run id. A restart from an old snapshot, or a failover, may keep the hash but
# lose its latest marks; the changed id gives that away.
_RUN_ID = "local run = string.match(redis.call('INFO', 'server'), 'run_id:(%w+)') or 'unknown'\n"
_OPEN = f"""{_RUN_ID}
redis.call('HSETNX', KEYS[1], 'open', run)
redis.call('EXPIRE', KEYS[1], {_KEEP_SECONDS})
"""
_CLAIM = """
if redis.call('HEXISTS', KEYS[1], 'open') == 0 or redis.call('HEXISTS', KEYS[1], 'fenced') == 1 then return 0 end
local keys, pairs = cmsgpack.unpack(ARGV[1]), {}
for place, value in ipairs(redis.call('HMGET', KEYS[1], unpack(keys))) do
    if value then return 0 end
    pairs[2 * place - 1], pairs[2 * place] = keys[place], ''
end
redis.call('HSET', KEYS[1], unpack(pairs))
return 1
"""
# Outcomes are read only after a crash, so each call's go in as they came, in one field, numbered in order.
_RECORD = f"""
redis.call('HSET', KEYS[1], '#' .. redis.call('HLEN', KEYS[1]), ARGV[1])
redis.call('EXPIRE', KEYS[1], {_KEEP_SECONDS})
"""
_FENCE = f"""{_RUN_ID}
local complete = redis.call('HGET', KEYS[1], 'open') == run
redis.call('HSET', KEYS[1], 'fenced', '')
redis.call('EXPIRE', KEYS[1], {_KEEP_SECONDS})
return {{complete and 1 or 0, redis.call('HGETALL', KEYS[1])}}
"""
_CLOSE = "redis.call('UNLINK', KEYS[1])"


class RedisMarks:
    def __init__(self, url: str) -> None:
        # No retries: a claim that was repeated after a lost reply would refuse itself.
        self._redis = redis.Redis.from_url(url, socket_timeout=2, socket_connect_timeout=2, retry=None)

    def open(self, lease: str) -> None:
        self._run(_OPEN, lease)

    def claim(self, lease: str, keys: Sequence[str]) -> bool:
        return bool(self._run(_CLAIM, lease, msgpack.encode(keys)))

    def record(self, lease: str, outcomes: Mapping[str, str]) -> None:
        self._run(_RECORD, lease, msgpack.encode(outcomes))

    def fence(self, lease: str) -> Marks:
        complete, flat = self._run(_FENCE, lease)
        fields = dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
        values = {key: "" for key in fields if key not in ("open", "fenced") and key[0] != "#"}
        for number in sorted(int(key[1:]) for key in fields if key[0] == "#"):
            values |= msgpack.decode(fields[f"#{number}"])
        return Marks(values, bool(complete))

    def close(self, lease: str) -> None:
        self._run(_CLOSE, lease)

    def _run(self, script: str, lease: str, *arguments: str | bytes) -> Any:
        try:
            return self._redis.eval(script, 1, f"beacon:marks:{lease}", *arguments)
        except redis.RedisError as error:
            raise ConnectionError(f"Redis failed: {type(error).__name__}") from None

"""Dedup marks in Redis: one hash for each lease, with a field set by SETNX before each provider call."""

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
local keys = cmsgpack.unpack(ARGV[1])
for place, key in ipairs(keys) do
    if redis.call('HSETNX', KEYS[1], key, '') == 0 then
        for earlier = 1, place - 1 do redis.call('HDEL', KEYS[1], keys[earlier]) end
        return 0
    end
end
return 1
"""
_RECORD = f"""
redis.call('HSET', KEYS[1], unpack(cmsgpack.unpack(ARGV[1])))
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
        self._run(_RECORD, lease, msgpack.encode([part for pair in outcomes.items() for part in pair]))

    def fence(self, lease: str) -> Marks:
        complete, flat = self._run(_FENCE, lease)
        pairs = zip(flat[::2], flat[1::2], strict=True)
        return Marks(
            {key.decode(): value.decode() for key, value in pairs if key not in (b"open", b"fenced")},
            bool(complete),
        )

    def close(self, lease: str) -> None:
        self._run(_CLOSE, lease)

    def _run(self, script: str, lease: str, *arguments: str | bytes) -> Any:
        try:
            return self._redis.eval(script, 1, f"beacon:marks:{lease}", *arguments)
        except redis.RedisError as error:
            raise ConnectionError(f"Redis failed: {type(error).__name__}") from None

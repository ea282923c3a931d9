"""How many requests to keep open at one provider."""

import math

_FEWEST = 32
_PACE = 0.0002
"""There is one request for each this much of the latency."""
_GROWTH = 4
_WINDOW = 1.0
"""The latency is that of the quickest answer in the last two of these. The others include queueing."""


class Width:
    """A connection costs many requests' time to open, above all over TLS, so only latency earns more.

    It grows a step for each round of answers. Opening connections itself delays answers, and
    a leap on the evidence of those would open more still.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.requests = min(_FEWEST, limit)
        self._answers = 0
        self._quickest = self._quickest_before = math.inf
        self._window_ends = 0.0

    def note_answer(self, latency: float, now: float) -> None:
        if now > self._window_ends:
            self._quickest_before, self._quickest = self._quickest, math.inf
            self._window_ends = now + _WINDOW
        if latency < self._quickest:
            self._quickest = latency
            self.requests = min(self.requests, self._wanted())
        self._answers += 1
        if self._answers >= self.requests:
            self.grow(self._wanted())
            self._answers = 0

    def grow(self, at_most: float = math.inf) -> None:
        self.requests = int(min(self.requests * _GROWTH, self._limit, at_most))

    def _wanted(self) -> int:
        return max(_FEWEST, int(min(self._quickest, self._quickest_before) / _PACE))

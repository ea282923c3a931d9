"""OpenTelemetry, for hosts that use it: a provider call is a span of the trace that called `send`."""

import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

from beacon.message import Message, Outcome, Verdict


def current() -> dict[str, str]:
    """The W3C headers of the span that is running. Baggage is left behind, since it may hold anything."""
    carrier: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        _propagator().inject(carrier)
    return carrier


def begin_call(message: Message, provider: str) -> Callable[[Outcome], None] | None:
    """Returns what ends the span."""
    if _propagator() is None:
        return None
    from opentelemetry import trace

    span = trace.get_tracer("beacon").start_span(
        f"send {message.channel}",
        _propagator().extract(message.trace),
        trace.SpanKind.CLIENT,
        {"beacon.message_id": message.id, "beacon.type": message.type, "beacon.provider": provider},
    )

    def end(outcome: Outcome) -> None:
        span.set_attribute("beacon.outcome", outcome.verdict.value)
        if outcome.verdict is not Verdict.SENT:
            span.set_status(trace.StatusCode.ERROR, outcome.reason)
        span.end()

    return end


@cache
def _propagator() -> Any:
    if not (find_spec("opentelemetry") and find_spec("opentelemetry.trace")):
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()

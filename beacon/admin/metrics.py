"""Prometheus metrics and the health endpoint. They are read from PostgreSQL, so every process agrees."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from flask import Blueprint, Response, jsonify
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from beacon.authorization import guard
from beacon.enums import Status
from beacon.errors import DatabaseError
from beacon.store import monitoring

if TYPE_CHECKING:
    from beacon.client import Beacon


class Metrics(Collector):
    """It may also be registered in the host's own registry."""

    def __init__(self, beacon: "Beacon") -> None:
        self._beacon = beacon

    def describe(self) -> list[Metric]:
        """So that registering it asks nothing of the database."""
        return []

    def collect(self) -> Iterator[Metric]:
        overview = self._beacon.admin.overview()
        for name, field, text in (
            ("backlog", "backlog", "Open work, due or not. It stops at 100,000."),
            ("due", "due", "Open work that is due. It stops at 100,000."),
            ("oldest_wait_seconds", "oldest_wait", "How long the oldest due work has waited for a worker."),
            ("paused", "paused", "1 while an operator has the channel paused."),
        ):
            gauge = GaugeMetricFamily(f"beacon_{name}", text, labels=["stage"])
            for stage in overview.stages:
                gauge.add_metric([stage.stage], getattr(stage, field) or 0)
            yield gauge
        yield GaugeMetricFamily("beacon_dead_letters", "It stops at 100,000.", overview.dead_letters)
        yield GaugeMetricFamily("beacon_workers", "Workers that have checked in lately.", overview.workers)
        age = float("inf") if overview.relay_age is None else overview.relay_age
        yield GaugeMetricFamily("beacon_relay_age_seconds", "Since a relay last ran.", age)
        breakers = GaugeMetricFamily(
            "beacon_breaker_open",
            "1 from when a breaker opens until a call succeeds.",
            labels=["channel", "provider"],
        )
        for each in self._beacon.admin.providers():
            breakers.add_metric([each.channel, each.name], each.state in ("open", "probing"))
        yield breakers
        yield from self._counters()

    def _counters(self) -> Iterator[Metric]:
        # Each starts at zero, or Prometheus would miss its first increase.
        counts = {
            (channel, status): 0
            for channel in sorted(["", *self._beacon.settings.channels])
            for status in (*Status, "RETRIED")
            if status not in (Status.CREATED, Status.QUEUED)
        }
        with self._beacon.database.transaction() as transaction:
            counts |= {(channel, status): count for channel, status, count in monitoring.totals(transaction)}
        reached = CounterMetricFamily(
            "beacon_deliveries", "Deliveries that have reached a status.", labels=["channel", "status"]
        )
        retries = CounterMetricFamily(
            "beacon_retries", "Failed attempts that left a delivery open.", labels=["channel"]
        )
        for (channel, status), count in counts.items():
            if status == "RETRIED":
                retries.add_metric([channel or "none"], count)
            else:
                reached.add_metric([channel or "none", status], count)
        yield from (reached, retries)


def blueprint(beacon: "Beacon", authorize: Callable[[], object] | None) -> Blueprint:
    """/healthz, which is public, and /metrics behind `authorize`. With None there is no /metrics."""
    routes = Blueprint("beacon_monitoring", __name__)

    @routes.get("/healthz")
    def health() -> ResponseReturnValue:
        with beacon.database.transaction() as transaction:
            monitoring.ping(transaction)
        return jsonify(status="ok")

    @routes.errorhandler(DatabaseError)
    def unavailable(_: DatabaseError) -> ResponseReturnValue:
        return jsonify(status="unavailable"), 503

    if authorize is not None:
        guarded = Blueprint("metrics", __name__)
        guard(guarded, authorize)

        @guarded.get("/metrics")
        def metrics() -> Response:
            return Response(generate_latest(Metrics(beacon)), content_type=CONTENT_TYPE_LATEST)

        routes.register_blueprint(guarded)
    return routes

"""A host that exports its workers' spans, and hears of statuses, through files."""

import json
from dataclasses import asdict
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

FOLDER = Path(__file__).parent

provider = TracerProvider()
exporter = ConsoleSpanExporter(
    out=(FOLDER / "spans.jsonl").open("a"), formatter=lambda span: span.to_json(indent=None) + "\n"
)
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)


def on_status(change):
    if (marker := FOLDER / "fail-once").exists():
        marker.unlink()
        raise RuntimeError
    with (FOLDER / "statuses.jsonl").open("a") as file:
        file.write(json.dumps(asdict(change), default=str) + "\n")

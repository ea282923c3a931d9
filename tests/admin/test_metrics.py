import re
from pathlib import Path

import yaml
from flask import Flask, request
from prometheus_client.parser import text_string_to_metric_families

from tests.admin.test_queries import add_dead_letters

ALERTS = Path(__file__).parents[2] / "deploy" / "alerts.yml"


def client(system):
    app = Flask(__name__)
    app.register_blueprint(system.beacon.metrics_blueprint(authorize=lambda: "Allowed" in request.headers))
    return app.test_client()


def test_metrics_report_what_other_processes_did_and_the_alerts_name_real_ones(idle):
    add_dead_letters(idle, "refused", "refused")
    idle.send(user_id="ada")
    idle.cli("pause", "sms", check=True)
    assert client(idle).get("/metrics").status_code == 403
    text = client(idle).get("/metrics", headers={"Allowed": "1"}).text
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("beacon_dead_letters",): 2,
        ("beacon_deliveries_total", "sms", "FAILED"): 2,
        ("beacon_deliveries_total", "email", "SENT"): 0,
        ("beacon_backlog", "outbox"): 1,
        ("beacon_paused", "sms"): 1,
        ("beacon_breaker_open", "sms", "twilio"): 0,
        ("beacon_relay_age_seconds",): float("inf"),
    }
    assert {name: found[name] for name in expected} == expected
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    used = {name for rule in rules for name in re.findall(r"beacon_\w+", rule["expr"])}
    assert used
    assert used <= {name for name, *_ in found}


def test_health_is_public_and_says_only_whether_the_tables_can_be_reached(idle):
    assert client(idle).get("/healthz").json == {"status": "ok"}
    idle.sql("DROP SCHEMA beacon CASCADE")
    for answer in (client(idle).get("/healthz"), client(idle).get("/metrics", headers={"Allowed": "1"})):
        assert (answer.status_code, answer.json) == (503, {"status": "unavailable"})

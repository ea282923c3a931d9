import json
import socket
from base64 import b64encode
from decimal import Decimal
from urllib.parse import quote

import pytest
import schemathesis
from flask import Flask
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import positive_data_acceptance

from beacon import Beacon, ConfigError
from beacon.api.routes import OPENAPI
from beacon.payload import notification_row
from tests.system import new_phone, unique

TOKENS = ["first-token-0123456789", "second-token-0123456789"]
BEARER = {"Authorization": f"Bearer {TOKENS[0]}"}
ONE, MANY = "/api/v1/notifications", "/api/v1/batches"


def app_of(beacon):
    app = Flask("host", static_folder=None)
    app.register_blueprint(beacon.api_blueprint())
    return app


@pytest.fixture(scope="module")
def host(make_system):
    with make_system(api_tokens=TOKENS) as system:
        system.app = app_of(system.beacon)
        yield system


@pytest.fixture
def client(host):
    client = host.app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = BEARER["Authorization"]
    return client


def body(**fields):
    return {"idempotency_key": unique(), "type": "OTP", "user_id": 7, **fields}


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer é", f"Bearer {TOKENS[0]}x", f"Basic {TOKENS[0]}"])
def test_every_route_refuses_a_caller_without_a_token(host, header):
    client, headers = host.app.test_client(), {"Authorization": header} if header else {}
    request = body()
    answers = {
        client.open(
            rule.rule.replace("<beacon_id:key>", "k"), method=method, json=request, headers=headers
        ).status_code
        for rule in host.app.url_map.iter_rules()
        for method in rule.methods
    }
    assert answers == {401}
    assert host.beacon.status(request["idempotency_key"]) is None


def test_each_token_opens_the_api_which_serves_its_own_description(host):
    for token in TOKENS:
        answer = host.app.test_client().get(
            "/api/v1/openapi.yaml", headers={"Authorization": f"bearer {token}"}
        )
        assert answer.data == OPENAPI.read_bytes()


@pytest.mark.parametrize("tokens", [[], ["fifteen-letters"]])
def test_the_api_does_not_mount_without_a_long_token(host, tokens):
    with pytest.raises(ConfigError, match="api-tokens") as refusal:
        Beacon(host.settings | {"api-tokens": tokens}).api_blueprint()
    assert "fifteen" not in str(refusal.value)


@pytest.mark.parametrize("safe", ["/", ""])
@pytest.mark.parametrize("shape", ["{}", "orders/{}/receipt", "/{}//x/", "{} é?#%2F"])
def test_a_key_is_sent_once_and_can_be_read_and_cancelled(host, client, shape, safe):
    key = shape.format(unique())
    url = f"{ONE}/{quote(key, safe=safe)}"
    assert client.get(url).status_code == 404
    first, second = (client.post(ONE, json=body(idempotency_key=key)) for _ in range(2))
    assert (first.status_code, first.json["duplicate"], second.json["duplicate"]) == (202, False, True)
    assert client.get(url).json.items() >= {"id": first.json["id"], "key": key, "user_id": "7"}.items()
    assert client.delete(url).status_code == 202
    assert host.sql("SELECT FROM beacon.cancellation WHERE id = %s", first.json["id"])


def test_decimals_and_attachments_are_stored_exactly(host, client):
    request = body(
        context={"amount": "?"}, attachments=[{"filename": "a", "content": b64encode(b"\xff").decode()}]
    )
    text = json.dumps(request).replace('"?"', "12345678901234567890.10")
    client.post(ONE, data=text, content_type="application/json")
    key = request["idempotency_key"]
    ((sealed,),) = host.sql("SELECT context FROM beacon.outbox WHERE key = %s", key)
    context = host.beacon.payloads.open_context(sealed, notification_row(key, "7", "OTP"))
    assert context["amount"].as_tuple() == Decimal("12345678901234567890.10").as_tuple()
    assert context["\0"]["attachments"] == [["a", b"\xff", "application/octet-stream"]]


def test_a_batch_is_written_whole_or_not_at_all(host, client):
    good = [body(), body(user_id=None, to={"email": "ada@example.com"})]
    for bad in (body(type="NOPE"), body(user_id=None, to={"phone": "5550123"})):
        refusal = client.post(MANY, json={"notifications": [*good, bad, body()]})
        assert refusal.status_code == 400 and refusal.json["error"].startswith("notifications[2]: ")
    assert host.beacon.status(good[0]["idempotency_key"]) is None
    accepted = client.post(MANY, json={"notifications": good}).json["notifications"]
    assert [host.beacon.status(each["idempotency_key"]).id for each in good] == [e["id"] for e in accepted]


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ('"userid": 1', 400, "userid"),
        ('"priority": "soon"', 400, "priority"),
        ('"scheduled_at": "2030-01-31T09:00:00"', 400, "time zone"),
        ('"context": {"a": 1e99999999999999999999999}', 400, "exponent"),
        ('"context": {"a": ' + "[" * 100_000 + "]" * 100_000 + "}", 400, "nested"),
        ('"context": {"a": "' + "x" * 2**20 + '"}', 413, "exceeds"),
        ("", 400, "malformed"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_body_is_refused_with_its_cause(client, fields, status, cause):
    answer = client.post(ONE, data=f"{json.dumps(body())[:-1]}, {fields}}}", content_type="application/json")
    assert answer.status_code == status and cause in answer.json["error"]


def test_too_many_notifications_and_a_form_are_refused(client):
    assert "1000" in client.post(MANY, json={"notifications": [body()] * 1001}).json["error"]
    assert client.post(ONE, data=body()).status_code == 415


def test_a_database_that_is_down_gives_503(host):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"postgresql://127.0.0.1:{unheard.getsockname()[1]}/none"
        client = app_of(Beacon(host.settings | {"database-url": url})).test_client()
        assert client.post(ONE, json=body(), headers=BEARER).status_code == 503


@pytest.mark.parametrize("mode", GenerationMode)
def test_the_api_keeps_to_its_openapi_file(host, mode):
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.yaml", host.app, headers=BEARER)
    schema.validate()
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == 4
    seen = set()
    for operation in operations:

        @settings(
            max_examples=15,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode))
        def check(case):
            # A schema can't say which types exist or what an address is, so valid shapes may get a 400.
            answer = case.call_and_validate(headers=BEARER, excluded_checks=[positive_data_acceptance])
            seen.add(answer.status_code)

        check()
    assert 400 in seen


def test_answers_about_real_deliveries_keep_to_the_openapi_file(system):
    beacon = Beacon(system.settings | {"api-tokens": TOKENS})
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.yaml", app_of(beacon), headers=BEARER)
    request = body(user_id=None, to={"phone": new_phone()}, context={"text": 12.5})
    key = {"path_parameters": {"key": request["idempotency_key"]}}

    def call(operation, **parts):
        return schema.find_operation_by_id(operation).Case(**parts).call_and_validate(headers=BEARER).json()

    call("send", body=request)
    assert call("sendMany", body={"notifications": [request]})["notifications"][0]["duplicate"]
    system.wait_for(request["idempotency_key"], "SENT")
    call("cancel", **key)
    assert "twilio" in [each["provider"] for each in call("status", **key)["deliveries"]]
    assert system.texts(request["to"]["phone"]) == ["12.5"]
    beacon.close()

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import pytest
from click.testing import CliRunner
from flask import Flask, abort, redirect

from beacon import ConfigError
from beacon.cli.items import items as command
from beacon.demo.web import wait_for_port
from beacon.embedded import Postgres, Process, free_port
from beacon.watch.rules.subscription import Filter
from tests.system import System

IDS = ["13579", "a/b", "/a//b/", "café ☕", "50%41 +?#", 'it\'s "x"\\', "two\nlines"]
BODY = {"notifier": "log", "filters": [{"name": "price", "type": "int", "operator": "lt", "value": 50}]}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """With a PostgreSQL of its own, since one test stops it."""
    with Postgres() as postgres, System(tmp_path_factory.mktemp("host"), postgres) as system:
        for id in IDS:
            store(system, id, {"Name": id})
        yield system


@pytest.fixture(scope="module")
def fetch(host):
    port = free_port()

    def fetch(id, method="GET"):
        try:
            response = urlopen(Request(f"http://127.0.0.1:{port}/{quote(id)}", method=method), timeout=20)
        except HTTPError as error:
            response = error
        with response:
            return response.status, json.loads(response.read() or "null")

    argv = [sys.executable, "-m", "beacon", "items", "serve", "--port", str(port)]
    with Process(argv, cwd=host.folder, log=host.folder / "items.log") as server:
        wait_for_port(server, port)
        yield fetch


def store(host, id, attributes):
    host.sql(
        "INSERT INTO beacon.item VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET attributes = excluded.attributes",
        id,
        json.dumps(attributes),
    )


def mounted(blueprint):
    app = Flask(__name__)
    app.testing = True
    app.register_blueprint(blueprint, url_prefix="/x")
    return app.test_client()


def test_requests_that_come_together_each_get_their_own_item(fetch):
    asked = [*IDS, "unknown", "", "nul\0"] * 20
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(fetch, asked))
    assert answers == [(200, {"Name": id}) if id in IDS else (404, {"error": "no such item"}) for id in asked]
    assert fetch("13579", "HEAD") == (200, None)
    assert fetch("13579", "DELETE")[0] == 405


def test_the_server_sees_a_change_as_soon_as_it_has_committed(host, fetch):
    assert fetch("new")[0] == 404
    for price in "123":
        store(host, "new", {"price": price})
        assert fetch("new") == (200, {"price": price})


def test_the_server_survives_a_restart_of_the_database(host, fetch):
    assert fetch("13579")[0] == 200
    host.postgres.stop()
    host.postgres.start()
    assert fetch("13579")[0] == 200
    host.postgres.stop()
    during = fetch("13579")[0], mounted(host.beacon.items_blueprint(public=True)).get("/x/1").status_code
    host.postgres.start()
    assert during == (503, 503)
    assert fetch("13579")[0] == 200


def test_the_blueprint_serves_any_id(host):
    client = mounted(host.beacon.items_blueprint(public=True))
    assert [client.get(f"/x/{quote(id)}").json for id in IDS] == [{"Name": id} for id in IDS]
    missing = client.get("/x/nul%00")
    assert (missing.status_code, missing.json) == (404, {"error": "no such item"})


def test_no_blueprint_is_made_without_a_plain_function_to_authorize(host):
    async def later():
        return False

    for options in (
        {},
        {"public": "no"},
        {"authorize": True},
        {"authorize": later},
        {"authorize": bool, "public": True},
    ):
        with pytest.raises(ConfigError):
            host.beacon.items_blueprint(**options)
    with pytest.raises(ConfigError):
        host.beacon.subscriptions_blueprint(authorize=None)
    with pytest.raises(ConfigError):
        mounted(host.beacon.items_blueprint(authorize=lambda: later())).get("/x/13579")


@pytest.mark.parametrize(
    ("authorize", "status"),
    [
        (lambda: False, 403),
        (lambda: None, 403),
        (lambda: ("no", 401), 403),
        (lambda: redirect("/login"), 302),
        (lambda: abort(401), 401),
    ],
)
def test_a_refused_request_reads_and_changes_nothing(host, authorize, status):
    assert mounted(host.beacon.items_blueprint(authorize=authorize)).get("/x/13579").status_code == status
    client = mounted(host.beacon.subscriptions_blueprint(authorize=authorize))
    answers = [
        client.get("/x"),
        client.post("/x", json=BODY),
        client.put("/x/a", json=BODY),
        client.delete("/x/a"),
    ]
    assert {answer.status_code for answer in answers} == {status}
    assert host.beacon.subscriptions.list(notifier="log") == []


def test_subscriptions_are_managed_over_http(host):
    client = mounted(host.beacon.subscriptions_blueprint(authorize=lambda: True))
    posted, put = client.post("/x", json=BODY), client.put("/x/z/é", json=BODY)
    assert (posted.status_code, put.json["id"], client.get("/x/z/é").json) == (201, "z/é", put.json)
    first = client.get("/x/?notifier=log&limit=1").json
    assert first == {"subscriptions": [posted.json], "after": posted.json["id"]}
    assert client.get(f"/x?notifier=log&after={first['after']}").json == {
        "subscriptions": [put.json],
        "after": None,
    }
    gone = [client.delete(f"/x/{id}").status_code for id in (posted.json["id"], "z/é", "z/é")]
    assert gone == [204, 204, 404]


def test_a_wrong_request_gets_its_reason_as_json(host):
    client = mounted(host.beacon.subscriptions_blueprint(authorize=lambda: True))
    answers = [
        (415, client.post("/x", data=json.dumps(BODY), content_type="text/plain")),
        (413, client.post("/x", json="x" * 2**20)),
        (400, client.post("/x", data=b'"\xff"', content_type="application/json")),
        (400, client.post("/x", json=[BODY])),
        (400, client.post("/x", json=BODY | {"url": host.sandbox.url})),
        (400, client.put("/x/a", json=BODY | {"id": "b"})),
        (400, client.get("/x?limit=many")),
        (400, client.get("/x?user=ada")),
    ]
    assert [(answer.status_code, list(answer.json)) for _, answer in answers] == [
        (s, ["error"]) for s, _ in answers
    ]


def test_explain_gives_the_reason_for_each_filter(host):
    store(host, "book", {"Price": "10 USD", "Date": "soon"})
    reasons = {
        Filter("PRICE", "int", "lt", "50"): "PRICE is '10 USD', which is lt '50'",
        Filter("price", "int", "gt", "50"): "price is '10 USD', which is not gt '50'",
        Filter("price", "int", "lt", "€50"): "price is '10 USD', which is not in EUR",
        Filter("price", "int", "changed"): "price is '10 USD'; changed holds only on a row that moves it",
        Filter("date", "int", "eq", "1"): "date is 'soon', which is not a number",
        Filter("title", "string", "eq", "x"): "the item has no title",
    }
    with host.connect() as connection:
        for number, filter in enumerate(reasons):
            host.beacon.subscriptions.add(connection, id=number, user_id="ada", filters=[filter])
        host.beacon.subscriptions.add(connection, user_id="ada", item="another", filters=[filter])
    found = host.beacon.items.explain("book")
    assert [each.findings[0].reason for each in found] == list(reasons.values())
    assert [each.holds for each in found] == [True] + [False] * 5

    def run(*arguments):
        return CliRunner().invoke(command, arguments, obj=host.config)

    assert "the item has no title" in run("explain", "book").output
    assert json.loads(run("get", "book", "--json").output) == host.beacon.items.get("book")
    assert [run(name, "unknown").exit_code for name in ("get", "explain")] == [1, 1]


def test_explain_examines_no_more_than_its_limit_and_the_items_own_first(host):
    store(host, "lamp", {"price": "10"})
    host.sql("DELETE FROM beacon.subscription")
    with host.connect() as connection:
        for id, item, value in [("a", None, "5"), ("b", None, "50"), ("c", None, "5"), ("z", "lamp", "5")]:
            filters = [Filter("price", "int", "lt", value)]
            host.beacon.subscriptions.add(connection, id=id, user_id=id, item=item, filters=filters)

    def explained(**options):
        return [each.subscription.id for each in host.beacon.items.explain("lamp", **options)]

    assert [explained(limit=limit) for limit in (1, 3)] == [["z"], ["b", "z", "a"]]
    assert explained(limit=1, subscription="c") == explained(limit=1, user_id="c") == ["c"]

"""The dashboard and `beacon serve`'s app, through Flask's test client. No worker runs."""

import re
from secrets import token_hex

import pytest
from bs4 import BeautifulSoup
from flask import Flask, redirect
from flask_wtf import CSRFProtect

from beacon import Beacon, ConfigError
from beacon.admin.dashboard.protection import FIELD, MAX_FORM
from beacon.cli.serve import create_app
from beacon.request import notification_id

TOKEN, API_TOKEN = token_hex(16), token_hex(16)
PUBLIC = {
    "/healthz",
    "/notifications/ack/<token>",
    "/notifications/unsubscribe/<token>",
    "/notifications/webhooks/<name>",
}


@pytest.fixture(scope="module")
def host(make_system):
    with make_system(admin_token=TOKEN, api_tokens=[API_TOKEN], watch={"folder": "items"}) as system:
        yield system


@pytest.fixture(scope="module")
def app(host):
    return create_app(host.config)


@pytest.fixture
def client(app):
    client = app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TOKEN}"
    return client


def routes(app, prefix="/"):
    return [
        (method, re.sub("<.*?>", "x", rule.rule))
        for rule in app.url_map.iter_rules()
        if rule.rule not in PUBLIC and rule.rule.startswith(prefix)
        for method in rule.methods
    ]


def read(response):
    return BeautifulSoup(response.text, "html.parser")


def press(client, path, label, index=0, **typed):
    """Submit the form of a button on a page, as a browser would."""
    button = read(client.get(path)).find_all("button", string=label)[index]
    form = button.find_parent("form")
    fields = {each["name"]: each.get("value", "") for each in [*form("input"), button] if each.get("name")}
    fields = {name: value.replace("\n", "\r\n") for name, value in (fields | typed).items()}
    return client.post(form["action"], data=fields, follow_redirects=True)


def bury(host, *reasons):
    """Make these the only dead letters."""
    host.sql("TRUNCATE beacon.notification, beacon.notification_status, beacon.notification_queue")
    envelope = host.beacon.payloads.keyring.seal(b"", b"")
    for seq, reason in enumerate(reasons, 1):
        host.sql(
            """
            WITH added AS (
                INSERT INTO beacon.notification (seq, created_at, id, priority, key, type, envelope, context)
                VALUES (%s, now(), %s, 0, %s, 'OTP', %s, '') RETURNING seq)
            INSERT INTO beacon.notification_status (id, since, failed_at, channel, status, reason)
            SELECT seq * 1000 + 1, now(), now(), 'sms', 'FAILED', %s FROM added""",
            *(seq, notification_id(f"dead-{seq}"), f"dead-{seq}", envelope, reason),
        )


@pytest.mark.parametrize("login", [None, "Bearer", "Bearer wrong", "Bearer é", "Basic !", "Basic YTpi"])
def test_every_route_that_is_not_public_refuses_a_caller_without_authorisation(app, login):
    headers = {"Authorization": login} if login else {}
    answers = {
        (method, path): app.test_client().open(path, method=method, headers=headers).status_code
        for method, path in routes(app)
    }
    assert {"dashboard", "metrics", "api"} <= {path.split("/")[1] for _, path in answers}
    assert {route: status for route, status in answers.items() if status != 401} == {}


def test_the_admin_token_works_as_a_password_and_an_api_token_does_not(app):
    for path in ("/dashboard/", "/metrics"):
        assert app.test_client().get(path, auth=("anyone", TOKEN)).status_code == 200
        assert app.test_client().get(path, auth=("anyone", API_TOKEN)).status_code == 401


def test_without_tokens_there_are_only_the_public_routes(host):
    config = host.folder / "bare.yaml"
    config.write_text(re.sub(r"admin-token.*\n|api-tokens:\n.*\n", "", host.config.read_text()))
    bare = create_app(config)
    assert {rule.rule for rule in bare.url_map.iter_rules()} == PUBLIC


def test_a_short_token_or_a_missing_check_is_refused(host):
    with pytest.raises(ConfigError, match="admin-token"):
        Beacon(host.settings | {"admin-token": "short"})
    with pytest.raises(ConfigError, match="authorize"):
        host.beacon.dashboard_blueprint(authorize=None)


def test_every_form_needs_its_token_and_must_come_from_the_same_origin(app, client):
    posts = [path for method, path in routes(app, "/dashboard") if method == "POST"]

    def answers(data, **headers):
        return {client.post(path, data=data, headers=headers).status_code for path in posts}

    assert answers({}) == answers({FIELD: ""}) == answers({FIELD: "0" * 64}) == {403}
    token = read(client.get("/dashboard/suppressions")).find(attrs={"name": FIELD})["value"]
    assert answers({}) == answers({FIELD: "0" * 64}) == answers({FIELD: "é"}) == {403}
    assert answers({FIELD: token}, **{"Sec-Fetch-Site": "same-site"}) == {403}
    assert answers({FIELD: token, "more": "x" * MAX_FORM}) == {413}
    assert answers({FIELD: token}) == {400}


@pytest.mark.parametrize("prefix", ["/", "/staff/beacon"])
def test_a_host_mounts_it_anywhere_behind_its_own_login(host, prefix):
    app, verdicts = Flask(__name__, static_folder=None), [redirect("/login")]
    app.secret_key = token_hex()
    dashboard = host.beacon.dashboard_blueprint(authorize=lambda: verdicts[-1])
    CSRFProtect(app).exempt(dashboard)
    app.register_blueprint(dashboard, url_prefix=prefix)
    client, home = app.test_client(), prefix.rstrip("/") + "/"
    assert client.get(home).location == "/login"
    verdicts.append(True)
    for link in read(client.get(home)).select("nav a, link[rel=stylesheet]"):
        response = client.get(link["href"])
        assert (response.status_code, link["href"][: len(home)]) == (200, home)
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    for label, paused in (("Pause", 1), ("Resume", 0)):
        assert press(client, home, label).status_code == 200
        assert len(host.sql("SELECT FROM beacon.pause")) == paused


@pytest.mark.parametrize(
    ("label", "index", "left", "notice"),
    [
        ("Yes, replay all", 0, [], "Replayed 3 dead letters"),
        ("Yes, discard all", 0, [], "Discarded 3 dead letters"),
        ("Replay 2", 0, ["other"], "Replayed 2 dead letters"),
        ("Yes, discard 2", 0, ["other"], "Discarded 2 dead letters"),
    ],
)
def test_dead_letters_are_handled_by_reason_or_all_at_once(host, client, label, index, left, notice):
    bury(host, "two\nlines 100%41", "two\nlines 100%41", "other")
    assert notice in press(client, "/dashboard/dead-letters", label, index).text
    assert [letter.reason for letter in host.beacon.dead_letters()] == left
    reopened = host.sql("SELECT FROM beacon.notification_status WHERE status = 'QUEUED'")
    assert len(reopened) == (3 - len(left) if "Replayed" in notice else 0)


@pytest.mark.parametrize("label", ["Replay", "Yes, discard"])
def test_one_dead_letter_is_handled_alone(host, client, label):
    bury(host, "same", "same")
    assert " 1 dead letter." in press(client, "/dashboard/dead-letters?reason=same", label).text
    assert [letter.key for letter in host.beacon.dead_letters()] == ["dead-1"]


def test_an_address_is_suppressed_and_freed_without_appearing_in_a_url_or_a_page(host, client):
    address = "grace.hopper@example.com"
    steps = [("Look up", "not suppressed", 0), ("Suppress", "Manual", 1), ("Look up", "Manual", 1)]
    for label, text, count in [*steps, ("Remove", "not suppressed", 0)]:
        response = press(client, "/dashboard/suppressions", label, address=address)
        assert text in read(response).select_one("[role=status]").text
        assert "hopper" not in response.text + response.request.url
        assert len(host.beacon.suppressions.lookup(address)) == count
    assert "invalid email" in press(client, "/dashboard/suppressions", "Suppress", address="a@").text


def test_a_waiting_file_is_listed_by_its_name_as_text(host, client):
    (host.folder / "items" / "IN").mkdir(parents=True)
    (host.folder / "items" / "IN" / "<em>.csv").write_text("1,price,2\n")
    cells = read(client.get("/dashboard/files"))("td")
    assert [cell.text.strip() for cell in cells[:3]] == ["<em>.csv", "Waiting", "10 Bytes"]


def test_bad_input_names_its_cause(client):
    assert "JSON object" in press(client, "/dashboard/templates", "Preview", type="OTP", context="[").text
    assert "unknown type" in press(client, "/dashboard/templates", "Preview", type="NOPE", context="{}").text
    for query in (
        "search?q=",
        "subscriptions?q=",
        "subscriptions?after=",
        "items?id=",
        "dead-letters?reason=",
    ):
        assert client.get(f"/dashboard/{query}%00").status_code in (200, 400)


def test_a_database_that_is_away_gives_a_page_that_says_so(host):
    beacon = Beacon(host.settings | {"database-url": f"{host.database_url}_missing"})
    app = Flask(__name__)
    app.register_blueprint(beacon.dashboard_blueprint(authorize=lambda: True))
    response = app.test_client().get("/dashboard/")
    beacon.close()
    assert response.status_code == 503
    assert read(response).select_one("[role=alert]").text


def test_activity_lands_in_its_channel_and_its_bar(host, client):
    host.sql("TRUNCATE beacon.activity")
    for age, status, count in [
        (0, "SENT", 7),
        (0, "DELIVERED", 7),
        (30, "SENT", 1200),
        (30, "RETRIED", 3),
        (600, "FAILED", 5),
    ]:
        host.sql(
            "INSERT INTO beacon.activity (at, channel, status, count) "
            "VALUES (now() - make_interval(mins => %s), 'sms', %s, %s)",
            *(age, status, count),
        )

    def figures(query):
        return read(client.get(f"/dashboard/{query}")).find("h2", string="sms").parent("figure")

    assert [each.b.text for each in figures("")] == ["1,207", "3"]
    assert [each.b.text for each in figures("?span=day")] == ["1,207", "8"]
    # The minute may turn while this runs.
    places = {bar.text: int(bar["x"]) for bar in figures("")[0]("rect")}
    assert places in ({"1,200": 29, "7": 59}, {"1,200": 28, "7": 58}, {"1,200": 28, "7": 59})

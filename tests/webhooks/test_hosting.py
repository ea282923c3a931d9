"""The blueprint inside applications that have proxies, limits and checks of their own."""

from io import BytesIO
from itertools import permutations

import pytest
from flask import Blueprint, Flask, abort, g, request
from flask_login import LoginManager, current_user
from flask_wtf import CSRFProtect

from beacon import Beacon
from beacon.embedded import Postgres
from beacon.webhooks import MAX_BODY
from tests.system import new_email, new_phone
from tests.webhooks import posts


def stop_text(phone=None, query=""):
    return posts.twilio(query, SmsStatus="received", From=phone or new_phone(), Body="STOP")


def test_the_signature_is_checked_against_public_url_whatever_a_proxy_did(shop, make_app):
    client = make_app(url_prefix="/inner").test_client()
    post = stop_text(phone := new_phone(), "?b=%7e+x%20&a=%C3%A9")
    answer = client.post(
        post.path.replace("/notifications", "/inner"),
        base_url="http://backend:5000/mounted",
        data=post.body,
        headers=post.headers | {"X-Forwarded-Host": "other.example.com"},
    )
    assert answer.status_code == 200
    assert shop.beacon.suppressions.lookup(phone)


def test_refusals_keep_their_status_under_a_hosts_error_handlers(make_app):
    app = make_app()
    for error in (Exception, 403, 404, 413):
        app.register_error_handler(error, lambda error: ("Sorry", 200))
    client = app.test_client()
    statuses = [
        client.post(f"/notifications/webhooks/{name}").status_code for name in ("x", "firebase", "twilio")
    ]
    assert statuses == [404, 403, 403]
    assert posts.sendgrid(size=MAX_BODY + 9).to(client).status_code == 413


@pytest.mark.parametrize("hosts_limit", [None, 100, 10 * MAX_BODY])
@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_limit_is_beacons_own(chunked, hosts_limit, make_app):
    app = make_app()
    app.config["MAX_CONTENT_LENGTH"] = hosts_limit
    for size, status in ((MAX_BODY, 200), (MAX_BODY + 1, 413), (2 * MAX_BODY, 413)):
        post = posts.sendgrid(size=size)
        stream = BytesIO(post.body)
        environ = {"wsgi.input_terminated": True, "HTTP_TRANSFER_ENCODING": "chunked"} if chunked else {}
        answer = app.test_client().post(
            post.path, input_stream=stream, headers=post.headers, environ_overrides=environ
        )
        assert answer.status_code == status
        assert stream.tell() <= MAX_BODY + 1


def test_a_hook_may_read_the_form_first_and_other_routes_keep_the_hosts_limit(shop):
    app, seen = Flask("shop"), []
    app.config["MAX_CONTENT_LENGTH"] = 20
    app.before_request(lambda: seen.append(request.form["Body"]))
    app.post("/own")(lambda: "")
    app.register_blueprint(shop.beacon.webhooks_blueprint())
    assert stop_text().to(app.test_client()).status_code == 200
    assert seen == ["STOP"]
    assert app.test_client().post("/own", data={"Body": "x" * 30}).status_code == 413


def test_with_the_database_down_the_answer_is_503_and_the_retry_is_applied(shop, make_app):
    with Postgres() as postgres:
        beacon = Beacon(shop.settings | {"database-url": postgres.url}, folder=shop.folder)
        beacon.migrate()
        client, address = make_app(beacon).test_client(), new_email()
        complaint = posts.mailgun({"event": "complained", "recipient": address})
        links = [beacon.signer.unsubscribe_path(bytes(16)), beacon.signer.acknowledge_path("a-1")]
        postgres.stop()
        assert [answer.status_code for answer in (complaint.to(client), *map(client.post, links))] == [
            503
        ] * 3
        postgres.start()
        assert complaint.to(client).status_code == 200
        assert beacon.suppressions.lookup(address)
        beacon.close()


def require_login(app, beacon):
    manager = LoginManager(app)
    manager.user_loader(lambda id: None)
    manager.login_view = "/login"
    app.before_request(lambda: None if current_user.is_authenticated else manager.unauthorized())


def require_csrf_token(app, beacon):
    CSRFProtect(app)


def register(app, beacon):
    app.register_blueprint(beacon.webhooks_blueprint())


def exempt(app, beacon):
    beacon.exempt_public_paths(app)


def host(beacon, *steps):
    app = Flask("shop")
    app.secret_key = "test"
    for path in ("/account", "/notifications/settings"):
        app.add_url_rule(path, path, lambda: "private", methods=["GET", "POST"])
    for step in steps:
        step(app, beacon)
    return app.test_client()


@pytest.mark.parametrize(("check", "status"), [(require_login, 302), (require_csrf_token, 400)])
def test_without_the_exemption_a_hosts_check_refuses_receipts(check, status, shop):
    assert stop_text().to(host(shop.beacon, check, register)).status_code == status


@pytest.mark.parametrize(
    "steps",
    list(permutations([require_login, require_csrf_token, register, exempt])),
    ids=lambda steps: "-".join(step.__name__ for step in steps),
)
def test_one_call_exempts_the_public_paths_and_only_those(steps, shop):
    client, signer = host(shop.beacon, *steps), shop.beacon.signer
    unsubscribe = signer.unsubscribe_path(bytes(16))
    assert stop_text().to(client).status_code == 200
    assert client.get(unsubscribe).status_code == client.post(unsubscribe).status_code == 200
    assert client.post(signer.acknowledge_path("a-1")).status_code == 200
    assert posts.twilio(key="other").to(client).status_code == 403
    for path in ("/account", "/notifications/settings", "/notifications/webhooks/twilio/more"):
        assert client.get(path).status_code == 302
        assert client.post(path).status_code in (302, 400)


def test_hooks_run_as_far_as_the_first_refusal_in_a_nested_blueprint_too(shop):
    def nest(app, beacon):
        outer = Blueprint("outer", __name__)
        outer.register_blueprint(beacon.webhooks_blueprint(), name="renamed")
        app.before_request(lambda: setattr(g, "steps", ["first"]))
        outer.before_request(lambda: abort(401))
        outer.before_request(lambda: g.steps.append("after the login check"))
        app.register_blueprint(outer)

        @app.after_request
        def report(response):
            response.headers["Steps"] = ", ".join(g.steps)
            return response

    answer = stop_text().to(host(shop.beacon, exempt, nest))
    assert (answer.status_code, answer.headers["Steps"]) == (200, "first")

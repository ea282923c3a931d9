"""The dashboard in Chromium, over a running system."""

import json
import shutil
import subprocess
import sys
from secrets import token_hex
from threading import Thread
from urllib.parse import urlencode

import pytest
from flask import Flask
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

from beacon import BroadcastRequest, Status
from beacon.admin.dashboard.login import token_check
from tests.system import new_email, new_phone, unique

MARKUP = "\"'><img src=x onerror=alert(1)><em>"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        subprocess.run(
            [sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=True
        )
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture
def page(browser, system):
    """Logged in as the demo's link does it. The test fails if the browser blocked or missed anything."""
    app, token = Flask(__name__), token_hex()
    app.register_blueprint(system.beacon.dashboard_blueprint(authorize=token_check(token)))
    server = make_server("127.0.0.1", 0, app, threaded=True)
    Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with browser.new_context(base_url=f"http://127.0.0.1:{server.port}/dashboard/") as context:
        page = context.new_page()
        page.complaints = []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.goto(f"http://admin:{token}@127.0.0.1:{server.port}/dashboard/")
        yield page
    server.shutdown()
    server.server_close()
    assert page.complaints == []


def failed(system, key, user, phone):
    system.sandbox.fail("twilio", status=400, to=phone)
    system.send(key, user_id=system.user(user, phone=phone))
    system.wait_for(key, Status.FAILED)


def test_a_failed_delivery_is_found_by_its_user_and_replayed_in_one_step(system, page):
    key, user, phone = unique(), unique("user"), new_phone()
    failed(system, key, user, phone)
    page.get_by_role("searchbox").fill(user)
    page.get_by_role("button", name="Search").click()
    assert system.dead_letters(key)[0].reason in page.inner_text(".timeline")
    assert phone[-2:] in page.inner_text(".address")
    assert phone[2:] not in page.content()

    page.get_by_role("button", name="Replay").click()
    assert page.get_by_role("status").inner_text() == "Replayed 1 dead letter."
    system.wait_for(key, Status.SENT)
    assert system.texts(phone) == [key]
    page.reload()
    assert page.locator(".timeline .badge").all_inner_texts()[-3:] == ["Failed", "Queued", "Sent"]


def test_markup_shows_as_text_and_no_page_is_wider_than_a_phone(system, page):
    key, user, reason, item, name, value, sale = (f"{MARKUP}{token_hex(30)}" for _ in range(7))
    failed(system, key, user, new_phone())
    system.sql(
        "UPDATE beacon.notification_status SET reason = %s WHERE id = %s",
        reason,
        system.dead_letters(key)[0].id,
    )
    system.sql("INSERT INTO beacon.item VALUES (%s, %s)", item, json.dumps({name: value}))
    filters = [{"name": name, "type": "string", "operator": "eq", "value": value}]
    with system.connect() as connection:
        system.beacon.subscriptions.add(connection, id=key, user_id=user, item=item, filters=filters)
        system.beacon.broadcast(
            connection, BroadcastRequest(idempotency_key=sale, type="PROMO", audience=[user])
        )
    system.wait_for(sale)

    page.set_viewport_size({"width": 360, "height": 740})
    for path, query, texts in [
        ("search", {"q": user}, [key, user, reason]),
        ("search", {"q": MARKUP}, [MARKUP]),
        ("dead-letters", {"reason": reason}, [key, user, reason]),
        ("subscriptions", {"q": user}, [key, user, item, name, value]),
        ("items", {"id": item, "explain": 1}, [key, item, name, value]),
        ("broadcasts", {"key": sale}, [sale]),
        *((path, {}, []) for path in ("./", "dead-letters", "providers", "suppressions", "files")),
    ]:
        assert page.goto(f"{path}?{urlencode(query)}").ok
        shown = page.inner_text("main")
        assert [text for text in texts if text not in shown] == []
        assert page.locator("img, em").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    system.beacon.admin.discard(key=key)
    with system.connect() as connection:
        system.beacon.subscriptions.remove(connection, key)


def test_a_broadcast_shows_its_progress_and_is_cancelled_after_a_question(system, page):
    key, users = unique(), [system.user(email=new_email()) for _ in range(2)]
    system.beacon.admin.pause("email")
    try:
        with system.connect() as connection:
            system.beacon.broadcast(
                connection, BroadcastRequest(idempotency_key=key, type="PAYMENT_RECEIPT", audience=users)
            )
        system.wait(lambda: system.beacon.broadcast_progress(key).deliveries == {Status.QUEUED: 2}, "fan-out")
        page.goto("broadcasts")
        page.get_by_role("link", name=key).click()
        assert "0 of 2 ended" in page.inner_text("main")
        row = page.get_by_role("row", name=key)
        row.locator("summary").click()
        row.get_by_role("button", name="Yes").click()
        assert "Cancelled" in page.get_by_role("status").inner_text()
    finally:
        system.beacon.admin.resume("email")
    system.wait(lambda: system.beacon.broadcast_progress(key).deliveries == {Status.CANCELLED: 2}, "the end")


def test_a_previewed_email_keeps_its_styles_and_runs_no_script(system, page):
    html = '<p style="color: rgb(1, 2, 3)">${text}</p><script>document.body.remove()</script>'
    system.template("item_match.eo", {"email": {"subject": "${text}", "text": "${text}", "html": html}})
    page.goto("templates")
    page.get_by_label("Type").fill("ITEM_MATCH")
    page.get_by_label("Locale").fill("eo")
    page.get_by_label("Context").fill(json.dumps({"text": MARKUP}))
    page.get_by_role("button", name="Preview").click()
    paragraph = page.frame_locator("iframe").locator("p")
    assert paragraph.inner_text() == MARKUP
    assert paragraph.evaluate("p => getComputedStyle(p).color") == "rgb(1, 2, 3)"
    assert page.get_attribute("iframe", "sandbox") == ""
    page.complaints[:] = [text for text in page.complaints if "Blocked script execution" not in text]

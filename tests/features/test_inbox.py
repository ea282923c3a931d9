import pytest
from flask import Flask, request

from beacon import Channel, Message, Recipient, Status
from tests.system import TEMPLATE


@pytest.fixture
def system(system):
    system.template("system_alert", TEMPLATE | {"inbox": {"title": "News", "text": "${text}"}})
    return system


def fill(system, count):
    user = system.user()
    keys = [
        system.wait_for(system.send(type="SYSTEM_ALERT", channels="inbox", user_id=user)).key
        for _ in range(count)
    ]
    return user, keys


@pytest.fixture
def client(system):
    app = Flask(__name__)
    blueprint = system.beacon.inbox_blueprint(current_user=lambda: request.headers.get("User"))
    app.register_blueprint(blueprint, url_prefix="/inbox")
    return app.test_client()


def test_pages_run_from_the_newest_and_miss_nothing(system):
    user, keys = fill(system, 5)
    pages = [system.beacon.inbox.list(user, limit=2)]
    while pages[-1].next:
        pages.append(system.beacon.inbox.list(user, limit=2, before=pages[-1].next))
    assert [[entry.text for entry in page.entries] for page in pages] == [keys[:2:-1], keys[2:0:-1], keys[:1]]


def test_reading_delivers_and_only_the_owner_can_read(system):
    (user, keys), (other, _), inbox = fill(system, 2), fill(system, 1), system.beacon.inbox
    newest = inbox.list(user).entries[0]
    assert [inbox.mark_read(who, [newest.id]) for who in (other, user, user)] == [0, 1, 0]
    assert [system.beacon.status(key).status for key in keys] == [Status.SENT, Status.DELIVERED]
    assert [entry.text for entry in inbox.list(user, unread=True).entries] == keys[:1]
    assert (inbox.mark_read(user, []), inbox.mark_read(user), inbox.unread(user), inbox.unread(other)) == (
        0,
        1,
        0,
        1,
    )


def test_a_repeated_attempt_adds_no_entry_and_the_text_is_not_readable(system):
    user, [key] = fill(system, 1)
    id = system.beacon.signer.message_id(system.beacon.status(key).deliveries[0].id)
    system.beacon.inbox.send(Message(id, Channel.INBOX, user, "again"))
    assert [entry.text for entry in system.beacon.inbox.list(user).entries] == [key]
    [(stored,)] = system.sql("SELECT content FROM beacon.inbox WHERE user_id = %s", user)
    assert key.encode() not in stored


def test_a_guest_has_no_inbox(system):
    key = system.send(type="SYSTEM_ALERT", channels="inbox", to=Recipient(email="guest@example.com"))
    assert [each.reason for each in system.wait_for(key).deliveries] == ["no inbox address"]


def test_the_blueprint_serves_the_signed_in_user_alone(system, client):
    user, keys = fill(system, 2)
    me = {"User": user}
    assert [client.get(path).status_code for path in ("/inbox", "/inbox/unread")] == [401, 401]
    assert client.post("/inbox/read", json={"all": True}).status_code == 401
    assert client.get("/inbox", headers={"User": "someone-else"}).json == {"entries": [], "next": None}
    [entry] = client.get("/inbox?limit=1", headers=me).json["entries"]
    assert entry["text"] == keys[1]
    assert client.post("/inbox/read", json={"ids": [entry["id"]]}, headers=me).json == {"marked": 1}
    assert client.get("/inbox/unread", headers=me).json == {"unread": 1}


def test_the_blueprint_refuses_bad_input(client):
    me = {"User": "anyone"}
    for query in ("limit=0", "limit=201", "limit=x", "before=-1", f"before={2**70}"):
        assert client.get(f"/inbox?{query}", headers=me).status_code == 400
    for body in ({}, {"all": False}, {"ids": ["1"]}, {"ids": [2**70]}, []):
        assert client.post("/inbox/read", json=body, headers=me).status_code == 400
    assert client.post("/inbox/read", data={"all": "true"}, headers=me).status_code == 415

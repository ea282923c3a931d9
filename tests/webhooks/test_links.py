"""Unsubscribe links and push acknowledgements."""

import re

import pytest

from tests.webhooks.posts import PUBLIC_URL


def path_in(message, route):
    return re.search(
        rf"{re.escape(PUBLIC_URL)}(/notifications/{route}/[\w.-]+)", str([message.headers, message.data])
    )[1]


def altered(path):
    return [path[:-1], path + "é", path.rpartition(".")[0], re.sub(r".\.", "x.", path)]


@pytest.mark.parametrize("form", ["application/x-www-form-urlencoded", "multipart/form-data"])
def test_fetching_the_unsubscribe_link_shows_a_button_and_only_a_post_acts(form, sent, client):
    email = sent(type="PROMO")
    path = path_in(email.message, "unsubscribe")
    assert '<form method="post"><button' in client.get(path).text
    assert client.head(path).status_code == 200
    assert [client.post(other).status_code for other in altered(path)] == [403] * 4
    assert email.causes == set()
    for _ in range(2):
        answer = client.post(path, data={"List-Unsubscribe": "One-Click"}, content_type=form)
        assert (answer.status_code, "You are unsubscribed" in answer.text) == (200, True)
        assert email.causes == {"unsubscribe"}


def test_an_app_on_any_origin_acknowledges_a_push(sent, client):
    push = sent("push")
    path = path_in(push.message, "ack")
    preflight = client.options(path, headers={"Access-Control-Request-Method": "POST"})
    assert client.get(path).status_code == 405
    assert [client.post(other).status_code for other in altered(path)] == [403] * 4
    assert push.record.status == "SENT"
    for answer in (preflight, client.post(path), client.post(path)):
        assert (answer.status_code, answer.headers["Access-Control-Allow-Origin"]) == (200, "*")
    assert (push.record.status, push.record.provider) == ("DELIVERED", "firebase")

import pytest


@pytest.fixture
def parcel(client, beacon_full_kit):
    """The kit, just after a parcel has arrived."""
    client.post("/customers/ada/orders/teapot")
    client.post("/orders/1/arrival")
    beacon_full_kit.assert_sent(key="parcel-1", channel="inbox")
    return beacon_full_kit


def test_an_order_is_confirmed_by_email_and_sms(client, beacon_kit):
    client.post("/customers/ada/orders/teapot")
    beacon_kit.assert_sent(user_id="ada", channel="email", containing="You paid 24.00 EUR")
    beacon_kit.assert_sent(to="+14155550123", containing="teapot")


def test_an_order_that_is_sold_out_is_not_confirmed(client, beacon_kit):
    assert [client.post("/customers/ada/orders/teapot").status_code for _ in range(2)] == [201, 409]
    beacon_kit.assert_sent(channel="email", times=1)
    beacon_kit.assert_not_sent(key="order-2")


def test_a_confirmation_outlasts_an_outage(client, beacon_kit):
    beacon_kit.fail("email")
    client.post("/customers/ada/orders/teapot")
    beacon_kit.advance(minutes=5)
    beacon_kit.assert_not_sent(channel="email")
    beacon_kit.recover()
    beacon_kit.advance(minutes=10)
    beacon_kit.assert_sent(channel="email", times=1)


def test_price_drops_come_as_one_email(client, beacon_full_kit):
    client.post("/products/cup/discounts/25")
    client.post("/products/saucer/discounts/50")
    beacon_full_kit.assert_not_sent()
    beacon_full_kit.advance(minutes=15)
    email = beacon_full_kit.assert_sent(times=1)
    assert email.subject == "2 things on your wish list cost less"
    assert email.text == "The cup is now 6.00 EUR.\nThe saucer is now 2.00 EUR."


def test_a_parcel_that_nobody_notices_ends_in_an_sms(parcel):
    parcel.advance(hours=2)
    assert [each.channel for each in parcel.sent(key="parcel-1")] == ["inbox", "email", "sms"]


def test_reading_the_inbox_stops_the_reminders(client, parcel):
    [entry] = client.get("/inbox/?customer=ada").json["entries"]
    assert entry["text"] == "Collect your teapot at the shop."
    client.post("/inbox/read?customer=ada", json={"ids": [entry["id"]]})
    parcel.advance(days=1)
    parcel.assert_sent(key="parcel-1", times=1)

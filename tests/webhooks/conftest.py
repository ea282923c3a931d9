"""One system for the whole folder. The sandbox posts nothing here: each test signs its own receipts."""

import pytest
from flask import Flask

from tests.system import new_email, new_phone, unique
from tests.webhooks import posts


def providers(system):
    """The sandbox's, with the tests' own signing keys. Twilio's also signs in, so an API key does that."""
    section = system.sandbox.providers(system.folder, fallbacks=True)
    twilio = section["sms"]["primary"]
    twilio |= {"api-key": twilio["account-sid"], "api-secret": twilio["auth-token"]}
    for roles in section.values():
        for values in roles.values():
            values |= posts.KEYS.get(values["name"], {})
    return section


@pytest.fixture(scope="package")
def shop(make_system):
    with make_system(public_url=posts.PUBLIC_URL, providers=providers) as system:
        system.start_workers()
        yield system


@pytest.fixture(scope="package")
def make_app(shop):
    def make(beacon=shop.beacon, **options):
        app = Flask("shop")
        app.register_blueprint(beacon.webhooks_blueprint(), **options)
        return app

    return make


@pytest.fixture(scope="package")
def client(make_app):
    return make_app().test_client()


class Delivery:
    """A notification with one delivery, and its message as the provider received it."""

    def __init__(self, system, channel="email", type="OTP"):
        self.system = system
        self.address = {"sms": new_phone, "email": new_email, "push": unique}[channel]()
        field = {"sms": "phone", "email": "email", "push": "push_tokens"}[channel]
        user = system.user(**{field: [self.address] if channel == "push" else self.address})
        self.key = system.send(type=type, user_id=user, channels=[channel])
        (self.message,) = system.sandbox.wait_for(to=self.address)

    @property
    def record(self):
        (delivery,) = self.system.beacon.status(self.key).deliveries
        return delivery

    @property
    def id(self):
        return self.system.beacon.signer.message_id(self.record.id)

    @property
    def causes(self):
        return {each.cause for each in self.system.beacon.suppressions.lookup(self.address)}


@pytest.fixture
def sending(shop):
    """Makes a delivery that has reached its provider."""
    yield lambda *arguments, **options: Delivery(shop, *arguments, **options)
    shop.sandbox.recover()


@pytest.fixture
def sent(shop, sending):
    """Makes a delivery that is recorded as SENT."""

    def make(*arguments, **options):
        delivery = sending(*arguments, **options)
        shop.wait_for(delivery.key, "SENT")
        return delivery

    return make

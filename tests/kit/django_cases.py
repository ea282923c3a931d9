"""Run as a program, since Django's settings belong to the process."""

import unittest
from contextlib import suppress

import django
from django.conf import settings
from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase

from beacon import Beacon, NotificationPreference, NotificationRequest, Template
from beacon.encryption import generate_key
from beacon.testing import LightKit


class Users:
    def resolve(self, user_id):
        with connection.cursor() as cursor:
            cursor.execute("SELECT phone FROM users")
            return NotificationPreference(user_id=user_id, phone=cursor.fetchone()[0])


class Templates:
    def resolve(self, type, channel, locale):
        return Template(text="Hello")


beacon = Beacon(
    {
        "database-url": "postgresql:///unused",
        "encryption-keys": [generate_key()],
        "app": "django",
        "resolver": Users,
        "template-resolver": Templates,
        "providers": {"sms": {"primary": {"name": "twilio"}}},
    }
)


def send(key):
    beacon.send(connection, NotificationRequest(idempotency_key=key, type="OTP", user_id="ada"))


class Checks:
    def test_only_what_atomic_keeps_is_sent(self):
        kit = self.enterContext(LightKit(beacon))
        with connection.cursor() as cursor:
            cursor.execute("CREATE TABLE IF NOT EXISTS users AS SELECT '+14155550123' AS phone")
        with transaction.atomic():
            send("kept")
            with suppress(KeyError), transaction.atomic():
                send("undone")
                raise KeyError
            kit.assert_not_sent()
        send("bare")
        assert [each.key for each in kit.sent(to="+14155550123")] == ["kept", "bare"]


class NeverCommitting(Checks, TestCase):
    pass


class Committing(Checks, TransactionTestCase):
    pass


if __name__ == "__main__":
    settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
    django.setup()
    unittest.main()

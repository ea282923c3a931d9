import pytest
import yaml
from sqlalchemy import StaticPool, create_engine
from sqlalchemy.orm import Session

from beacon import Beacon, NotificationPreference, NotificationRequest
from beacon.encryption import generate_key

TEMPLATE = {"sms": {"text": "${text}"}} | {
    "email": {"subject": "News", "text": "${text}"},
    "inbox": {"title": "News", "text": "${text}"},
}


class Users:
    def __init__(self):
        self.fields = {"ada": {"email": "ada@example.com", "phone": "+14155550123"}}

    def resolve(self, user_id):
        fields = self.fields.get(user_id)
        return fields and NotificationPreference(user_id=user_id, **fields)


def request(key="k", type="OTP", **fields):
    defaults = {"context": {"text": key}} | ({} if "to" in fields else {"user_id": "ada"})
    return NotificationRequest(idempotency_key=key, type=type, **defaults | fields)


@pytest.fixture(scope="session")
def beacon_postgres(postgres):
    return postgres


@pytest.fixture
def users():
    return Users()


@pytest.fixture
def beacon_instance(tmp_path, users):
    """It has no credentials, and its database can't be reached."""
    types = {
        "GATHERED": {"channels": ["email"], "digest": {"window": "1h"}},
        "CAPPED": {"channels": ["sms"], "cap": {"count": 1, "per": "1d"}},
        "CHASED": {"channels": ["inbox", "email", "sms"], "escalate": {"after": "10m"}},
    }
    (tmp_path / "templates").mkdir()
    for name in ("otp", "promo", "payment_receipt", *types):
        (tmp_path / f"templates/{name.lower()}.yaml").write_text(yaml.safe_dump(TEMPLATE))
    (tmp_path / "templates/gathered_digest.yaml").write_text("email: {subject: News, text: '${items}'}")
    settings = {
        "database-url": f"postgresql:///none?host={tmp_path}",
        "encryption-keys": [generate_key()],
        "resolver": users,
        "types": types,
        "retry": {"attempts": 3, "first-delay": "1m"},
        "sms-countries": ["US"],
        "providers": {
            "sms": {"primary": {"name": "twilio"}, "fallback": {"name": "termii"}},
            "email": {"primary": {"name": "sendgrid"}},
        },
    }
    return Beacon(settings, folder=tmp_path)


@pytest.fixture
def sqlite():
    engine = create_engine("sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False})
    yield engine
    engine.dispose()


@pytest.fixture
def send(beacon_instance, sqlite):
    def commit(*arguments, **fields):
        with Session(sqlite) as session, session.begin():
            return beacon_instance.send(session, request(*arguments, **fields))

    return commit

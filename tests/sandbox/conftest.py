import pytest
import requests
from google.auth.transport.requests import AuthorizedSession
from google.oauth2.service_account import Credentials
from sendgrid import SendGridAPIClient
from twilio.rest import Client

from beacon.sandbox import Sandbox


@pytest.fixture(scope="module")
def running():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(running):
    running.clear()
    return running


@pytest.fixture
def twilio(sandbox, tmp_path):
    settings = sandbox.provider("twilio", tmp_path)
    client = Client(settings["account-sid"], settings["auth-token"])
    client.api.base_url = settings["base-url"]
    return client


@pytest.fixture
def sendgrid(sandbox, tmp_path):
    settings = sandbox.provider("sendgrid", tmp_path)
    return SendGridAPIClient(settings["api-key"], host=settings["base-url"])


@pytest.fixture
def credentials(sandbox, tmp_path):
    return Credentials.from_service_account_file(
        sandbox.provider("firebase", tmp_path)["service-account-json"],
        scopes=["https://www.googleapis.com/auth/cloud-platform"],
    )


@pytest.fixture
def push(sandbox, credentials):
    url = f"{sandbox.url}/v1/projects/{credentials.project_id}/messages:send"
    with AuthorizedSession(credentials) as session:
        yield lambda message, **fields: session.post(url, json={"message": message, **fields})


@pytest.fixture
def sms(sandbox, twilio):
    """A bare request, for tests that look at the answer or the connection."""
    url = f"{sandbox.url}/2010-04-01/Accounts/{twilio.account_sid}/Messages.json"

    def send(to="+14155550123", body="Hello", timeout=10):
        form = {"To": to, "From": "+15005550006", "Body": body}
        return requests.post(url, form, auth=(twilio.username, twilio.password), timeout=timeout)

    send.url = url
    return send


@pytest.fixture
def termii(sandbox, tmp_path):
    key = sandbox.provider("termii", tmp_path)["api-key"]
    usual = {
        "api_key": key,
        "to": "14155550123",
        "from": "MyApp",
        "sms": "Hello",
        "type": "plain",
        "channel": "dnd",
    }
    return lambda **fields: requests.post(f"{sandbox.url}/api/sms/send", json=usual | fields, timeout=10)


@pytest.fixture
def mailgun(sandbox, tmp_path):
    settings = sandbox.provider("mailgun", tmp_path)
    url = f"{sandbox.url}/v3/{settings['domain']}/messages"
    usual = {"from": "App <app@example.com>", "to": "ada@example.com", "subject": "Hi", "text": "Hello"}

    def send(fields=None, auth=("api", settings["api-key"]), files=None):
        return requests.post(url, usual | (fields or {}), auth=auth, files=files, timeout=10)

    return send

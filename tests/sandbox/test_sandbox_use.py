import re
import signal
import subprocess
import sys
import threading
from itertools import takewhile
from pathlib import Path

import pytest
import requests
import yaml
from click.testing import CliRunner
from sendgrid.helpers.mail import CustomArg, Mail

from beacon.sandbox.command import sandbox as command

ADA, BO = "+14155550123", "+14155550124"


def test_find_applies_every_filter(sandbox, sms, push):
    sms(ADA, "Code 1")
    sms(BO, "Code 2")
    push({"token": "device", "notification": {"title": "Code 2"}})
    assert [got.to for got in sandbox.find(containing="Code 2")] == [BO, "device"]
    assert [got.to for got in sandbox.find(containing="Code 2", channel="SMS")] == [BO]
    assert [got.to for got in sandbox.find(provider="firebase")] == ["device"]
    assert sandbox.find(to=ADA, containing="Code 2") == []


def test_wait_for_sees_a_message_that_comes_later(sandbox, sms):
    sms(ADA, "first")
    later = threading.Timer(0.05, sms, [ADA, "second"])
    later.start()
    assert [got.text for got in sandbox.wait_for(2, to=ADA)] == ["first", "second"]
    later.join()


def test_a_time_out_shows_what_did_arrive(sandbox, sms):
    sms(ADA, "Hello")
    sms("0803")
    with pytest.raises(
        TimeoutError, match=r"(?s)found 0.*accepted  twilio \+14155550123 'Hello'.*0803.* 400"
    ):
        sandbox.wait_for(timeout=0.01, to=BO)


def test_another_process_can_set_faults_and_read_the_records(sandbox, sms):
    def call(method, path, **options):
        answer = requests.request(method, sandbox.url + path, **options)
        answer.raise_for_status()
        return answer.json() if answer.content else None

    call("POST", "/faults", json={"kind": "fail", "provider": "twilio", "code": 21610, "times": None})
    assert sms().json()["code"] == 21610
    call("DELETE", "/faults")
    sms(ADA)
    sms(BO)
    assert [got["to"] for got in call("GET", "/messages", params={"to": BO})] == [BO]
    assert [each["code"] for each in call("GET", "/refusals")] == [21610]
    assert call("GET", "/requests?provider=twilio") == {"requests": 3}
    call("DELETE", "/messages")
    assert (sandbox.received, sandbox.refused, sandbox.requests()) == ([], [], 0)


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "words"),
    [
        ("POST", "/faults", {"json": {"kind": "melt", "provider": "twilio"}}, 400, "melt"),
        ("POST", "/faults", {"json": {"kind": "fail", "provider": "twilio", "time": 2}}, 400, "time"),
        ("POST", "/faults", {"data": "{", "headers": {"Content-Type": "application/json"}}, 400, "not JSON"),
        ("POST", "/faults", {"data": '{"kind": "fail", "provider": "twilio"}'}, 415, "application/json"),
        ("GET", "/messages?too=1", {}, 400, "too"),
        ("GET", "/messages", {"headers": {"Host": "example.com"}}, 403, "localhost"),
    ],
)
def test_a_bad_control_request_changes_nothing(sandbox, sms, method, path, options, status, words):
    answer = requests.request(method, sandbox.url + path, **options)
    assert answer.status_code == status
    assert words in answer.json()["error"]
    assert sms().ok


def test_the_command_prints_a_working_section_and_ends_on_ctrl_c(tmp_path):
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from beacon.sandbox.command import sandbox; sandbox()"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            printed = b"".join(takewhile(bytes.strip, process.stdout))
            section = yaml.safe_load(printed)["providers"]
            assert requests.get(section["sms"]["primary"]["base-url"] + "/messages").json() == []
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert list(section) == ["sms", "email", "push"]
    assert Path(section["push"]["primary"]["service-account-json"]).stat().st_mode & 0o077 == 0


def test_the_command_says_when_its_port_is_taken(sandbox):
    result = CliRunner().invoke(command, ["--port", sandbox.url.rpartition(":")[2]])
    assert result.exit_code == 1
    assert "already in use" in result.output


def test_importing_the_command_does_not_load_aiohttp():
    code = "import sys, beacon.sandbox.command; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_manuals_example_runs():
    manual = (Path(__file__).parents[2] / "docs/sandbox.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    names = {}
    exec(example, names)
    assert names["sandbox"].requests() == 2


def test_the_page_shows_users_text_as_text(sandbox, sms, sendgrid):
    markup = '"><u>marked</u>'
    sms(ADA, markup)
    sms(markup)
    mail = Mail("noreply@example.com", "ada@example.com", markup, markup, markup + '<LINK rel="preconnect">')
    mail.custom_arg = CustomArg(markup, markup)
    sendgrid.send(mail)
    answer = requests.get(sandbox.url)
    assert "<u>" not in answer.text
    assert answer.text.count("&lt;u&gt;marked") == 8
    assert "&lt;LINK" not in answer.text
    assert re.findall(r"<iframe \S+", answer.text) == ["<iframe sandbox"]
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")

"""The commands and health checks of docker-compose.yml, as processes on embedded servers, and Flower's pages."""

import os
import re
import shutil
import signal
import socket
import sys
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
import yaml

from beacon.embedded import Process, free_port
from beacon.tasks.flower import TaskFailed, errors_made_safe
from tests.deploy.compose import CHECKOUT, SECRETS, services
from tests.system import new_phone, unique

LASTING = ("worker", "beat", "web", "flower")


class Stack:
    """What a container would give each service: its variables, the mounted folder, and ports of its own."""

    def __init__(self, system):
        self.system = system
        self.services = services(system.folder)
        self.ports = {"8000": str(free_port()), "5555": str(free_port())}
        self.database_url = system.postgres.create_database()
        self.config = shutil.copytree(CHECKOUT / "deploy", system.folder / "config") / "beacon.yaml"
        settings = yaml.safe_load(self.config.read_text())
        self.config.write_text(yaml.safe_dump(settings | {"providers": system.settings["providers"]}))
        self.processes = {}
        bearer = {"Authorization": f"Bearer {SECRETS['BEACON_API_TOKEN']}"}
        self.api = self._client("8000", "/api/v1", headers=bearer)
        self.flower = self._client("5555", "", auth=("admin", SECRETS["BEACON_ADMIN_TOKEN"]))

    def process(self, name, argv=None):
        service = self.services[name]
        env = service["environment"] | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
            "BEACON_CONFIG": str(self.config),
            "DATABASE_URL": self.database_url,
            "REDIS_URL": self.system.broker.url,
        }
        env.pop("FLOWER_ADDRESS", None)  # which leaves Flower to Beacon's default
        if "FLOWER_PORT" in env:
            env["FLOWER_PORT"] = self.ports[env["FLOWER_PORT"]]
        if "BEACON_BEAT_FILE" in env:
            env["BEACON_BEAT_FILE"] = str(self.system.folder / "beat")
        argv = [
            re.sub(r"8000|5555", lambda port: self.ports[port[0]], word).replace("0.0.0.0", "127.0.0.1")
            for word in argv or service["command"]
        ]
        log = self.system.folder / f"{unique(name)}.log"
        return Process(argv, env=env, inherit_env=False, cwd=self.system.folder, log=log)

    def healthy(self, name):
        kind, *argv = self.services[name]["healthcheck"]["test"]
        with self.process(name, ["sh", "-c", *argv] if kind == "CMD-SHELL" else argv) as check:
            return check.wait() == 0

    def send(self, phone, code="1"):
        body = {"idempotency_key": unique(), "type": "OTP", "to": {"phone": phone}, "context": {"code": code}}
        return self.api.post("/notifications", json=body).raise_for_status().json()["key"]

    def tasks(self):
        return list(self.flower.get("/api/tasks").raise_for_status().json().values())

    def _client(self, port, path, **options):
        url = f"http://127.0.0.1:{self.ports[port]}{path}"
        return httpx.Client(base_url=url, trust_env=False, timeout=30, **options)


@pytest.fixture(scope="module")
def stack(make_system):
    with make_system() as system, ExitStack() as cleanup:
        stack = Stack(system)
        cleanup.callback(stack.api.close)
        cleanup.callback(stack.flower.close)
        with stack.process("migrate") as migrate:
            assert migrate.wait() == 0, migrate.output
        stack.healthy_before_starting = [name for name in ("beat", "web", "flower") if stack.healthy(name)]
        for name in LASTING:
            stack.processes[name] = process = stack.process(name)
            cleanup.callback(process.kill)
            process.start()

        def seen_by_flower():
            assert all(each.running for each in stack.processes.values()), [
                each.output for each in stack.processes.values()
            ]
            with suppress(httpx.ConnectError):
                stack.flower.get("/healthcheck")
                stack.send(new_phone())
                return stack.tasks()

        system.wait(seen_by_flower, "Flower to turn task events on", 90)
        yield stack


def test_the_services_turn_healthy_and_deliver_what_the_api_is_given(stack):
    assert stack.healthy_before_starting == []
    assert [name for name in LASTING if not stack.healthy(name)] == []
    phone = new_phone()
    key = stack.send(phone, "123456")
    stack.system.wait(lambda: stack.api.get(f"/notifications/{key}").json()["status"] == "SENT", "it to go")
    assert stack.system.texts(phone) == ["Your code is 123456."]


def test_flower_listens_on_loopback_and_asks_for_the_password(stack):
    sockets = psutil.Process(stack.processes["flower"].pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert stack.flower.get("/tasks", auth=None).status_code == 401


def test_flower_shows_workers_retries_and_dead_letters_but_no_tick_address_or_secret(stack):
    system, flower = stack.system, stack.flower
    retried, refused, code = new_phone(), new_phone(), unique("code")
    system.sandbox.fail("twilio", status=503, times=1, to=retried)
    system.sandbox.fail("twilio", status=400, to=refused)
    stack.send(retried, code)
    key = stack.send(refused, code)

    def task_with(**fields):
        return next((task for task in stack.tasks() if fields.items() <= task.items()), None)

    failure = system.wait(lambda: task_with(name="beacon.dead_letters", state="FAILURE"), "a failure", 60)
    retry = system.wait(lambda: task_with(name="beacon.send_sms", retries=1), "a retry", 60)
    deliveries = stack.api.get(f"/notifications/{key}").json()["deliveries"]
    (reason,) = [each["reason"] for each in deliveries if each["channel"] == "sms"]
    assert "1 dead letter" in failure["exception"] and reason in failure["exception"]
    assert {task["name"] for task in stack.tasks()} <= {
        "beacon.route",
        "beacon.send_sms",
        "beacon.dead_letters",
        None,  # begun before events were on
    }

    worker = f"celery@{socket.gethostname()}"

    def inspected():
        found = flower.get("/api/workers", params={"refresh": 1}).json().get(worker, {})
        return found.keys() >= {"conf", "stats", "active_queues", "registered"}

    system.wait(inspected, "Flower to inspect the worker", 60)
    paths = ["/workers?json=1", f"/worker/{worker}", "/broker", "/metrics", "/api/workers", "/api/tasks"]
    paths += [f"/task/{task['uuid']}" for task in (failure, retry)]
    pages = {path: flower.get(path).raise_for_status().text for path in paths}
    assert worker in pages["/workers?json=1"] and "worker_concurrency" in pages[f"/worker/{worker}"]
    private = [retried[1:], refused[1:], code, *SECRETS.values()]
    private += [urlsplit(url).password for url in (system.broker.url, stack.database_url)]
    private.append(system.settings["providers"]["sms"]["primary"]["auth-token"])
    pages |= {name: process.output for name, process in stack.processes.items()}
    assert [(path, text) for path, page in pages.items() for text in private if text in page] == []


def test_flower_counts_a_queue_under_the_key_prefix(stack):
    def waiting():
        queues = stack.flower.get("/api/queues/length").json()["active_queues"]
        return any(queue["name"] == "beacon.relay" and queue["messages"] for queue in queues)

    worker = stack.processes["worker"]
    worker.signal(signal.SIGSTOP)  # so that ticks pile up
    try:
        stack.system.wait(waiting, "Flower to count the ticks")
    finally:
        worker.signal(signal.SIGCONT)


def test_a_failed_task_tells_the_kind_of_error_and_where_but_not_its_text():
    phone = new_phone()
    with pytest.raises(TaskFailed) as failure, errors_made_safe():
        raise KeyError(phone)
    shown = "".join(traceback.format_exception(failure.value))
    assert "KeyError" in shown and phone not in shown

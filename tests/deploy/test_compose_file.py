import re
import tomllib

import pytest

from beacon import Beacon
from tests.deploy.compose import CHECKOUT, SECRETS, read_compose, services


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_refuses_to_start_without_each_secret(tmp_path, missing):
    result = read_compose(tmp_path, {name: value for name, value in SECRETS.items() if name != missing})
    assert result.returncode != 0
    assert f"required variable {missing}" in result.stderr


def test_ports_are_on_loopback_and_every_lasting_service_has_a_health_check(tmp_path):
    found = services(tmp_path)
    assert found.keys() == {"postgres", "redis", "migrate", "worker", "beat", "web", "flower"}
    assert {port["host_ip"] for each in found.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert [name for name, each in found.items() if "healthcheck" not in each] == ["migrate"]


def test_a_stopping_worker_is_given_more_than_the_lease_of_the_shipped_config(tmp_path, monkeypatch):
    worker = services(tmp_path)["worker"]
    for name, value in worker["environment"].items():
        monkeypatch.setenv(name, value)
    minutes, seconds = re.fullmatch(r"(?:(\d+)m)?(\d+)s", worker["stop_grace_period"]).groups(0)
    lease = Beacon.from_config(CHECKOUT / "deploy/beacon.yaml").settings.lease
    assert int(minutes) * 60 + int(seconds) > lease


def test_the_image_copies_all_that_the_wheel_needs_and_drops_root():
    dockerfile = (CHECKOUT / "Dockerfile").read_text()
    pyproject = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    copied = {name for line in re.findall(r"^COPY (.*)", dockerfile, re.M) for name in line.split()[:-1]}
    packages = pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert copied >= {*packages, "pyproject.toml", pyproject["project"]["readme"]}
    assert copied == set(re.findall(r"^!(.*)", (CHECKOUT / ".dockerignore").read_text(), re.M))
    extras = re.search(r"/source\[(.*)\]", dockerfile)[1].split(",")
    assert set(extras) <= pyproject["project"]["optional-dependencies"].keys()
    assert int(re.findall(r"^USER (.*)", dockerfile, re.M)[-1]) > 0

"""The demo as a newcomer gets it: in a fresh environment, away from the checkout, with no extras."""

import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

CHECKOUT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


def wheel(folder):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    [built] = folder.glob("*.whl")
    return built


def git_url(folder):
    """It sees only what is committed."""
    return f"beacon-notifications @ git+{CHECKOUT.as_uri()}"


@pytest.mark.timeout(400)  # The first run downloads every dependency.
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_tour_passes_when_installed_from(source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    venv = tmp_path / "venv"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, source(tmp_path))

    tour = subprocess.run([venv / "bin/beacon", "demo", "--once"], capture_output=True, text=True)

    assert tour.returncode == 0, tour.stdout + tour.stderr
    assert "We received 12.50 EUR" in tour.stdout
    assert "steps passed" in tour.stdout

import sys
from pathlib import Path

import pytest

from beacon import ConfigError
from beacon.yaml_text import read_mapping


@pytest.fixture
def launch(idle, monkeypatch):
    """Starts a system on a reader's files, given as {path: text}, and makes its folder the current one.

    A `beacon.yaml` among them replaces the system's settings key by key. Its `providers` are never used:
    those stay the sandbox's.
    """
    monkeypatch.chdir(idle.folder)
    monkeypatch.syspath_prepend(idle.folder)
    monkeypatch.setenv("BEACON_CONFIG", str(idle.config))
    monkeypatch.setenv("DATABASE_URL", idle.database_url)
    monkeypatch.setenv("REDIS_URL", idle.broker.url)
    monkeypatch.setenv("BEACON_KEY", idle.settings["encryption-keys"][0])

    def start(files):
        for name, text in files.items():
            path = idle.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        if "queue-backend" in files.get("beacon.yaml", ""):
            idle.settings["broker-url"] = None
        idle.configure(**read_mapping(idle.config, ConfigError) | {"providers": idle.settings["providers"]})
        idle.start_workers()
        return idle

    yield start
    for name, module in list(sys.modules.items()):  # The next reader's modules may have the same names.
        if Path(getattr(module, "__dict__", {}).get("__file__") or "/").is_relative_to(idle.folder):
            del sys.modules[name]

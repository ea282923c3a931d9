import os

import pytest

from beacon.encryption import generate_key

# beacon.yaml names these. The kits connect to neither address.
os.environ.update(DATABASE_URL="sqlite://", REDIS_URL="redis://unused", BEACON_KEY=generate_key())


@pytest.fixture
def client(tmp_path, monkeypatch):
    """The shop on SQLite. The resolver's app, which `app:` names, finds the same file."""
    from shop import create_app

    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/shop.db")
    app = create_app()
    app.testing = True
    app.test_cli_runner().invoke(args=["seed"], catch_exceptions=False)
    yield app.test_client()
    app.extensions["engine"].dispose()

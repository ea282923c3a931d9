from beacon import Beacon
from beacon.encryption import generate_key
from beacon.tasks import Tasks


def test_variables_meant_for_the_hosts_own_celery_are_ignored(monkeypatch, tmp_path):
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", "redis://theirs.invalid")
    ours = "redis://ours.invalid"
    settings = {"database-url": "postgresql:///", "broker-url": ours, "encryption-keys": [generate_key()]}
    conf = Tasks(Beacon(settings, folder=tmp_path)).app.conf
    assert {conf.broker_url, conf.broker_read_url, conf.broker_write_url} == {ours}
    assert conf.result_backend is None

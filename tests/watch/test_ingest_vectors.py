"""Sample files from outside the project, when they are beside the checkout."""

from pathlib import Path

import pytest

from tests.watch.test_ingest import WATCH, drop, logged

FOUND = [path.parent for path in Path(__file__).parents[3].glob("shared/samples/file_1.csv")]


@pytest.mark.parametrize("samples", FOUND, ids=lambda path: path.name)
def test_the_sample_files_give_three_notifications_and_then_none(make_system, samples):
    with make_system(watch=WATCH) as system:
        system.beacon.subscriptions.apply(samples / "subscriptions.conf")
        system.start_workers()
        for name in ("file_1.csv", "file_2.csv", "file_2.csv"):
            drop(system, name, (samples / name).read_text())
            assert sorted((each["notifier"], each["item"], each["attribute"]) for each in logged(system)) == [
                ("subscriber-test", "13579", "title"),
                ("subscriber1", "13579", "release date"),
                ("subscriber2", "1248", "publisher"),
            ]
        item = system.beacon.items.get("13579")
        assert (len(item), item["list price"]) == (5, "11 USD")

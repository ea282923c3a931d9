"""Files in and matches out, through real workers and the command line."""

import json
import time

import pytest

from beacon.watch import folder_turn
from beacon.watch.files import lines as reading_fields
from beacon.watch.files import reading
from beacon.watch.files.folder import Folder
from beacon.watch.folder_turn import watch_folder

WATCH = {"folder": "watched", "settle": "1s"}
BOOKS = """\
501,title,middlemarch
501,authors,George Eliot
501,release date,14-03-2003
501,list price,6 USD
501,publisher,Penguin
77,title,Fluent Python
77,list price,40 USD
77,publisher,O'Reilly
"""


def subscribe(system, name, *filters):
    keys = ("name", "type", "operator", "value")
    with system.connect() as connection:
        filters = [dict(zip(keys, each, strict=True)) for each in filters]
        system.beacon.subscriptions.add(connection, id=name, notifier=name, filters=filters)


def folder_of(system):
    return Folder(system.folder / "watched")


def logged(system):
    system.wait_until_idle()
    return [json.loads(line) for line in (system.folder / "notifications.log").read_text().splitlines()]


def drop(system, name, text):
    """Drop a file, and wait until it has been dealt with."""
    folder = folder_of(system)
    (folder.inbox / name).write_bytes(text.encode())
    system.wait(lambda: not folder.has_work(), f"{name} to be applied")


def take_turns(system):
    system.wait(lambda: watch_folder(system.beacon) or not folder_of(system).has_work(), "no files", 60)


@pytest.fixture(scope="module")
def watching(make_system):
    with make_system(watch=WATCH) as system:
        (folder_of(system).inbox / "early.csv").write_text("early,colour,red\n")
        system.start_workers()
        yield system


@pytest.fixture
def by_hand(make_system):
    """The test takes the turns itself."""
    with make_system(watch=WATCH | {"settle": "1ms"}) as system:
        yield system


def test_a_file_that_was_there_before_start_up_is_read(watching):
    watching.wait((folder_of(watching).out / "early.csv").exists, "the file to reach OUT/")
    assert watching.beacon.items.get("early") == {"colour": "red"}


def test_only_rows_that_change_a_watched_attribute_notify(watching):
    subscribe(watching, "title", ("title", "string", "eq", "Middlemarch"))
    subscribe(watching, "recent", ("release date", "date", "gt", "01-01-2000"))
    subscribe(watching, "dear", ("publisher", "string", "eq", "O'Reilly"), ("list price", "int", "ge", "10"))
    drop(watching, "books.csv", BOOKS)
    first = logged(watching)
    assert sorted((each["item"], each["attribute"]) for each in first) == [
        ("501", "release date"),
        ("501", "title"),
        ("77", "publisher"),
    ]
    for _ in range(2):
        drop(watching, "price.csv", "501, list price,12 USD")
    assert logged(watching) == first
    item = watching.beacon.items.get("501")
    assert (len(item), item["list price"]) == (5, "12 USD")
    assert len(list(folder_of(watching).out.glob("price*.csv"))) == 2


def test_a_file_that_is_still_being_copied_is_read_when_complete(watching):
    folder = folder_of(watching)
    with (folder.inbox / "slow.csv").open("w") as file:
        for _ in range(35):
            file.write("slow,count,1" if not file.tell() else "1")
            file.flush()
            time.sleep(0.1)
    watching.wait((folder.out / "slow.csv").exists, "the file to reach OUT/")
    assert watching.beacon.items.get("slow") == {"count": "1" * 35}


def test_bad_rows_and_files_are_reported_and_block_nothing(by_hand):
    folder = folder_of(by_hand)
    (folder.inbox / "1.xlsx").write_bytes(b"PK\x03\x04")
    (folder.inbox / "2.csv").write_bytes("a,city,Köln\n".encode() + b"a,town,K\xf6ln\n")
    (folder.inbox / "3.csv").write_text("a,price,10,50\na,title,Emma\n")
    take_turns(by_hand)
    assert by_hand.beacon.items.get("a") == {"title": "Emma"}
    assert [path.name for path in folder.out.iterdir()] == ["3.csv"]
    assert (folder.failed / "1.xlsx").exists() and (folder.failed / "2.csv").exists()
    workbook, mixed, rows = (path.read_text() for path in sorted(folder.failed.glob("*.report.csv")))
    assert "workbook" in workbook and "two encodings" in mixed and '"1","4 fields' in rows


def test_many_small_files_are_applied_in_order_whatever_a_dead_worker_left(by_hand):
    folder = folder_of(by_hand)
    for number in range(300):
        (folder.inbox / f"{number:03}.csv").write_text(f"a,last,{number}\n")
        if number == 150:
            folder.claim_settled({}, 0, 0)
            folder.claims()[7].file().unlink()  # as a claim is just before its file is moved in
    take_turns(by_hand)
    assert by_hand.beacon.items.get("a") == {"last": "299"}
    assert (len(list(folder.out.iterdir())), folder.has_work()) == (299, False)


def test_a_file_that_grows_after_it_is_claimed_is_reported(by_hand):
    folder = folder_of(by_hand)
    with (folder.inbox / "late.csv").open("wb", buffering=0) as file:
        file.write(b"a,price,1")
        folder.claim_settled({}, 0, 0)
        file.write(b"0\n")
    take_turns(by_hand)
    assert by_hand.beacon.items.get("a") is None
    assert "changed after" in next(folder.failed.glob("*.report.csv")).read_text()


def test_a_worker_leaves_the_folder_to_the_one_whose_turn_it_is(by_hand):
    folder = folder_of(by_hand)
    (folder.inbox / "a.csv").write_text("a,b,c\n")
    by_hand.sql("UPDATE beacon.folder_turn SET holder = 'other', held_until = now() + interval '1 hour'")
    for _ in range(3):
        time.sleep(0.01)
        watch_folder(by_hand.beacon)
    assert (folder.inbox / "a.csv").exists()


def test_each_turn_resumes_near_where_the_last_one_stopped(by_hand, monkeypatch):
    monkeypatch.setattr(folder_turn, "_TURN_SECONDS", 0.05)
    starts = []

    def lines(file, encoding, offset):
        starts.append(offset)
        return reading_fields.Lines(file, encoding, offset)

    monkeypatch.setattr(reading, "Lines", lines)
    folder = folder_of(by_hand)
    (folder.inbox / "big.csv").write_text("".join(f"{n},note,é{n}\r\n" for n in range(100_000)), "utf-16")
    take_turns(by_hand)
    assert starts == sorted(starts) and starts[-1] > 1_000_000
    right = "SELECT count(*) FROM beacon.item WHERE attributes::json->>'note' = 'é' || id"
    assert by_hand.sql(right) == [(100_000,)]


def test_sigkill_in_the_middle_of_a_file_loses_and_repeats_no_match(make_system):
    # Each watched item goes in and out of stock, so a row applied twice or out of order would fire again.
    rows = [f"{n},filler,{n}" for n in range(400_000)]
    for turn, at in enumerate(range(0, len(rows), 1000)):
        rows[at] = f"w{turn % 5},stock,{turn if turn % 2 else 0}"
    with make_system(watch=WATCH, lease="3s") as system:
        subscribe(system, "in-stock", ("stock", "int", "gt", "0"))
        folder = folder_of(system)
        (folder.inbox / "big.csv").write_text("\n".join(rows))
        system.start_workers()
        system.wait(lambda: system.sql("SELECT FROM beacon.item LIMIT 1"), "the first commit")
        system.worker.kill()
        [(stored,)] = system.sql("SELECT count(*) FROM beacon.item")
        assert stored < 399_605
        system.worker.start()
        system.wait((folder.out / "big.csv").exists, "the file to reach OUT/", 90)
        # A line may be written again if the kill caught its delivery, but then under the same id.
        values = {each["id"]: int(each["value"]) for each in logged(system)}
        assert sorted(values.values()) == list(range(1, 400, 2))
        assert system.sql("SELECT count(*) FROM beacon.item") == [(399_605,)]


def test_the_command_applies_files_in_place_and_exits_with_1_on_any_problem(idle):
    subscribe(idle, "title", ("title", "string", "eq", "middlemarch"))
    for name, text in {
        "a.csv": "item,name,value\n" + BOOKS,
        "b.csv": "77,stock,3\n77\n",
        "c.csv": "",
    }.items():
        (idle.folder / name).write_text(text)
    good = idle.cli("items", "ingest", "a.csv")
    assert good.returncode == 0, good.stderr
    assert (
        good.stdout == "a.csv: 8 rows applied, 1 match, 0 problems, 1 line of title or header passed over\n"
    )
    bad = idle.cli("items", "ingest", "c.csv", "b.csv")
    assert bad.returncode == 1
    assert "c.csv: the file is empty" in bad.stderr and "b.csv:2: only 1 of the 3" in bad.stderr
    assert idle.beacon.items.get("77")["stock"] == "3"
    assert len(list(idle.folder.glob("?.csv"))) == 3

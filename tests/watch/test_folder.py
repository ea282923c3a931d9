import csv
import os

import pytest

from beacon.watch.files.folder import Folder
from beacon.watch.files.report import write_report
from beacon.watch.rules.rows import Problem


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "watched")


def drop(folder, name, mtime=1000, text="a,b,c\n"):
    with (folder.inbox / name).open("a") as file:
        file.write(text)
    os.utime(folder.inbox / name, (mtime, mtime))


def claimed(folder):
    return [claim.file().name for claim in folder.claims()]


def test_a_copy_that_keeps_an_old_time_waits_until_it_stops_changing(folder):
    drop(folder, "a.csv")
    seen = folder.claim_settled({}, 0, 2)
    drop(folder, "a.csv")
    seen = folder.claim_settled(seen, 5, 2)
    seen = folder.claim_settled(seen, 6, 2)
    assert claimed(folder) == []
    assert folder.claim_settled(seen, 7, 2) == {}
    assert claimed(folder) == ["a.csv"]


def test_files_are_claimed_by_time_then_name_and_after_earlier_claims(folder):
    for name, mtime in (("c", 1), ("b", 2), ("a", 2)):
        drop(folder, name, mtime)
    folder.claim_settled({}, 0, 0)
    drop(folder, "a", 0)
    folder.claim_settled({}, 0, 0)
    assert claimed(folder) == ["c", "a", "b", "a"]


def test_an_older_file_that_keeps_changing_delays_others_only_briefly(folder):
    drop(folder, "new", 2)
    seen = {}
    for now, expected in ((0, []), (3, []), (5, ["new"])):
        drop(folder, "old", 1)
        seen = folder.claim_settled(seen, now, 2)
        assert claimed(folder) == expected


def test_links_folders_and_unfinished_names_are_left_alone(folder):
    for name in (".hidden", "a.csv.tmp", "a.PART", "~$a.xlsx"):
        drop(folder, name)
    (folder.inbox / "folder").mkdir()
    (folder.inbox / "link.csv").symlink_to(".hidden")
    assert not folder.has_work()


@pytest.mark.parametrize("name", ["a.csv", "é" * 125 + ".csv"], ids=["short", "long"])
def test_the_same_name_again_overwrites_nothing(folder, name):
    for text in "123":
        drop(folder, name, text=text)
        folder.claim_settled({}, 0, 0)
        [claim] = folder.claims()
        claim.move(claim.file(), folder.out)
        claim.release()
    assert sorted(path.read_text() for path in folder.out.glob("*.csv")) == ["1", "2", "3"]


def test_a_report_holds_no_formula(tmp_path):
    write_report(tmp_path / "r.csv", [Problem(3, "bad", "=1+1"), Problem(4, "bad", "\t@a;-2")])
    with (tmp_path / "r.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1:] == [["3", "bad", "'=1+1"], ["4", "bad", "' @a;'-2"]]

import json
from datetime import date
from decimal import Decimal

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy.orm import Session

from beacon import InvalidRequest
from beacon.cli.subscriptions import subscriptions as command
from beacon.watch.rules.subscription import Filter
from beacon.watch.store.subscriptions import Tally, changes, prune_tombstones
from beacon.watch.subscriptions.checking import checked

CHEAP = {"name": "price", "type": "int", "operator": "lt", "value": "10.50"}


@pytest.fixture(scope="module")
def shared(make_system):
    with make_system() as system:
        yield system


@pytest.fixture
def host(shared):
    shared.sql("DELETE FROM beacon.subscription")
    return shared


def entry(id=None, **fields):
    return {"id": id, "notifier": "log", "filters": [CHEAP], **fields}


def add(host, given):
    with host.connect() as connection:
        return host.beacon.subscriptions.add(connection, given)


def apply(host, *entries, name="a.json"):
    (host.folder / name).write_text(json.dumps({"subscriptions": entries}))
    return host.beacon.subscriptions.apply(host.folder / name)


def ids(host, **wanted):
    return [each.id for each in host.beacon.subscriptions.list(**wanted)]


def since(host, token):
    with host.beacon.database.transaction() as transaction:
        put, removed, token, _ = changes(transaction, token)
    return sorted(each.id for each in put), removed, token


def test_adding_and_removing_take_effect_only_if_the_host_commits(host):
    subscriptions = host.beacon.subscriptions
    with Session(host.engine) as session:
        subscriptions.add(session, entry("lost"))
        session.rollback()
        kept = subscriptions.add(session, user_id=7, item=1248, filters=[CHEAP], becomes_true=True)
        assert ids(host) == []
        session.commit()
        assert subscriptions.remove(session, kept.id)
        session.rollback()
        assert subscriptions.list() == [kept] == [subscriptions.get(kept.id)]
        assert (kept.user_id, kept.item, kept.becomes_true) == ("7", "1248", True)
        assert [subscriptions.remove(session, kept.id) for _ in range(2)] == [True, False]
        session.commit()
    assert subscriptions.get(kept.id) is None


def test_the_same_content_has_one_id_and_twins_are_independent(host):
    first, again, twin = (add(host, entry(notifier=name)) for name in ("a", "a", "b"))
    assert first == again
    with host.connect() as connection:
        host.beacon.subscriptions.remove(connection, first.id)
    assert ids(host) == ids(host, notifier="b") == [twin.id]
    assert ids(host, notifier="a") == []


def test_old_tombstones_are_pruned_and_only_a_reader_that_missed_one_starts_over(host):
    def read(token):
        with host.beacon.database.transaction() as transaction:
            return changes(transaction, token)

    apply(host, entry("old"), entry("recent"), entry("kept"))
    behind = read(None).token
    apply(host, entry("kept"))
    host.sql("UPDATE beacon.subscription SET removed_at = now() - interval '2 hours' WHERE id <> 'recent'")
    current = read(behind).token
    with host.beacon.database.transaction() as transaction:
        prune_tombstones(transaction)
    assert host.sql("SELECT id FROM beacon.subscription ORDER BY id") == [("kept",), ("recent",)]
    again = read(behind)
    assert again.whole and [each.id for each in again.put] == ["kept"]
    assert not read(again.token).whole
    # A transaction that is open elsewhere on the server holds the snapshot's xmin back, which costs one reading.
    assert not read(read(current).token).whole
    host.sql("UPDATE beacon.subscription_pruning SET pruned_by = '4000000000', pruned_through = '3999999999'")
    assert not read(read(None).token).whole  # as after a restore into a younger cluster


def test_changes_miss_no_commit_that_is_out_of_order_and_repeat_none(host):
    add(host, entry("old"))
    put, _, token = since(host, None)
    assert put == ["old"]
    with host.connect() as slow:
        host.beacon.subscriptions.add(slow, entry("slow"))
        host.beacon.subscriptions.remove(slow, "old")
        add(host, entry("quick"))
        put, removed, token = since(host, token)
        assert (put, removed) == (["quick"], [])
    put, removed, token = since(host, token)
    assert (put, removed) == (["slow"], ["old"])
    assert since(host, token)[:2] == ([], [])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"filters": []}, "filters must be a list"),
        ({"filters": [CHEAP] * 101}, "1 to 100"),
        ({"filters": [CHEAP | {"type": "float"}]}, "filter 1: type 'float' is not one of"),
        ({"filters": [CHEAP, CHEAP | {"operator": "<"}]}, "filter 2: operator '<'"),
        ({"filters": [CHEAP | {"value": "cheap"}]}, "'cheap' is not a number"),
        ({"filters": [CHEAP | {"value": None}]}, "value is missing"),
        ({"filters": [CHEAP | {"value": "1" * 10_001}]}, "longer than"),
        ({"filters": [CHEAP | {"type": "date", "value": "31-02-2020"}]}, "no such date"),
        ({"filters": [CHEAP | {"operator": "changed"}]}, "takes no value"),
        ({"filters": [CHEAP | {"name": "a\0"}]}, "NUL"),
        ({"filters": [{"name": name, "type": "int", "operator": "changed"} for name in "ab"]}, "never fire"),
        ({"notifer": "x"}, "did you mean notifier"),
        ({"notifier": "https://example.com/hook"}, "notifier is a name"),
        ({"notifier": None}, "either a notifier or a user_id"),
        ({"user_id": "ada"}, "either a notifier or a user_id"),
        ({"notifier": None, "user_id": "ada", "type": "nope"}, "unknown type NOPE"),
        ({"becomes_true": "perhaps"}, "becomes_true"),
    ],
)
def test_a_wrong_subscription_is_refused_by_name_and_nothing_of_its_file_is_applied(host, fields, reason):
    with pytest.raises(InvalidRequest, match=rf"a.json: subscription 2 \(id 'mine'\): .*{reason}"):
        apply(host, entry("good"), entry("mine", **fields))
    assert ids(host) == []


@pytest.mark.parametrize(
    ("type", "value", "text"),
    [
        ("INT", 50, "50"),
        ("Int", 1e-5, "0.00001"),
        ("int", Decimal("1.50"), "1.50"),
        ("Date", date(2020, 2, 1), "2020-02-01"),
    ],
)
def test_any_letter_case_and_python_values_are_taken(host, type, value, text):
    made = checked(host.beacon, {"userId": 1, "Type": "promo", "Filters": [Filter("A", type, "GE", value)]})
    assert (made.type, made.filters) == ("PROMO", (Filter("A", type.lower(), "ge", text),))


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3
)


@settings(derandomize=True, deadline=None)
@given(st.sampled_from([*CHEAP, "id", "item", "notifier", "filters", "becomes_true"]), ANYTHING)
def test_any_input_is_refused_or_reads_back_as_it_was_stored(shared, key, value):
    fields = entry(filters=[CHEAP | {key: value}]) if key in CHEAP else entry() | {key: value}
    try:
        stored = add(shared, fields)
    except InvalidRequest as error:
        assert str(error).startswith("subscription")
    else:
        assert shared.beacon.subscriptions.get(stored.id) == stored == checked(shared.beacon, stored)


def test_a_file_changes_only_its_own_subscriptions_and_applying_it_again_writes_nothing(host):
    add(host, entry("python"))
    apply(host, entry("other"), entry("both"), name="b.json")
    first = [entry(id) for id in ("stays", "changes", "goes", "both", "python")]
    assert apply(host, *first) == Tally(5, 0, 0, 0)
    token = since(host, None)[2]
    assert apply(host, *first) == Tally(0, 0, 0, 5)
    assert since(host, token)[:2] == ([], [])
    assert apply(host, entry("stays"), entry("changes", item="1")) == Tally(0, 1, 3, 1)
    assert ids(host) == ["both", "changes", "other", "python", "stays"]
    assert since(host, token)[1] == ["goes"]
    apply(host, name="b.json")
    assert ids(host) == ["changes", "python", "stays"]


def test_a_file_may_not_take_an_id_from_elsewhere_or_use_one_twice(host):
    add(host, entry("taken"))
    with pytest.raises(InvalidRequest, match="'taken': a different one from Python or HTTP"):
        apply(host, entry("new"), entry("taken", item="1"))
    with pytest.raises(InvalidRequest, match="an earlier one has the id 'x'"):
        apply(host, entry("x"), entry("x", item="1"))
    assert ids(host) == ["taken"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.conf",
            "p = 10.50\nsubscriptions = [{ notifier = no, item = 007\n"
            "filters = [{name = price, type = int, operator = lt, value = ${p}}] }]",
        ),
        (
            "a.yaml",
            "f: &f {name: price, type: int}\nsubscriptions:\n- notifier: no\n  item: 007\n  id:\n"
            "  filters: [{<<: *f, operator: lt, value: 10.50}]",
        ),
        (
            "a.json",
            '\ufeff[{"notifier": "no", "item": "007", '
            '"filters": [{"name": "price", "type": "int", "operator": "lt", "value": 10.50}]}]',
        ),
    ],
)
def test_every_format_keeps_values_as_typed(host, name, text):
    (host.folder / name).write_text(text)
    host.beacon.subscriptions.apply(host.folder / name)
    assert host.beacon.subscriptions.list() == [checked(host.beacon, entry(notifier="no", item="007"))]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.conf", "", "must hold a list"),
        ("a.conf", "a = 1\nsubscriptions = [}", "line 2"),
        ("a.conf", 'include "beacon.yaml"', "`include` is not allowed"),
        ("a.conf", 'include url("SANDBOX")', "`include` is not allowed"),
        ("a.conf", "a = ${PATH}", "Unresolved"),
        ("a.yaml", "a: 1\na: 2", "given twice"),
        ("a.yaml", "[" * 100, "nested too deeply"),
        ("a.json", "[" * 100_000, "recursion"),
        ("a.json", "{", "truncated"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_file_is_refused(host, name, text, reason):
    (host.folder / name).write_text(text.replace("SANDBOX", host.sandbox.url))
    with pytest.raises(InvalidRequest, match=reason):
        host.beacon.subscriptions.apply(host.folder / name)


def test_hocon_that_is_too_large_for_its_parser_is_refused_with_the_remedy(host):
    (host.folder / "a.conf").write_bytes(b" " * (64 << 20))
    with pytest.raises(InvalidRequest, match="split it, or use JSON"):
        host.beacon.subscriptions.apply(host.folder / "a.conf")


def test_the_commands_apply_list_and_remove(host):
    def run(*arguments):
        return CliRunner().invoke(command, arguments, obj=host.config)

    (host.folder / "a.json").write_text(json.dumps([entry("a"), entry("b")]))
    assert run("apply", str(host.folder / "a.json")).output.startswith("2 added")
    assert "price (int) lt 10.50" in run("list").output
    assert run("remove", "a", "unknown").exit_code == 1
    assert run("remove", "a").output == "Removed 1.\n"
    assert [each["id"] for each in json.loads(run("list", "--json").output)] == ["b"]

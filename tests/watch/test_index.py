import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beacon.watch.rules import boxes, keys, tables
from beacon.watch.rules.index import Index
from beacon.watch.rules.rows import Rows
from beacon.watch.rules.subscription import COMPARISONS, MOVEMENTS, TYPES, Filter, Subscription, comparable
from beacon.watch.rules.values import Unreadable, fold

ITEMS = ["a", "A", "b"]
NAMES = [["price", "Price", "PRICE"], ["größe", "GRÖSSE"], ["out", "Out"]]
VALUES = {
    "int": [
        *("0", "-0", "-3", "10", "10.0", "10 USD", "$10", "10 EUR", "9,50", "11 usd", "1,299.00", "0.1"),
        *(
            "0.1000000000000000001",
            "0.1000000000000000002",
            "0.0999999999999999999",
            "-3.00000000000000000001",
        ),
        *("9007199254740992", "9007199254740993"),
    ],
    "date": ["20-09-2011", "2011-09-20", "21 Sep 2011", "19/9/11", "31-02-2011", "20110920"],
    "string": ["", "abc", "ABC", "abcd", "Straße", "STRASSE", "\U0010ffff", "10"],
}


def run(*rows, first=1):
    items, names, values = map(list, zip(*rows, strict=True))
    return Rows(range(first, first + 2 * len(rows), 2), items, names, values, [], 0)


def index_of(*filters, **options):
    index = Index()
    index.update([Subscription(id="s", filters=filters, **options)])
    return index


def unreadable(type, text):
    try:
        comparable(type, text)
    except Unreadable:
        return True
    return False


def plain_scan(subscriptions, rows, stored):
    changed, matches, problems = set(), [], []
    for line, item, name, value in zip(*rows[:4], strict=True):
        types = {
            each.type
            for subscription in subscriptions.values()
            for each in subscription.filters
            if fold(each.name) == fold(name) and subscription.item in (None, item)
        }
        if any(unreadable(type, value) for type in types):
            problems.append(line)
        attributes = stored.setdefault(item, {})
        key = next((each for each in attributes if fold(each) == fold(name)), name)
        previous, attributes[key] = attributes.get(key), value
        if previous != value:
            changed.add(item)
            folded = {fold(each): text for each, text in attributes.items()}
            matches += [
                (id, line, item, name, value, previous, dict(attributes))
                for id in sorted(subscriptions)
                if subscriptions[id].fires(item, folded, fold(name), previous)
            ]
    return changed, matches, problems


def check_against_a_plain_scan(rng):
    """Returns the number of matches. Each attribute leans to one type, and subscriptions to a few shapes."""
    names = NAMES if rng.random() < 0.5 else [[rng.choice(spellings)] for spellings in NAMES]
    leanings = [rng.choice(TYPES) for _ in NAMES]

    def some_type(attribute):
        return leanings[attribute] if rng.random() < 0.85 else rng.choice(TYPES)

    def some_shape():
        operators = [*COMPARISONS, *COMPARISONS, *MOVEMENTS]
        attributes = rng.choices(range(len(NAMES)), k=rng.randint(1, 3))
        return [(attribute, some_type(attribute), rng.choice(operators)) for attribute in attributes]

    shapes = [some_shape() for _ in range(rng.randint(1, 6))]

    def some_subscription():
        filters = tuple(
            Filter(rng.choice(NAMES[at]), type, op, None if op in MOVEMENTS else rng.choice(VALUES[type]))
            for at, type, op in rng.choice(shapes)
        )
        item = rng.choice(ITEMS) if rng.random() < 0.2 else None
        return Subscription(
            id=str(rng.randrange(80)), filters=filters, item=item, becomes_true=rng.random() < 0.3
        )

    index, subscriptions, stored, expected, total = Index(), {}, {}, {}, 0
    for turn in range(5):
        for id in map(str, rng.sample(range(80), rng.choice([0, 3, 50, 80]))):
            index.update(removed=[id])
            subscriptions.pop(id, None)
        new = [some_subscription() for _ in range(rng.choice([0, 2, 70]))]
        index.update(new[:-1])
        for subscription in new[-1:]:
            index.update([subscription])
        subscriptions.update((each.id, each) for each in new)
        rows = run(
            *(
                (rng.choice(ITEMS), rng.choice(names[at]), rng.choice(VALUES[some_type(at)]))
                for at in rng.choices(range(len(NAMES)), k=rng.randint(1, 20))
            ),
            first=100 * turn,
        )
        changed, matches, problems = index.apply(rows, stored)
        matches = [
            (m.subscription.id, m.line, m.item, m.attribute, m.value, m.previous, m.attributes)
            for m in matches
        ]
        assert (set(changed), matches, [each.line for each in problems]) == plain_scan(
            subscriptions, rows, expected
        )
        assert stored == expected
        assert len(index) == len(subscriptions)
        total += len(matches)
    return total


@pytest.mark.parametrize("tiny", [False, True], ids=["real sizes", "tiny searches and caches"])
def test_the_index_agrees_with_a_plain_scan(monkeypatch, tiny):
    if tiny:
        monkeypatch.setattr(boxes, "VISITS_AT_ONCE", 2)
        monkeypatch.setattr(tables, "CANDIDATES_AT_ONCE", 3)
        monkeypatch.setattr(keys, "CACHED_VALUES", 5)
    totals = []

    @settings(derandomize=True, deadline=None, max_examples=200, database=None)
    @given(st.integers(0, 2**32))
    def agrees(seed):
        totals.append(check_against_a_plain_scan(random.Random(seed + tiny)))

    agrees()
    assert sum(totals) > 10_000


def test_thousands_of_bands_each_fire_for_their_own_prices():
    def band(low):
        filters = Filter("price", "int", "ge", str(low)), Filter("price", "int", "lt", str(low + 2))
        return Subscription(id=str(low), filters=filters)

    index = Index()
    index.update(map(band, range(3000)))
    index.update(removed=["1500"])
    matches = index.apply(run(*((str(price), "price", str(price)) for price in range(1, 3000))), {}).matches
    assert {(int(match.item), int(match.subscription.id)) for match in matches} == {
        (price, low) for price in range(1, 3000) for low in (price - 1, price) if low != 1500
    }


@pytest.mark.parametrize(
    ("filter", "becomes_true"),
    [(Filter("n", "int", "decreased"), False), (Filter("n", "int", "gt", "0"), True)],
)
def test_many_subscriptions_that_are_alike_and_do_not_fire_take_little_memory(
    monkeypatch, filter, becomes_true
):
    monkeypatch.setattr(tables, "CANDIDATES_AT_ONCE", 2000)
    index = Index()
    index.update(Subscription(id=str(n), filters=(filter,), becomes_true=becomes_true) for n in range(400))
    rows, stored = run(*((str(n), "n", "2") for n in range(500))), {str(n): {"n": "1"} for n in range(500)}
    tracemalloc.start()
    try:
        assert index.apply(rows, stored).matches == []
        assert tracemalloc.get_traced_memory()[1] < 400 * 500 * 30  # a pair takes over 60 bytes
    finally:
        tracemalloc.stop()


def test_values_with_one_hash_are_told_apart():
    assert hash(-1.0) == hash(-2.0)
    applied = index_of(Filter("n", "int", "eq", "-1")).apply(run(("a", "n", "-2"), ("b", "n", "-1")), {})
    assert [match.item for match in applied.matches] == ["b"]


def test_an_unreadable_value_is_stored_and_reported_with_its_reason():
    stored = {}
    applied = index_of(Filter("price", "int", "lt", "5")).apply(run(("a", "Price", "call us")), stored)
    assert stored == {"a": {"Price": "call us"}}
    assert applied.problems == [
        (1, "stored, but no int filter can match it: not a number", "a,Price,call us")
    ]


@pytest.mark.parametrize("existing", ["n0", "N0"])
def test_a_full_item_refuses_new_attributes_but_takes_new_values(existing):
    stored = {"a": {f"n{number}": "old" for number in range(1000)}}
    applied = index_of(Filter("more", "string", "eq", "x")).apply(
        run(("a", "more", "x"), ("a", existing, "new")), stored
    )
    assert (len(stored["a"]), stored["a"]["n0"], applied.matches) == (1000, "new", [])
    assert [each[:2] for each in applied.problems] == [
        (1, "not applied: an item has at most 1,000 attributes")
    ]

import pytest

from beacon.watch.rules.subscription import Filter, Subscription

CHEAP = Filter("Price", "int", "lt", "50")
RED = Filter("colour", "string", "eq", "red")


def fires(filters, attributes, name="price", previous=None, **options):
    return Subscription(id="s", filters=tuple(filters), **options).fires("a", attributes, name, previous)


@pytest.mark.parametrize(
    ("type", "value", "operator", "wanted", "expected"),
    [
        ("int", "10 USD", "eq", "10.0", True),
        ("int", "$10", "le", "10 usd", True),
        ("int", "10 EUR", "le", "10 USD", False),
        ("int", "10", "le", "10 USD", False),
        ("int", "9", "lt", "10", True),
        ("int", "10", "gt", "10", False),
        ("int", "9007199254740993", "gt", "9007199254740992", True),
        ("int", "call us", "lt", "10", False),
        ("string", "9", "lt", "10", False),
        ("string", "STRASSE", "eq", "Straße", True),
        ("date", "02-01-2012", "gt", "20-09-2011", True),
        ("date", "20 Sep 2011", "ge", "2011-09-20", True),
        ("date", "31-02-2011", "lt", "2012-01-01", False),
    ],
)
def test_a_comparison_reads_both_sides_as_its_type(type, value, operator, wanted, expected):
    assert fires([Filter("price", type, operator, wanted)], {"price": value}) is expected


@pytest.mark.parametrize(
    ("previous", "value", "expected"),
    [
        ("10", "11", {"changed", "increased"}),
        ("10 USD", "9", {"changed", "decreased"}),
        ("10", "10.00", set()),
        (None, "10", set()),
        ("10 EUR", "11 USD", {"changed"}),
        ("call us", "10", {"changed"}),
        ("10", "call us", set()),
    ],
)
def test_a_movement_compares_with_the_value_before(previous, value, expected):
    assert expected == {
        operator
        for operator in ("changed", "increased", "decreased")
        if fires([Filter("price", "int", operator)], {"price": value}, previous=previous)
    }


def test_a_movement_holds_only_on_a_row_of_its_own_attribute():
    filters, item = [Filter("price", "int", "changed"), RED], {"price": "9", "colour": "red"}
    assert fires(filters, item, "price", "10")
    assert not fires(filters, item, "colour", "10")


def test_a_row_of_any_filtered_attribute_fires_and_no_other():
    item = {"price": "9", "colour": "Red", "size": "L"}
    assert [name for name in item if fires([CHEAP, RED], item, name)] == ["price", "colour"]


def test_every_filter_must_hold():
    assert not fires([CHEAP, RED], {"price": "9", "colour": "blue"})
    assert not fires([CHEAP, RED], {"price": "9"})


def test_an_item_id_is_exact():
    assert fires([CHEAP], {"price": "9"}, item="a")
    assert not fires([CHEAP], {"price": "9"}, item="A")


@pytest.mark.parametrize(("previous", "expected"), [(None, True), ("50", True), ("?", True), ("49", False)])
def test_becomes_true_fires_only_if_the_filters_did_not_hold_before(previous, expected):
    assert fires([CHEAP], {"price": "9"}, previous=previous, becomes_true=True) is expected

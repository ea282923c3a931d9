from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beacon.watch.rules.values import Unreadable, amount, day, fold

quick = settings(derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("text", "number", "unit"),
    [
        ("10 USD", "10", "usd"),
        ("$10", "10", "usd"),
        ("-$0.10", "-0.1", "usd"),
        ("1,299.00 USD", "1299", "usd"),
        ("1,299", "1299", ""),
        ("10,50", "10.5", ""),
        ("1.299,50 €", "1299.5", "eur"),
        ("1\u00a0299,5", "1299.5", ""),
        ("12,34,567", "1234567", ""),
        ("1.5E+03", "1500", ""),
        ("\uff11\uff10 kg", "10", "kg"),
    ],
)
def test_amounts_are_read_as_people_write_them(text, number, unit):
    assert amount(text) == (Decimal(number), unit)


@pytest.mark.parametrize(
    "text", ["", "n/a", "NaN", "inf", "#DIV/0!", "$10k", "1,2,3", "10-12", "--1", "1.299 €", "."]
)
def test_what_is_not_one_clear_amount_is_refused(text):
    with pytest.raises(Unreadable):
        amount(text)


@pytest.mark.parametrize("text", ["09/20/2011", "31-02-2011", "2011", "soon", "20 Foo 2011"])
def test_what_is_not_a_date_with_the_day_first_is_refused(text):
    with pytest.raises(Unreadable):
        day(text)


@quick
@given(st.integers(-(10**15), 10**15), st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_with_cents_is_exact_in_every_style(cents, marks):
    number = Decimal(cents).scaleb(-2)
    assert amount(f"{number:,.2f} USD".translate(str.maketrans(",.", marks))) == (number, "usd")


@quick
@given(
    st.dates(date(1000, 1, 1)),
    st.sampled_from(["%d-%m-%Y", "%d/%m/%Y", "%Y-%m-%d", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT10:00:00Z"]),
)
def test_a_date_is_the_same_in_every_style(when, style):
    assert day(when.strftime(style)) == when


@quick
@given(st.text("0123456789.,-+eE $€/²"), st.sampled_from([amount, day]))
def test_any_text_is_read_or_refused_and_nothing_else(text, read):
    try:
        found = read(text)
    except Unreadable as error:
        assert str(error)
    else:
        assert found == read(f" {text} ")


def test_folding_ignores_case_width_and_how_accents_are_stored():
    assert fold(" Cafe\u0301\u00a0\uff2eame") == fold("CAFÉ NAME") == "café name"

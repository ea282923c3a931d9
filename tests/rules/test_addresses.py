import phonenumbers
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beacon import Channel, InvalidRequest, NotificationPreference, Status
from beacon.addresses import normalise
from beacon.routing import Undeliverable, fan_out, refresh
from tests.rules import seeded


@pytest.mark.parametrize(
    ("channel", "typed", "clean"),
    [
        (Channel.SMS, "+1 (415) 555-0123", "+14155550123"),
        (Channel.SMS, "0014155550123", "+14155550123"),
        (Channel.SMS, "+23408031234567", "+2348031234567"),
        (Channel.SMS, "+390236618300", "+390236618300"),
        (Channel.EMAIL, "Ada@Example.COM ", "ada@example.com"),
        (Channel.EMAIL, "ada@Bücher.de", "ada@xn--bcher-kva.de"),
        (Channel.PUSH, " aB:c-1\n", "aB:c-1"),
    ],
)
def test_an_address_has_one_spelling(channel, typed, clean):
    assert normalise(channel, typed) == normalise(channel, clean) == clean


def test_spacing_never_changes_a_number_in_any_country_with_or_without_its_trunk_prefix():
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        number = phonenumbers.example_number(region)
        national = phonenumbers.national_significant_number(number)
        for trunk in ("", phonenumbers.ndd_prefix_for_region(region, True) or ""):
            spaced = f"+{number.country_code} {trunk} {national}"
            assert normalise(Channel.SMS, spaced.replace(" ", "")) == normalise(Channel.SMS, spaced), region


@seeded
@given(
    st.tuples(st.just(Channel.EMAIL), st.emails() | st.text())
    | st.tuples(
        st.just(Channel.SMS), st.from_regex(r"\+[0-9]{1,3}[ -]?[0-9]{7,11}", fullmatch=True) | st.text()
    )
)
def test_an_address_is_refused_or_becomes_one_line_that_normalises_to_itself(given):
    channel, typed = given
    try:
        clean = normalise(channel, typed)
    except InvalidRequest as error:
        assert str(error).startswith("invalid")
    else:
        assert clean.split() == [clean]
        assert normalise(channel, clean) == clean


@pytest.mark.parametrize(
    ("channel", "typed"),
    [
        (Channel.SMS, "415 555 0199"),
        (Channel.SMS, "+1 415 555 0199 ext. 5"),
        (Channel.SMS, 14155550199),
        (Channel.EMAIL, "ada@example.com\nBcc: eve@example.com"),
        (Channel.EMAIL, "ada@example.com, eve@example.com"),
        (Channel.PUSH, "two words"),
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(channel, typed):
    with pytest.raises(InvalidRequest) as caught:
        normalise(channel, typed)
    assert str(typed) not in str(caught.value)


def test_push_tokens_may_be_any_iterable_and_anything_else_is_refused_at_once():
    user = NotificationPreference("u", push_tokens=(token for token in "ab"))
    for _ in range(2):
        assert [to.address for _, to in fan_out([Channel.PUSH], user, set(Channel), 0)] == ["a", "b"]
    with pytest.raises(InvalidRequest, match="push_tokens"):
        NotificationPreference("u", push_tokens=5)


@seeded
@given(*[st.lists(st.sampled_from("abcdef"), min_size=1, unique=True)] * 2)
def test_no_device_hears_twice_when_a_users_tokens_change_during_a_wait(before, after):
    old, new = (NotificationPreference("u", push_tokens=tokens) for tokens in (before, after))
    reached = []
    for channel, to in fan_out([Channel.PUSH], old, set(Channel), 0):
        try:
            reached.append(refresh(channel, to, new, 1).address)
        except Undeliverable as why:
            assert why.status is Status.SUPPRESSED
    assert len(set(reached)) == len(reached) == min(len(before), len(after))
    assert set(before) & set(after) <= set(reached) <= set(after)

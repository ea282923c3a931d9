import html
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import reduce
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beacon import Channel, InvalidRequest, Priority, Template, TemplateError, context
from beacon.catalog import NotificationType
from beacon.composing import Composer
from beacon.payload import Destination
from beacon.signing import Signer
from beacon.templates import FolderTemplates
from tests.rules import seeded

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.floats(allow_nan=False),
    st.text(),
    st.decimals(allow_nan=False),
    st.dates(),
    (st.times() | st.datetimes(timezones=st.none() | st.just(UTC))).map(lambda at: at.replace(fold=0)),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
awkward_text = st.lists(st.sampled_from(["${a}", "${b}", "<b>", "&", '"', "\r\n", "\\1"]) | st.text()).map(
    "".join
)


def rendered(text, **given):
    return Template(text=text).render(context.unpack(context.pack(given))).text


@seeded
@given(st.dictionaries(st.text(), values, max_size=4))
def test_a_context_comes_back_with_its_values_and_types(given):
    assert repr(context.unpack(context.pack(given))) == repr(given)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Decimal("12.50"), "12.50"),
        (Decimal("1E+3"), "1000"),
        (0.00001, "0.00001"),
        (12.5, "12.5"),
        (datetime(2025, 1, 31, 9, 5, 0, 123, tzinfo=UTC), "2025-01-31 09:05 UTC"),
        (date(2025, 1, 31), "2025-01-31"),
        (time(9, 5), "09:05"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (None, ""),
        (0, "0"),
        (Priority.LOW, "LOW"),
        (("tea", "milk"), "tea, milk"),
    ],
)
def test_a_value_is_rendered_as_a_person_would_write_it(value, text):
    assert rendered("${value}", value=value) == text


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"a": "x" * context.MAX_BYTES}, "the limit is"),
        (reduce(lambda inner, _: {"a": inner}, range(context.MAX_DEPTH), {}), "nested"),
        ({"a": reduce(lambda inner, _: [inner] * 10, range(12), [])}, "values"),
        ({"a": {"b": object()}}, "context.a.b is a object"),
        ({"a": 2**64}, "64 bits"),
        ({"a": "\ud800"}, "Unicode"),
        (["a"], "mapping"),
    ],
)
def test_a_context_past_a_limit_is_refused(given, problem):
    with pytest.raises(InvalidRequest, match=problem):
        context.pack(given)


@seeded
@given(awkward_text, awkward_text)
def test_values_are_substituted_once_and_escaped_in_html_only(a, b):
    content = Template(text="${a}|${b}", html="<p>${a}</p>").render({"a": a, "b": b})
    assert content.text == f"{a}|{b}"
    inner = content.html[3:-4]
    assert not set(inner) & set("<>\"'")
    assert inner == html.escape(a)


def test_a_placeholder_with_no_value_stays_and_is_logged(caplog, monkeypatch):
    monkeypatch.setenv("ONLY_IN_ENVIRONMENT", "secret")
    assert rendered("${ONLY_IN_ENVIRONMENT} $5 ${order.id}", order={"id": 7}) == "${ONLY_IN_ENVIRONMENT} $5 7"
    assert "no value for ${ONLY_IN_ENVIRONMENT}" in caplog.text


def test_a_value_cannot_break_the_subject_header(tmp_path):
    (tmp_path / "otp.yaml").write_text("email: {subject: 'Hi ${name}', text: '${name}'}")
    name = "Ada\r\nBcc: eve@example.com\u2028x"
    message = Composer(FolderTemplates(tmp_path), Channel.EMAIL, Signer(b"secret"), None).compose(
        1, "OTP", NotificationType(), Priority.HIGH, Destination("ada@example.com", 0), {"name": name}
    )
    assert (message.subject, message.text) == ("Hi Ada Bcc: eve@example.com x", name)


@pytest.mark.parametrize(
    ("locale", "text"),
    [(None, "plain"), ("de", "plain"), ("fr", "fr"), ("fr-CA", "fr"), ("PT_br", "pt-BR"), ("pt", "plain")],
)
def test_the_closest_locale_is_used(tmp_path, locale, text):
    for name, word in (("otp", "plain"), ("otp.fr", "fr"), ("otp.pt-BR", "pt-BR")):
        (tmp_path / f"{name}.yaml").write_text(f"sms: {{text: {word}}}")
    assert FolderTemplates(tmp_path).resolve("OTP", Channel.SMS, locale).render({}).text == text


@pytest.mark.parametrize("source", ["fax: {text: a}", "sms: {txt: a}", "email: {text: a}", "sms: [", "- a"])
def test_a_wrong_template_is_named(tmp_path, source):
    (tmp_path / "otp.yaml").write_text(source)
    with pytest.raises(TemplateError, match=r"otp\.yaml"):
        FolderTemplates(tmp_path).resolve("OTP", Channel.SMS, None)

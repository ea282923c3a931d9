"""The templates folder, written in Jinja."""

from decimal import Decimal

import pytest
import yaml
from jinja2.sandbox import SecurityError

from beacon.enums import Channel
from beacon.errors import TemplateError
from beacon.jinja import JinjaTemplates
from beacon.templates import Content, Rendered


@pytest.fixture
def render(tmp_path):
    def render(source, **context):
        section = dict.fromkeys(("subject", "text", "html"), source)
        (tmp_path / "news.fr.yaml").write_text(yaml.safe_dump({"email": section}))
        return JinjaTemplates(tmp_path).resolve("NEWS", Channel.EMAIL, "fr-CA").render(context)

    return render


def test_values_are_substituted_once_and_escaped_in_html_only(render):
    text = "<b>Tom & {{ 1 + 1 }}</b>"
    assert render("<b>{{ name }}</b>", name="Tom & {{ 1 + 1 }}") == Content(
        text, text, text.replace("&", "&amp;")
    )


def test_values_are_written_as_in_plain_templates(render):
    content = render(
        "{{ a }}|{{ b }}|{{ c }}|{{ d.items }}", a=None, b=True, c=Decimal("1E+3"), d={"items": ["<", 2]}
    )
    assert (content.text, content.html) == ("|true|1000|<, 2", "|true|1000|&lt;, 2")


def test_a_placeholder_with_no_value_stays_and_is_logged(render, caplog):
    source = "{{ absent }} {{ order.id }} {{ not_there.at.all }}"
    assert render(source, order={}) == Content(source, source, source)
    assert "news.fr.yaml: the context has no value for {{ order.id }}" in caplog.text
    assert render("{% if x %}no{% endif %}{% for y in x %}no{% endfor %}{{ x | default('-') }}").text == "-"


def test_a_key_that_came_from_the_context_is_not_logged(render, caplog):
    assert render("{{ prices[code] }}", prices={}, code="<s3cret>").html == "{{ … }}"
    assert "s3cret" not in caplog.text


def test_a_digests_items_are_not_escaped_twice(render):
    assert render("{{ items }}", items=Rendered.listing([Content("a & b")])).html == "<p>a &amp; b</p>"


@pytest.mark.parametrize("source", ["{{ name.__class__ }}", "{{ names.append(1) }}"])
def test_a_template_reaches_no_internals_and_changes_no_value(source, render):
    with pytest.raises(SecurityError):
        render(source, name="Ada", names=[])


def test_a_syntax_error_names_its_file_and_line(render):
    with pytest.raises(TemplateError, match=r"news\.fr\.yaml: line 2"):
        render("Hi\n{% if %}")

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from beacon.yaml_text import BadYaml, parse

texts = st.text("a1~ :#*!\né", max_size=5)
values = st.recursive(st.none() | texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner))


@settings(derandomize=True, deadline=None)
@given(values, st.booleans())
def test_what_pyyaml_wrote_is_read_back(value, flow):
    assert parse(yaml.safe_dump([value, value], default_flow_style=flow).encode()) == [value, value]


def test_own_keys_win_over_merged_ones_and_earlier_over_later():
    found = parse(b"- &a {x: a, y: a}\n- &b {x: b, y: b, z: b}\n- {x: own, <<: [*a, *b]}")
    assert found[2] == {"x": "own", "y": "a", "z": "b"}


@pytest.mark.parametrize(
    "line",
    [
        b"b: !secret",
        b"b: *secret",
        b"b: !secret!x y",
        b"b: @secret",
        b"b: {{secret}}",
        b"b: secret\xff",
        b"--- secret",
    ],
)
def test_a_mistake_gives_its_line_but_not_its_value(line):
    with pytest.raises(BadYaml, match="line 2") as caught:
        parse(b"a: 1\n" + line)
    assert "secret" not in str(caught.value)

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pvdx.errors import PvdxError
from tune_spaces.files import with_domains
from tune_spaces.space import Space


def test_ranges_include_both_ends():
    text = "{a: {log: [1e-4, 1e-2]}, b: [{integer: [3, 5]}, 7], c: {d: {choice: [x, [1, 2]]}}}"
    space = Space(with_domains(yaml.safe_load(text), "file"))
    assert space.decode(np.zeros(3)) == {"a": 1e-4, "b": [3, 7], "c": {"d": "x"}}
    assert space.decode(np.ones(3)) == {"a": 1e-2, "b": [5, 7], "c": {"d": [1, 2]}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: {log: [0, 1]}", "a: a log range must lie above 0"),
        ("a: {b: {uniform: [2, 1]}}", "a.b: the lowest must come first"),
        ("a: {uniform: [1]}", "two numbers"),
        ("a: {integer: [1, 2.5]}", "whole numbers"),
        ("a: {choice: []}", "must be one list"),
        ("a: &loop [*loop]", "12 levels"),
    ],
)
def test_a_wrong_entry_is_named(text, message):
    with pytest.raises(PvdxError, match=message):
        with_domains(yaml.safe_load(text), "file")


KEYS = st.sampled_from(["a", "log", "uniform", "integer", "choice", 1])
TREES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(TREES)
def test_any_yaml_is_read_or_refused_plainly(tree):
    try:
        assert with_domains({"key": tree}, "file").keys() == {"key"}
    except PvdxError as error:
        assert str(error).startswith("file")  # noqa: PT017

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pvdx.response import END, LAYOUT, Response, parse, percentages
from pvdx.taxonomy import DefectClass, Taxonomy

REVL8 = Taxonomy.load("revl8")
RESPONSE = Response(
    observation="A dark line at the top.",
    comparison="Compare a jagged trace.",
    causes="Stress, rather than printing.",
    label="crack",
    probabilities={"crack": 0.9, "finger": 0.06, "clean": 0.04},
    prevalence="It is common.",
    mechanism="Mechanism: stress.",
    evidence="Dark line.",
    cause="Stress.",
    action="Monitor.",
)
TEXT = """\
<think>
1. A dark line at the top.
2. Compare a jagged trace.
3. Stress, rather than printing.
4. So: crack
5. crack 90%, finger 6%, clean 4%
6. It is common.
7. Mechanism: stress.
</think>
<answer>
Class: crack
Probabilities: crack 90%, finger 6%, clean 4%
Evidence: Dark line.
Cause: Stress.
Action: Monitor.
</answer>"""


def test_a_response_renders_as_this_text_and_is_read_back():
    assert RESPONSE.render() == TEXT
    assert parse(TEXT, REVL8).response() == RESPONSE


def test_schema_pieces_are_the_layout_and_values_are_single_lines():
    pieces = replace(RESPONSE, cause="two\nlines").pieces()
    assert [piece.text for piece in pieces[::2]] == [*(slot.lead for slot in LAYOUT), END]
    assert all(piece.text[0] == " " and "\n" not in piece.text for piece in pieces[1::2])


def test_rounding_never_passes_one_hundred():
    assert percentages({"a": 0.336, "b": 0.336, "c": 0.328}) == "a 34%, b 33%, c 33%"
    assert percentages({"d": 0.1, "c": 0.2, "b": 0.3, "a": 0.4}) == "a 40%, b 30%, c 20%"


def test_other_models_habits_are_understood():
    text = """Sure.\r
<THINK>Step 1: a dark disc. Step 2: round\r\n**Step 3:** silicon\r\n4) a Black Core</THINK>
<answer>\r\n- **Defect class:** Black Core\r\n- Probabilities: 92.5% black-core, 7.5% good\r
- Root cause: poor\r\n  silicon\r\n</answer>"""
    parsed = parse(text, REVL8)
    assert parsed.steps == {1: "a dark disc.", 2: "round", 3: "silicon", 4: "a Black Core"}
    assert (parsed.tagged, parsed.label, parsed.concluded) == (True, "black_core", ("black_core",))
    assert parsed.probabilities == {"black_core": 0.925, "clean": 0.075}
    assert parsed.cause == "poor silicon"
    assert parsed.response() is None
    assert parse("<answer>crack</answer>", REVL8).label == "crack"


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("Class: crack", "Class: crack or finger"),
        TEXT.replace("Cause:", "Class: finger\nCause:"),
        TEXT + "<answer>\nClass: finger</answer>",
        TEXT.replace("Class: crack", "Class: crackle"),
    ],
)
def test_hedging_or_an_unknown_word_gives_no_label(text):
    assert parse(text, REVL8).label is None


def test_bare_markers_are_empty_steps():
    assert parse("<think>\n1.\n2.\n3. seen\n</think>", REVL8).steps == {1: "", 2: "", 3: "seen"}


def test_no_text_that_is_cut_short_is_a_response():
    assert not any(parse(TEXT[:end], REVL8).response() for end in range(len(TEXT)))
    assert parse(TEXT[: TEXT.index("\n5.")], REVL8).concluded == ("crack",)


@pytest.mark.parametrize(
    "names",
    [
        ("no crack", "crack"),
        ("cell_multi", "cell"),
        ("0", "1"),
        ("50% shade", "sun"),
        ("dust, light", "dust"),
        ("de\N{COMBINING ACUTE ACCENT}faut", "裂纹"),
    ],
)
def test_any_class_names_survive_the_round_trip(names):
    taxonomy = Taxonomy(name="own", classes=tuple(DefectClass(name=name) for name in names))
    response = replace(RESPONSE, label=names[0], probabilities={names[0]: 0.8, names[1]: 0.2})
    assert parse(response.render(), taxonomy).response() == response


FRAGMENTS = st.sampled_from([*TEXT.splitlines(keepends=True), "%", "999%", "Step 7", "*", "\n"])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(FRAGMENTS | st.text(max_size=8), max_size=40).map("".join))
def test_any_text_parses_to_known_classes_and_steps(text):
    parsed = parse(text, REVL8)
    assert {*parsed.labels, *parsed.concluded, *parsed.probabilities} <= set(REVL8.names)
    assert set(parsed.steps) <= set(range(1, 8))


@pytest.mark.parametrize("filler", ["9", " ", "\n", "1%", "<answer>", "*", "a "])
def test_a_huge_text_is_read_only_up_to_the_limit(filler):
    assert parse("<answer>\nClass:" + filler * 100_000 + " crack", REVL8).label is None

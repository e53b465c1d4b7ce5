from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pvdx.errors import PvdxError
from pvdx.response import Response
from pvdx.taxonomy import Taxonomy
from revl.rl import rewards
from revl.rl.rewards import Answer, mended_reward, paper_reward, verifier

TAXONOMY = Taxonomy.load("revl8")
CRACK = Response(
    observation="A jagged dark trace at the upper left.",
    comparison="Unlike a streak off a busbar.",
    causes="Stress is likelier than printing.",
    label="crack",
    probabilities={"crack": 0.8, "finger": 0.2},
    prevalence="Common.",
    mechanism="Stress split the wafer.",
    evidence="A jagged dark trace at the upper left.",
    cause="Mechanical or thermal stress.",
    action="Re-image later; replace if it grows.",
)
HOLLOW = "<think>\n1.\n2.\n3.\n4.\n</think>\n<answer>\nClass: crack\n</answer>"


def earned(reward, text, label="crack", **look):
    return sum(rewards.reward_parts(reward, Answer(text, label, TAXONOMY, look)).values())


@pytest.mark.parametrize(
    ("text", "label", "paper", "mended"),
    [
        (CRACK.render(), "crack", 1.0, 1 + 0.5 + 0.2 + 0.3 * 0.96),
        (CRACK.render(), "finger", -1 + 0.5 + 0.3, -1 + 0.5 + 0.2 + 0.3 * 0.36),
        (HOLLOW, "crack", 1.0, 1 - 0.5),
        (HOLLOW, "clean", -1 + 0.5 * 4 / 7, -1 - 0.5),
        (
            "<think>\n1. dark\n2. thin</think><answer>Class: crack",
            "crack",
            0.5 + 1 / 7,
            0.5 + 1 / 7,
        ),
        ("", "crack", -1.0, -1.5),
    ],
)
def test_both_rewards_by_hand(text, label, paper, mended):
    assert earned(paper_reward, text, label) == pytest.approx(paper)
    assert earned(mended_reward, text, label) == pytest.approx(mended)


def test_the_clamp_pays_a_class_word_and_four_empty_markers_like_a_perfect_answer():
    bare = HOLLOW.replace("Class: ", "")
    assert earned(paper_reward, bare) == earned(paper_reward, CRACK.render()) == pytest.approx(1)
    assert earned(mended_reward, bare) < earned(mended_reward, CRACK.render()) - 1


def test_among_right_answers_better_form_scores_higher():
    repeated = replace(CRACK, comparison=CRACK.observation, causes=CRACK.observation)
    texts = [HOLLOW, replace(repeated, action="").render(), repeated.render(), CRACK.render()]
    scores = [earned(mended_reward, text, crack=1) for text in texts]
    assert scores == sorted(set(scores))


def test_naming_two_classes_is_wrong():
    hedged = CRACK.render().replace("Class: crack", "Class: crack or finger")
    assert earned(mended_reward, hedged) < 0 < earned(paper_reward, hedged)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*CRACK.render().split("\n"), "999%"]) | st.text(max_size=8)),
    st.floats(0, 1),
)
def test_any_right_answer_beats_any_wrong_one(lines, confidence):
    answer = Answer(
        "\n".join(lines), "crack", TAXONOMY, {"crack": confidence, "clean": 1 - confidence}
    )
    total = sum(mended_reward(answer).values())
    assert total >= 0.5 if answer.is_right else total <= 1e-9


@pytest.mark.parametrize("written", ["crack 999%", "crack 40%, finger 15%, clean 10%"])
def test_only_the_paper_pays_percentages_that_are_no_distribution(written):
    answer = Answer(CRACK.render().replace("crack 80%, finger 20%", written), "crack", TAXONOMY)
    assert paper_reward(answer)["probabilities"] == 0.3
    assert mended_reward(answer)["probabilities"] == 0


def test_the_first_look_earns_most_by_stating_the_true_odds():
    def expected(stated):
        look = {"crack": stated, "clean": 1 - stated}
        return 0.7 * earned(mended_reward, "", **look) + 0.3 * earned(
            mended_reward, "", "clean", **look
        )

    assert max(np.linspace(0, 1, 21), key=expected) == pytest.approx(0.7)


@pytest.mark.parametrize(
    "text",
    [
        replace(CRACK, label="finger").render(),
        replace(CRACK, evidence="An even glow.").render(),
        replace(CRACK, evidence="A large dark round area.").render(),
        replace(CRACK, cause="A gap in the silver grid.").render(),
        replace(CRACK, action="Keep in service.").render(),
        replace(CRACK, action="").render(),
        replace(
            CRACK, cause=" ".join(c.mechanism[0] for c in TAXONOMY.classes * 2) + " x"
        ).render(),
        CRACK.render().replace("So: crack", "So: clean"),
        CRACK.render().removesuffix("</answer>"),
    ],
)
def test_the_verifier_needs_every_link_from_evidence_to_action(text):
    assert earned(verifier, CRACK.render()) == 1
    assert earned(verifier, text) == 0


def test_the_verifier_takes_any_account_of_a_class_that_the_taxonomy_does_not_describe():
    bare = Taxonomy(name="own", classes=[{"name": "crack"}, {"name": "finger"}])
    assert [verifier(Answer(CRACK.render(), label, bare)) for label in bare.names] == [1, 0]


def test_a_users_reward_loads_from_a_file_or_a_module(tmp_path):
    (tmp_path / "own.py").write_text("def brevity(answer):\n    return -len(answer.text)\n")
    assert earned(rewards.load_reward(f"{tmp_path}/own.py:brevity"), "four") == -4
    assert rewards.load_reward("revl.rl.rewards:verifier") is verifier


@pytest.mark.parametrize("name", ["mendid", "absent.py:f", "math:absent", "math:pi", "math"])
def test_a_reward_that_cannot_be_loaded_is_named(name):
    with pytest.raises(PvdxError, match=f"reward={name}"):
        rewards.load_reward(name)


@pytest.mark.parametrize("reward", [lambda _: None, lambda _: float("nan"), lambda _: 1 / 0])
def test_a_reward_that_breaks_its_contract_stops_with_the_answer(reward):
    with pytest.raises(PvdxError, match=r"reward function .* 'some text'"):
        earned(reward, "some text")

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from pvdx.domain import Picture
from pvdx.models.calibration import Validation, clean_threshold, fit_temperature, review_threshold
from pvdx.models.cascade import Cascade, CascadeLimits, fit_weight
from pvdx.models.interfaces import Classification, Diagnosis, Prediction
from revl.screen import Screen


def drawn_from(logits, rng):
    return (rng.random(len(logits)) < softmax(logits, axis=1)[:, 1]).astype(int)


def test_the_temperature_undoes_a_known_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 2))
    assert fit_temperature(3 * logits, drawn_from(logits, rng)) == pytest.approx(3, rel=0.1)


def test_review_starts_where_the_errors_do():
    confidence = np.linspace(0.99, 0.6, 40)
    probabilities = np.stack([confidence, 1 - confidence], axis=1)
    labels = np.array([0] * 30 + [1] * 10)
    # 1.5 errors in 31 are within 5%, and 2.5 in 32 are not.
    assert review_threshold(probabilities, labels, risk=0.05) == pytest.approx(confidence[30])
    assert review_threshold(probabilities[:3], labels[:3]) == 1


@pytest.mark.parametrize("defects", [5, 15, 40, 300])
def test_new_defects_pass_as_clean_within_the_miss_rate(defects):
    rng = np.random.default_rng(defects)
    seen, new = (expit(rng.normal(1, 2, shape)) for shape in ((200, defects), 5000))
    missed = [np.mean(new > clean_threshold(each, 0.05)) for each in seen]
    assert 0.01 < np.mean(missed) < 0.05


def test_with_rare_defects_a_likely_clean_image_still_goes_to_review():
    rng = np.random.default_rng(0)
    labels = (rng.random(4000) < 0.03).astype(int)
    odds = rng.normal(2 * labels - 1, 1) * 2 + np.log(0.03 / 0.97)  # exactly calibrated
    rows = log_softmax(np.c_[np.zeros(4000), odds], axis=1).tolist()
    seen = Validation(ids=[], labels=labels.tolist(), log_probabilities=rows)
    # The lowest twentieth of the defects lies 1.645 deviations below their mean.
    exact = expit(-(2 * (1 - 1.645) + np.log(0.03 / 0.97)))
    assert CascadeLimits.fit(seen, None, 0, 0.05).clean_above == pytest.approx(exact, abs=0.006)


@pytest.mark.parametrize(("informed", "weight"), [(0, 0), (1, 1)])
def test_a_model_that_guesses_gets_no_weight(informed, weight):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (2, 2000, 2))
    labels = drawn_from(logits[informed], rng).tolist()
    screen, reasoning = (
        Validation(
            ids=list(map(str, range(2000))),
            labels=labels,
            log_probabilities=log_softmax(rows, axis=1).tolist(),
        )
        for rows in logits
    )
    assert CascadeLimits.fit(screen, reasoning, 0, 0.05).reasoning_weight == pytest.approx(
        weight, abs=0.051
    )


def test_one_lucky_image_earns_the_reasoning_model_no_weight():
    labels, screen = np.zeros(30, int), np.log(np.tile([0.8, 0.2], (30, 1)))
    lucky, better = screen.copy(), np.log(np.tile([0.9, 0.1], (30, 1)))
    lucky[0], lucky[1] = np.log([0.99, 0.01]), np.log([0.75, 0.25])
    assert fit_weight(screen, lucky, labels) == 0
    assert fit_weight(screen, better, labels) == 1


class Contrarian:
    """A reasoner that calls everything clean, and remembers how much it was asked."""

    def __init__(self, card):
        self.card, self.asked = card, 0

    def decide(self, pictures):
        self.asked += len(pictures)
        return [Prediction(label="clean", probabilities={"clean": 0.6, "crack": 0.4})] * len(
            pictures
        )

    def explain(self, pictures, predictions, on_text=None):
        for index in range(len(pictures)):
            on_text(index, "text")
        return [
            Diagnosis(label=o.label, steps=(), evidence="", cause="", action="")
            for o in predictions
        ]


def test_the_rationale_goes_on_from_the_answer_that_won_the_vote(screen_model, tiny_dataset):
    card, given = Screen.load(screen_model).card, []
    won = Prediction(label="crack", probabilities={"clean": 0.1, "crack": 0.9}, view=3, draft="1.")
    told = Diagnosis(label="crack", steps=(), evidence="", cause="", action="")
    reasoner = SimpleNamespace(
        card=card,
        decide=lambda pictures: [won],
        explain=lambda pictures, predictions, on_text: given.extend(predictions) or [told],
    )
    cascade = Cascade(None, reasoner, [screen_model])
    pictures = [tiny_dataset.samples("test")[1].picture()]
    (verdict,) = cascade.explain(pictures, cascade.classify(pictures))
    assert given == [won]
    assert verdict.model_dump().keys() == Classification.model_fields.keys()


@pytest.mark.parametrize(("reason_all", "reasoned"), [(False, [1, 3]), (True, [0, 1, 2, 3])])
def test_only_what_is_not_plainly_clean_reasons(screen_model, tiny_dataset, reason_all, reasoned):
    screen, streamed = Screen.load(screen_model), []
    reasoner = Contrarian(screen.card)
    pictures = [sample.picture() for sample in tiny_dataset.samples("test")[:4]]
    cascade = Cascade(screen, reasoner, [screen_model], reason_all)
    verdicts = cascade.explain(
        pictures, cascade.classify(pictures), lambda index, _: streamed.append(index)
    )
    assert (reasoner.asked, streamed) == (len(reasoned), reasoned)
    assert [n for n, verdict in enumerate(verdicts) if verdict.diagnosis] == reasoned
    cracked = verdicts[1]
    assert (cracked.screen_label, cracked.reasoning_label) == ("crack", "clean")
    assert cracked.needs_review
    assert "disagree" in cracked.notes[0]


@pytest.mark.parametrize(
    ("pixels", "modality", "note"),
    [
        (np.zeros((64, 64), np.uint8), "el", "blank"),
        (np.full((64, 64), 255, np.uint8), "el", "overexposed"),
        (np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8), "el", "unlike"),
        (np.tile(np.arange(200, dtype=np.uint8), (90, 1)), "el", "even gradient"),
        (np.eye(64, dtype=np.uint8) * 99, "ir", "not trained on IR"),
    ],
)
def test_a_strange_image_gets_no_class(screen_model, pixels, modality, note):
    cascade = Cascade(Screen.load(screen_model), None, [screen_model])
    (verdict,) = cascade.classify([Picture(pixels, modality)])
    assert verdict.needs_review
    assert note in verdict.notes[0]
    assert (verdict.label, verdict.probabilities) == (None, {})

import pytest

from pvdx.rationales.filters import screened
from tests.pvdx.test_response import RESPONSE, REVL8, TEXT


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("</answer>", "", "schema"),
        ("6. It is common.\n", "", "schema"),
        ("Class: crack", "Class: finger", "wrong class"),
        ("So: crack", "So: finger", "wrong class"),
        ("It is common.", "N/A", "placeholder"),
        ("It is common.", "Not applicable here.", "placeholder"),
        ("It is common.", "(how common the class is, in words)", "placeholder"),
        ("90%", "95%", "probabilities"),
        ("crack 90%, finger 6%", "crack 6%, finger 90%", "probabilities"),
        ("It is common.", "The ground truth says so.", "given the label"),
        ("It is common.", "I was told that it is a crack.", "given the label"),
        ("It is common.", "This agrees with the provided label.", "given the label"),
        ("It is common.", "As the prompt states, a crack.", "given the label"),
    ],
)
def test_a_bad_answer_is_dropped_with_its_reason(old, new, reason):
    assert screened(TEXT.replace(old, new), "crack", REVL8) == reason


def test_a_good_answer_is_kept():
    assert screened(TEXT, "crack", REVL8) == RESPONSE
    ordinary = "Given the length, prompt replacement is wise."
    assert screened(TEXT.replace("Monitor.", ordinary), "crack", REVL8).action == ordinary

import pytest

from pvdx.errors import PvdxError
from pvdx.taxonomy import Taxonomy

REVL8 = Taxonomy.load("revl8")


@pytest.mark.parametrize("label", ["black_core", "Black Core", " BLACK-CORE ", "blackHeart"])
def test_labels_match_whatever_their_case_spacing_or_alias(label):
    assert REVL8[label].name == "black_core"


def test_an_unknown_label_is_named_with_the_nearest_classes():
    with pytest.raises(PvdxError, match=r"'thik line'.*nearest classes are thick_line"):
        REVL8["thik line"]


def test_a_word_may_name_only_one_class():
    classes = [{"name": "crack"}, {"name": "break", "aliases": ["Crack"]}]
    with pytest.raises(PvdxError, match="'Crack' names two classes"):
        Taxonomy.parse({"name": "mine", "classes": classes}, "mine.yaml")


def test_any_defect_is_more_severe_than_clean():
    assert {REVL8.most_severe(["clean", name]) for name in REVL8.names} == set(REVL8.names)

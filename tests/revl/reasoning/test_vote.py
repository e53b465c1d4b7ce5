from itertools import product

import numpy as np
import pytest

from pvdx.domain import Picture
from revl import vote
from revl.views import in_full_image, view_box
from revl.vote import crops_wanted


@pytest.mark.parametrize(
    ("full", "crops", "expected"),
    [
        (".", "aaa..", "a"),
        ("b", "aaabb", "a"),
        ("a", "a....", "a"),
        ("a", "bb...", "."),
        ("a", ".....", "."),
        ("a", "bb..c", "a"),
        (".", "aabb.", "."),
        ("a", "", "a"),
    ],
)
def test_the_papers_three_rules(full, crops, expected):
    assert vote(full, list(crops), clean=".") == expected


def test_stopping_early_never_changes_the_vote():
    for full, *crops in product(".abc", repeat=6):
        seen = 0
        while more := crops_wanted(full, tuple(crops[:seen]), "."):
            seen += more
        assert vote(full, crops[:seen] + [full] * (5 - seen), ".") == vote(full, crops, ".")


def test_agreeing_views_settle_after_three_crops():
    assert [crops_wanted("a", tuple(crops), ".") for crops in ("", "aaa", "...")] == [3, 0, 1]


def test_the_crops_of_a_square_image_are_distinct():
    square = Picture(np.zeros((100, 100), np.uint8), "el")
    corners = {view_box(square, index, 0.7)[:2] for index in range(1, 6)}
    assert corners == {(15, 15), (0, 0), (30, 0), (0, 30), (30, 30)}
    assert {view_box(square, index, None) for index in range(6)} == {(0, 0, 100, 100)}


def test_places_in_a_crop_are_reworded_for_the_whole_image():
    square, text = Picture(np.zeros((100, 100), np.uint8), "el"), "A line at the bottom right."
    assert in_full_image(text, square, 0, 0.7) == text
    assert in_full_image(text, square, 2, 0.7) == "A line at the centre."
    assert in_full_image(text, square, 4, 0.7) == "A line at the right."

from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pvdx.data.curation.splits import Candidate, assign
from pvdx.domain import SPLITS

quick = settings(max_examples=60, deadline=None, derandomize=True)
candidates = st.lists(
    st.builds(
        Candidate,
        group=st.integers(0, 25).map(str),
        label=st.sampled_from("abc"),
        modalities=st.sampled_from([("el",), ("ir",), ("el", "rgb")]),
    ),
    max_size=60,
)


def singles(label, numbers, modality="el"):
    return [Candidate(f"{label}{modality}{n}", label, (modality,)) for n in numbers]


def splits_by_group(members, splits):
    found = defaultdict(set)
    for member, split in zip(members, splits, strict=True):
        found[member.group].add(split)
    return found


@quick
@given(candidates, st.integers())
def test_no_group_lies_in_two_splits_whatever_the_order(members, seed):
    found = splits_by_group(members, assign(members, seed))
    assert all(len(splits) == 1 for splits in found.values())
    assert found == splits_by_group(members[::-1], assign(members[::-1], seed))


@quick
@given(candidates, candidates, st.randoms(use_true_random=False))
def test_pinned_test_images_stay_in_the_test_even_when_new_images_join_groups(old, new, random):
    before = assign(old, 0)
    joined = {str(n): str(random.randrange(20)) for n in range(26)}
    grown = [replace(c, earlier=s, group=joined[c.group]) for c, s in zip(old, before, strict=True)]

    after = assign(grown + new, 0)

    assert all(now == "test" for was, now in zip(before, after, strict=False) if was == "test")
    assert all(len(splits) == 1 for splits in splits_by_group(grown + new, after).values())


@pytest.mark.parametrize("seed", range(10))
def test_even_unpinned_growth_moves_no_test_image_into_training(seed):
    before, after = (assign(singles("a", range(count)), seed) for count in (200, 400))
    assert ("test", "train") not in set(zip(before, after, strict=False))


def test_every_class_and_modality_is_split_70_15_15_by_the_seed():
    members = singles("a", range(200)) + singles("b", range(20)) + singles("b", range(40), "ir")
    splits = assign(members, 0)

    for start, count in ((0, 200), (200, 20), (220, 40)):
        tally = Counter(splits[start : start + count])
        assert [tally[split] for split in SPLITS] == [
            count * share // 100 for share in (70, 15, 15)
        ]
    assert splits != assign(members, 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_few_mixed_modules_and_a_giant_one_still_fill_every_split(seed):
    modules = [
        Candidate(str(m), "abcdef"[m] if n == 0 else "clean", ("el",))
        for m in range(6)
        for n in range(10)
    ]
    giant = [Candidate("giant", "z", ("el",))] * 80 + singles("z", range(40))

    assert set(assign(modules, seed)) == set(SPLITS)
    assert assign(giant, seed)[0] == "train"


def test_own_splits_hold_and_pull_in_their_group():
    free = Candidate("g", "a", ("el",))
    assert assign([free, replace(free, allowed=("val",))], 0) == ["val", "val"]
    leak = [replace(free, allowed=("train", "val")), replace(free, allowed=("test",))]
    assert assign(leak, 0) == ["train", "test"]

from collections import Counter

from pvdx.data.balance import Balance, epoch_order
from pvdx.data.dataset import Sample

# The cracks of REVL-PV's three sources, and a rare class.
COUNTS = {("crack", "el"): 3000, ("crack", "ir"): 280, ("crack", "rgb"): 1194, ("short", "el"): 480}
SAMPLES = [
    Sample("", "train", label, "", "", origin, {})
    for (label, origin), count in COUNTS.items()
    for _ in range(count)
]
PAPER = Balance(quota=0.4, target=1500)


def test_the_papers_quota_and_target_give_the_papers_counts():
    order = epoch_order(SAMPLES, PAPER, seed=0, epoch=0)

    drawn = Counter((SAMPLES[index].label, SAMPLES[index].origin) for index in order)
    assert [drawn[key] for key in COUNTS] == [1200, 112, 478, 1500]
    repeats = Counter(index for index in order if SAMPLES[index].label == "short")
    assert (len(repeats), set(repeats.values())) == (480, {3, 4})


def test_each_epoch_is_a_new_but_repeatable_draw():
    first, second = (epoch_order(SAMPLES, PAPER, 0, epoch) for epoch in (0, 1))
    assert first == epoch_order(SAMPLES, PAPER, 0, 0)
    assert len(first) == len(second)
    assert set(first) != set(second)


def test_without_a_target_an_epoch_is_every_sample_once():
    order = epoch_order(SAMPLES, Balance(target_share=0), 0, 0)
    assert sorted(order) == list(range(len(SAMPLES))) != order

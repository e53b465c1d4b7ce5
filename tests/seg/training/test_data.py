from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from pvdx.data.augment import Augmentation
from pvdx.data.dataset import Annotation, Sample
from pvdx.domain import MODALITIES
from pvdx.errors import PvdxError
from pvdx.masks import Rle
from seg.training.batches import Batches, drop_modalities
from seg.training.data import TrainingData
from tests.seg.tiny import tiny_recipe


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def spotted(side=64, **fields):
    """A hot spot that only the thermal image shows."""
    heat = np.zeros((side, side), np.uint8)
    heat[8:16, 20:32] = 255
    rle, images = Rle.encode(heat > 0), {"el": png(0 * heat), "ir": png(heat)}
    spot = Annotation(label="hot_spot", box=rle.box, rle=rle, visible_in=("ir",))
    return Sample("a", "train", "hot_spot", "a", "a", "a", images, (spot,), **fields)


def test_masks_boxes_and_confidence_move_with_the_image(session_of):
    sample = spotted(confidence=spotted().images["ir"])
    data = TrainingData(session_of([sample]).dataset, tiny_recipe())
    flip = Augmentation(flip_horizontal=True)
    image, truth = data.example(sample, np.random.default_rng(0), flip, MODALITIES)
    assert truth.gt_instances.bboxes.tolist() == [[32, 8, 44, 16]]
    assert (truth.gt_instances.masks.masks[0] == (image[3] > 0).numpy()).all()
    assert torch.equal(truth.confidence, (image[3] > 0).float())


def test_a_defect_that_no_shown_modality_sees_is_no_target(session_of):
    data = TrainingData(session_of([spotted()]).dataset, tiny_recipe())
    image, truth = data.example(spotted(), np.random.default_rng(0), Augmentation(), ["el"])
    assert (len(truth.gt_instances), truth.present) == (0, [True, False])
    assert not image[3:].any()


def test_crops_of_a_large_image_mostly_hold_its_small_defect(session_of):
    recipe = tiny_recipe(size=512, modality_dropout=0, epochs=40, batch_size=40)
    images, truths = Batches(TrainingData(session_of([spotted(512)]).dataset, recipe), recipe)[0]
    assert images.shape == (40, 6, 64, 64)
    assert 20 < sum(len(truth.gt_instances) for truth in truths) < 40
    for image, truth in zip(images, truths, strict=True):
        assert (image[3].numpy()[truth.gt_instances.masks.masks.any(0)] > 1).all()


def test_workers_share_out_one_global_batch(session):
    recipe = tiny_recipe()
    data = TrainingData(session.dataset, recipe)
    whole = Batches(data, recipe)[3][0]
    for rank in range(2):
        assert torch.equal(Batches(data, recipe, rank, 2)[3][0], whole[rank::2])


def test_dropout_shows_every_subset_and_never_nothing():
    rng = np.random.default_rng(0)
    seen = Counter(tuple(drop_modalities(MODALITIES, 0.3, rng)) for _ in range(1000))
    assert len(seen) == 7
    assert () not in seen
    assert seen[MODALITIES] == pytest.approx(700, abs=50)


def test_an_image_labelled_defective_but_not_where_is_no_negative(session_of):
    unlocated = replace(spotted(), id="b", annotations=())
    data = TrainingData(session_of([spotted(), unlocated]).dataset, tiny_recipe())
    assert [sample.id for sample in data.train] == ["a"]
    with pytest.raises(PvdxError, match="no boxes or masks to train on"):
        TrainingData(session_of([unlocated]).dataset, tiny_recipe())

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from scipy.ndimage import distance_transform_edt

from pvdx import simulate
from pvdx.data.dataset import Annotation
from pvdx.data.writer import write_dataset
from pvdx.domain import Picture
from pvdx.errors import PvdxError
from pvdx.images.preprocess import Preprocessing
from pvdx.runs.session import Session
from pvdx.simulate.cracks import with_crack
from pvdx.storage import Location
from pvdx.taxonomy import Taxonomy
from revl.screen import Screen
from revl.screen.batches import ScreenBatches
from revl.screen.frozen import FoldHeads, FrozenFeatures
from revl.screen.heads import AttentionHead
from revl.screen.loss import evidence_loss
from revl.screen.settings import ScreenSettings
from revl.screen.training import ScreenRecipe, train_screen

TINY = {
    "backbone": "timm/resnet18.a1_in1k",
    "size": 48,
    "epochs": 8,
    "batch_size": 16,
    "shallow": True,
    "frozen": ("conv1", "bn1", "layer1", "layer2"),
}
PLAIN = ScreenSettings(
    architecture="resnet18", height=128, width=128, preprocessing=Preprocessing()
)


def trained(folder, dataset, start_from=None, **changes):
    session = Session(
        Location.of(folder), dataset, start_from=start_from and Location.of(start_from)
    )
    train_screen(ScreenRecipe(**changes), session)
    return Screen.load(folder / "model")


def test_learns_and_gives_the_same_opinion_alone_and_in_a_batch(screen_model, tiny_dataset):
    screen, samples = Screen.load(screen_model), tiny_dataset.samples("test")
    pictures = [sample.picture() for sample in samples]
    predictions = screen.decide(pictures)
    assert np.mean([o.label == s.label for o, s in zip(predictions, samples, strict=True)]) > 0.9
    alone = screen.decide(pictures[3:4])[0]
    assert alone.probabilities == pytest.approx(predictions[3].probabilities, abs=1e-4)
    assert sum(alone.probabilities.values()) == pytest.approx(1)
    assert screen.card.scores["val_images"] == 24


def test_a_loss_that_is_not_finite_stops_the_run_with_no_model(tmp_path, tiny_dataset):
    with pytest.raises(PvdxError, match=r"loss became nan.*learning rate"):
        train_screen(ScreenRecipe(**TINY, lr=1e30), Session(Location.of(tmp_path), tiny_dataset))
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("seed", range(5))
def test_a_drawn_crack_darkens_its_own_place_and_nothing_far_from_it(seed):
    cell = np.full((150, 300), 200, np.uint8)
    cracked, mask = with_crack(cell, np.random.default_rng(seed))
    far = distance_transform_edt(~mask) > 12
    assert cracked[mask].mean() < 195
    assert (cracked[far] == 200).all()


@pytest.mark.parametrize(
    ("share", "method", "label", "size", "drawn"),
    [
        (1, "default", "clean", 128, True),
        (1, "default", "clean", 64, False),
        (0, "default", "clean", 128, False),
        (1, "paper", "clean", 128, False),
        (1, "default", "finger", 128, False),
    ],
)
def test_cracks_are_drawn_only_on_clean_cells_that_can_show_them(share, method, label, size, drawn):
    samples = [s for s in simulate.samples(8, size=size, el_only=True) if s.label == label]
    taxonomy = simulate.taxonomy(el_only=True)
    recipe = ScreenRecipe(method=method, batch_size=4, drawn_cracks=share)
    batch = ScreenBatches(samples, taxonomy, PLAIN, recipe)[0]
    assert {taxonomy.names[n] for n in batch.label} == {"crack" if drawn else label}
    assert batch.places[:, taxonomy.names.index("crack")].any() == drawn


def test_a_box_moves_with_the_defect_that_it_marks(tiny_dataset):
    pixels = np.full((64, 128), 200, np.uint8)  # oblong, so that it is turned upright
    pixels[8:24, 16:48] = 0
    sample = replace(
        tiny_dataset.samples("train")[1],
        images={"el": cv2.imencode(".png", pixels)[1].tobytes()},
        annotations=(Annotation(label="crack", box=(16, 8, 48, 24)),),
    )
    settings = PLAIN.model_copy(update={"pose_flips": ("horizontal", "vertical")})
    batch = ScreenBatches([sample], tiny_dataset.info.taxonomy, settings, ScreenRecipe())[0]
    for planes, places in zip(batch.planes, batch.places, strict=True):
        small = torch.nn.functional.avg_pool2d(planes, 4)[0]
        assert small[places[1] > 0.9].max() < small[places[1] == 0].min()


def test_the_evidence_loss_on_worked_values():
    evidence, places = torch.zeros(1, 2, 2, 2), torch.zeros(1, 2, 4, 4)
    assert evidence_loss(evidence, places).item() == pytest.approx(2 * 10 * np.log(2))
    places[0, 1], evidence[0, 1, 0, 0] = torch.nan, 3  # only its peak counts
    expected = 10 * np.log(2) + 0.2 * np.log1p(np.exp(-3))
    assert evidence_loss(evidence, places).item() == pytest.approx(expected)


def test_no_turn_or_mirror_changes_a_prediction(screen_model, tiny_dataset):
    pixels = tiny_dataset.samples("test")[0].picture().pixels
    poses = [np.rot90(p, turns).copy() for p in (pixels, pixels.T) for turns in range(4)]
    first, *others = Screen.load(screen_model).decide([Picture(p, "el") for p in poses])
    assert all(o.probabilities == pytest.approx(first.probabilities, abs=1e-5) for o in others)


def test_few_images_get_a_cross_validated_head_that_refuses_what_is_no_cell(tmp_path, tiny_dataset):
    screen, samples = (
        trained(tmp_path, tiny_dataset, size=56),
        tiny_dataset.samples("test"),
    )
    assert screen.card.calibration.fitted_on == 72
    pictures = [sample.picture() for sample in samples]
    dim = [
        Picture(np.dstack([p.pixels // 2, p.pixels // 4, p.pixels // 3]), "el") for p in pictures
    ]
    for found in (screen.decide(pictures), screen.decide(dim)):
        assert [(p.label, p.unjudged) for p in found] == [(s.label, None) for s in samples]
    words = cv2.putText(np.full((64, 64), 250, np.uint8), "PV", (4, 48), 0, 1.5, 0, 4)
    assert "may show no PV" in screen.decide([Picture(words, "el")])[0].unjudged


def test_second_labels_are_learnt_and_reported(tmp_path, tiny_dataset):
    revl8 = Taxonomy.load("revl8")
    classes = tuple(revl8[name] for name in ("clean", "crack", "finger"))
    samples = []
    for n, sample in enumerate(tiny_dataset.stream()):
        pixels = sample.picture().pixels.copy()
        if both := n % 4 == 1:
            pixels[26:38, 26:38] = 255
        images = {"el": cv2.imencode(".png", pixels)[1].tobytes()}
        samples.append(replace(sample, images=images, other_labels=("finger",) * both))
    taxonomy = Taxonomy(name="three", clean="clean", classes=classes)
    data = Location.of(tmp_path / "data")
    dataset = write_dataset(data, samples, taxonomy=taxonomy, unit="cell", provenance="simulated")
    screen, test = trained(tmp_path, dataset, **TINY | {"epochs": 16}), dataset.samples("test")
    found = screen.decide([sample.picture() for sample in test])
    assert (
        np.mean([(p.label, *p.other_labels) == s.labels for p, s in zip(found, test, strict=True)])
        > 0.9
    )


@pytest.mark.parametrize("kind", ["timm", "vit", "resnet"])
def test_other_backbones_train_and_load(kind, tmp_path, tiny_dataset):
    import timm
    from transformers import AutoConfig, AutoModel

    folder = tmp_path / "backbone"
    if kind == "timm":
        timm.models.save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    else:
        sizes = {
            "vit": {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 8},
            "resnet": {"hidden_sizes": [8, 16], "depths": [1, 1]},
        }
        AutoModel.from_config(AutoConfig.for_model(kind, **sizes[kind])).save_pretrained(folder)
    screen = trained(
        tmp_path, tiny_dataset, backbone=str(folder), size=48, steps=2, trained_share=1
    )
    assert screen.evidence([tiny_dataset.samples("test")[0].picture()]).shape[:2] == (1, 2)


def test_training_from_a_model_keeps_its_backbone(screen_model, tmp_path, tiny_dataset):
    with pytest.raises(PvdxError, match="Leave out one of the two"):
        trained(tmp_path, tiny_dataset, screen_model, backbone="timm/resnet50.a1_in1k")
    screen = trained(tmp_path, tiny_dataset, screen_model, steps=1, lr=1e-6)
    assert screen.card.base_model == TINY["backbone"]
    assert screen.card.scores["val_accuracy"] > 0.9


def test_a_full_cache_changes_no_batch_and_version_0_is_the_image(tiny_dataset):
    samples, backbone = tiny_dataset.samples("train"), torch.nn.AvgPool2d(16)

    def features(cache_gb):
        recipe = ScreenRecipe(cache_gb=cache_gb, batch_size=len(samples))
        return FrozenFeatures(
            backbone, ScreenBatches(samples, tiny_dataset.info.taxonomy, PLAIN, recipe), "cpu"
        )

    cached, uncached = features(1), features(0)
    for step in range(3):
        torch.testing.assert_close(cached.batch(step), uncached.batch(step), equal_nan=True)
    plain = backbone(torch.from_numpy(PLAIN.input(samples[5].picture())))
    backbone.register_forward_pre_hook(lambda *_: pytest.fail("the backbone ran again"))
    itself, altered = cached.of([(5, 0), (5, 1)])[0]
    torch.testing.assert_close(itself, plain, atol=0.002, rtol=0)
    assert (altered - plain).abs().max() > 0.02


def test_one_copy_of_the_head_learns_nothing_from_each_group():
    torch.manual_seed(0)
    heads, unmoved = FoldHeads(AttentionHead(8, 2), list("aabbcc")), []
    for images in torch.arange(6).view(3, 2):
        heads.zero_grad()
        truth = torch.tensor([0, 1]), torch.eye(2), torch.zeros(2, 2, 4, 4)
        heads(torch.randn(2, 8, 4, 4), images, *truth).backward()
        assert heads.head.hidden.weight.grad.any()
        unmoved += [n for n, head in enumerate(heads.copies) if head.hidden.weight.grad is None]
    assert sorted(unmoved) == [0, 1, 2]

    for number, head in enumerate(heads.copies):
        head.classifier.weight.data.zero_()
        head.classifier.bias.data.fill_(number)
    logits, _ = heads.held_out(SimpleNamespace(of=lambda some: [torch.ones(len(some), 8, 4, 4)]))
    assert logits[:, 0].tolist() == np.repeat(unmoved, 2).tolist()

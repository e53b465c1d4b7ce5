"""The first stage of RSFT, with a two-layer DINOv2 and a tiny SmolVLM."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor, Dinov2Config, Dinov2Model

from pvdx.domain import Picture
from pvdx.errors import PvdxError
from pvdx.models.interfaces import Prediction
from pvdx.pretrained import pretrained
from pvdx.runs.session import Session
from pvdx.storage import Location
from revl.reasoner import Reasoner
from revl.screen.backbones import make_backbone, read_architecture
from revl.screen.settings import ScreenSettings
from revl.sft.loop import fit
from revl.sft.recipe import SftRecipe
from revl.sft.tower import Channels

SHORT = {"precision": "float32", "steps": 2, "batch_size": 4, "watch_images": 2, "vote_images": 0}


@pytest.fixture(scope="module")
def smol(random_model):
    return random_model("smolvlm")


@pytest.fixture(scope="module")
def run(tmp_path_factory, smol, tiny_dataset):
    folder = tmp_path_factory.mktemp("vision")
    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, layerscale_value=0.5
    )
    Dinov2Model(config).save_pretrained(folder / "dino")
    screen = {"backbone": str(folder / "dino"), "square": True, "size": 84, "steps": 60}
    fit(
        SftRecipe(model=str(smol), screen=screen, **SHORT),
        Session(Location.of(folder), tiny_dataset),
    )
    return folder


def test_our_dinov2_equals_the_published_one():
    folder = pretrained("facebook/dinov2-small")
    name, config = read_architecture(folder)
    settings = ScreenSettings(
        architecture=name, config=config, height=42, width=42, preprocessing={}
    )
    theirs, planes = Dinov2Model.from_pretrained(folder), torch.randn(1, 3, 42, 42)
    ours = make_backbone(settings, folder)(planes).flatten(2).mT
    torch.testing.assert_close(ours, theirs(planes).last_hidden_state[:, 1:], atol=2e-3, rtol=0)


def test_plain_transformers_sees_what_the_screen_sees(run, tiny_dataset):
    reasoner, picture = Reasoner.load(run / "model"), tiny_dataset.samples("test")[0].picture()
    screen, codec = reasoner.screen, reasoner.engine.codec
    inputs = AutoProcessor.from_pretrained(run / "model")(
        text=codec.chat("el"), images=[codec.prompt(picture).tile], return_tensors="pt"
    )
    tower = AutoModelForImageTextToText.from_pretrained(run / "model").model.vision_model
    theirs = tower(inputs["pixel_values"][0]).last_hidden_state[0]
    vit, planes = screen.network.backbone.model, torch.tensor(screen.settings.input(picture))
    patches = vit.patch_embed(planes[None]) + vit.pos_embed
    features = vit.norm(vit.blocks(torch.cat([vit.cls_token, patches[:, 1:]], 1)))
    ours = screen.network.head(features.mT.unflatten(2, (6, 6))).logits.diff().item()
    in_each_patch = theirs[:, Channels(2).logits].diff().ravel()
    assert abs(ours) > 0.5
    assert in_each_patch.tolist() == pytest.approx([ours] * 36, abs=0.03)


def test_after_two_steps_the_first_look_is_the_screens(run, tiny_dataset):
    reasoner = Reasoner.load(run / "model")
    pictures = [sample.picture() for sample in tiny_dataset.samples("test")]
    look, screen = reasoner.view_logits(pictures, 1)[:, 0], reasoner.screen.run(pictures).logits
    ours, theirs = np.diff(look).ravel(), np.diff(screen).ravel()
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9
    assert np.abs(ours - theirs).mean() < 0.5 * theirs.std()


def test_the_evidence_box_turns_with_the_picture(run, tiny_dataset, monkeypatch):
    monkeypatch.setattr("pvdx.rationales.evidence.LEAST_EVIDENCE", 0)
    reasoner, pixels = (
        Reasoner.load(run / "model"),
        tiny_dataset.samples("test")[1].picture().pixels,
    )
    reasoner.screen.network.head.evidence.weight.data *= 300  # so that the untrained map has a peak
    pictures = [Picture(pixels, "el"), Picture(np.rot90(pixels).copy(), "el")]
    first, second = reasoner.decide(pictures)
    assert first.probabilities == pytest.approx(second.probabilities, abs=1e-5)
    cracked = Prediction(label="crack", probabilities={"clean": 0.1, "crack": 0.9})
    upright, turned = reasoner.explain(pictures, [cracked] * 2)
    left, top, right, bottom = upright.evidence_box
    assert (right - left) * (bottom - top) < 64 * 64
    assert turned.evidence_box == pytest.approx((top, 64 - right, bottom, 64 - left), abs=0.2)
    assert upright.cause == "Mechanical or thermal stress."


def test_only_a_screen_of_the_same_data_can_be_given(run, smol, tiny_dataset, tmp_path):
    recipe = SftRecipe(model=str(smol), screen=str(run), **SHORT)
    with pytest.raises(PvdxError, match="not a screen trained on this dataset"):
        fit(recipe, Session(Location.of(tmp_path), tiny_dataset))

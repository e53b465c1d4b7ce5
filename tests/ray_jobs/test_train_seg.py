import pytest
import yaml

from pvdx.errors import PvdxError
from pvdx.model_card import ModelCard
from ray_jobs.recipe import BUILT_IN, load_recipe
from ray_jobs.train.seg import Recipe
from tests.seg.tiny import MODEL, outlined


def test_two_workers_train_a_users_config(cluster, pvdx, tiny_dataset, tmp_path):
    """With one image each, a worker often has no defect while the other has."""
    (config := tmp_path / "neck.py").write_text(
        "model = dict(neck=dict(type='PAFPN', in_channels=(16, 16)))"
    )
    settings = {"model": MODEL, "mmdet": str(config), "workers": {"count": 2, "cpus": 0.5}}
    (recipe := tmp_path / "recipe.yaml").write_text(yaml.safe_dump(settings))
    data, run = outlined(tiny_dataset, tmp_path / "data").location, tmp_path / "run"
    outcome = pvdx(
        "train", "seg", "--data", data, "--out", run, "--recipe", recipe, "steps=6", "batch_size=2"
    )
    assert outcome.code == 0, outcome.stderr
    card = ModelCard.read(run / "model")
    assert (card.kind, card.scores["val_images"]) == ("segmentation", 24)
    assert card.settings["mmdet"]["neck"]["type"] == "PAFPN"
    assert (run / "checkpoints/00000006/rank1.json").exists()


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_recipes_use_a_gpu_unless_named_cpu(name):
    assert load_recipe(Recipe, "seg", name).workers.gpus == (name != "cpu")


def test_a_missing_config_is_named():
    with pytest.raises(PvdxError, match=r"mmdet: cannot read a `model` from nowhere\.py"):
        load_recipe(Recipe, "seg", "cpu", ["mmdet=nowhere.py"])

import importlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pvdx.errors import PvdxError
from ray_jobs.cli.train import Job
from ray_jobs.recipe import BUILT_IN, load_recipe
from ray_jobs.train.screen import Recipe


@pytest.mark.parametrize("job", Job)
def test_every_built_in_recipe_is_valid_and_only_cpu_needs_no_gpu(job):
    kind = importlib.import_module(f"ray_jobs.train.{job}").Recipe
    recipes = [load_recipe(kind, job, name) for name in BUILT_IN]
    workers = [getattr(recipe, "workers", None) or recipe.actor for recipe in recipes]
    assert [group.gpus > 0 for group in workers] == [False, True, True]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_overrides_beat_the_file_which_beats_its_base(tmp_path, encoding):
    file = tmp_path / "mine.yaml"
    file.write_text("base: gpu\r\nlr: 3e-4\r\nworkers: {count: 2}\r\nseed: 1\r\n", encoding)
    recipe = load_recipe(Recipe, "screen", str(file), ["seed=5", "workers.cpus=3"])
    assert (recipe.lr, recipe.seed) == (0.0003, 5)
    assert (recipe.workers.count, recipe.workers.bundle) == (2, {"CPU": 3, "GPU": 1})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epoch=3", "epoch: unknown key.*epochs"),
        ("lr=fast", "lr: .*number"),
        ("lr=.nan", "lr: .*finite"),
        ("epochs", "key=value"),
        ("lr=" + "[" * 5000, "not valid YAML"),
        ("lr=!!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(PvdxError, match=message):
        load_recipe(Recipe, "screen", "cpu", [override])


WORDS = st.sampled_from(["base", "lr", "workers", "cpu", "1", "null", *":[]{},-&*\n ", ": "])


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(WORDS, max_size=12).map("".join))
def test_any_file_is_a_recipe_or_an_error_that_names_it(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    file.write_text(text)
    try:
        outcome = load_recipe(Recipe, "screen", str(file))
    except PvdxError as error:
        outcome = str(error)
    assert isinstance(outcome, Recipe) or "fuzzed.yaml" in outcome

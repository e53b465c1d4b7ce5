import math

import numpy as np
import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from tune_spaces import HawkFishSearch
from tune_spaces.space import Space

SPACE = {
    "lr": tune.loguniform(1e-5, 1),
    "net": {"layers": tune.randint(1, 9), "kind": tune.choice(["a", "b", None]), "fixed": 3},
}


def loss(config):
    net = config["net"]
    return (math.log10(config["lr"]) + 3) ** 2 + abs(net["layers"] - 6) + (net["kind"] != "b")


def drive(search, numbers, sign=1):
    configs = []
    for number in numbers:
        configs.append(search.suggest(str(number)))
        search.on_trial_complete(str(number), {"val": {"loss": sign * loss(configs[-1])}})
    return configs


@pytest.mark.parametrize(
    "domain",
    [
        tune.randint(-2, 3),
        tune.lograndint(1, 9),
        tune.qrandint(3, 20, 5),
        tune.qrandint(0, 4, 1),
        tune.qlograndint(2, 16, 2),
        tune.quniform(0.1, 0.5, 0.1),
        tune.qloguniform(0.25, 2, 0.25),
        tune.choice([3, 1, 2]),
    ],
)
def test_a_discrete_domain_has_exactly_the_values_that_tune_samples(domain):
    space, theirs = Space({"x": domain}), domain.sample(size=2000, random_state=0)
    ours = {space.decode(np.array([share]))["x"] for share in np.linspace(0, 1, 200)}
    assert sorted(ours) == pytest.approx(sorted(set(theirs)))
    assert {type(value) for value in ours} == {type(domain.sample())}
    for value in ours:
        assert space.decode(space.cube.snap(space.encode({"x": value}))) == {"x": value}


@pytest.mark.parametrize("domain", [tune.uniform(-3, 5), tune.loguniform(1, 99), tune.randn(4, 2)])
def test_a_continuous_domain_has_tunes_quartiles(domain):
    ours = [Space({"x": domain}).decode(np.array([share]))["x"] for share in (0.25, 0.5, 0.75)]
    theirs = np.quantile(domain.sample(size=200_000, random_state=0), [0.25, 0.5, 0.75])
    assert ours == pytest.approx(theirs, rel=0.03)


def test_domains_nest_in_lists_and_choices_and_feed_functions():
    space = Space(
        {
            "pair": (tune.uniform(0, 2), [tune.uniform(0, 4)]),
            "step": tune.choice(
                [{"name": "adam"}, {"name": "sgd", "momentum": tune.uniform(0, 8)}]
            ),
            "double": tune.sample_from(lambda config: 2 * config["pair"][0]),
        }
    )
    config = {"pair": (1.5, [3]), "step": {"name": "sgd", "momentum": 6}, "double": 3}
    assert space.decode(np.full(4, 0.75)) == config
    assert space.encode(config).tolist() == [0.75] * 4


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_it_finds_the_optimum_of_a_mixed_space_and_then_finishes(mode, sign):
    start = {"lr": 0.123, "net": {"kind": None}}
    search = HawkFishSearch(
        SPACE, metric="val/loss", mode=mode, seed=0, max_evaluations=40, points_to_evaluate=[start]
    )
    configs = drive(search, range(40), sign)
    assert (configs[0]["lr"], configs[0]["net"]["kind"], configs[0]["net"]["fixed"]) == (
        0.123,
        None,
        3,
    )
    assert min(map(loss, configs)) < 0.05
    assert search.suggest("more") == Searcher.FINISHED


@pytest.mark.parametrize("optimiser", ["hfoa", "hfoa-paper"])
def test_a_restored_searcher_suggests_what_an_unbroken_one_does(optimiser, tmp_path):
    unbroken = HawkFishSearch(SPACE, metric="val/loss", mode="min", seed=3, optimiser=optimiser)
    drive(unbroken, range(25))
    unbroken.suggest("in flight")
    unbroken.save(tmp_path / "state")
    (restored := HawkFishSearch()).restore(tmp_path / "state")
    for search in (unbroken, restored):
        search.on_trial_complete("in flight", error=True)
    assert drive(restored, range(25, 40)) == drive(unbroken, range(25, 40))


def test_trials_in_flight_differ():
    search = HawkFishSearch(SPACE, metric="val/loss", mode="min", seed=0, max_evaluations=60)
    drive(search, range(20))
    assert len({str(search.suggest(f"flying {n}")) for n in range(40)}) == 40


def test_a_grid_is_refused():
    with pytest.raises(ValueError, match=r"a\.b: use tune\.choice"):
        HawkFishSearch({"a": {"b": tune.grid_search([1, 2])}})


def test_a_tuner_runs_it_with_asha_failures_and_param_space(cluster, tmp_path):
    def trainable(config):
        for epoch in range(1, 5):
            value = config["scale"](config["x"] - 0.3) + 1 / epoch
            tune.report({"loss": math.nan if config["x"] > 0.8 else value})

    results = tune.Tuner(
        trainable,
        param_space={"x": tune.uniform(0, 1), "scale": abs},
        tune_config=tune.TuneConfig(
            metric="loss",
            mode="min",
            search_alg=HawkFishSearch(seed=0, points_to_evaluate=[{"x": 0.6}, {"x": 0.9}]),
            scheduler=ASHAScheduler(max_t=4, reduction_factor=2),
            num_samples=16,
            max_concurrent_trials=1,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    ).fit()
    assert (len(results), results.num_errors) == (16, 0)
    assert min(result.metrics["training_iteration"] for result in results) < 4
    assert results.get_best_result().config["x"] == pytest.approx(0.3, abs=0.05)

import json

import yaml

from tests.revl.tiny import RECIPE, tiny_qwen


def test_one_command_trains_and_scores_every_stage(cluster, pvdx, tiny_dataset, tmp_path):
    supervised = RECIPE | {"model": tiny_qwen(tmp_path / "base"), "steps": 30, "vote_images": 0}
    supervised |= {"tower_layers": "null", "align_images": 0, "lora_rank": 0}
    reinforced = {"steps": 1, "max_tokens": 6, "prompts": 2, "val_prompts": 2, "val_images": 4}
    jobs = {"sft": supervised, "rsft": supervised, "rloo": reinforced, "ppo": reinforced}
    changes = [f"{job}.{key}={value}" for job in jobs for key, value in jobs[job].items()]
    out = tmp_path / "out"
    options = ["--recipe", "cpu", "--seeds", 1, "--vision", "unfrozen", "--json"]

    table = pvdx("ablate", "--data", tiny_dataset.location, "--out", out, *options, *changes).json

    stages = [f"{stage}, unfrozen vision" for stage in ("SFT", "RSFT", "plus RL", "plus views")]
    assert list(table["accuracies"]) == ["zero-shot", *stages]
    assert table["accuracies"][stages[0]] > table["accuracies"]["zero-shot"]
    assert "plus views" in (out / "ablation.html").read_text()
    rloo = json.loads((out / "unfrozen-0/rloo/model/pvdx.json").read_text())
    assert (
        yaml.safe_load((out / "unfrozen-0/ppo/inputs.yaml").read_text())["from"] == rloo["version"]
    )


def test_a_setting_must_name_its_job(pvdx, tiny_dataset, tmp_path):
    outcome = pvdx("ablate", "--data", tiny_dataset.location, "--out", tmp_path, "steps=1")
    assert outcome.code == 1
    assert "must start with one of: sft." in outcome.stderr

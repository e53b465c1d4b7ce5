"""The whole demo, on 60 real cells and with tiny networks."""

import json

from transformers import Dinov2Config, Dinov2Model

from benchmarks.reasoning.random_models import save_random, smolvlm
from pvdx.data.dataset import Dataset
from pvdx.data.sources.elpv import installed
from pvdx.model_card import ModelCard
from ray_jobs.demo import DemoSize, run_demo


def test_the_demo_ends_in_a_report_and_skips_what_it_has_done(cluster, tmp_path):
    for n in range(1, 61):  # the classes are arbitrary, since no score is checked
        file = tmp_path / "cells" / ("clean", "defective")[n % 2] / f"{n}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes((installed() / f"images/cell{40 * n:04}.png").read_bytes())
    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    Dinov2Model(config).save_pretrained(tmp_path / "dino")
    changes = {
        "screen": (f"backbone={tmp_path / 'dino'}", "size=84", "steps=2"),
        "rsft": (
            f"model={save_random(tmp_path / 'smol', smolvlm())}",
            "steps=2",
            "zero3=false",
            "watch_images=2",
        ),
        "seg": ("steps=2", "size=64"),
    }
    size = DemoSize(str(tmp_path / "cells"), 14, written_about=1, inspected=3, changes=changes)
    out = tmp_path / "demo"
    result = run_demo(str(out), False, size)

    findings = list(map(json.loads, (out / "report/findings.jsonl").read_text().splitlines()))
    assert [finding["status"] for finding in findings] == ["ok"] * 3
    assert {score.images for score in result.scores if score.split == "test"} == {
        1,
        Dataset.open(out / "elpv").info.splits["test"],
    }
    assert ModelCard.read(out / "rsft/model").settings["image_size"] == 84  # the screen's
    trained = (out / "rsft/model/pvdx.json").stat().st_mtime_ns
    assert run_demo(str(out), False, size) == result
    assert (out / "rsft/model/pvdx.json").stat().st_mtime_ns == trained

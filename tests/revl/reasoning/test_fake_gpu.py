"""The GPU's code path on a CPU. Fake tensors have a device and a shape but no values, so a tensor
left on the wrong device raises, and so does anything that would wait for the GPU's result."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoModelForImageTextToText

from benchmarks.gpu import traced_memory
from revl.engines.engine import Request
from revl.engines.sampling import sample_on_device
from revl.model.attention import PACKED
from revl.model.policy import Policy
from revl.prompts import Codec
from tests.revl.reasoning.test_policy import CARD, mixed_rows


@pytest.mark.parametrize(
    ("family", "dtype"),
    [("qwen2.5", torch.bfloat16), ("qwen3", torch.bfloat16), ("smolvlm", torch.float32)],
)
def test_a_packed_pass_keeps_to_the_gpu_and_never_waits_for_it(random_model, family, dtype):
    """bfloat16 takes the FlashAttention kernel, and float32 takes masks."""
    codec = Codec(random_model(family), CARD)
    rows, attention = mixed_rows(codec), (codec.family.attention or {}) | {"text_config": PACKED}
    # Choosing cuDNN's kernel would ask the driver.
    with FakeTensorMode(), sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        with torch.device("cuda"):
            network = AutoModelForImageTextToText.from_config(
                codec.family.config, dtype=dtype, attn_implementation=attention
            )
        scores = Policy(network, codec)(rows, temperature=0.7)
    assert {each.device.type for each in scores} == {"cuda"}
    assert scores.log_probs.shape == (sum(len(row.response) for row in rows),)


def test_the_sampler_draws_a_whole_pass_without_waiting(qwen):
    prompt = mixed_rows(Codec(qwen, CARD))[0].prompt
    requests = [Request(prompt, choices=(3, 4)), Request(prompt, temperature=1, top_p=0.9)]
    with FakeTensorMode():
        drawn = sample_on_device(torch.zeros(2, 1000, device="cuda"), requests, [7, 7])
    assert (drawn.device.type, drawn.shape) == ("cuda", (2, 4))


@pytest.mark.full_size
@pytest.mark.parametrize("recipe", ["gpu", "paper"])
@pytest.mark.parametrize("job", ["screen", "seg", "rsft", "rloo", "ppo"])
def test_a_recipe_leaves_15_percent_of_its_card_spare(job, recipe):
    """Passes are sized by the estimate, so an estimate that is too low would crash a job."""
    result = traced_memory.run(job, recipe)
    print(job, recipe, result)
    peaks, estimates = result["peak_gib"], result["estimate_gib"]
    card = float(result["card"].split()[-2])
    fullest = sum if recipe == "gpu" else max  # the roles of `gpu` share one card
    assert max(fullest((estimates | peaks).values()), result.get("export_gib", 0)) <= 0.85 * card
    if "export_gib" in result:  # the others are counted in float32, and estimated in bfloat16
        assert all(0.5 * estimates[role] < peaks[role] <= estimates[role] for role in peaks)

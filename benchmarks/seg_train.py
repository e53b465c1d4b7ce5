"""Our trainer against MMDetection's Runner on the same network: time to the same validation AP.

The Runner decodes and augments every image afresh and steps AdamW, as a stock config does.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import timed
from benchmarks.seg_peers import DEVICE, runner, simulated, sized_recipe
from pvdx.runs.session import Session
from pvdx.storage import Location
from seg.model.detector import has_bfloat16
from seg.training.data import TrainingData
from seg.training.recipe import SegRecipe
from seg.training.trainer import Trainer

_ADAMW_LR = 0.004
_SHARES_OF_STEPS = (0.5, 0.75, 1, 1.5)
_WARM_UP_STEPS = 3


def run(
    images: int = 110, steps: int = 160, paper_sizes: bool = False, peak_tflops: float = 989
) -> dict[str, object]:
    """--paper-sizes compares only the time of a step, and gives FLOP use against --peak-tflops."""
    recipe = sized_recipe(paper_sizes, f"steps={steps}")
    with TemporaryDirectory() as scratch:
        dataset = simulated(Path(scratch, "data"), images, paper_sizes)
        session = Session(Location.of(scratch), dataset, device=DEVICE)
        # The first steps of a process build convolution kernels.
        warm = _trainer(recipe, session)
        warm.advance(_WARM_UP_STEPS)

        peer = _trainer(recipe, session, reuse=1, cache_gb=0)
        stock = runner(peer.detector, peer.batches, min(recipe.lr, _ADAMW_LR), Path(scratch))
        peer_seconds, _ = timed(stock.train)
        about = {"device": DEVICE, "bfloat16": has_bfloat16(DEVICE), "data": "simulated"}
        if paper_sizes:
            ours = _trainer(recipe, session)
            seconds, _ = timed(lambda: ours.advance(steps))
            with FlopCounterMode(display=False) as counter:
                warm.advance(1)
            use = counter.get_total_flops() * steps / seconds / (peak_tflops * 1e12)
            figures = {"weights": "random", "flop_utilisation": round(use, 4)}
        else:
            seconds, figures = _time_to(peer.validate().ap50, recipe, session)
    return {
        "ratio": round(peer_seconds / seconds, 2),
        "seconds": round(seconds, 1),
        "peer_seconds": round(peer_seconds, 1),
        "peer_steps": steps,
        **figures,
        **about,
    }


def _time_to(ap50: float, recipe: SegRecipe, session: Session) -> tuple[float, dict[str, object]]:
    """Ever longer schedules, each from nothing and with empty caches, until one is as good."""
    for share in _SHARES_OF_STEPS:
        ours = _trainer(recipe, session, steps=round(share * (recipe.steps or 0)))
        seconds, _ = timed(partial(ours.advance, ours.total))
        if (reached := ours.validate().ap50) >= ap50:
            break
    return seconds, {
        "steps": ours.total,
        "mask_ap50": round(reached, 3),
        "peer_mask_ap50": round(ap50, 3),
        "agree": reached >= ap50 > 0,
    }


def _trainer(recipe: SegRecipe, session: Session, **changes: object) -> Trainer:
    recipe = recipe.model_copy(update=changes)
    return Trainer(recipe, TrainingData(session.dataset, recipe), session)

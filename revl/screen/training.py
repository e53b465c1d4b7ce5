"""Fine-tuning a pretrained CNN as the screen."""

import json
import math
from collections.abc import Sequence

import numpy as np
import torch
from pydantic import Field
from safetensors.torch import load_file, save_file
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from pvdx.data.balance import Balance
from pvdx.data.dataset import Sample
from pvdx.domain import Method
from pvdx.errors import PvdxError
from pvdx.images.preprocess import Preprocessing
from pvdx.pretrained import pretrained
from pvdx.runs.session import Session
from pvdx.schema import Strict
from pvdx.taxonomy import Taxonomy
from revl.calibration import calibrate
from revl.model.settings import training_dtype
from revl.schedule import cosine_schedule
from revl.screen.batches import Batches
from revl.screen.loss import ScreenLoss
from revl.screen.model import WEIGHTS, Screen, ScreenSettings

_STATISTICS_IMAGES, _WARMUP = 256, 0.1


class ScreenRecipe(Strict):
    backbone: str = "timm/resnet18.a1_in1k"
    """A timm CNN, by its Hugging Face name or folder."""
    size: int = Field(224, ge=32)
    """The input has the training images' shape and about this many pixels, squared."""
    enlarge: float = Field(3, ge=1)
    """Small images are enlarged by at most this."""
    shallow: bool = False
    """Leave out a ResNet's last stage, which sees the whole object more than its marks."""
    frozen: tuple[str, ...] = ()
    """Layers that keep their pretrained weights, and so cost no backward pass."""
    clahe: bool = True
    mirror: bool = True
    """Also score each image flipped, which is more accurate and takes twice as long."""
    balance: Balance = Balance(target_share=0.4)
    drawn_cracks: float = Field(0.35, ge=0, le=1)
    """The share of clean EL cells that are shown with a simulated crack, and labelled so."""
    method: Method = "default"
    epochs: int = Field(10, ge=1)
    steps: int | None = Field(None, ge=1)
    batch_size: int = Field(16, ge=2)
    lr: float = Field(3e-3, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    checkpoint_every: int = Field(200, ge=1)
    loaders: int = Field(0, ge=0)
    """Processes that decode images for each worker."""
    seed: int = 0


def train_screen(recipe: ScreenRecipe, session: Session) -> None:
    taxonomy, device = session.dataset.info.taxonomy, torch.device(session.device)
    training, validation = session.dataset.samples("train"), session.dataset.samples("val")
    if len({sample.label for sample in training}) < 2:
        raise PvdxError(
            f"{session.dataset.location} has one class to train on; a screen needs two."
        )
    if recipe.batch_size % session.world_size:
        raise PvdxError(f"batch_size must be a multiple of the {session.world_size} workers.")
    torch.manual_seed(recipe.seed)
    settings, network = _start(recipe, session, training)
    card = session.card("screen", recipe.backbone, settings=settings.model_dump(mode="json"))
    screen = Screen(network.to(device), card)
    batches = Batches(
        training,
        taxonomy,
        settings,
        **{
            name: getattr(recipe, name)
            for name in ("balance", "method", "seed", "epochs", "batch_size")
        },
        drawn_cracks=recipe.drawn_cracks * (session.dataset.info.unit == "cell"),
        rank=session.rank,
        world_size=session.world_size,
    )
    total = min(len(batches), recipe.steps or len(batches))
    objective = ScreenLoss(network).to(device)
    learning = [p for p in objective.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW(learning, weight_decay=recipe.weight_decay, fused=True)
    if done := session.checkpoints.latest() or 0:
        with session.loading(done) as folder:
            state = torch.load(folder / "state.pt", map_location=device, weights_only=True)
        objective.load_state_dict(state["weights"])
        optimiser.load_state_dict(state["optimiser"])
    parallel = DistributedDataParallel(objective) if session.world_size > 1 else objective
    mixed = training_dtype("auto", device.type) == torch.bfloat16
    loader = DataLoader(batches, None, sampler=range(done, total), num_workers=recipe.loaders)

    for step, (planes, labels, cracks) in enumerate(loader, start=done + 1):
        network.train()
        optimiser.param_groups[0]["lr"] = recipe.lr * cosine_schedule(step - 1, total, _WARMUP)
        planes = planes.to(device, memory_format=torch.channels_last)
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            loss = parallel(planes, labels.to(device), cracks.to(device))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(learning, 2.0)
        optimiser.step()
        optimiser.zero_grad()
        session.report(step, total, {"loss": loss.item()})
        if step % recipe.checkpoint_every == 0 and step < total:
            with session.saving(step) as folder:
                if session.rank == 0:
                    state = {"weights": objective.state_dict(), "optimiser": optimiser.state_dict()}
                    with (folder / "state.pt").open("wb") as file:
                        torch.save(state, file)
            if validation and session.rank == 0:
                accuracy = _accuracy(
                    screen, validation[:: 1 + len(validation) // _STATISTICS_IMAGES]
                )
                session.report(step, total, {"val_accuracy": accuracy})

    if session.rank == 0:
        with session.exporting() as folder:
            save_file(
                {k: v.contiguous() for k, v in network.state_dict().items()}, folder / WEIGHTS
            )
            calibrate(card, folder, validation, _logits(screen, validation)).write(folder)


def _start(
    recipe: ScreenRecipe, session: Session, training: Sequence[Sample]
) -> tuple[ScreenSettings, torch.nn.Module]:
    taxonomy = session.dataset.info.taxonomy
    if session.start_from:
        with session.start_from.reading() as folder:
            earlier = Screen.load(folder)
        architecture, weights = earlier.settings.architecture, earlier.network.state_dict()
        same_classes = earlier.card.taxonomy.names == taxonomy.names
        recipe = recipe.model_copy(update={"shallow": earlier.settings.shallow})
    else:
        folder, same_classes = pretrained(recipe.backbone), False
        architecture = json.loads((folder / "config.json").read_bytes()).get("architecture")
        if not architecture:
            raise PvdxError(f"backbone {recipe.backbone} is not a timm model.")
        weights = load_file(folder / WEIGHTS)
    settings = _fit_settings(architecture, recipe, taxonomy, training)
    network = settings.network(len(taxonomy.names))
    head = f"{network.pretrained_cfg['classifier']}."  # type: ignore[index]
    kept = {k: v for k, v in weights.items() if same_classes or not k.startswith(head)}
    network.load_state_dict({k: kept.get(k, fresh) for k, fresh in network.state_dict().items()})
    layers = dict(network.named_children())
    for name in recipe.frozen:
        if name not in layers:
            raise PvdxError(f"frozen: {architecture} has no {name}, only {', '.join(layers)}.")
        layers[name].requires_grad_(False)
    return settings, network


def _fit_settings(
    architecture: str, recipe: ScreenRecipe, taxonomy: Taxonomy, training: Sequence[Sample]
) -> ScreenSettings:
    some = training[:: 1 + len(training) // _STATISTICS_IMAGES]
    shape = np.median([sample.picture().pixels.shape[:2] for sample in some[::4]], axis=0)
    scale = min(recipe.size / math.sqrt(shape.prod()), recipe.enlarge)
    height, width = (max(32, 16 * round(side * scale / 16)) for side in shape)
    flips = set.intersection(*(set(defect.flips) for defect in taxonomy.classes))
    return ScreenSettings(
        architecture=architecture,
        height=height,
        width=width,
        preprocessing=Preprocessing.fit((s.picture() for s in some), clahe=recipe.clahe),
        shallow=recipe.shallow,
        flips=tuple(sorted(flips)) if recipe.mirror else (),
    )


def _logits(screen: Screen, samples: Sequence[Sample]) -> list[list[float]]:
    screen.network.eval()
    chunks = (samples[start : start + 64] for start in range(0, len(samples), 64))
    return [row for c in chunks for row in screen.logits([s.picture() for s in c]).tolist()]


def _accuracy(screen: Screen, samples: Sequence[Sample]) -> float:
    labels = [screen.card.taxonomy.names.index(sample.label) for sample in samples]
    return float(np.mean(np.argmax(_logits(screen, samples), axis=1) == labels))

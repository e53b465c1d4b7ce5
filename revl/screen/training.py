"""Training the screen on a pretrained backbone."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from pvdx.data.dataset import Sample, column
from pvdx.errors import PvdxError
from pvdx.pretrained import pretrained
from pvdx.runs.session import Session
from revl.screen.backbones import read_architecture
from revl.screen.batches import ScreenBatches
from revl.screen.export import export_screen, label_numbers, run_on, spread_over
from revl.screen.frozen import FoldHeads, FrozenFeatures
from revl.screen.heads import AttentionHead, LinearHead
from revl.screen.loss import screen_loss
from revl.screen.model import Screen
from revl.screen.network import ScreenNetwork
from revl.screen.recipe import DEFAULT_BACKBONE, ScreenRecipe
from revl.screen.settings import ScreenSettings
from revl.screen.sizing import fit_settings, freeze, is_transformer, make_optimiser
from train_core.learner import PlainLearner
from train_core.loop import Metrics, RankState, Validated, run_training
from train_core.precision import mixed_precision
from train_core.schedule import cosine_schedule

_WARMUP, _MAX_GRAD_NORM = 0.1, 2.0
_WATCHED_IMAGES, _STANDARDISING_IMAGES = 1024, 32
_SHORTEST_FROZEN_EPOCH = 480


def train_screen(recipe: ScreenRecipe, session: Session) -> None:
    dataset, device = session.dataset, session.device
    training = dataset.samples("train")
    if len(set(column(training, "label"))) < 2:
        raise PvdxError(f"{dataset.location} has one class to train on; a screen needs two.")
    if recipe.batch_size % session.world_size:
        raise PvdxError(f"batch_size must be a multiple of the {session.world_size} workers.")
    if dataset.info.unit != "cell":
        recipe = recipe.model_copy(update={"drawn_cracks": 0})
    torch.manual_seed(recipe.seed)
    base_model, settings, network = _starting_point(recipe, session, training)
    freeze(network, recipe, len(training))
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    is_frozen = not any(weight.requires_grad for weight in network.backbone.parameters())
    if is_frozen:
        settings = settings.model_copy(update={"flips": ()})
    card = session.card("screen", base_model, settings=settings.model_dump(mode="json"))
    screen = Screen(network, card)
    batches = ScreenBatches(
        training,
        card.taxonomy,
        settings,
        recipe,
        session.rank,
        session.world_size,
        without_pv=recipe.method == "default" and not is_frozen,
        shortest_epoch=_SHORTEST_FROZEN_EPOCH * is_frozen,
    )
    total = min(len(batches), recipe.steps or len(batches))
    features = FrozenFeatures(network.backbone, batches, device)
    if isinstance(network.head, AttentionHead) and not network.head.centre.any():
        some = spread_over(range(len(training)), _STANDARDISING_IMAGES)
        network.head.standardise(features.of([(index, 0) for index in some])[0])
    folds = FoldHeads(network.head, column(training, "group")) if is_frozen else None
    optimiser = make_optimiser(network, folds or network.head, recipe)
    learner = PlainLearner(folds or network, [optimiser], _MAX_GRAD_NORM)

    def frozen_losses(steps: range) -> Iterator[Tensor]:
        return (learner(*features.batch(step)) for step in steps)

    def fine_tuning_losses(steps: range) -> Iterator[Tensor]:
        loader = DataLoader(batches, None, sampler=steps, num_workers=recipe.loaders)
        for step, batch in zip(steps, loader, strict=True):
            planes, *truth = (part.to(device) for part in batch)
            network.train()
            torch.manual_seed(recipe.seed + step)  # for backbones with dropout
            with mixed_precision(device):
                output = learner(planes.contiguous(memory_format=torch.channels_last))
            yield screen_loss(output, *truth)

    def learn(done: int) -> Iterator[Metrics]:
        losses = (frozen_losses if is_frozen else fine_tuning_losses)(range(done, total))
        for step, loss in enumerate(losses, done):
            learner.backward(loss / session.world_size)
            learner.step(cosine_schedule(step, total, _WARMUP))
            yield {"loss": loss.item()}

    watched = spread_over(dataset.samples("val"), _WATCHED_IMAGES)

    def validate() -> Validated | None:
        """With a frozen backbone, this would take longer than the steps between checkpoints."""
        return _validated(screen, watched) if watched and not is_frozen else None

    run_training(session, recipe, total, learn, validate, RankState(learner, session))
    if session.rank == 0:
        crossed = folds.held_out(features) if folds and folds.copies else None
        with session.exporting() as folder:
            export_screen(screen, dataset, recipe, folder, crossed)


def _validated(screen: Screen, samples: Sequence[Sample]) -> Validated:
    """Checkpoints compete by the Brier score, which is steadier than accuracy."""
    logits, labels = run_on(screen, samples).logits, label_numbers(screen, samples)
    errors = torch.tensor(logits).softmax(1).numpy() - np.eye(logits.shape[1])[labels]
    brier, accuracy = float((errors**2).sum(1).mean()), float(np.mean(logits.argmax(1) == labels))
    return Validated(-brier, {"val_accuracy": accuracy, "val_brier": brier})


def _starting_point(
    recipe: ScreenRecipe, session: Session, training: Sequence[Sample]
) -> tuple[str, ScreenSettings, ScreenNetwork]:
    taxonomy = session.dataset.info.taxonomy
    if not session.start_from:
        name = recipe.backbone or DEFAULT_BACKBONE
        folder = pretrained(name)
        settings = fit_settings(*read_architecture(folder), recipe, taxonomy, training)
        network = ScreenNetwork(settings, len(taxonomy.names), folder)
        if not is_transformer(network) and recipe.trained_share != 0:
            settings = settings.model_copy(update={"head": "linear"})
            network.head = LinearHead(network.channels, len(taxonomy.names))
        return name, settings, network

    with session.start_from.reading() as folder:
        earlier = Screen.load(folder)
    name, kept = earlier.card.base_model, earlier.settings
    if recipe.backbone not in (None, name):
        raise PvdxError(
            f"--from {session.start_from} is a {name} model, so it cannot become "
            f"backbone={recipe.backbone}. Leave out one of the two."
        )
    settings = fit_settings(kept.architecture, kept.config, recipe, taxonomy, training)
    same = kept.model_dump(include={"shallow", "height", "width"})
    head = "linear" if kept.head == "timm" else kept.head
    settings = settings.model_copy(
        update=same | {"preprocessing": kept.preprocessing, "head": head}
    )
    network = ScreenNetwork(settings, len(taxonomy.names))
    weights = earlier.network.state_dict()
    if kept.head == "timm":
        weights = {f"backbone.{key}": weight for key, weight in weights.items()}
    if earlier.card.taxonomy.names != taxonomy.names:
        weights = {key: w for key, w in weights.items() if key.startswith("backbone.")}
    missing = network.load_state_dict(weights, strict=False).missing_keys
    if any(key.startswith("backbone.") for key in missing):
        raise PvdxError(f"The weights of {session.start_from} do not fit. Train without --from.")
    return name, settings, network

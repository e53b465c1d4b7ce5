"""A dataset as the network needs it: its classes, sizes and anchors, and its decoded images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pvdx.data.dataset import Annotation, Dataset, Sample, Samples
from pvdx.domain import Capture, Modality, Picture
from pvdx.errors import PvdxError
from pvdx.images import decode_image
from pvdx.images.palette import intensity
from pvdx.images.pose import Pose
from pvdx.images.preprocess import Preprocessing
from seg.anchors import Anchors, fit_anchors
from seg.evaluation.labels import defects_of, is_located
from seg.framing import Framing, Size, size_of
from seg.model.encoder import FeatureCache
from seg.patches import Patch
from seg.standard import exposed, line_pattern, standard_pose
from seg.training.images import Target, TrainingImage
from seg.training.recipe import SegRecipe
from train_core.cache import Cache

_STATISTICS_IMAGES = 32
_ANCHOR_IMAGES = 2000


class TrainingData:
    """Trainers may share one, if their recipes agree on `SegRecipe.data_settings`."""

    def __init__(self, dataset: Dataset, recipe: SegRecipe) -> None:
        self.dataset, self.taxonomy = dataset, dataset.info.taxonomy
        wanted = recipe.modalities or dataset.info.modalities
        if missing := [m for m in wanted if m not in dataset.info.modalities]:
            raise PvdxError(f"modalities: {dataset.location} has no {' or '.join(missing)} images.")
        self.modalities = tuple(m for m in dataset.info.modalities if m in wanted)

        def is_usable(sample: Sample) -> bool:
            teaches = recipe.method != "paper" or is_located(sample, self.taxonomy)
            return teaches and any(m in sample.images for m in self.modalities)

        self.train, self.val = (dataset.samples(s).where(is_usable) for s in ("train", "val"))
        self._survey(recipe)
        self.features: FeatureCache = Cache(0.75 * recipe.cache_gb)
        self._decoded: Cache[TrainingImage] = Cache(0.25 * recipe.cache_gb)
        some = [self._capture(s) for s in at_most(self.train, _STATISTICS_IMAGES)]
        self.framing = Framing.fit(map(size_of, some), recipe.size, recipe.tile)
        small = (TrainingImage(c).resized(self.framing.working_size(size_of(c))) for c in some)
        pictures = (Picture(p, m) for image in small for m, p in exposed(image.capture).items())
        self.preprocessing = Preprocessing.fit(pictures, clahe=recipe.clahe)
        # In a single cell the busbars alone decide, whatever their number.
        self.line_pattern = () if dataset.info.unit == "cell" else line_pattern(some)
        self._turned = np.mean([self._pose(capture).turned for capture in some])

    @property
    def can_validate(self) -> bool:
        return any(sample.label != self.taxonomy.clean for sample in self.val)

    def anchors(self, stride: int, margin: float) -> Anchors:
        """Fitted to the training boxes, at the working size and in the usual pose."""
        some = at_most(self.train, _ANCHOR_IMAGES)
        defects = [d for sample in some for d in defects_of(sample, self.taxonomy)]
        boxes = np.array([d.box for d in defects]).reshape(-1, 4)
        sides = (boxes[:, 2:] - boxes[:, :2]) * self.framing.side / self.framing.source_side
        sides = sides.clip(1)[:, :: -1 if self._turned > 0.5 else 1] + 2 * margin
        return fit_anchors(sides, [self.classes.index(d.label) for d in defects], stride)

    def bags(self, sample: Sample) -> list[list[bool]]:
        """For each class of an image that does not say where, the classes that may stand for it.

        One that nothing outlines, such as `defective`, may be any class that the image can show.
        """
        if is_located(sample, self.taxonomy):
            return []
        possible = [any(m in sample.images for m in self.visible_in[c]) for c in self.classes]
        return [
            [name == label for name in self.classes] if label in self.classes else possible
            for label in sample.labels
        ]

    def image(self, sample: Sample) -> TrainingImage:
        """In the standard pose, at the working size."""
        if image := self._decoded.get(sample.id):
            return image
        capture = self._capture(sample)
        pose, source = self._pose(capture), size_of(capture)
        targets = [
            Target(patch, defect.visible_in)
            for defect in defects_of(sample, self.taxonomy)
            if defect.label in self.classes and (patch := self._patch(defect, pose, source))
        ]
        confidence = None
        if sample.confidence:
            confidence = pose.apply(decode_image(sample.confidence, sample.source).pixels)
        # A palette must come off before the augmentation changes its colours.
        posed = {m: pose.apply(intensity(p) if m == "el" else p) for m, p in capture.items()}
        image = TrainingImage(posed, targets, confidence)
        image = image.resized(self.framing.working_size(image.size))
        arrays = (*image.capture.values(), *(target.patch.mask for target in image.targets))
        self._decoded.put(sample.id, image, sum(array.nbytes for array in arrays))
        return image

    def _survey(self, recipe: SegRecipe) -> None:
        """Which classes there are, which have masks, and which modalities show them."""
        seen: dict[str, set[Modality]] = defaultdict(set)
        drawn, class_only = set[str](), set[str]()
        for sample in self.train:
            class_only.update(() if is_located(sample, self.taxonomy) else sample.labels)
            for defect in defects_of(sample, self.taxonomy):
                seen[defect.label].update(m for m in defect.visible_in if m in sample.images)
                drawn |= {defect.label} if defect.rle else set()
        self.has_class_only_images = bool(class_only)

        # Simulated cracks stand in for outlines, but are never mixed with real ones.
        info, crack, self.simulated_class = self.dataset.info, self.taxonomy.find("crack"), None
        if crack and recipe.simulated_cracks and info.unit == "cell" and "el" in self.modalities:
            is_simulated = bool(class_only) and "simulated" in info.provenance
            if is_simulated if crack.name in seen else crack.name in class_only:
                self.simulated_class = crack.name
                seen[crack.name].add("el")
                drawn.add(crack.name)
        if not seen:
            raise PvdxError(
                f"{self.dataset.location} has no boxes or masks to train on. Curate COCO, VOC, "
                "YOLO or LabelMe annotations, or draw defects with `pvdx simulate`."
            )
        self.classes = tuple(name for name in self.taxonomy.names if name in seen)
        self.box_classes = [n for n, name in enumerate(self.classes) if name not in drawn]
        self.has_masks = bool(drawn)
        self.visible_in = {
            name: _in_order(self.modalities, seen[name], self.taxonomy[name].modalities)
            for name in self.classes
        }

    def _capture(self, sample: Sample) -> Capture:
        images = {m: sample.images[m] for m in self.modalities if m in sample.images}
        return replace(sample, images=images).capture()

    def _pose(self, capture: Capture) -> Pose:
        return standard_pose(capture, self.taxonomy, self.line_pattern)

    def _patch(self, defect: Annotation, pose: Pose, source: Size) -> Patch | None:
        label = self.classes.index(defect.label)
        if defect.rle:
            return Patch.cropped(label, 1, 0, 0, pose.apply(defect.rle.decode()))
        size = source[::-1] if pose.turned else source
        shares = pose.apply_to_box(tuple(np.divide(defect.box, 2 * source[::-1])))
        return Patch.of_box(label, 1, np.multiply(shares, 2 * size[::-1]).tolist(), 0, size)


def at_most(samples: Samples, count: int) -> Samples:
    """The same random ones each time."""
    return samples.take(np.sort(np.random.default_rng(0).permutation(len(samples))[:count]))


def _in_order(
    modalities: Sequence[Modality], seen: set[Modality], possible: Sequence[Modality]
) -> tuple[Modality, ...]:
    return tuple(m for m in modalities if m in seen and m in possible)

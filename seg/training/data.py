"""A dataset as the network needs it: decoded once, then augmented and cut for each step."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks
from mmengine.structures import InstanceData
from torch import Tensor

from pvdx.data.augment import Augmentation
from pvdx.data.dataset import Annotation, Dataset, Sample
from pvdx.domain import Capture, Modality, Picture, Pixels
from pvdx.errors import PvdxError
from pvdx.images import decode_image
from pvdx.images.preprocess import Preprocessing, resize
from seg.cache import Cache
from seg.evaluation import defects_of, is_located
from seg.framing import Framing, Size, normalised
from seg.model.resnet import FeatureCache
from seg.patches import Patch, Rect
from seg.training.recipe import SegRecipe

MAX_DEFECTS = 256
"""Of one crop; a random choice of them is learnt where there are more."""
_STATISTICS_IMAGES = 64
_ON_A_DEFECT = 0.7

Example = tuple[Tensor, DetDataSample]


@dataclass(frozen=True)
class _Decoded:
    """At the working size."""

    size: Size
    capture: Capture
    confidence: Pixels | None
    defects: list[tuple[Annotation, Patch]]


class TrainingData:
    """Trainers may share one, if their recipes agree on what it reads: `modalities`, `size`,
    `tile`, `clahe` and `cache_gb`."""

    def __init__(self, dataset: Dataset, recipe: SegRecipe) -> None:
        self.dataset, self.taxonomy = dataset, dataset.info.taxonomy
        wanted = recipe.modalities or dataset.info.modalities
        if missing := [m for m in wanted if m not in dataset.info.modalities]:
            raise PvdxError(f"modalities: {dataset.location} has no {' or '.join(missing)} images.")
        self.modalities = tuple(m for m in dataset.info.modalities if m in wanted)
        self.train = self._usable(dataset.samples("train"))
        self.val = self._usable(dataset.samples("val"))
        defects = [d for sample in self.train for d in defects_of(sample, self.taxonomy)]
        if not defects:
            raise PvdxError(
                f"{dataset.location} has no boxes or masks to train on. Curate COCO, VOC, YOLO or "
                "LabelMe annotations, or draw defects with `pvdx simulate`."
            )
        labels, drawn = {d.label for d in defects}, {d.label for d in defects if d.rle}
        self.classes = tuple(name for name in self.taxonomy.names if name in labels)
        self.box_classes = [n for n, name in enumerate(self.classes) if name not in drawn]
        self.has_masks = bool(drawn)

        some = self.train[:: 1 + len(self.train) // _STATISTICS_IMAGES]
        sizes = [sample.picture().pixels.shape[:2] for sample in some]
        self.framing = Framing.fit(sizes, recipe.size, recipe.tile)
        self.features: FeatureCache = Cache(0.75 * recipe.cache_gb)
        self._decoded: Cache[_Decoded] = Cache(0.25 * recipe.cache_gb)
        pictures = (Picture(p, m) for s in some for m, p in self._decode(s).capture.items())
        self.preprocessing = Preprocessing.fit(pictures, clahe=recipe.clahe)

    def example(
        self,
        sample: Sample,
        rng: np.random.Generator,
        augmentation: Augmentation,
        shown: Collection[Modality],
    ) -> Example:
        """A defect that none of the `shown` modalities can see is no target: it could only teach
        the network to invent defects."""
        decoded, framing = self._decode(sample), self.framing
        capture = {m: augmentation.image(p) for m, p in decoded.capture.items() if m in shown}
        defects = [
            (annotation, moved)
            for annotation, patch in decoded.defects
            if not capture.keys().isdisjoint(annotation.visible_in)
            and (moved := _augmented(patch, augmentation, decoded.size))
        ]
        left, top, right, bottom = tile = self._crop(decoded.size, [p for _, p in defects], rng)
        inside = [
            (annotation, part)
            for annotation, patch in defects
            if (part := Patch.cropped(patch.label, 1, 0, 0, patch.within(tile)))
        ]
        if len(inside) > MAX_DEFECTS:
            inside = [inside[n] for n in rng.permutation(len(inside))[:MAX_DEFECTS]]

        square = framing.tile, framing.tile
        present = [modality in capture for modality in self.modalities]
        truth = DetDataSample(
            metainfo={"img_shape": square, "pad_shape": square, "present": present}
        )
        truth.gt_instances = InstanceData(
            bboxes=torch.tensor([p.box for _, p in inside], dtype=torch.float32).view(-1, 4),
            labels=torch.tensor([p.label for _, p in inside], dtype=torch.long),
            masks=BitmapMasks([p.pasted(square).view(np.uint8) for _, p in inside], *square),
            has_mask=torch.tensor([bool(a.rle) for a, _ in inside], dtype=torch.bool),
        )
        # One modality alone cannot be misaligned with another.
        if decoded.confidence is not None and len(capture) > 1:
            confidence = np.ones(square, np.float32)
            window = augmentation.moved(decoded.confidence)[top:bottom, left:right]
            confidence[: bottom - top, : right - left] = window / 255
            truth.confidence = torch.from_numpy(confidence)
        planes = normalised(capture, decoded.size, self.preprocessing)
        return torch.from_numpy(framing.cut(planes, self.modalities, tile)), truth

    def _usable(self, samples: Sequence[Sample]) -> list[Sample]:
        narrowed = (
            replace(
                sample, images={m: sample.images[m] for m in self.modalities if m in sample.images}
            )
            for sample in samples
        )
        return [
            sample for sample in narrowed if sample.images and is_located(sample, self.taxonomy)
        ]

    def _decode(self, sample: Sample) -> _Decoded:
        if decoded := self._decoded.get(sample.id):
            return decoded
        capture = sample.capture()
        source = next(iter(capture.values())).shape[:2]
        size = self.framing.working_size(source)
        confidence = None
        if sample.confidence:
            confidence = resize(decode_image(sample.confidence, sample.source).pixels, *size)
        defects = [
            (annotation, patch)
            for annotation in defects_of(sample, self.taxonomy)
            if annotation.label in self.classes
            and (patch := _patch(annotation, self.classes.index(annotation.label), source, size))
        ]
        capture = {modality: resize(pixels, *size) for modality, pixels in capture.items()}
        decoded = _Decoded(size, capture, confidence, defects)
        arrays = (*capture.values(), *(patch.mask for _, patch in defects))
        self._decoded.put(sample.id, decoded, sum(array.nbytes for array in arrays))
        return decoded

    def _crop(self, size: Size, defects: Sequence[Patch], rng: np.random.Generator) -> Rect:
        """Mostly on a defect: in a large image, nearly every place is clean."""
        tile, spare = self.framing.tile, np.maximum(np.subtract(size[::-1], self.framing.tile), 0)
        start = rng.random(2) * spare
        if defects and rng.random() < _ON_A_DEFECT:
            box = defects[int(rng.integers(len(defects)))].box
            start = np.add(box[:2], box[2:]) / 2 - rng.uniform(0.2, 0.8, 2) * tile
        left, top = start.clip(0, spare).astype(int).tolist()
        return self.framing.tile_at(left, top, size)


def _patch(annotation: Annotation, label: int, source: Size, size: Size) -> Patch | None:
    if annotation.rle is None:
        scale = 2 * (size[1] / source[1], size[0] / source[0])
        return Patch.of_box(label, 1, np.multiply(annotation.box, scale).tolist(), 0, size)
    patch = Patch.cropped(label, 1, 0, 0, annotation.rle.decode())
    return patch and patch.resized(source, size)


def _augmented(patch: Patch, augmentation: Augmentation, size: Size) -> Patch | None:
    return Patch.cropped(patch.label, 1, 0, 0, augmentation.mask(patch.pasted(size)))

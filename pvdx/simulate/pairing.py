"""The fusion paper's pairing of unrelated images that share a class.

The other images then give the class away, and masks hold for the first image alone. Scores on
such data say little about real triplets, so it is always marked `class-paired`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pvdx.data.dataset import Dataset, Sample
from pvdx.domain import Modality, Split
from pvdx.errors import PvdxError
from pvdx.images import decode_image
from pvdx.images.preprocess import resize
from pvdx.simulate.simulation import encode_png


def class_paired(datasets: Sequence[Dataset], seed: int = 0) -> Iterator[Sample]:
    """The first dataset's first modality, joined by other modalities of the same class and split.

    A sample whose class some modality lacks is left out, as the gap would name the class.
    """
    first, taxonomy = datasets[0], datasets[0].info.taxonomy
    own = first.info.modalities[0]
    others = sorted({m for dataset in datasets for m in dataset.info.modalities} - {own})
    partners: dict[tuple[Modality, Split, str], list[bytes]] = defaultdict(list)
    for sample in (sample for dataset in datasets for sample in dataset.stream()):
        if defect := taxonomy.find(sample.label):
            for modality in sample.images.keys() - {own}:
                partners[modality, sample.split, defect.name].append(sample.images[modality])
    defects = [name for name in first.info.classes if name != taxonomy.clean]
    if not others or not any(all(partners[m, "train", d] for m in others) for d in defects):
        raise PvdxError(
            f"Nothing to pair with the {own} images of {first.location}: no other modality has "
            f"training images of {', '.join(defects)}. Curate the datasets under one taxonomy."
        )
    rng = np.random.default_rng(seed)
    for sample in first.stream():
        pools = {m: partners[m, sample.split, sample.label] for m in others}
        if own not in sample.images or not all(pools.values()):
            continue
        images, (height, width) = {own: sample.images[own]}, sample.picture().pixels.shape[:2]
        for modality, pool in pools.items():
            partner = decode_image(pool[rng.integers(len(pool))], sample.source).pixels
            images[modality] = encode_png(resize(partner, height, width))
        notes = tuple(a.model_copy(update={"visible_in": (own,)}) for a in sample.annotations)
        yield replace(sample, images=images, annotations=notes, confidence=None)

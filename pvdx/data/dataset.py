"""The stored dataset: Parquet files of original images, and `dataset.json`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pvdx.domain import MODALITIES, Box, Capture, Modality, Picture, Split, Unit
from pvdx.errors import PvdxError
from pvdx.images import decode_image
from pvdx.masks import Rle
from pvdx.schema import Strict, Versioned
from pvdx.storage import Location
from pvdx.taxonomy import Taxonomy

INFO = "dataset.json"

_RLE = pa.struct({"size": pa.list_(pa.int32()), "counts": pa.string()})
_ANNOTATION = pa.struct(
    {
        "label": pa.string(),
        "box": pa.list_(pa.float64()),
        "rle": _RLE,
        "visible_in": pa.list_(pa.string()),
    }
)
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("id", "split", "label", "group", "source", "origin"), pa.string()),
        **dict.fromkeys((*MODALITIES, "confidence"), pa.binary()),
        "annotations": pa.list_(_ANNOTATION),
    }
)


class Annotation(Strict):
    """One defect, in the pixels of the upright image. A box alone trains no mask."""

    label: str
    box: Box
    rle: Rle | None = None
    visible_in: tuple[Modality, ...] = MODALITIES


@dataclass(frozen=True)
class Sample:
    id: str
    split: Split
    label: str
    group: str
    source: str
    """The original file."""
    origin: str
    """The source that the file came with; quotas apply to each."""
    images: Mapping[Modality, bytes]
    """Image files, aligned and of one size when there are several."""
    annotations: tuple[Annotation, ...] = ()
    confidence: bytes | None = None
    """A grey PNG of how well the modalities align at each pixel."""

    def capture(self) -> Capture:
        return {m: decode_image(data, self.source).pixels for m, data in self.images.items()}

    def picture(self) -> Picture:
        """The first of EL, thermal and visible that this sample has."""
        modality = next(m for m in MODALITIES if m in self.images)
        return Picture(decode_image(self.images[modality], self.source).pixels, modality)

    def row(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "images"}
        annotations = [annotation.model_dump() for annotation in self.annotations]
        images = {str(modality): data for modality, data in self.images.items()}
        return {**fields, **images, "annotations": annotations}

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        images = {m: data for m in MODALITIES if (data := row.pop(m))}
        annotations = tuple(map(Annotation.model_validate, row.pop("annotations")))
        return cls(**row, images=images, annotations=annotations)


class DatasetInfo(Versioned):
    fingerprint: str
    """Changes whenever an image, a label or a split does."""
    taxonomy: Taxonomy
    modalities: tuple[Modality, ...]
    unit: Unit
    provenance: str
    """`real`, `simulated`, `real and simulated` or `class-paired`."""
    credit: str = ""
    sources: tuple[str, ...]
    parts: tuple[str, ...]
    splits: dict[Split, int]
    classes: dict[str, int]


@dataclass(frozen=True)
class Dataset:
    location: Location
    info: DatasetInfo

    @classmethod
    def open(cls, where: str | Path | Location) -> Self:
        location = Location.of(where)
        if not (location / INFO).is_file():
            raise PvdxError(f"{location} is not a finished dataset. Make one with `pvdx curate`.")
        return cls(location, DatasetInfo.from_json((location / INFO).read_bytes(), location / INFO))

    @classmethod
    def publish(cls, location: Location, info: DatasetInfo) -> Self:
        """Make the parts already written at `location` a dataset."""
        (location / INFO).write_text(info.model_dump_json(indent=1))
        return cls(location, info)

    def stream(self, split: Split | None = None) -> Iterator[Sample]:
        for part in self.info.parts:
            table = self.read_part(part)
            rows = table.filter(pc.equal(table["split"], split)) if split else table
            for batch in rows.to_batches(256):
                yield from map(Sample.from_row, batch.to_pylist())

    def samples(self, split: Split | None = None) -> list[Sample]:
        """A split in memory, its images still compressed."""
        return list(self.stream(split))

    def splits_by_id(self) -> dict[str, Split]:
        tables = (self.read_part(part, ["id", "split"]).to_pydict() for part in self.info.parts)
        return {id_: split for t in tables for id_, split in zip(t["id"], t["split"], strict=True)}

    def read_part(self, part: str, columns: list[str] | None = None) -> pa.Table:
        file = self.location / part
        try:
            with pq.ParquetFile(
                file.path, filesystem=file.filesystem, page_checksum_verification=True
            ) as parquet:
                return parquet.read(columns)
        except (OSError, pa.ArrowException) as error:
            raise PvdxError(
                f"{file} is missing or damaged ({error}). Make the dataset again."
            ) from None


def write_part(file: Location, samples: Sequence[Sample]) -> None:
    table = pa.Table.from_pylist([sample.row() for sample in samples], SCHEMA)
    # Images are compressed already and all differ: dictionaries and statistics only cost time.
    few = ["split", "label", "origin"]
    with file.writing() as draft:
        pq.write_table(
            table, draft, use_dictionary=few, write_statistics=few, write_page_checksum=True
        )

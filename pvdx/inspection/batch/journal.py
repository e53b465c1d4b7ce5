"""Finished work, kept in `--out` so that an interrupted run goes on where it stopped."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from time import time_ns

import pyarrow as pa
import pyarrow.parquet as pq

from pvdx.errors import PvdxError
from pvdx.inspection.batch.survey import Planned
from pvdx.inspection.findings import Finding, Inspection
from pvdx.inspection.pipeline import Inspector
from pvdx.storage import Location

_SCHEMA = pa.schema({"key": pa.string(), "failed": pa.bool_(), "inspection": pa.large_string()})


def inspect_batch(inspector: Inspector, batch: Sequence[Planned]) -> bytes:
    """A page of the journal. If a model fails, only the modules that it fails on are lost."""
    inspections = _inspect(inspector, batch)
    columns = [
        [planned.key for planned in batch],
        [any(f.status == "error" for f in inspection.findings) for inspection in inspections],
        [inspection.model_dump_json(exclude_defaults=True) for inspection in inspections],
    ]
    page = pa.BufferOutputStream()
    pq.write_table(
        pa.table(columns, schema=_SCHEMA),
        page,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )
    return bytes(page.getvalue())


def _inspect(inspector: Inspector, batch: Sequence[Planned]) -> list[Inspection]:
    try:
        return inspector.inspect([planned.module for planned in batch], previews=True)
    except Exception as error:
        if len(batch) > 1:
            return [found for planned in batch for found in _inspect(inspector, [planned])]
        module = batch[0].module
        findings = [Finding.failed(file.name, module.module, error) for file in module.files]
        return [inspector.conclude(module, findings)]


@dataclass(frozen=True)
class Journal:
    folder: Location
    setup: str
    """A digest of the models and settings. Pages written under another do not count."""

    def resume(self, wanted: Collection[str]) -> set[str]:
        """The keys that are done. Files that failed are tried again, and damaged pages go."""
        done = set()
        for page in self._pages():
            try:
                rows = _read(page.read_bytes())
            except (pa.ArrowException, OSError, PvdxError):
                page.remove()
                continue
            keys = rows.select(["key", "failed"]).to_pylist()
            done |= {row["key"] for row in keys if not row["failed"] and row["key"] in wanted}
        return done

    def append(self, page: bytes) -> int:
        """Returns the number of modules on it."""
        (self.folder / f"{self.setup}-{time_ns():020d}.parquet").write_bytes(page)
        return int(pq.read_metadata(pa.BufferReader(page)).num_rows)

    def entries(self) -> Iterator[tuple[str, str]]:
        """Keys and inspections as JSON, the oldest first."""
        for page in self._pages():
            rows = _read(page.read_bytes())
            yield from zip(rows["key"].to_pylist(), rows["inspection"].to_pylist(), strict=True)

    def forget_other_setups(self) -> None:
        for name in self.folder.files():
            if not name.startswith(self.setup):
                (self.folder / name).remove()

    def _pages(self) -> list[Location]:
        return [self.folder / name for name in self.folder.files() if name.startswith(self.setup)]


def _read(page: bytes) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(page), page_checksum_verification=True)
    return file.read(use_threads=False)

"""Manifests: a CSV or JSON table with a row for each image, capture or box."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pvdx.data.audit import Skipped
from pvdx.data.sources.entry import Entry, ImageFile, Shape, Source
from pvdx.data.sources.folders import folder_labels
from pvdx.data.sources.masks import mask_shapes
from pvdx.data.sources.tree import Tree, stem
from pvdx.data.sources.words import modality_named, split_named, split_of
from pvdx.domain import MODALITIES, SPLITS
from pvdx.errors import PvdxError
from pvdx.tables import Row, Table, read_table
from pvdx.taxonomy import label_key

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")

# The headings of each role, the likeliest first.
_HEADINGS = {
    "file": "path filepath imagepath imagefilepath file filename imagefile image imagename img",
    "label": "label labels class classname anomalyclass defect defecttype defectclass category",
    "module": "module moduleid serial serialnumber panel panelid group groupid",
    "site": "site siteid plant",
    "split": "split subset set partition",
    "modality": "modality",
    "mask": "mask maskpath maskfile",
    **{edge: edge for edge in ("xmin", "ymin", "xmax", "ymax")},
}
_EDGES = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n"), False),
}


@dataclass(frozen=True)
class Manifest:
    path: str
    table: Table
    columns: dict[str, int]
    """By role. A modality is a role too."""

    def cell(self, row: Row, role: str) -> str:
        return _cell(row, self.columns.get(role))

    def references(self) -> list[str]:
        return [self.cell(row, "file") for row in self.table.rows]


def open_manifest(tree: Tree, path: str) -> Manifest | None:
    """None if no column names image files."""
    name = str(tree.root / path)
    if path.lower().endswith((".json", ".jsonl")):
        table = _json_table(tree.json(path), name)
    else:
        table = read_table(tree.read(path), name, _is_header)
    return Manifest(path, table, _columns(table.header)) if _is_header(table.header) else None


def read_manifests(tree: Tree, manifests: Sequence[Manifest], label_column: str | None) -> Source:
    entries: dict[object, Entry] = {}
    skipped, notes = [], []
    for manifest in manifests:
        labels_of, note = _labelling(manifest, label_column)
        notes += note
        named = split_named(stem(manifest.path)) if len(manifests) > 1 else None
        for line, row in zip(manifest.table.lines, manifest.table.rows, strict=True):
            if row == manifest.table.header:
                continue
            files, missing = _files(tree, manifest, row, line)
            skipped += missing
            if not files:
                continue
            entry = Entry(
                files,
                labels_of(row),
                splits=named or split_of(manifest.path),
                module=manifest.cell(row, "module"),
                site=manifest.cell(row, "site"),
            )
            entry = _with_split(entry, manifest, row, line)
            try:
                entry = _with_shapes(entry, tree, manifest, row)
            except PvdxError as error:
                reason = f"{manifest.path}, row {line}: {error}"
                skipped.append(Skipped(file=entry.name, reason=reason))
                continue
            # The boxes of an image come in several rows; a repeated row counts once.
            key = (files, entry.labels, entry.splits)
            if earlier := entries.get(key):
                entry = replace(entry, shapes=tuple(dict.fromkeys(earlier.shapes + entry.shapes)))
            entries[key] = entry
    return Source("manifest", list(entries.values()), skipped, tuple(dict.fromkeys(notes)))


def _cell(row: Row, column: int | None) -> str:
    return row[column] if column is not None and column < len(row) else ""


def _columns(header: Row) -> dict[str, int]:
    keys = list(map(label_key, header))
    columns: dict[str, int] = {m: i for i, name in enumerate(header) if (m := modality_named(name))}
    for role, headings in _HEADINGS.items():
        if heading := next((word for word in headings.split() if word in keys), None):
            columns[role] = keys.index(heading)
    return columns


def _is_header(row: Row) -> bool:
    return len(row) > 1 and not _columns(row).keys().isdisjoint(("file", *MODALITIES))


def _json_table(values: Any, name: str) -> Table:
    """From a list of records, records by id, such a list under one key, or labels by file."""
    if isinstance(values, dict):
        lists = [v for v in values.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if lists and all(map(split_named, values)):
            values = [{"split": s} | _record(r) for s, rows in values.items() for r in _list(rows)]
        elif lists:
            values = max(lists, key=len)
        elif all(isinstance(value, dict) for value in values.values()):
            values = [r if _is_header((*r, "")) else r | {"file": k} for k, r in values.items()]
        elif all("." in key for key in values):
            values = [{"file": file, "label": label} for file, label in values.items()]
    records = list(map(_record, _list(values)))
    header = tuple(dict.fromkeys(key for record in records for key in record))[:200]
    rows = tuple(tuple(_text(record.get(key)) for key in header) for record in records)
    return Table(name, (), header, rows, tuple(range(1, len(rows) + 1)))


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _record(value: Any) -> dict[str, Any]:
    """One level of nesting opens up, as in {"images": {"el": ...}}."""
    record = value if isinstance(value, dict) else {}
    inner = {k: v for part in record.values() if isinstance(part, dict) for k, v in part.items()}
    return inner | {key: part for key, part in record.items() if not isinstance(part, dict)}


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ";".join(str(item) for item in value if not isinstance(item, list | dict))
    return "" if value is None or isinstance(value, dict) else str(value).strip()


def _labelling(
    manifest: Manifest, label_column: str | None
) -> tuple[Callable[[Row], tuple[str, ...]], list[str]]:
    """How to read a row's labels, and what that assumes."""
    header, rows = manifest.table.header, manifest.table.rows
    column = manifest.columns.get("label")
    if label_column:
        keys = list(map(label_key, header))
        if label_key(label_column) not in keys:
            raise PvdxError(
                f"{manifest.table.name} has no column {label_column!r}; it has {', '.join(header)}."
            )
        column = keys.index(label_key(label_column))
    others = [i for i in range(len(header)) if i not in manifest.columns.values()]
    flags = [i for i in (others if column is None else [column]) if _are_flags(rows, i)]
    if column is not None and (
        not flags or label_key(header[column]).startswith(("label", "class"))
    ):
        return lambda row: _split_labels(_cell(row, column)), []

    def raised(row: Row) -> tuple[str, ...]:
        return tuple(header[i] for i in flags if _FLAGS.get(_cell(row, i).casefold()))

    if len(flags) > 2 or (len(flags) == 2 and all(len(raised(row)) < 2 for row in rows)):
        return lambda row: raised(row) or (("clean",) if _cell(row, flags[0]) else ()), []
    if flags:
        name = header[flags[0]]
        labels = {True: (name,), False: (f"no_{name}",), None: ()}
        note = f"The label is the flag {name!r}; --label-column takes another."
        return lambda row: labels[_FLAGS.get(_cell(row, flags[0]).casefold())], [note] * (
            len(flags) > 1
        )
    if "mask" in manifest.columns:
        return lambda row: (), []
    by_folder = folder_labels(path.replace("\\", "/") for path in manifest.references())
    if len(set(by_folder.values())) > 1 and not others:
        note = "With no label column, the classes are the folders of the files."
        return lambda row: _split_labels(
            by_folder.get(manifest.cell(row, "file").replace("\\", "/"), "")
        ), [note]
    raise PvdxError(
        f"{manifest.table.name} has no column of labels among {', '.join(header)}. "
        "Call it `label`, or name it with --label-column."
    )


def _are_flags(rows: Iterable[Row], column: int) -> bool:
    values = {_cell(row, column).casefold() for row in rows} - {""}
    return bool(values) and values <= _FLAGS.keys()


def _split_labels(cell: str) -> tuple[str, ...]:
    labels = map(str.strip, cell.replace("|", ";").split(";"))
    return tuple(label for label in labels if label_key(label) not in ("", "na", "nan", "null"))


def _files(
    tree: Tree, manifest: Manifest, row: Row, line: int
) -> tuple[tuple[ImageFile, ...], list[Skipped]]:
    references = {m: manifest.cell(row, m) for m in MODALITIES if manifest.cell(row, m)}
    if not references:
        said = manifest.cell(row, "modality")
        if said and not modality_named(said):
            raise PvdxError(
                f"{manifest.table.name}, row {line}: modality {said!r} is not el, ir or rgb."
            )
    files, missing = [], []
    wanted = references.items() or [(modality_named(said), manifest.cell(row, "file"))]
    for modality, reference in wanted:
        if file := tree.find(reference, manifest.path) if reference else None:
            files.append(replace(file, modality=modality) if modality else file)
        else:
            reason = f"listed in {manifest.path}, but not found."
            missing.append(Skipped(file=reference or f"row {line}", reason=reason))
    drawn = manifest.cell(row, "mask") or manifest.cell(row, "xmin")
    if drawn and files and references and files[0].modality != next(iter(references)):
        return (), missing  # The shapes were drawn on the missing image.
    return tuple(files), missing


def _with_split(entry: Entry, manifest: Manifest, row: Row, line: int) -> Entry:
    if not (said := manifest.cell(row, "split")):
        in_folder = split_of(manifest.cell(row, "file").replace("\\", "/"))
        return entry if in_folder == SPLITS else replace(entry, splits=in_folder)
    if not (splits := split_named(said)):
        raise PvdxError(
            f"{manifest.table.name}, row {line}: split {said!r} is not train, val or test."
        )
    return replace(entry, splits=splits)


def _with_shapes(entry: Entry, tree: Tree, manifest: Manifest, row: Row) -> Entry:
    if reference := manifest.cell(row, "mask"):
        if not (mask := tree.find(reference, manifest.path)):
            raise PvdxError(f"its mask {reference} was not found.")
        shapes = mask_shapes(mask.location, next(iter(entry.labels), None), {})
        return replace(entry, shapes=tuple(shapes))
    if not entry.labels:
        raise PvdxError("it has no label.")
    if not any(cells := [manifest.cell(row, edge) for edge in _EDGES]):
        return entry
    box = tuple(edge for cell in cells if (edge := manifest.table.number(cell)) is not None)
    if len(box) < len(_EDGES):
        raise PvdxError(f"its box {', '.join(cells)} is not four numbers.")
    return replace(entry, labels=(), shapes=tuple(Shape(n, "box", (box,)) for n in entry.labels))

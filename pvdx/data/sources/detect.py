"""Telling a source's layout from its files."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from pvdx.data.audit import Skipped
from pvdx.data.dataset import INFO
from pvdx.data.sources import coco, elpv, folders, masks, sidecars
from pvdx.data.sources.entry import Layout, Source
from pvdx.data.sources.manifest import TABLE_SUFFIXES, Manifest, open_manifest
from pvdx.data.sources.rows import read_manifests
from pvdx.data.sources.tree import Tree
from pvdx.errors import PvdxError
from pvdx.storage import Location
from pvdx.tables import MAX_TEXT_BYTES

_INFRARED_LABELS = "module_metadata.json"
_INFRARED_CREDIT = "InfraredSolarModules: Raptor Maps, MIT licence."
_LAYOUTS = "class folders, a CSV or JSON manifest, COCO, VOC, YOLO, LabelMe and mask images"
_YOLO_ROW = re.compile(rb"(?m)^\W*\d+(\.0*)?([ \t]+-?[01]?([.,]\d*(e-\d+)?|\b)){4}")
_SNIFFED = 5
_MOST_TABLES = 20


def read_source(
    name: str, out: Location, layout: Layout | None, label_column: str | None, test_fold: int
) -> Source:
    """`name` is a folder, a label file, or `elpv` for the installed package."""
    where = Location.of(name)
    if name == "elpv" and not (where.is_folder() and Tree(where, out).pictures):
        where = elpv.installed()
    if where.is_file():
        source = _read_file(where, out, label_column)
    elif where.is_folder():
        source = _read_folder(Tree(where, out), layout, label_column)
    else:
        raise PvdxError(f"{where} does not exist. Give a folder or a label file.")
    if not source.entries:
        why = [f"{item.file}: {item.reason}" for item in source.skipped[:1]]
        raise PvdxError(
            "\n".join([f"{where} holds no labelled images.", *why, f"pvdx reads {_LAYOUTS}."])
        )
    return elpv.on_fixed_folds(source, test_fold) if elpv.is_most_of_elpv(source) else source


def _read_file(file: Location, out: Location, label_column: str | None) -> Source:
    tree, path = Tree(file.parent, out), file.name
    if path.lower().endswith((".yaml", ".yml")):
        return _read_folder(tree, "yolo", label_column)
    if not path.lower().endswith((*TABLE_SUFFIXES, ".txt")):
        raise PvdxError(
            f"{file} is not a label file. Give a folder, a CSV or a JSON file; "
            "unpack an archive, and save a workbook as CSV."
        )
    if file.parent.name.lower() == "annotations":
        tree, path = Tree(file.parent.parent, out), f"{file.parent.name}/{path}"
    if elpv.is_label_file(tree.read(path)):
        return elpv.read_elpv(tree, path)
    if coco.is_coco(tree.read(path)):
        return coco.read_coco(tree, [path])
    if not (manifest := open_manifest(tree, path)):
        raise PvdxError(
            f"{file} has no heading for the image files. Give it the columns `file` and `label`, "
            "or `el`, `ir` and `rgb` in place of `file`."
        )
    names = list(map(manifest.reference, manifest.table.rows[:_SNIFFED]))
    # A user's own cell0001.png that has gone missing must not become ELPV's.
    is_like_elpv = len(manifest.table.rows) >= elpv.LEAST_CELLS or "label" not in manifest.columns
    if is_like_elpv and elpv.are_cells(names) and not any(tree.find(n, path) for n in names):
        tree, manifest = Tree(elpv.installed(), out), replace(manifest, path=file.name)
        note = "Its images are not beside it, so they are taken from the installed ELPV."
        source = elpv.credited(read_manifests(tree, [manifest], label_column))
        return replace(source, notes=(note, *source.notes))
    return _read_tables(tree, [manifest], label_column)


def _read_folder(tree: Tree, layout: Layout | None, label_column: str | None) -> Source:
    if INFO in tree.sizes and tree.with_suffix(".parquet"):
        raise PvdxError(f"{tree.root} is a dataset already. Give the folder that it was made from.")
    skipped: list[Skipped] = []
    for found, read in _candidates(tree, label_column, skipped):
        if layout in (None, found):
            source = read()
            skipped += source.skipped
            listed = {item.file for item in skipped}
            skipped += [item for item in _unused(tree, source, found) if item.file not in listed]
            return replace(source, skipped=skipped)
    raise PvdxError(f"{tree.root} holds no labels in the layout {layout}.")


def _candidates(
    tree: Tree, label_column: str | None, unreadable: list[Skipped]
) -> Iterator[tuple[Layout, Callable[[], Source]]]:
    """Each layout that the files could be in, the most telling first."""
    # Label tables are few and lie near the top; temperature matrices are many.
    csvs = sorted(tree.with_suffix(".csv", ".tsv"), key=lambda p: p.count("/"))[:_MOST_TABLES]
    jsons = tree.with_suffix(".json", ".jsonl")
    if len(jsons) > _MOST_TABLES:
        jsons = [path for path in jsons if not tree.beside(path)]
    for path in csvs:
        if path.endswith("labels.csv") and elpv.is_label_file(tree.read(path)):
            yield "elpv", partial(elpv.read_elpv, tree, path)
    if cocos := [path for path in jsons if coco.is_coco(tree.read(path))]:
        yield "coco", partial(coco.read_coco, tree, cocos)
    if drawn := _sidecars(tree, ".json", lambda data: b'"shapes"' in data):
        yield "labelme", partial(sidecars.read_labelme, tree, [p for p in drawn if p not in cocos])
    if boxed := _sidecars(tree, ".xml", lambda data: b"<annotation" in data):
        yield "voc", partial(sidecars.read_voc, tree, boxed)
    if texts := _sidecars(tree, ".txt", lambda data: bool(_YOLO_ROW.search(data[:200]))):
        paired = (path for path in texts if tree.beside(path) or "labels/" in path)
        labels = [path for path in paired if not masks.names_classes(path)]
        yield "yolo", partial(sidecars.read_yolo, tree, labels)
    manifests: list[Manifest] = []
    for path in csvs + [path for path in jsons if path not in cocos]:
        try:
            manifests += filter(None, [open_manifest(tree, path)])
        except PvdxError as error:
            reason = str(error).removeprefix(f"{tree.root / path} is ")
            unreadable.append(Skipped(file=str(tree.root / path), reason=reason))
    if manifests:
        yield "manifest", partial(_read_tables, tree, manifests, label_column)
    if 0 < len(mask_files := masks.mask_files(tree)) < len(tree.pictures):
        yield "masks", partial(masks.read_masks, tree, mask_files)
    yield "folders", partial(folders.read_folders, tree)


def _sidecars(tree: Tree, suffix: str, is_label: Callable[[bytes], bool]) -> list[str]:
    """All files with `suffix`, if a few of those that are named after an image hold labels."""
    files = tree.with_suffix(suffix)
    paired = [
        path for path in files if 0 < tree.sizes[path] <= MAX_TEXT_BYTES and tree.beside(path)
    ]
    sniffed = paired[:: max(1, len(paired) // _SNIFFED)]
    return files if any(is_label(tree.read(path).replace(b"\0", b"")) for path in sniffed) else []


def _read_tables(tree: Tree, manifests: list[Manifest], label_column: str | None) -> Source:
    source = read_manifests(tree, manifests, label_column)
    if manifests[0].path.endswith(_INFRARED_LABELS):
        source = replace(source, layout="InfraredSolarModules", credit=_INFRARED_CREDIT)
        return replace(source, modality="ir", unit="module")
    return source


def _unused(tree: Tree, source: Source, layout: Layout) -> list[Skipped]:
    if layout == "folders":
        return tree.unused(source.entries, "it is in no class folder.")
    return tree.without(masks.mask_files(tree)).unused(source.entries, "it has no labels.")

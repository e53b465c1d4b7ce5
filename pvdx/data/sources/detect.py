"""Telling a source's layout from its files."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pvdx.data.audit import Skipped
from pvdx.data.dataset import INFO
from pvdx.data.sources import coco, elpv, folders, masks, sidecars
from pvdx.data.sources.entry import Layout, Source
from pvdx.data.sources.manifest import TABLE_SUFFIXES, Manifest, open_manifest, read_manifests
from pvdx.data.sources.tree import Tree
from pvdx.errors import PvdxError
from pvdx.storage import Location

_INFRARED_LABELS = "module_metadata.json"
_INFRARED_CREDIT = "InfraredSolarModules: Raptor Maps, MIT licence."
_YOLO_ROW = re.compile(rb"(?m)^\W*\d+(\.0*)?([ \t]+-?[01]?([.,]\d*(e-\d+)?|\b)){4}")
_SNIFFED = 5
_MOST_TABLES = 20
_LAYOUTS = "class folders, a CSV or JSON manifest, COCO, VOC, YOLO, LabelMe or mask images"


def read_source(
    name: str, out: Location, layout: Layout | None, label_column: str | None, test_fold: int
) -> Source:
    """`name` is a folder, a label file, or `elpv` for the installed package."""
    where = Location.of(name)
    if name == "elpv" and not Tree(where, out).pictures:
        where = elpv.installed()
    if where.is_file():
        source = _read_file(where, out, label_column)
    elif where.is_folder():
        source = _read_folder(Tree(where, out), layout, label_column)
    else:
        raise PvdxError(f"{where} does not exist. Give a folder or a label file.")
    if not source.entries:
        first = f" {source.skipped[0].file}: {source.skipped[0].reason}" if source.skipped else ""
        raise PvdxError(f"{where} holds no labelled images.{first}\npvdx reads {_LAYOUTS}.")
    return elpv.on_fixed_folds(source, test_fold) if elpv.is_most_of_elpv(source) else source


def _read_file(file: Location, out: Location, label_column: str | None) -> Source:
    if not file.name.lower().endswith((*TABLE_SUFFIXES, ".txt", ".yaml", ".yml")):
        raise PvdxError(
            f"{file} is not a label file. Give a folder, a CSV or a JSON file; "
            "unpack an archive, and save a workbook as CSV."
        )
    tree, path = Tree(file.parent, out), file.name
    if path.lower().endswith((".yaml", ".yml")):
        return _read_folder(tree, "yolo", label_column)
    if file.parent.name.lower() == "annotations":
        tree, path = Tree(file.parent.parent, out), f"{file.parent.name}/{path}"
    data = tree.read(path)
    if elpv.is_label_file(data):
        return elpv.read_elpv(tree, path)
    if coco.is_coco(data):
        return coco.read_coco(tree, [path])
    if not (manifest := open_manifest(tree, path)):
        raise PvdxError(
            f"{file} has no heading for the image files. Give it the columns `file` and `label`, "
            "or `el`, `ir` and `rgb` in place of `file`."
        )
    names = manifest.references()
    if elpv.are_cells(names) and not any(tree.find(name, path) for name in names[:_SNIFFED]):
        tree, manifest = Tree(elpv.installed(), out), replace(manifest, path=file.name)
        return elpv.credited(read_manifests(tree, [manifest], label_column))
    return _read_tables(tree, [manifest], label_column)


def _read_folder(tree: Tree, layout: Layout | None, label_column: str | None) -> Source:
    if INFO in tree.sizes and tree.with_suffix(".parquet"):
        raise PvdxError(f"{tree.root} is a dataset already. Give the folder that it was made from.")
    for found, read in _candidates(tree, label_column):
        if layout in (None, found):
            source = read()
            listed = {skipped.file for skipped in source.skipped}
            unused = _unused(tree, source)
            skipped = source.skipped + [item for item in unused if item.file not in listed]
            return replace(source, skipped=skipped)
    raise PvdxError(f"{tree.root} holds no labels in the layout {layout}.")


def _candidates(
    tree: Tree, label_column: str | None
) -> Iterator[tuple[Layout, Callable[[], Source]]]:
    """Each layout that the files could be in, the most telling first."""
    tables = [path for path in tree.with_suffix(*TABLE_SUFFIXES) if not tree.beside(path)]
    # Label files are few and lie near the top; temperature matrices are many.
    tables = sorted(tables, key=lambda path: path.count("/"))[:_MOST_TABLES]
    for path in tables:
        if path.endswith("labels.csv") and elpv.is_label_file(tree.read(path)):
            yield "elpv", partial(elpv.read_elpv, tree, path)
    jsons = [path for path in tables if path.lower().endswith(".json")]
    if cocos := [path for path in jsons if coco.is_coco(tree.read(path))]:
        yield "coco", partial(coco.read_coco, tree, cocos)
    if drawn := _sidecars(tree, ".json", lambda data: b'"shapes"' in data):
        yield "labelme", partial(sidecars.read_labelme, tree, [p for p in drawn if p not in cocos])
    if boxed := _sidecars(tree, ".xml", lambda data: b"<annotation" in data):
        yield "voc", partial(sidecars.read_voc, tree, boxed)
    if texts := _sidecars(tree, ".txt", lambda data: bool(_YOLO_ROW.search(data[:200]))):
        labels = [p for p in texts if tree.beside(p) or "labels/" in p]
        yield (
            "yolo",
            partial(sidecars.read_yolo, tree, [p for p in labels if not masks.names_classes(p)]),
        )
    if manifests := list(_manifests(tree, [path for path in tables if path not in cocos])):
        yield "manifest", partial(_read_tables, tree, manifests, label_column)
    if 0 < len(mask_files := masks.mask_files(tree)) < len(tree.pictures):
        yield "masks", partial(masks.read_masks, tree, mask_files)
    yield "folders", partial(folders.read_folders, tree)


def _sidecars(tree: Tree, suffix: str, is_label: Callable[[bytes], bool]) -> list[str]:
    """All files with `suffix`, if a few of those that are named after an image hold labels."""
    files = tree.with_suffix(suffix)
    paired = [path for path in files if tree.sizes[path] and tree.beside(path)]
    sniffed = paired[:: max(1, len(paired) // _SNIFFED)]
    return files if any(is_label(tree.read(path).replace(b"\0", b"")) for path in sniffed) else []


def _manifests(tree: Tree, paths: list[str]) -> Iterator[Manifest]:
    """Those that name images; a folder may also hold tables of anything else."""
    for path in paths:
        manifest = None
        with suppress(PvdxError):
            manifest = open_manifest(tree, path)
        if manifest:
            yield manifest


def _read_tables(tree: Tree, manifests: list[Manifest], label_column: str | None) -> Source:
    source = read_manifests(tree, manifests, label_column)
    if manifests[0].path.endswith(_INFRARED_LABELS):
        source = replace(source, layout="InfraredSolarModules", credit=_INFRARED_CREDIT)
        return replace(source, modality="ir", unit="module")
    return source


def _unused(tree: Tree, source: Source) -> list[Skipped]:
    drawn = any(shape.rle for entry in source.entries for shape in entry.shapes)
    images = tree.without(masks.mask_files(tree)) if drawn else tree
    in_folders = source.layout == "class folders"
    return images.unused(
        source.entries, "it is in no class folder." if in_folders else "it has no labels."
    )

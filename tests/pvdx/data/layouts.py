"""The same three images, labelled in every layout."""

import base64
import json
from pathlib import Path

import cv2
import numpy as np

from pvdx.masks import Rle
from ray_jobs.curate import curate
from tests.pvdx.data.drawing import cell, put

HEIGHT, WIDTH = 40, 80
BOXES = {"a": ("crack", (8, 10, 24, 20)), "b": ("finger", (40, 4, 48, 36))}
LABELS = {"a": "crack", "b": "finger", "c": "clean"}


def mask_of(box):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[box[1] : box[3], box[0] : box[2]] = 1
    return mask


def corners(box):
    left, top, right, bottom = box
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def images(folder):
    for seed, name in enumerate(LABELS):
        put(folder / f"{name}.png", cell(seed, (HEIGHT, WIDTH)))


def coco_file(segmentation):
    return {
        "categories": [{"id": i, "name": n} for i, n in enumerate(["dummy", "crack", "finger"])],
        "images": [
            {"id": name, "file_name": f"{name}.png", "height": HEIGHT, "width": WIDTH}
            for name in LABELS
        ],
        "annotations": [
            {
                "image_id": name,
                "category_id": number,
                "bbox": [box[0], box[1], box[2] - box[0], box[3] - box[1]],
                "segmentation": segmentation(box),
            }
            for number, (name, (_, box)) in enumerate(BOXES.items(), 1)
        ],
    }


def polygon(box):
    return [np.ravel(corners(box)).tolist()]


def packed_runs(box):
    return Rle.encode(mask_of(box)).model_dump(mode="json")


def plain_runs(box):
    edges = np.flatnonzero(np.diff(mask_of(box).ravel("F"), prepend=0, append=1))
    return {"size": [HEIGHT, WIDTH], "counts": np.diff(edges, prepend=0).tolist()}


def coco(segmentation):
    def write(root):
        images(root / "images")
        put(root / "annotations" / "instances_default.json", coco_file(segmentation))

    return write


def voc_file(objects, size=(HEIGHT, WIDTH)):
    boxes = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin>"
        f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for label, (a, b, c, d) in objects
    )
    sides = f"<height>{size[0]}</height><width>{size[1]}</width>"
    return f"<annotation><size>{sides}</size>{boxes}</annotation>"


def voc(root):
    images(root / "JPEGImages")
    for name in LABELS:
        put(root / "Annotations" / f"{name}.xml", voc_file([BOXES[name]] if name in BOXES else []))


def yolo(polygons):
    def write(root):
        images(root / "images")
        put(root / "data.yaml", "names: [crack, finger]")
        for number, (name, (_, box)) in enumerate(BOXES.items()):
            points = np.divide(corners(box), (WIDTH, HEIGHT))
            numbers = points.ravel() if polygons else [*points.mean(0), *np.ptp(points, axis=0)]
            put(root / "labels" / f"{name}.txt", f"{number} {' '.join(map(str, numbers))}\r\n")

    return write


def labelme_file(*shapes):
    return {"shapes": shapes, "imageHeight": HEIGHT, "imageWidth": WIDTH}


def labelme(root):
    images(root)
    patch = base64.b64encode(cv2.imencode(".png", np.full((32, 8), 255, np.uint8))[1]).decode()
    brushed = {"shape_type": "mask", "points": [[40, 4], [47, 35]], "mask": patch}
    put(root / "a.json", labelme_file({"label": "crack", "points": corners(BOXES["a"][1])}))
    put(root / "b.json", labelme_file({"label": "finger", **brushed}))
    put(root / "c.json", labelme_file())


def masks_by_class(root):
    images(root / "images")
    for name, (label, box) in BOXES.items():
        put(root / "masks" / label / f"{name}_mask.png", mask_of(box) * 255)
    put(root / "masks" / "crack" / "c_mask.png", mask_of((0, 0, 0, 0)))


def masks_by_value(names, values):
    def write(root):
        images(root / "images")
        put(root / "labelmap.txt", names)
        for value, (name, (_, box)) in zip(values, BOXES.items(), strict=True):
            put(root / "masks" / f"{name}.png", mask_of(box)[..., None] * np.uint8(value))
        put(root / "masks" / "c.png", mask_of((0, 0, 0, 0)))

    return write


def manifest(name, content):
    def write(root):
        images(root / "pictures")
        put(root / name, content)

    return write


def folders(root):
    for seed, (name, label) in enumerate(LABELS.items()):
        put(root / "export" / "EL" / label / "day 1" / f"{name}.PNG", cell(seed, (HEIGHT, WIDTH)))


BOX_ROWS = """filename,class,xmin,ymin,xmax,ymax
a.png,crack,8,10,24,20
b.png,finger,40,4,48,36
c.png,clean
"""
RECORDS = [{"image_path": f"pictures/{n}.png", "Label": label} for n, label in LABELS.items()]
LAYOUTS = {
    "coco polygons": (coco(polygon), "masks"),
    "coco packed runs": (coco(packed_runs), "masks"),
    "coco plain runs": (coco(plain_runs), "masks"),
    "coco empty brush": (coco(lambda box: [[]]), "boxes"),
    "voc": (voc, "boxes"),
    "yolo boxes": (yolo(False), "boxes"),
    "yolo polygons": (yolo(True), "masks"),
    "labelme": (labelme, "masks"),
    "masks by class": (masks_by_class, "masks"),
    "masks by index": (masks_by_value("background\ncrack\nfinger", [1, 2]), "masks"),
    "masks by colour": (
        masks_by_value("crack:255,0,0::\nfinger:0,0,9::", [(0, 0, 255), (9, 0, 0)]),
        "masks",
    ),
    "csv boxes": (manifest("boxes.csv", BOX_ROWS), "boxes"),
    "csv from windows": (
        manifest(
            "m.csv", "Site A\nFile;Label\nC:\\x\\A.PNG;crack\npictures\\b.png;finger\nc;clean"
        ),
        "labels",
    ),
    "csv with no header": (manifest("m.csv", "a.png,crack\nb.png,finger\nc.png,clean"), "labels"),
    "csv flags": (
        manifest("m.csv", "file,crack,finger\na.png,1,0\nb.png,0,1\nc.png,0,0"),
        "labels",
    ),
    "json records": (manifest("m.json", {"version": 1, "items": RECORDS}), "labels"),
    "json lines": (manifest("m.jsonl", "\n".join(map(json.dumps, RECORDS))), "labels"),
    "json by file": (manifest("m.json", {f"{n}.png": x for n, x in LABELS.items()}), "labels"),
    "folders": (folders, "labels"),
}


def curated(root, **options):
    dataset, audit = curate([root], root.with_name("out"), **options)
    return {Path(sample.source).stem: sample for sample in dataset.samples()}, audit

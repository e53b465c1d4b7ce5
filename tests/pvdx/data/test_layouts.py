"""Every layout describes the same three images, and must give the same dataset."""

import base64
import contextlib
import copy
import io
import json
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pvdx.errors import PvdxError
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


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_told_apart_and_read_alike(tmp_path, layout):
    write, detail = LAYOUTS[layout]
    write(tmp_path / "in")

    samples, audit = curated(tmp_path / "in")

    assert {name: sample.label for name, sample in samples.items()} == LABELS
    assert audit.skipped == audit.left_out == samples["c"].annotations == ()
    for name, (label, box) in BOXES.items() if detail != "labels" else ():
        [annotation] = samples[name].annotations
        assert (annotation.label, annotation.box) == (label, pytest.approx(box))
        if detail == "masks":
            np.testing.assert_array_equal(annotation.rle.decode(), mask_of(box))
        else:
            assert annotation.rle is None


def test_lines_and_circles_become_masks(tmp_path):
    images(root := tmp_path / "in")
    line = {"label": "crack", "shape_type": "linestrip", "points": [[10, 20], [60, 20]]}
    circle = {"label": "core", "shape_type": "circle", "points": [[40, 20], [40, 35]]}
    outside = {"label": "core", "points": [[-9, -9], [-5, -9], [-5, -5]]}
    put(root / "a.json", labelme_file(line, circle, outside))

    samples, audit = curated(root)

    crack, core = (annotation.rle.decode() for annotation in samples["a"].annotations)
    assert crack[:, 30].nonzero()[0].tolist() == [19, 20, 21]
    assert core.sum() == pytest.approx(np.pi * 15**2, rel=0.02)
    assert "outside the image" in audit.left_out[0].reason


@pytest.mark.parametrize(
    ("size", "box"),
    [((40, 80), (8, 10, 24, 20)), ((80, 40), (20, 8, 30, 24)), ((160, 80), (40, 16, 60, 48))],
    ids=["before the rotation", "after it", "on a larger copy"],
)
def test_labels_follow_an_exif_rotation(tmp_path, size, box):
    tags, file = PIL.Image.Exif(), io.BytesIO()
    tags[274] = 6
    PIL.Image.fromarray(mask_of((8, 10, 24, 20)) * 255).save(file, "JPEG", exif=tags)
    put(tmp_path / "in" / "a.jpg", file.getvalue())
    put(tmp_path / "in" / "a.xml", voc_file([("crack", box)], size))

    sample = curated(tmp_path / "in")[0]["a"]

    assert sample.annotations[0].box == (20, 8, 30, 24)
    assert sample.picture().pixels[8:24, 20:30].min() > 200


def test_masks_take_the_class_of_their_images_folder(tmp_path):
    root = tmp_path / "in"
    for n, name in enumerate(("good/a", "crack/b", "crack/c")):
        put(root / f"{name}.png", cell(n, (HEIGHT, WIDTH)))
    put(root / "crack" / "b_mask.jpg", mask_of((8, 8, 24, 16)) * 255)

    samples, _ = curated(root)

    found = {n: (s.label, [note.box for note in s.annotations]) for n, s in samples.items()}
    assert found == {"a": ("good", []), "b": ("crack", [(8, 8, 24, 16)]), "c": ("crack", [])}


def test_an_endless_outline_is_refused_before_it_is_filled(tmp_path):
    labelme(root := tmp_path / "in")
    put(root / "a.json", labelme_file({"label": "crack", "points": [[0, 0], [80, 40]] * 25_000}))
    assert "limit of 5,000,000 pixels" in curated(root)[1].skipped[0].reason


BOMB = '<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><annotation>&y;</annotation>'


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (None, "no labels"),
        (voc_file([BOXES["a"]])[:-30], "unusable"),
        (BOMB, "unusable"),
        ("<annotation>" + "<a>" * 100_000, "unusable"),
        (voc_file([BOXES["a"]], (50, 50)), "drawn on 50 x 50 pixels, and it has 80 x 40"),
        (voc_file([BOXES["a"]] * 5001), "limit of 5,000 annotations"),
    ],
    ids=range(6),
)
def test_an_image_with_unusable_labels_is_skipped_and_never_clean(tmp_path, xml, cause):
    voc(root := tmp_path / "in")
    (root / "Annotations" / "a.xml").unlink()
    if xml:
        put(root / "Annotations" / "a.xml", xml)

    samples, audit = curated(root)

    assert set(samples) == {"b", "c"}
    [skipped] = audit.skipped
    assert skipped.file.endswith("a.png")
    assert cause in skipped.reason


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.json", json.dumps(coco_file(polygon))[:-20], "not valid JSON"),
        ("c.json", coco_file(lambda box: {"size": [40, 80], "counts": "9999"}), "run lengths"),
        (
            "c.json",
            coco_file(lambda b: {"size": [10**6] * 2, "counts": [5, 10**12 - 5]}),
            "run len",
        ),
        ("m.json", "[" * 100_000, "recursion limit"),
        ("m.json", [{"file": "a.png", "label": "\ud800"}], "not valid JSON"),
        ("m.csv", "file,label,split\na.png,crack,trian", "row 2: split 'trian'"),
        ("m.csv", "file,verdict\na.png,crack", "--label-column"),
        ("m.csv", "file,label\nz.png,crack", "z.png: listed in m.csv, but not found"),
    ],
    ids=range(8),
)
def test_a_bad_label_file_stops_the_job_with_the_cause(tmp_path, name, content, cause):
    manifest(name, content)(tmp_path / "in")
    with pytest.raises(PvdxError, match=cause):
        curated(tmp_path / "in")
    assert not (tmp_path / "out").exists()


def test_pvel_ad_keeps_its_test_split_and_its_cells_without_boxes(tmp_path):
    root = tmp_path / "in" / "EL2021"
    parts = {"trainval": ["black_core", "star_crack"] * 7, "test": ["thick_line"]}
    for part, labels in parts.items():
        for n, label in enumerate(labels):
            put(root / part / "JPEGImages" / f"{part}{n}.jpg", cell(n + len(part) * 20, (40, 80)))
            put(root / part / "Annotations" / f"{part}{n}.xml", voc_file([(label, (1, 1, 9, 9))]))
    put(root / "othertypes" / "good" / "g.jpg", cell(0))
    put(root / "othertypes" / "corner" / "k.jpg", cell(1))

    samples, audit = curated(root.parent, taxonomy="revl8")

    assert "read as PVEL-AD" in audit.notes[0]
    assert [samples[name].label for name in ("g", "k", "trainval1")] == ["clean", "crack", "crack"]
    assert samples["test0"].split == "test"
    assert {s.split for name, s in samples.items() if "trainval" in name} == {"train", "val"}


def test_yolo_splits_hold_where_file_names_repeat(tmp_path):
    put((root := tmp_path / "in") / "classes.txt", "crack\nfinger\nspot")
    for n, split in enumerate(("train", "valid", "test")):
        put(root / "images" / split / "1.png", cell(n))
        put(root / "labels" / split / "1.txt", f"{n} .5 .5 .2 .2")

    dataset, _ = curate([root], tmp_path / "out")

    found = {(Path(s.source).parent.name, s.split, s.label) for s in dataset.samples()}
    assert found == {
        ("train", "train", "crack"),
        ("valid", "val", "finger"),
        ("test", "test", "spot"),
    }


def test_temperature_matrices_are_thermal_images(tmp_path):
    for n, label in enumerate(("No-Anomaly", "Hot-Spot")):
        rows = "\n".join(",".join(map(str, row)) for row in cell(n, (20, 30)) / 4)
        put(tmp_path / "in" / label / f"{n}.csv", f"File:,IR_{n}.jpg\n{rows}")

    info = curate([tmp_path / "in"], tmp_path / "out")[0].info

    assert (info.modalities, info.unit, info.taxonomy.clean) == (("ir",), "module", "No-Anomaly")
    assert info.taxonomy["Hot-Spot"].action


DOCUMENTS = [
    ("c.json", coco_file(polygon)),
    ("c.json", coco_file(packed_runs)),
    ("m.json", [record | {"module": 1, "split": "train"} for record in RECORDS]),
    (
        "pictures/a.json",
        labelme_file({"label": "x", "shape_type": "circle", "points": [[1, 2], [9, 9]]}),
    ),
]
ODD = st.sampled_from(
    [
        None,
        True,
        -1,
        0,
        1e308,
        10**30,
        float("nan"),
        "",
        "\0",
        "../x",
        "\ud800",
        "mask",
        "point",
        [],
        {},
        [[]],
        [1],
        [[1e308] * 6],
    ]
)


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    def run(name, content):
        root = tmp_path_factory.mktemp("fuzz") / "in"
        manifest(name, content)(root)
        with contextlib.suppress(PvdxError):
            samples, _ = curated(root)
            boxes = [note.box for sample in samples.values() for note in sample.annotations]
            assert all(0 <= x0 < x1 <= WIDTH and 0 <= y0 < y1 <= HEIGHT for x0, y0, x1, y1 in boxes)

    return run


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(DOCUMENTS),
    st.lists(st.integers(0, 99), min_size=6, max_size=6),
    st.integers(1, 6),
    ODD,
)
def test_any_value_anywhere_in_a_json_file_gives_a_dataset_or_a_message(
    fuzzed, document, turns, depth, odd
):
    name, values = document[0], json.loads(json.dumps(document[1]))
    inner = values
    for turn in turns[:depth]:
        if not inner or not isinstance(inner, dict | list):
            break
        parent, key = (
            inner,
            list(inner)[turn % len(inner)] if isinstance(inner, dict) else turn % len(inner),
        )
        inner = parent[key]
    parent[key] = copy.deepcopy(odd)
    fuzzed(name, values)


TEXTS = [
    ("m.csv", BOX_ROWS),
    ("pictures/a.xml", voc_file([BOXES["a"]])),
    ("pictures/a.txt", "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.4 0.1 0.4 0.6"),
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(TEXTS), st.integers(0, 200), st.text('0-9e.,;"<>/ \n\\é', max_size=4))
def test_any_slip_in_a_text_file_gives_a_dataset_or_a_message(fuzzed, document, place, slip):
    name, text = document
    place %= len(text)
    fuzzed(name, text[:place] + slip + text[place + 1 :])

"""Every layout describes the same three images, and must give the same dataset."""

import io
import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from pvdx.errors import PvdxError
from ray_jobs.curate import curate
from tests.pvdx.data.drawing import cell, put
from tests.pvdx.data.layouts import (
    BOXES,
    HEIGHT,
    LABELS,
    LAYOUTS,
    WIDTH,
    coco_file,
    curated,
    images,
    labelme,
    labelme_file,
    manifest,
    mask_of,
    polygon,
    voc,
    voc_file,
)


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

import re
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from pvdx.inspection.inputs import InputFile, ModuleFiles
from pvdx.models.interfaces import Classification
from seg.registration import Registration
from tests.pvdx.field.modules import module
from tests.pvdx.inspection.rules import (
    Classifier,
    Outliner,
    cell,
    inspector,
    lone,
    matrix,
    panel,
    png,
    sweep,
)


def finding_of(data, *models, name="a.png", modality=None):
    return inspector(*models).inspect([lone(name, data, modality)])[0].findings[0]


def test_a_lone_cell_reaches_the_model_untouched():
    model = Classifier()
    found = finding_of(png(cell(6)), model)
    assert np.array_equal(model.calls[0][0].pixels, cell(6))
    assert (found.label, found.labels, found.grid, found.cells) == ("crack", ("crack",), (1, 1), ())
    assert not found.needs_review


def test_a_tilted_module_is_cut_and_its_masks_land_on_the_defects():
    pixels, told = panel((1, 4), (3, 0)).seen(tilt=12, pan=-10).pixels, []
    pipeline = inspector(Classifier(), Outliner())
    (found,) = pipeline.inspect([lone("m.png", png(pixels))], told.append, previews=True)
    (finding,) = found.findings
    assert finding.grid == (4, 6)
    assert [c.name for c in finding.cells if c.label == "crack"] == ["r2c5", "r4c1"]
    assert [mask.cell for mask in finding.masks] == [piece.cell for piece in told]
    assert (finding.label, finding.diagnosis.cause, found.module.label) == (
        "crack",
        "Hail",
        "crack",
    )
    for mask in finding.masks:
        assert np.mean(pixels[mask.rle.decode()] < 60) > 0.9
        assert mask.area_px == pytest.approx(np.pi * 8**2, rel=0.3)
    assert [p.cell for p in found.previews] == [None]  # the cells are cropped from it


@pytest.mark.parametrize(
    ("unit", "margin", "shape"),
    [("module", 0.5, (246, 370)), ("module", 0.02, None), ("scene", 0.5, None)],
)
def test_a_module_model_gets_the_module_and_a_scene_model_the_frame(unit, margin, shape):
    pixels, model = panel().seen(margin=margin).pixels, Classifier(unit=unit)
    finding_of(png(pixels), model)
    ((picture,),) = model.calls
    assert picture.pixels.shape == pytest.approx(shape or pixels.shape, abs=6 if shape else 0)


def test_what_no_model_takes_is_never_clean():
    (found,) = inspector(Classifier()).inspect([lone("a.png", png(cell()), "rgb")])
    (finding,) = found.findings
    assert (finding.status, finding.label, finding.labels) == ("ok", None, ())
    assert "takes RGB" in finding.notes[-1]
    assert (found.module.severity.level, found.module.needs_review) == ("unknown", True)


def test_a_bad_file_is_an_error_beside_the_rest_and_each_model_is_called_once():
    model = Classifier()
    files = {"a.png": png(cell()), "b.png": png(cell())[:200], "c.csv": b"", "d.png": png(cell(5))}
    found = inspector(model).inspect([lone(name, data) for name, data in files.items()])
    findings = [inspection.findings[0] for inspection in found]
    assert [f.label for f in findings] == ["clean", None, None, "crack"]
    assert [f.status for f in findings] == ["ok", "error", "error", "ok"]
    assert "b.png" in findings[1].error
    assert findings[1].needs_review
    assert len(model.calls) == 1


def coloured(pixels, palette):
    """In OpenCV's order of colours, as `png` takes them."""
    return cv2.applyColorMap(pixels, palette)


def blobs(shape, seed=0):
    """A smooth scene with no PV in it."""
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 9, *shape[2:]), np.uint8)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


WARM_MODULE = module(6, 10, busbars=(), cell=(24, 24)).seen().exposed(blur=2).pixels


@pytest.mark.parametrize(
    ("pixels", "classifier", "expected"),
    [
        (cell(), ("ir",), "ir"),
        (cell(), ("el", "ir"), "el"),
        (cell() // 6, None, "el"),
        (coloured(cell(), cv2.COLORMAP_VIRIDIS), ("rgb", "ir", "el"), "el"),
        (coloured(cell(), cv2.COLORMAP_INFERNO), ("ir",), "el"),
        (coloured(panel().pixels, cv2.COLORMAP_JET), None, "el"),
        (coloured(WARM_MODULE, cv2.COLORMAP_INFERNO), ("el",), "ir"),
        (coloured(blobs((200, 300)), cv2.COLORMAP_JET), ("el",), "ir"),
        (blobs((512, 640)), ("el",), "ir"),
        (blobs((40, 24)), None, "ir"),
        (blobs((200, 300, 3)), ("el",), "rgb"),
    ],
)
def test_an_unnamed_modality_follows_appearance_and_then_models(pixels, classifier, expected):
    models = [Classifier(modalities=classifier)] if classifier else []
    assert finding_of(png(pixels), *models).modality == expected


class Refuser(Classifier):
    """Judges only what has the mean glow of the drawn cells."""

    def classify(self, pictures):
        refusal = Classification(notes=("It shows no PV.",))
        return [
            found if 140 < picture.pixels.mean() < 200 else refusal
            for picture, found in zip(pictures, super().classify(pictures), strict=True)
        ]


def printed_page():
    page = np.full((300, 320), 255, np.uint8)
    for row in range(20, 300, 25):
        cv2.putText(page, "lines of print, as even as busbars " * 2, (0, row), 0, 0.35, 0, 1)
    return page


def sheet_of_digits():
    """In blocks, as cells lie in a module."""
    block = np.zeros((60, 60), np.uint8)
    for top, left in np.ndindex(5, 6):
        cv2.putText(block, str((top + left) % 10), (4 + 9 * left, 12 + 11 * top), 0, 0.35, 255)
    return np.tile(block, (6, 10))


@pytest.mark.parametrize("models", [(), (Refuser(), Outliner())], ids=["no model", "models"])
@pytest.mark.parametrize("modality", [None, "el"])
@pytest.mark.parametrize(
    "pixels",
    [
        np.full((96, 96), 128, np.uint8),
        np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8),
        blobs((200, 200)) // 2,
        blobs((200, 330)) // 2,
        printed_page(),
        sheet_of_digits(),
    ],
    ids=["blank", "noise", "square", "oblong", "page", "digits"],
)
def test_an_image_without_pv_is_neither_clean_nor_defective(pixels, modality, models):
    (found,) = inspector(*models).inspect([lone("a.png", png(pixels), modality)])
    (finding,) = found.findings
    assert (finding.label, finding.inactive, finding.masks) == (None, None, ())
    assert finding.notes == (finding.unjudged,)
    assert (found.module.severity.level, found.module.severity.loss) == ("unknown", None)
    assert (found.module.unjudged_files, found.module.needs_review) == (1, True)


def test_an_image_that_the_segmenter_refuses_is_left_out_of_the_fusion():
    model, el = Outliner(modalities=("el", "rgb")), cell(7)
    files = InputFile("glow", png(el), "el"), InputFile("photo", png(0 * el + 90), "rgb")
    (found,) = inspector(model).inspect([ModuleFiles("m", files, aligned=True)])
    glow, photo = found.findings
    assert (glow.label, photo.label, photo.unjudged) == ("crack", None, "The image is blank.")
    assert list(model.captures[-1]) == ["el"]


def test_a_lone_black_cell_ranks_above_a_sound_one():
    black, sound = inspector().inspect([lone("a", png(cell() // 9)), lone("b", png(cell()))])
    assert "almost black" in black.findings[0].unjudged
    assert black.module.severity.priority > sound.module.severity.priority
    assert (sound.module.severity.level, sound.module.needs_review) == ("none", False)


def test_cells_that_a_model_refuses_are_counted_and_the_measurements_stand():
    dead = {(row, column) for row in (2, 3) for column in range(10)}
    (found,) = inspector(Refuser()).inspect([lone("m", png(module(6, 10, dead=dead).pixels))])
    assert (found.module.label, found.module.unjudged_cells) == (None, 20)
    assert (found.module.severity.level, found.module.faults[0].kind) == ("high", "dark_substring")


def test_only_the_worst_cells_get_a_rationale_and_its_box_is_in_the_file():
    drawn = panel((0, 0), (1, 1), (2, 2), (3, 3), radius=9)
    for radius, place in enumerate([(0, 5), (2, 4), (1, 3)], 12):
        cv2.circle(drawn.pixels, drawn.corners[place].mean(0).astype(int).tolist(), radius, 5, -1)
    seen = drawn.seen(tilt=12, roll=5)
    given = ModuleFiles("m", (InputFile("m", png(seen.pixels)),), explain=("r1c1",))
    (found,) = inspector(Classifier()).inspect([given])
    explained = {cell.name: cell.diagnosis for cell in found.findings[0].cells if cell.diagnosis}
    assert set(explained) == {"r2c4", "r3c5", "r1c6", "r1c1"}
    box = np.reshape(explained["r2c4"].evidence_box, (2, 2))
    assert box.mean(0) == pytest.approx(seen.corners[1, 3].mean(0), abs=2)
    assert re.search(
        r"worst cells are r2c4 \(crack, \d+% inactive\), r3c5 .* r1c6", found.module.account
    )


def test_further_labels_of_one_image_are_reported():
    class Several(Classifier):
        def classify(self, pictures):
            return [Classification(label="finger", other_labels=("crack",)) for _ in pictures]

    assert finding_of(png(cell()), Several()).labels == ("crack", "finger")
    (found,) = inspector(Several()).inspect([lone("m", png(panel().pixels))])
    assert "finger in 24, crack in 24" in found.module.account


def test_a_dim_tinted_photo_is_el():
    tinted = np.pad(cell(), 60)[..., None] * np.array([0.9, 0.3, 0.8])
    models = Classifier(), Outliner(modalities=("el", "rgb"))
    assert finding_of(png(tinted.astype(np.uint8)), *models).modality == "el"


def test_a_table_is_temperatures_or_a_curve_by_its_contents():
    degrees = np.full((20, 30), 40.0)
    degrees[5:9, 5:9] = 65
    hot = finding_of(matrix(degrees), Classifier(), name="a.csv")
    assert (hot.modality, hot.thermal.rise_k, hot.label) == ("ir", 25, None)
    curve = finding_of(sweep(isc=8), Classifier(), name="b.csv")
    assert (curve.modality, curve.curve.isc) == ("iv", pytest.approx(8, abs=0.01))


def test_a_segmenter_decides_alone_but_only_casts_doubt_on_a_classifier():
    alone = finding_of(png(cell(6)), Outliner())
    assert (alone.label, alone.decided_by, alone.needs_review) == ("crack", "segmentation", False)
    assert finding_of(png(cell()), Outliner(provenance="simulated")).needs_review

    class Blind(Classifier):
        def classify(self, pictures):
            return super().classify([type(p)(cell(), p.modality) for p in pictures])

    both = finding_of(png(cell(6)), Blind(), Outliner())
    assert (both.label, both.segmentation_label, both.needs_review) == ("clean", "crack", True)


@pytest.mark.parametrize("status", ["ok", "failed"])
def test_registered_images_are_segmented_together_and_others_alone(status):
    el, model = cell(7), Outliner(modalities=("el", "rgb"))
    rgb = cv2.resize(np.pad(el, ((10, 0), (4, 0)), mode="edge"), None, fx=2, fy=2)
    homography = np.array([[0.5, 0, -4.25], [0, 0.5, -10.25], [0, 0, 1]])

    def register(fixed, moving):
        return Registration(status, homography, 0.3, "sift", fixed.shape, moving.shape)

    files = InputFile("photo", png(rgb), "rgb"), InputFile("glow", png(el), "el")
    (found,) = inspector(model, register=register).inspect([ModuleFiles("m", files)])
    together = [["el", "rgb"]] if status == "ok" else [["el"], ["rgb"]]
    assert [list(capture) for capture in model.captures] == together
    assert [(a.file, a.onto, a.status) for a in found.module.alignments] == [
        ("photo", "glow", status)
    ]
    (mask,) = found.findings[0].masks
    assert np.argwhere(mask.rle.decode()).mean(0) == pytest.approx((80.5, 88.5), abs=0.3)


@pytest.mark.parametrize(
    ("spoil", "flaws"),
    [
        (lambda pixels: pixels, ()),
        (lambda pixels: pixels // 2, ()),
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 4), ("blurred",)),
        (lambda pixels: cv2.multiply(pixels, 1.6), ("clipped",)),
        (lambda pixels: pixels // 7, ("underexposed",)),
    ],
)
def test_a_flawed_photograph_needs_review(spoil, flaws):
    found = finding_of(png(spoil(cell(9))), Classifier())
    assert (found.quality, found.needs_review) == (flaws, bool(flaws))


def test_threads_share_an_inspector_and_a_listener_can_stop_it():
    pipeline = inspector(Classifier(), Outliner())
    requests = [[lone(f"{radius}.png", png(cell(radius)))] for radius in range(16)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(pipeline.inspect, requests)) == list(
            map(pipeline.inspect, requests)
        )

    def hang_up(piece):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        pipeline.inspect(requests[5], hang_up)

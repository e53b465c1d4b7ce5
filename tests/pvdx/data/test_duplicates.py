import cv2
import numpy as np
import pytest

from pvdx.data.curation import duplicates
from pvdx.data.curation.duplicates import CopyFinder, Signature
from pvdx.data.curation.groups import connected
from tests.pvdx.data.drawing import cell


def sets_of_copies(images):
    finder = CopyFinder()
    for pixels in images:
        finder.add(Signature.of(pixels))
    return connected(len(images), list(finder.pairs()))


def resaved(pixels, suffix=".jpg", quality=75):
    setting = cv2.IMWRITE_JPEG_QUALITY if suffix == ".jpg" else cv2.IMWRITE_WEBP_QUALITY
    return cv2.imdecode(cv2.imencode(suffix, pixels, [setting, quality])[1], cv2.IMREAD_GRAYSCALE)


def test_copies_are_found_among_cells_that_all_look_alike():
    cells = [cell(n, (192, 192)) for n in range(100)]
    copies = [
        cells[0],
        cells[1][::-1],
        np.rot90(cells[2]),
        resaved(cells[3]),
        resaved(cells[4][:, ::-1], quality=60),
        resaved(cells[5].T, ".webp", 90),
        resaved(cv2.resize(cells[6], (128, 128), interpolation=cv2.INTER_AREA), quality=90),
    ]
    assert sets_of_copies(cells + copies) == [[n, 100 + n] for n in range(len(copies))]


@pytest.mark.parametrize(("count", "noise"), [(5, 4), (60, 4), (60, 1)])
def test_cells_that_differ_only_in_sensor_noise_stay_apart(count, noise):
    rng = np.random.default_rng(0)
    images = [(cell(0) + rng.normal(0, noise, (96, 96))).astype(np.uint8) for _ in range(count)]
    assert sets_of_copies(images) == []


def test_more_copies_than_neighbours_are_still_one_set():
    poses = [np.rot90(pixels, turns) for pixels in (cell(0), cell(0).T) for turns in range(4)]
    images = poses * 4 + [resaved(pose, quality=90) for pose in poses[:3]]
    assert sets_of_copies([*images, cell(1)]) == [list(range(len(images)))]


def test_comparisons_grow_with_the_images_and_not_with_their_pairs(monkeypatch):
    compared = []

    def counting(ours, theirs, differences=duplicates._differences):
        compared.append(len(theirs))
        return differences(ours, theirs)

    monkeypatch.setattr(duplicates, "_differences", counting)
    assert sets_of_copies([cell(n) for n in range(500)]) == []
    assert 0 < sum(compared) <= 500 * 13

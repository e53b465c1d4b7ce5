import numpy as np
import pytest

from seg.framing import Framing, stitch
from seg.patches import Patch
from tests.seg.test_patches import line

FRAMING = Framing(source_side=128, side=64, tile=64)


def test_training_images_set_the_scale():
    assert Framing.fit([(300, 200)] * 3, 2048, 800) == Framing(source_side=300, side=300, tile=300)
    assert Framing.fit([(3000, 4000)], 2048, 800) == Framing(source_side=4000, side=2048, tile=800)
    assert Framing.fit([(40, 24)], 2048, 800) == Framing(source_side=40, side=64, tile=64)


def test_a_large_scene_is_also_seen_at_the_scale_of_training_but_a_large_cell_is_not():
    assert FRAMING.views((128, 64), "scene") == [(64, 32)]
    assert FRAMING.views((1000, 500), "scene") == [(64, 32), (500, 250)]
    assert FRAMING.views((1000, 500), "cell") == [(64, 32)]


@pytest.mark.parametrize("size", [(1, 1), (64, 64), (65, 30), (200, 333)])
def test_tiles_cover_the_image_and_stay_inside_it(size):
    seen = np.zeros(size, bool)
    for left, top, right, bottom in FRAMING.tiles(size):
        assert (bottom - top, right - left) == (min(64, size[0]), min(64, size[1]))
        seen[top:bottom, left:right] = True
    assert seen.all()


def test_pieces_join_across_seams_and_crossing_cracks_stay_apart():
    cracks = [line((5, 10), (190, 180), 2, 200), line((10, 190), (180, 20), 2, 200)]
    wholes = [Patch.cropped(0, 1, 0, 0, crack, (1.0,)) for crack in cracks]
    tiles = [
        (tile, [p for w in wholes if (p := Patch.cropped(0, 1, *tile[:2], w.within(tile), (1.0,)))])
        for tile in FRAMING.tiles((200, 200))
    ]
    stitched = [patch.pasted((200, 200)).tobytes() for patch in stitch(tiles)]
    assert sorted(stitched) == sorted(crack.tobytes() for crack in cracks)

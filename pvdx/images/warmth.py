"""Undoing a thermal camera's colour palette, whichever it is. The result has no unit."""

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.images.reader import Image

_GREY_BELOW, _VIVID_ABOVE = 4, 24
"""Chroma, in 8-bit levels."""
_SAMPLES = 6000


def warmth_of(image: Image) -> NDArray[np.float32] | None:
    """Degrees, or else a palette's shades. None for a colour photo."""
    if image.temperatures is None:
        return palette_warmth(image.pixels)
    known = np.isfinite(image.temperatures)
    if known.all():
        return image.temperatures
    return np.where(known, image.temperatures, image.temperatures[known].min()).astype(np.float32)


def palette_warmth(pixels: Pixels) -> NDArray[np.float32] | None:
    """Higher is warmer, up to about 255. None for a photo, whose colours lie on no one curve."""
    if pixels.ndim == 2:
        return pixels.astype(np.float32)
    neutral = np.array([0, 128, 128], np.float32)
    colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb).astype(np.float32) - neutral
    samples = _plain_samples(colours)
    chroma = np.linalg.norm(samples[:, 1:], axis=1)
    if np.percentile(chroma, 75) < _GREY_BELOW:
        # Some grey palettes paint the hottest parts red, which is dark.
        return colours[..., 0] + 2 * np.maximum(colours[..., 1] - 8, 0)
    if np.percentile(chroma, 75) < _VIVID_ABOVE:
        return None
    by_brightness = samples[np.argsort(samples[:, 0], kind="stable"), 1:]
    scatter = np.linalg.norm(by_brightness[1:] - by_brightness[:-1], axis=1)
    if np.percentile(scatter, 90) < 0.4 * np.percentile(chroma, 75):
        return colours[..., 0].copy()  # As in iron, brightness alone gives the order.
    from scipy.spatial import KDTree  # Slow to import, and few palettes come this far.

    curve = _curve(samples)
    tree = KDTree(curve)
    if np.percentile(tree.query(samples)[0], 80) > 0.2 * np.percentile(chroma, 75):
        return None
    # Few colours occur, so each is looked up once.
    codes = (pixels >> 2).astype(np.int32) @ np.array([4096, 64, 1], np.int32)
    present = np.flatnonzero(np.bincount(codes.ravel()))
    rgb = (np.stack([present // 4096, present // 64 % 64, present % 64], -1) * 4 + 2).astype(
        np.uint8
    )
    table = np.zeros(64**3, np.float32)
    table[present] = tree.query(cv2.cvtColor(rgb[None], cv2.COLOR_RGB2YCrCb)[0] - (0, 128, 128))[1]
    return cv2.medianBlur(table[codes], 3)


def _plain_samples(colours: NDArray[np.float32]) -> NDArray[np.float32]:
    """Colours from the smoother half of the picture, since JPEG smears them at edges."""
    step = max(1, int(np.sqrt(colours[..., 0].size / (2 * _SAMPLES))))
    busy = cv2.morphologyEx(colours[..., 0], cv2.MORPH_GRADIENT, np.ones((3, 3)))[::step, ::step]
    return colours[::step, ::step][busy <= np.percentile(busy, 70)]


def _curve(samples: NDArray[np.float32]) -> NDArray[np.float64]:
    """256 colours along the palette, from cold to hot: the longest path through the samples."""
    from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
    from scipy.spatial.distance import cdist

    stored = np.clip(np.add(samples, (0, 128, 128)), 0, 255).astype(np.uint8)
    reduced = PIL.Image.fromarray(stored[None]).quantize(
        28, PIL.Image.Quantize.MAXCOVERAGE, kmeans=4
    )
    used = np.unique(np.asarray(reduced))
    nodes = np.reshape(reduced.getpalette() or [], (-1, 3))[used] - (0, 128, 128)
    tree = minimum_spanning_tree(cdist(nodes, nodes))
    distances, previous = shortest_path(tree, directed=False, return_predecessors=True)
    start, end = np.unravel_index(distances.argmax(), distances.shape)
    path = [end]
    while path[-1] != start:
        path.append(previous[start, path[-1]])
    along = distances[end, path]
    curve = np.column_stack(
        [np.interp(np.linspace(0, along[-1], 256), along, channel) for channel in nodes[path].T]
    )
    # Every palette ends brighter or redder than it begins.
    return curve if (curve[-1] - curve[0]) @ (1, 1, -1) > 0 else curve[::-1]

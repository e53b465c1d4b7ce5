"""Pictures that show no PV, drawn to teach a model what to refuse (outlier exposure).

Overlapping shapes of every size have the statistics of a photograph: the "dead leaves" model.
"""

import string

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pvdx.domain import Modality, Picture

_SIDE = 192
_COLOUR_CHANCE: dict[Modality, float] = {"el": 0, "ir": 0.4, "rgb": 0.9}

Canvas = NDArray[np.uint8]


def not_pv(size: tuple[int, int], modality: Modality, rng: Generator) -> Picture:
    """`size` is the height and the width."""
    darkest, lightest = rng.uniform(0, 128) * rng.random(), 255 - rng.uniform(0, 128) * rng.random()
    tint = 60 * rng.random()
    shades = rng.uniform(darkest, lightest, (400, 1)) + rng.normal(0, tint, (400, 3))
    colours = shades.clip(0, 255).tolist()
    canvas = np.full((_SIDE, _SIDE, 3), colours.pop(), np.uint8)
    draw = (_shapes, _clouds, _writing, _tiles)[rng.choice(4, p=(0.45, 0.35, 0.1, 0.1))]
    draw(canvas, colours, rng)

    scene = cv2.GaussianBlur(canvas, (0, 0), 0.3 + 3 * rng.random() ** 4).astype(np.float32)
    for grains in (2, 6, 24, _SIDE):
        strength = rng.exponential(2 if draw is _clouds else 8)
        noise = rng.standard_normal((grains, grains), np.float32) * strength
        scene += cv2.resize(noise, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)[..., None]
    pixels = cv2.resize(scene, size[::-1], interpolation=cv2.INTER_AREA).clip(0, 255)
    is_coloured = rng.random() < _COLOUR_CHANCE[modality]
    return Picture((pixels if is_coloured else pixels[..., 0]).astype(np.uint8), modality)


def _shapes(canvas: Canvas, colours: list[list[float]], rng: Generator) -> None:
    count = int(np.exp(rng.uniform(2, np.log(len(colours)))))
    sizes = np.sort(0.6 * _SIDE * np.exp(-rng.uniform(0, rng.uniform(2, 4.5), count)))[::-1]
    for size, colour in zip(sizes, colours, strict=False):
        centre = rng.uniform(0, _SIDE, 2)
        if rng.random() < 0.5:
            outline = tuple(centre), (size, size * rng.uniform(0.1, 1)), rng.uniform(0, 180)
            cv2.ellipse(canvas, outline, colour, cv2.FILLED)
        else:
            corners = centre + rng.normal(0, size / 2, (rng.integers(3, 6), 2))
            cv2.fillPoly(canvas, [corners.astype(np.int32)], colour)


def _clouds(canvas: Canvas, colours: list[list[float]], rng: Generator) -> None:
    """Skies, fog and scenes out of focus: smooth blends, which are often drawn out one way."""
    rows, columns = np.exp(rng.uniform(np.log(2), np.log(12), 2)).astype(int)
    knots = np.array(colours[: rows * columns], np.float32).reshape(rows, columns, 3)
    blend = cv2.resize(knots, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC).clip(0, 255)
    tilt = cv2.getRotationMatrix2D((_SIDE / 2, _SIDE / 2), rng.normal(0, 20), 1)
    blend = cv2.warpAffine(blend, tilt, (_SIDE, _SIDE), borderMode=cv2.BORDER_REFLECT)
    canvas[:] = 255 * (blend / 255) ** rng.uniform(1, 2.5)


def _writing(canvas: Canvas, colours: list[list[float]], rng: Generator) -> None:
    height, margin = int(np.exp(rng.uniform(1.6, 3.7))), int(rng.integers(_SIDE // 4))
    ink = (0, 0, 0) if canvas.mean() > 128 else (255, 255, 255)
    for row in range(margin + height, _SIDE - margin, height):
        words = "".join(rng.choice([*string.ascii_letters, *" " * 10], rng.integers(30, 80)))
        cv2.putText(canvas, words, (margin, row), 0, height / 35, ink, 1, cv2.LINE_AA)


def _tiles(canvas: Canvas, colours: list[list[float]], rng: Generator) -> None:
    """Bricks or chequers. Unlike cells, neighbouring rows do not line up, or they alternate."""
    height = int(rng.integers(10, 48))
    is_wall = rng.random() < 0.6
    width, gap = (int(height * rng.uniform(1.5, 3.5)), 2) if is_wall else (height, 0)
    for row, top in enumerate(range(0, _SIDE, height)):
        step = width if is_wall else 2 * width
        for left in range(-(row % 2) * step // 2, _SIDE, step):
            cv2.rectangle(canvas, (left, top, width - gap, height - gap), colours[0], cv2.FILLED)

"""Images and folders for the curation tests."""

import json

import cv2
import numpy as np


def cell(seed, size=(96, 96)):
    """Cells that differ only in their faint grain, as those of one production line do."""
    rng = np.random.default_rng(seed)
    grain = cv2.resize(rng.normal(0, 3, (12, 12)), size[::-1]) + rng.normal(0, 3, size)
    pixels = (170 + grain).astype(np.uint8)
    pixels[[size[0] // 3, 2 * size[0] // 3]] = 60
    return pixels


def put(file, content, *options):
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = cv2.imencode(file.suffix.lower(), content, options)[1].tobytes()
    elif not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    file.write_bytes(content)
    return file


def class_folders(root, numbers=range(40)):
    for n in numbers:
        put(root / ("good", "Crack")[n % 2] / f"{n}.png", cell(n))
    return root

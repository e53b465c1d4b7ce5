"""The six views of an image: the whole, the centre and the four corners."""

from pvdx.domain import Picture

VIEWS = 6

# How far each crop sits from the left and from the top, as a share of the room it has.
_ANCHORS = ((0.5, 0.5), (0, 0), (1, 1), (1, 0), (0, 1))


def view_box(height: int, width: int, index: int, crop: float) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of view `index`, where 0 is the whole image."""
    if index == 0:
        return 0, 0, width, height
    across, down = _ANCHORS[index - 1]
    crop_width, crop_height = max(1, round(width * crop)), max(1, round(height * crop))
    left, top = int((width - crop_width) * across), int((height - crop_height) * down)
    return left, top, left + crop_width, top + crop_height


def view(picture: Picture, index: int, crop: float) -> Picture:
    height, width = picture.pixels.shape[:2]
    left, top, right, bottom = view_box(height, width, index, crop)
    return Picture(picture.pixels[top:bottom, left:right], picture.modality)

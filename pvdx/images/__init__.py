"""Reading image files, and preparing their pixels for models."""

from pvdx.images.reader import Image, decode_image, read_image

__all__ = ["Image", "decode_image", "read_image"]

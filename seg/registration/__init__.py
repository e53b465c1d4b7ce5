"""Aligning two images of one object, within a modality or across RGB, thermal and EL."""

from seg.registration.align import register
from seg.registration.result import Registration

__all__ = ["Registration", "register"]

"""The screen: a small CNN that passes plainly clean images, and the non-reasoning baseline."""

from revl.screen.model import Screen

__all__ = ["Screen"]

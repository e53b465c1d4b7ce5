"""REVL-PV, the reasoning model, and the screen that goes before it."""

from revl.vote import vote

__all__ = ["vote"]

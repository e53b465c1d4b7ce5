"""Defects drawn on real or procedural cells, with masks, in EL, thermal and visible light."""

from pvdx.simulate.simulation import Simulation, clean_cells, samples, taxonomy

__all__ = ["Simulation", "clean_cells", "samples", "taxonomy"]

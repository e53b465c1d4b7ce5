"""Finding a module in an EL or thermal image, and its cells."""

from pvdx.field.cells.find import find_cells, parse_grid
from pvdx.field.cells.grid import Cell, Grid, Quad

__all__ = ["Cell", "Grid", "Quad", "find_cells", "parse_grid"]

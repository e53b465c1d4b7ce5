"""Tracers' CSV files."""

import io

import numpy as np

from pvdx.field.iv.curve import Curve


def read_curve(data: bytes, name: str) -> Curve:
    table = np.loadtxt(io.BytesIO(data), delimiter=",", skiprows=1)
    order = np.argsort(table[:, 0])
    return Curve(table[order, 0], table[order, 1])

"""Tracers' CSV files, with their header blocks, units and sign conventions."""

from collections import Counter
from itertools import product
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from pvdx.errors import PvdxError
from pvdx.field.iv import columns
from pvdx.field.iv.columns import Quantity
from pvdx.field.iv.curve import Curve, despiked
from pvdx.tables import Row, Table, read_table

MAX_BYTES = 20_000_000
MIN_POINTS = 5
_MAX_BLOCK_ROWS = 400
_MAX_AMPERES = 200
_MAX_MAGNITUDE = 1e9
_ADVICE = "Name the columns `Voltage (V)` and `Current (A)`, with one sweep below them."

Values = NDArray[np.float64]


def read_curve(data: bytes, name: str) -> Curve:
    if len(data) > MAX_BYTES:
        raise PvdxError(f"{name} is larger than the limit of {MAX_BYTES:,} bytes for a curve.")
    table, notes = read_table(data, name, columns.is_header), list[str]()
    places = _named_columns(table, notes) if table.header else _unnamed_columns(table)
    pairs, used = _sweep(table, places, notes)
    above, below = table.rows[: used[0]], table.rows[used[-1] + 1 :]
    middle = table.rows[used[len(used) // 2]]

    scales = [
        _scale(table, quantity, place, above, middle)
        for quantity, place in zip(get_args(Quantity), places, strict=True)
    ]
    voltage, current = pairs.T
    if not table.header:
        if _are_swapped(voltage, current):
            voltage, current, places = current, voltage, places[::-1]
        notes.append(
            f"The file names no columns: column {places[0] + 1} was read as voltage and "
            f"{places[1] + 1} as current."
        )
    if scales[1] is None and np.median(np.abs(current)) > _MAX_AMPERES:
        scales[1] = 1e-3
        notes.append(f"The current has no unit and is above {_MAX_AMPERES}, so it was read as mA.")
    voltage, current = _generating(voltage * (scales[0] or 1), current * (scales[1] or 1), name)

    if table.header and columns.is_derived(table.header[places[1]]):
        notes.append("The file's curve is already corrected, so its conditions were not read.")
        return Curve(voltage, current, notes=tuple(notes))
    block = [*table.preamble, *above[:_MAX_BLOCK_ROWS], *below[:_MAX_BLOCK_ROWS]]
    per_point = [table.header, max(middle, table.rows[used[0]], key=len)]
    return Curve(voltage, current, *columns.conditions(table, block + per_point), tuple(notes))


def _named_columns(table: Table, notes: list[str]) -> tuple[int, int]:
    voltages = columns.columns_of("voltage", table.header)
    currents = columns.columns_of("current", table.header)
    names = table.header[voltages[0]], table.header[currents[0]]
    if {"density", "cm"} & set(columns.words(names[1]).split()):
        raise PvdxError(f"{table.name}: {names[1]!r} is a density. Multiply it by the cell's area.")
    if len(voltages) > 1 or len(currents) > 1:
        notes.append(f"Of several columns, {names[0]!r} and {names[1]!r} were read.")
    return voltages[0], currents[0]


def _unnamed_columns(table: Table) -> tuple[int, int]:
    """The first two columns of numbers, after one that only counts the rows."""
    kinds = [
        tuple(place for place, cell in enumerate(row[:12]) if table.number(cell) is not None)
        for row in table.rows[: 2 * _MAX_BLOCK_ROWS]
    ]
    common = Counter(kind for kind in kinds if len(kind) > 1).most_common(1)
    if not common or max(map(len, table.rows)) > 12:
        raise PvdxError(f"{table.name} has no columns of voltage and current. {_ADVICE}")
    places = common[0][0]
    rows = [row for row, kind in zip(table.rows, kinds, strict=False) if kind == places]
    first = np.array([table.number(row[places[0]]) for row in rows])
    counts_rows = len(places) > 2 and (np.diff(first) == 1).all()
    # Volts can rise in ones as well; then the third column is their product with the second.
    volts, amperes, *rest = (table.number(rows[len(rows) // 2][at]) or 0 for at in places)
    if counts_rows and not np.isclose(volts * amperes, rest[0], rtol=0.02):
        return places[1], places[2]
    return places[0], places[1]


def _sweep(table: Table, places: tuple[int, int], notes: list[str]) -> tuple[Values, list[int]]:
    """The first sweep's pairs of numbers, and the rows that they come from."""
    pairs, used = [], []
    for index, row in enumerate(table.rows):
        cells = [columns.split_unit(table, row[at]) for at in places if at < len(row)]
        pair = [number for number, unit in cells if number is not None and len(unit) <= 2]
        if len(pair) == 2 and max(map(abs, pair)) < _MAX_MAGNITUDE:
            pairs.append(pair)
            used.append(index)
        elif row == table.header and len(used) >= MIN_POINTS:
            notes.append(f"Another header at line {table.lines[index]} ends what was read.")
            break
        elif row == table.header:
            pairs, used = [], []
    # Tracers pad a short sweep with zeros.
    values = np.array([pair for pair in pairs if any(pair)])
    if len(values) < MIN_POINTS:
        raise PvdxError(
            f"{table.name} has {len(values)} points of voltage and current, and a curve needs "
            f"{MIN_POINTS}. {_ADVICE}"
        )
    if gaps := sorted(set(range(used[0], used[-1])) - set(used)):
        notes.append(
            f"Rows without both numbers were left out: {len(gaps)}, from line "
            f"{table.lines[gaps[0]]}."
        )
    return values, used


def _scale(
    table: Table, quantity: Quantity, place: int, above: tuple[Row, ...], row: Row
) -> float | None:
    """From the first unit found: on a value, below the name, in it, or in the header block."""
    stated = [
        columns.split_unit(table, row[place])[1],
        *(units[place] for units in above[-1:] if table.header and place < len(units)),
        *table.header[place : place + 1],
        *(text for line in table.preamble if "unit" in (text := " ".join(line)).lower()),
    ]
    return next(filter(None, (columns.unit_scale(quantity, text) for text in stated)), None)


def _are_swapped(first: Values, second: Values) -> bool:
    """No diode keeps 98% of its Voc at half its Isc, while most modules keep their current."""

    def kept(values: Values, along: Values) -> float:
        order = np.argsort(along)
        return np.interp(along.max() / 2, along[order], values[order]) / max(values.max(), 1e-9)

    first, second = np.abs(first), np.abs(second)
    return kept(first, second) > max(0.98, kept(second, first))


def _generating(voltage: Values, current: Values, name: str) -> tuple[Values, Values]:
    """In order of voltage, with the signs that make delivered power positive."""
    options = []
    for volts, amperes in product((voltage, -voltage), (current, -current)):
        order = np.lexsort((-amperes, volts))
        volts, amperes = volts[order], amperes[order]
        first, *_, last = map(np.median, np.array_split(amperes, MIN_POINTS))
        if last <= first + 0.05 * abs(first):
            options.append((int(((volts > 0) & (amperes > 0)).sum()), volts, amperes))
    delivering, volts, amperes = max(options, key=lambda option: option[0])
    if delivering < MIN_POINTS - 2 or volts[0] == volts[-1]:
        raise PvdxError(f"{name} is not the I-V curve of a lit module: it delivers no power.")
    # One sweep falls steadily. Several, sorted into each other, go up and down.
    rises = np.diff(amperes).clip(0)
    scatter = max(np.percentile(rises, 75), np.median(np.abs(amperes - despiked(amperes))))
    if scatter > 0.08 * np.percentile(np.abs(amperes), 95):
        raise PvdxError(f"{name} is not one I-V curve: its current goes up and down. {_ADVICE}")
    return volts, amperes

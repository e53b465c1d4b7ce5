"""Search spaces as YAML: a recipe's keys, with a range or a choice in the place of a value."""

import math
from pathlib import Path
from typing import Any

from ray import tune

from pvdx.errors import PvdxError
from pvdx.schema import read_yaml
from pvdx.storage import Location

BUILT_IN = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.yaml"))}
MAX_ENTRIES, MAX_DEPTH = 2000, 12

_RANGES = {
    "uniform": tune.uniform,
    "log": tune.loguniform,
    "integer": lambda low, high: tune.randint(int(low), int(high) + 1),
}


def read_space(name: str) -> dict[str, Any]:
    """What a built-in space or a YAML file says."""
    if not (file := Location.of(BUILT_IN.get(name, name))).is_file():
        raise PvdxError(f"No space {name!r}. Give a YAML file or one of: {', '.join(BUILT_IN)}.")
    return read_yaml(file)


def with_domains(written: dict[str, Any], source: str) -> dict[str, Any]:
    """`written`, with Tune's domains in the place of its ranges and choices."""
    entries = 0

    def convert(node: Any, path: tuple[object, ...]) -> Any:
        nonlocal entries
        entries += 1
        if entries > MAX_ENTRIES or len(path) > MAX_DEPTH:
            raise PvdxError(f"{source} has over {MAX_ENTRIES} entries or {MAX_DEPTH} levels.")
        if isinstance(node, list):
            return [convert(child, (*path, n)) for n, child in enumerate(node)]
        if not isinstance(node, dict):
            return node
        if not path or not node.keys() & {*_RANGES, "choice"}:
            return {key: convert(child, (*path, key)) for key, child in node.items()}
        where = f"{source}: {'.'.join(map(str, path))}"
        (kind, values), *others = node.items()
        if others or not isinstance(values, list) or not values:
            raise PvdxError(f"{where} must be one list, as in `{{log: [0.001, 0.1]}}`.")
        return (
            tune.choice(convert(values, path)) if kind == "choice" else _range(kind, values, where)
        )

    return dict(convert(written, ()))


def _range(kind: str, bounds: list[Any], where: str) -> Any:
    try:
        low, high = map(float, bounds)  # YAML reads 1e-3 as text
    except (TypeError, ValueError, OverflowError):
        raise PvdxError(f"{where}: {kind} takes two numbers, the lowest and highest.") from None
    if not 0 < high - low < math.inf:
        raise PvdxError(f"{where}: the lowest must come first, and both must be finite.")
    if kind == "log" and low <= 0:
        raise PvdxError(f"{where}: a log range must lie above 0.")
    if kind == "integer" and not (low.is_integer() and high.is_integer()):
        raise PvdxError(f"{where}: an integer range takes whole numbers.")
    return _RANGES[kind](low, high)

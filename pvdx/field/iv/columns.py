"""What a tracer's column names and header block mean."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Literal

from pvdx.tables import Row, Table

Quantity = Literal["voltage", "current"]

_NAMES: dict[Quantity, re.Pattern[str]] = {
    "voltage": re.compile(r"volt|spannung|\btensi?on|\btensao|[电電][压圧壓]"),
    "current": re.compile(r"curr|\b(milli)?amp(s|eres?)?\b|strom|courant|corri?ente|[电電]流"),
}
_SUFFIX = r"(meas|raw|pv|mod|module|cell|dc|out|corr|stc|opc)?\b"
_SYMBOLS: dict[Quantity, re.Pattern[str]] = {
    "voltage": re.compile(rf"((raw|meas|measured|pv|module) )?(m?v|u){_SUFFIX}"),
    "current": re.compile(rf"((raw|meas|measured|pv|module) )?(i{_SUFFIX}|m?a$)"),
}
_NOT_A_SWEEP = re.compile(r"\b(oc|sc|mpp?|max|maximum|open|short|range|limit|coeff\w*|units?)\b")
_SECOND_CHOICE = re.compile(r"stc|corr\b|corrected|translated|\bref|\bset|nominal|model")
_UNITS: dict[Quantity, dict[str, float]] = {
    "voltage": {r"mv|millivolts?": 1e-3, r"kv": 1e3, r"v|volts?": 1},
    "current": {r"ma|mamps?|milliamp\w*": 1e-3, r"[uμ]a|microamp\w*": 1e-6, r"a|amp(s|eres?)?": 1},
}

_IRRADIANCE = re.compile(r"irr|strahlung|eclairement|insolation|\bg?poa\b|^[ge](eff)?( k?w m)?$")
_TEMPERATURE = re.compile(
    r"temp(?!s\b|o\b|late)|^t ?(mod|module|cell|pv|m|(deg ?)?[cfk])( (deg ?)?[cfk])?$"
)
_NOT_MEASURED = re.compile(r"coef|koef|amb|\bair\b|umgebung|stc|noct|\bref|nominal|target|correct")
_LEADING_NUMBER = re.compile(r"(?P<number>[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?)\s*(?P<unit>.*)")


def words(text: str) -> str:
    """Lower-case letters without accents, with one space for whatever stands between them."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W\d_]+", plain.casefold()))


def columns_of(quantity: Quantity, header: Row) -> list[int]:
    """The columns that hold `quantity`, measured ones before corrected ones."""
    names = [words(cell) for cell in header]
    found = [
        index
        for index, name in enumerate(names)
        if (_NAMES[quantity].search(name) or _SYMBOLS[quantity].match(name))
        and not _NOT_A_SWEEP.search(name)
    ]
    return sorted(found, key=lambda index: is_derived(header[index]))


def is_derived(name: str) -> bool:
    return bool(_SECOND_CHOICE.search(words(name)))


def is_header(row: Row) -> bool:
    if any(re.search(r"^[-+]?\d|[:=]\s*[-+]?\d", cell) for cell in row):
        return False
    voltages, currents = columns_of("voltage", row), columns_of("current", row)
    return bool(voltages and currents) and voltages[0] != currents[0]


def unit_scale(quantity: Quantity, text: str) -> float | None:
    """The factor to volts or amperes, if `text` names a unit."""
    # `CurrentmA` and `ImA` hold a unit too.
    spaced = words(re.sub(r"(?<=\w)(m[AV])\b", r" \1", text))
    for pattern, scale in _UNITS[quantity].items():
        if re.search(rf"\b({pattern})\b", spaced):
            return scale
    return None


def split_unit(table: Table, cell: str) -> tuple[float | None, str]:
    """The number and the unit of a cell such as `8,2 mA`."""
    if (number := table.number(cell)) is not None:
        return number, ""
    match = _LEADING_NUMBER.fullmatch(cell)
    return (table.number(match["number"]), match["unit"]) if match else (None, "")


def conditions(table: Table, block: Sequence[Row]) -> tuple[float | None, float | None]:
    """Irradiance in W/m² and module temperature in °C, from a header block or from columns."""
    irradiances, temperatures = [], []
    for key, value, unit in _settings(table, block):
        name, units = words(key), words(f"{key} {unit}").split()
        if _NOT_MEASURED.search(name):
            continue
        if _TEMPERATURE.search(name):
            if {"f", "degf", "fahrenheit"} & set(units):
                value = (value - 32) / 1.8
            elif {"k", "kelvin"} & set(units):
                value -= 273.15
            if -60 <= value <= 120:
                temperatures.append((not re.search("mod|cell|zell|panel", name), value))
        elif _IRRADIANCE.search(name):
            value *= 1000 if {"kw", "sun", "suns"} & set(units) else 10 if "cm" in units else 1
            if 0 < value <= 2000:
                irradiances.append(value)
    of_module = min(temperatures, key=lambda found: found[0])[1] if temperatures else None
    return next(iter(irradiances), None), of_module


def _settings(table: Table, block: Sequence[Row]) -> Iterator[tuple[str, float, str]]:
    """Key, value and unit, whether the value follows its key or stands below it."""
    for row, below in zip(block, [*block[1:], ()], strict=False):
        pattern = r"[:=]|(?<=\D)\s+(?=-?\d[\d.,]*\s*(?:°|deg|[CFK]$|k?W/))"
        fields = [part.strip() for cell in row for part in re.split(pattern, cell) if part.strip()]
        # The block need not use the sweep's decimal mark, and holds no thousands but irradiance.
        values = [split_unit(table, re.sub(r"(?<=\d),(?=\d\d?\b)", ".", f)) for f in fields]
        if any(number is not None for number, _ in values):
            for at, (number, unit) in enumerate(values[1:]):
                if number is not None and values[at][0] is None:
                    after = fields[at + 2 : at + 3]
                    yield fields[at], number, unit or next((f for f in after if len(f) < 7), "")
        else:
            for key, cell in zip(row, below, strict=False):
                number, unit = split_unit(table, cell)
                if number is not None:
                    yield key, number, unit

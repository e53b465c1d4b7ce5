"""The type, tables and drawings that the PDF is built from."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path

from reportlab import rl_config
from reportlab.graphics.shapes import Circle, Drawing, Line, PolyLine, Rect, String
from reportlab.lib.colors import HexColor, white
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, Image, Paragraph, Table

from pvdx.field.severity import Level
from pvdx.report.contents import LEVEL_COLOURS
from pvdx.report.drawings import CellMap, Plot

MARGIN = 44
WIDTH = A4[0] - 2 * MARGIN
FONT, _BOLD = "DejaVuSans", "DejaVuSans-Bold"
MUTED = HexColor("#5d6b7c")
_INK, _RULE, _ACCENT, _NAVY = map(HexColor, ("#17202b", "#dde3ea", "#0b62c4", "#132c4d"))
# A table row cannot be split over pages, so no text may fill one.
_LONGEST_TEXT = 600

# PDF's built-in fonts end at Latin-1. Matplotlib ships one with far more, and is slow to import.
_matplotlib = find_spec("matplotlib")
assert _matplotlib is not None
for _font in (FONT, _BOLD):
    _file = Path(str(_matplotlib.origin)).parent / f"mpl-data/fonts/ttf/{_font}.ttf"
    pdfmetrics.registerFont(TTFont(_font, _file))
pdfmetrics.registerFontFamily(FONT, normal=FONT, bold=_BOLD)
rl_config.useA85 = False  # It is pure Python, and makes each picture a quarter larger.

_FLUSH = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (-1, -1), 0)]
_BODY = ParagraphStyle("body", fontName=FONT, fontSize=8, leading=11.5, textColor=_INK)
_STYLES = {
    "body": _BODY,
    "muted": _BODY.clone("muted", fontSize=7, leading=10, textColor=MUTED),
    "note": _BODY.clone("note", fontSize=7.5, textColor=HexColor("#7a5200")),
    "h1": _BODY.clone("h1", fontName=_BOLD, fontSize=12, leading=16, spaceBefore=16, spaceAfter=5),
    "h2": _BODY.clone("h2", fontName=_BOLD, spaceBefore=7, spaceAfter=2),
    "title": _BODY.clone("title", fontName=_BOLD, fontSize=20, leading=27, textColor=white),
    "cover": _BODY.clone("cover", fontSize=9.5, leading=15, textColor=HexColor("#dbe6f3")),
}


def text(words: str, style: str = "body", lead: str = "") -> Paragraph:
    """Plain text, after a `lead` in bold."""
    words, lead = (w if len(w) <= _LONGEST_TEXT else w[:_LONGEST_TEXT] + "…" for w in (words, lead))
    return Paragraph(f"<b>{escape(lead)}</b>" * bool(lead) + escape(words), _STYLES[style])


def level(name: Level) -> Paragraph:
    return Paragraph(_keyed(name, LEVEL_COLOURS[name]), _BODY)


def legend(cells: CellMap) -> Paragraph:
    keys = " &nbsp; ".join(_keyed(label, colour) for label, colour in cells.legend.items())
    return Paragraph(f"{keys} &nbsp; {cells.figures}", _STYLES["muted"])


def cover(date: str, title: str, headline: str, details: Mapping[str, str]) -> Table:
    lines = [text(f"Photovoltaic inspection · {date}", "cover"), text(title, "title")]
    lines.append(text(headline, "cover"))
    lines += [text(value, "cover", lead=f"{name}: ") for name, value in details.items()]
    padding = [
        (f"{side}PADDING", (0, 0), (0, 0), 18) for side in ("LEFT", "RIGHT", "TOP", "BOTTOM")
    ]
    return Table([[lines]], [WIDTH], style=[("BACKGROUND", (0, 0), (0, 0), _NAVY), *padding])


def heading(name: str, severity: Level, needs_review: bool) -> Table:
    row = [text("", lead=name), text("needs review" * needs_review, "note"), level(severity)]
    style = [
        ("BACKGROUND", (0, 0), (-1, 0), HexColor("#eef1f5")),
        ("LINEBEFORE", (0, 0), (0, 0), 3, HexColor(LEVEL_COLOURS[severity])),
    ]
    return Table([row], [WIDTH - 140, 74, 66], style=style, spaceBefore=16, spaceAfter=3)


def table(
    header: Sequence[str], rows: Sequence[Sequence[str | Flowable]], widths: Sequence[float]
) -> Table:
    cells = [list(map(_wrapped, row, widths)) for row in rows]
    style = [
        ("LINEBELOW", (0, 0), (-1, -1), 0.4, _RULE),
        ("FONT", (0, 0), (-1, -1), FONT, _BODY.fontSize, _BODY.leading),
        *_FLUSH,
    ]
    top = [text(title, "muted") for title in header]
    return Table([top, *cells], widths, style=style, repeatRows=1, hAlign="LEFT")


def beside(columns: Sequence[Flowable | Sequence[Flowable]], widths: Sequence[float]) -> Table:
    return Table([columns], widths, style=_FLUSH)


def picture(uri: str, width: float, height: float) -> Image:
    jpeg = io.BytesIO(base64.b64decode(uri.partition(",")[2]))
    return Image(jpeg, width, height, kind="bound")


def tiles(cells: CellMap) -> Drawing:
    height = min(26, 200 / cells.rows, (WIDTH / 2 - 20) / cells.columns / cells.aspect)
    width = height * cells.aspect
    drawing = Drawing(12 + width * cells.columns, 13 + height * cells.rows)
    for column in range(cells.columns):
        drawing.add(_label(12 + width * (column + 0.5), drawing.height - 7, str(column + 1), 5.5))
    for tile in cells.tiles:
        x, y = 12 + width * tile.cell.column, 4 + height * (cells.rows - 1 - tile.cell.row)
        fill = HexColor(tile.colour)
        drawing.add(Rect(x, y, width, height, fillColor=fill, strokeColor=white, strokeWidth=1))
        drawing.add(_label(x + width / 2, y + height / 2 - 2, tile.figure, 5.5, _INK))
        if not tile.cell.column:
            drawing.add(_label(5, y + height / 2 - 2, str(tile.cell.row + 1), 5.5))
    return drawing


def curve(plot: Plot) -> Drawing:
    left, bottom, width, height = 26, 26, 250, 120
    drawing = Drawing(290, 162)
    for share, tick in plot.volts:
        x = left + width * share
        drawing.add(Line(x, bottom, x, bottom + height, strokeColor=_RULE, strokeWidth=0.5))
        drawing.add(_label(x, bottom - 10, tick))
    for share, tick in plot.amperes:
        y = bottom + height * share
        drawing.add(Line(left, y, left + width, y, strokeColor=_RULE, strokeWidth=0.5))
        drawing.add(_label(left - 10, y - 2, tick))
    drawing.add(_label(left + width / 2, 4, "Voltage (V)"))
    drawing.add(_label(left, bottom + height + 7, "Current (A)"))
    points = [(left + width * x, bottom + height * y) for x, y in plot.line]
    drawing.add(PolyLine(points, strokeColor=_ACCENT, strokeWidth=1.4))
    if plot.peak:
        x, y = left + width * plot.peak[0], bottom + height * plot.peak[1]
        drawing.add(Circle(x, y, 2.6, fillColor=white, strokeColor=_ACCENT, strokeWidth=1.2))
    return drawing


def _wrapped(cell: str | Flowable, width: float) -> str | Flowable:
    """Text that fits its column skips paragraph layout, which is most of a long table's cost."""
    if isinstance(cell, str) and pdfmetrics.stringWidth(cell, FONT, _BODY.fontSize) > width - 6:
        return text(cell)
    return cell


def _keyed(words: str, colour: str) -> str:
    return f'<font color="{colour}">\N{BLACK CIRCLE}</font>&nbsp;{escape(words)}'


def _label(x: float, y: float, words: str, size: float = 7, colour: object = MUTED) -> String:
    return String(x, y, words, fontName=FONT, fontSize=size, fillColor=colour, textAnchor="middle")

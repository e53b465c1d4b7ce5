"""What the client gets: a web page, a PDF, tables, and files for other tools."""

from pvdx.report.contents import Report, Score, card_scores
from pvdx.report.writer import write_report

__all__ = ["Report", "Score", "card_scores", "write_report"]

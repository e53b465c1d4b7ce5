"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal

GB = 2**30


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str

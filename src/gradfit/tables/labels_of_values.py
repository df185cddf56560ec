"""The words that stand for Python values, and what a column's words say of it."""

import datetime
from collections.abc import Iterable
from typing import Any

from gradfit.naming import tidy
from gradfit.tables.spellings import clean

MANY_LEVELS = 20


def word_for(label: Any) -> str:
    """The level that a Python value stands for: 2.0 and 2 are both `2`."""
    if isinstance(label, float):
        return str(tidy(float(label)))
    if isinstance(label, datetime.datetime):
        return label.isoformat().removesuffix("T00:00:00")
    return clean(label.decode(errors="replace") if isinstance(label, bytes) else str(label))


def nearly_unique(levels: int, rows: int) -> bool:
    """Whether a text column has so many levels that it is an identifier, not a category."""
    return levels > rows / 2 if levels > MANY_LEVELS else levels > max(2, 0.9 * rows)


def distinct_units(units: Iterable[str]) -> set[str]:
    """Without plurals. A lone `s`, or that of `ms`, means seconds."""
    return {"day" if u == "d" else u.removesuffix("s") if len(u) > 2 else u for u in units if u}

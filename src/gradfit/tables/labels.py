"""The words that mark a row as a total or a mean, and the rows that bear them."""

import enum
import re
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables.spellings import clean

MOST_LABELS = 10_000
TOTAL_WORDS = (
    "totals?|totale|totaal|totalt|sum|suma|summe|somme|gesamt|insgesamt|合计|总计|合計|итого"
)
MEAN_WORDS = "means?|averages?|avg|mittelwert|durchschnitt|moyenne|promedio|平均值?"
_SUBTOTAL_WORDS = "(?:sub|sous)[- ]?totaa?l[es]?|zwischensumme|小计|小計"
_LABEL = re.compile(
    rf"(?<![a-z])(?:(?P<subtotal>{_SUBTOTAL_WORDS})|(?P<mean>{MEAN_WORDS})"
    rf"|{TOTAL_WORDS}|gesamtsumme|(?:gesamt)?ergebnis|汇总)(?![a-z])"
)
_QUALIFIERS = re.compile(r"grand|overall|column|values?|[\W_]")
# Every label holds one of these, and looking for them is far quicker than the pattern.
_STEMS = (
    *("tota", "sum", "somme", "gesamt", "ergebnis", "计", "計", "汇总", "итого"),
    *("mean", "average", "avg", "mittelwert", "durchschnitt", "moyenne", "promedio", "平均"),
)
_LONGEST_LABEL = 80


class Label(enum.IntFlag):
    """What a cell says of its row. It is `BARE` if it says no more, as `North total` does."""

    SUM = 1
    MEAN = 2
    BARE = 4
    SUBTOTAL = 8


@attrs.define
class LabelledRows:
    """A column's first labelled rows, up to one more than `MOST_LABELS`."""

    rows: NDArray[Any] = attrs.Factory(lambda: np.empty(0, np.int64))
    labels: NDArray[Any] = attrs.Factory(lambda: np.empty(0, np.uint8))

    def add(self, cells: NDArray[Any], start: int) -> None:
        import pandas as pd

        if (room := MOST_LABELS + 1 - len(self.rows)) <= 0:
            return
        text = "\n".join(cells.tolist()).lower()
        # A letter is ruled out far sooner than a stem, and ids and dates lack most letters.
        if any(all(map(text.__contains__, (*stem, stem))) for stem in _STEMS):
            codes, words = pd.factorize(cells)
            labels = np.fromiter(map(_label, words), np.uint8)[codes]
            rows = np.flatnonzero(labels)[:room]
            self.rows = np.append(self.rows, start + rows)
            self.labels = np.append(self.labels, labels[rows])


def _label(cell: str) -> int:
    word = clean(cell).lower()
    if len(word) > _LONGEST_LABEL or not _LABEL.search(word):
        return 0
    label = Label(0) if _QUALIFIERS.sub("", _LABEL.sub("", word)) else Label.BARE
    for match in _LABEL.finditer(word):
        label |= Label.MEAN if match["mean"] else Label.SUM
        label |= Label.SUBTOTAL if match["subtotal"] else 0
    return label

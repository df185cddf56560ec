"""`read_cell` for many cells at once. Ids and timestamps, new in every row, take short ways."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit.tables.spellings import TELLING_LETTERS, Look, clean, read_cell, starts_a_word

LOOKS: tuple[Look, ...] = ("missing", "number", "date", "word")
LOOK_CODES = {look: code for code, look in enumerate(LOOKS)}

# Only what numpy and Python read alike: no year 0, hour 24, leap second or time zone.
_MOMENT = re.compile(
    r"[1-9]\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d)?)?",
    re.ASCII,
)


class Readings(NamedTuple):
    """Each cell's position in `LOOKS` and its unit, and a row of values for each convention."""

    looks: NDArray[Any]
    units: NDArray[Any]
    values: NDArray[Any]


def clean_cells(cells: Sequence[str]) -> list[str]:
    return list(map(str.strip if "".join(cells).isascii() else clean, cells))


def read_cells(cells: Sequence[str]) -> Readings:
    """Every way to read each of some clean cells."""
    count, texts = len(cells), np.array(cells, object)
    looks, units = np.full(count, LOOK_CODES["word"]), np.full(count, "", object)
    values = np.full((2, count), np.nan)

    starts = [cell[:TELLING_LETTERS] for cell in cells]
    unsure = {start for start in set(starts) if not starts_a_word(start)}
    rest = np.flatnonzero(np.fromiter(map(unsure.__contains__, starts), bool, count))

    dated = np.fromiter(map(_MOMENT.fullmatch, texts[rest]), bool, len(rest))
    try:
        seconds = texts[rest[dated]].astype("datetime64[s]").astype(np.int64)
    except ValueError:
        pass  # A day that its month lacks is for `read_cell` to find.
    else:
        looks[rest[dated]], values[:, rest[dated]] = LOOK_CODES["date"], seconds / 86400
        rest = rest[~dated]

    readings = list(map(read_cell, texts[rest]))
    looks[rest] = [LOOK_CODES[reading[0]] for reading in readings]
    units[rest] = [reading[1] for reading in readings]
    values[:, rest] = [[reading[2] for reading in readings], [reading[3] for reading in readings]]
    return Readings(looks, units, values)

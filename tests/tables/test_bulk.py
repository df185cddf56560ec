"""The short ways for many cells read each one as it is read alone."""

import datetime

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from gradfit.tables.bulk import LOOKS, clean_cells, read_cells
from gradfit.tables.spellings import clean, read_cell

CELLS = st.one_of(
    st.text(max_size=8),
    st.from_regex(
        r"[0-9]{4}-[01][0-9]-[0-3][0-9]([T ][0-2][0-9](:[0-6][0-9]){1,2}Z?)?", fullmatch=True
    ),
    st.from_regex(
        r"(?i)(usd |us\$|r\$|may |inf|infinity|none|missing|n/a|id)[0-9]{0,4}", fullmatch=True
    ),
)


@given(st.lists(CELLS, max_size=6))
@example(["2023-02-29", "2024-02-29", "0000-01-01", "2024-01-01 24:00", "NULL", "nil", "nile"])
def test_many_cells_read_as_each_does(cells):
    words = clean_cells(cells)
    assert words == list(map(clean, cells))
    looks, units, values = read_cells(words)
    found = [(LOOKS[look], *rest) for look, *rest in zip(looks, units, *values, strict=True)]
    np.testing.assert_equal(found, list(map(read_cell, words)))


def test_timestamps_are_days_since_1970():
    since = datetime.datetime(2024, 2, 29, 18) - datetime.datetime(1970, 1, 1)
    values = read_cells(["1969-12-31", "C1001", "2024-02-29T18:00:00"]).values
    np.testing.assert_equal(values[0], [-1, np.nan, since / datetime.timedelta(days=1)])

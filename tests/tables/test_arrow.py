"""Arrow's quick ways with many cells give what reading each cell alone gives."""

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradfit.tables import ReadOptions, arrow
from gradfit.tables.column_types import infer_types


def column_and_values(cells, as_words, **options):
    part, profile = arrow.read_array(arrow.strings(cells), ReadOptions(**options), False, as_words)
    found = infer_types({"a": profile}, ReadOptions(**options), usual_decimal=None)["a"]
    if found.needs_words:
        return column_and_values(cells, True, **options)
    return attrs.evolve(found.column, fault=bool(found.column.fault)), found.convert(part)


def repeated(*patterns):
    cell = st.one_of([st.from_regex(pattern, fullmatch=True) for pattern in patterns])
    return st.lists(cell, min_size=1, max_size=4).map(lambda cells: cells[:1] * 10 + cells)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    repeated(r"-?[0-9]{1,4}", r"[0-9]{1,4}\.[0-9]{3}", r"[0-9]\.[05](e[0-9])?", "NA|")
    | repeated(r"[0-9]{1,3},[0-9]{2,3}", r" ?[019]{1,3}")
    | repeated(r"20[0-9]{2}-[01][0-3]-[0-3][0-2]([T ][0-2][0-4]:[0-6]0(:[0-6]0)?(Z|\+01:00)?)?"),
    st.sampled_from([{}, {"decimal": ","}, {"missing_values": ["9", "1000"]}]),
)
def test_plain_columns_read_as_their_words_do(cells, options):
    quick, slow = (column_and_values(cells, words, **options) for words in (False, True))
    assert quick[0] == slow[0]
    if not slow[0].fault:
        np.testing.assert_array_equal(quick[1], slow[1])


@pytest.mark.parametrize("cell", ["None", " n/a ", "nile", "May 2024", "USD 5", "inf", "x+", "é"])
def test_a_word_among_many_reads_as_it_does_among_few(monkeypatch, cell):
    cells, options = [f"id{n}" for n in range(300)] + [cell], ReadOptions(missing_values="x+")
    _, quick = arrow.read_array(arrow.strings(cells), options)
    monkeypatch.setattr(arrow, "_SHORT_LIST", 1000)
    assert arrow.read_array(arrow.strings(cells), options)[1] == quick
    assert quick.count("word") == 300 + (cell in ("nile", "é"))

"""Arrow's quick ways with many cells give what reading each cell alone gives."""

from datetime import datetime, timedelta

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradfit.tables import ReadOptions, arrow, buffers
from gradfit.tables.column_types import infer_types


def column_and_values(cells, as_words, **options):
    part, profile = arrow.read_array(
        buffers.strings(cells), ReadOptions(**options), False, as_words
    )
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
    _, quick = arrow.read_array(buffers.strings(cells), options)
    for module in (arrow, buffers):
        monkeypatch.setattr(module, "SHORT_LIST", 1000)
    assert arrow.read_array(buffers.strings(cells), options)[1] == quick
    assert quick.count("word") == 300 + (cell in ("nile", "é"))


@pytest.mark.parametrize(
    "form",
    [
        *("{:,.2f}", "${:,.0f}", "({:,.3f})", "{:.1f}%", "{:.17g}", "{:08.0f}", "{:.3e}", "{:.3f}"),
        *(
            "€ {:,.2f}-",
            "{:.1f} m2",
            "{:.0f}:30",
            "1.{:.0f}.2020",
            "{:.0f}５",
            "-{:.0f}",
            ".{:.0f}",
        ),
    ],
)
@pytest.mark.parametrize("marks", [",.", ".,", " ,"])
def test_numbers_of_one_shape_are_read_as_each_would_be_alone(form, marks, monkeypatch):
    values = [0, 999, *10 ** np.random.default_rng(0).uniform(-4, 9, 900)]
    words = [form.format(v).translate(str.maketrans(",.", marks)) for v in values]
    assert_read_as_alone(words, "999", monkeypatch)


@pytest.mark.parametrize(
    "form",
    [
        *("%m/%d/%Y %H:%M:%S", "%d.%m.%y %H:%M", "%b %d, %Y, %I:%M %p", "%Y-%m-%d %I:%M:%S%p"),
        *(
            "%Y-%m-%dT%H:%M",
            "%d/%m/%Y %H:%M:%S.5",
            "%Y-%m-%d %H:%M UTC",
            "%A %H:%M",
            "31/%m/%Y 9:%M",
        ),
    ],
)
def test_timestamps_are_read_as_each_would_be_alone(form, monkeypatch):
    seconds = np.random.default_rng(0).integers(0, 5_000_000, 900)
    words = [(datetime(1999, 12, 1) + timedelta(seconds=int(s))).strftime(form) for s in seconds]
    assert_read_as_alone([*words, "1/2/2003 25:00", "7"], words[500], monkeypatch)


def assert_read_as_alone(words, missing, monkeypatch):
    def read():
        array, options = (
            buffers.strings([*words, "NA", "x"] * 2),
            ReadOptions(missing_values=missing),
        )
        cells, profile = arrow.read_array(array, options, as_words=True)
        tallies = {
            k: (t.count, t.examples, t.units, [*t.spellings]) for k, t in profile.tallies.items()
        }
        return cells.readings, tallies, profile.missing_words, profile.coded

    together = read()
    monkeypatch.setattr(arrow, "_SHORT_WORD_BYTES", 0)
    alone = read()
    np.testing.assert_array_equal(together[0], alone[0])
    assert together[1:] == alone[1:]

"""A frame's columns are typed as a file's are, and keep what their own types say."""

import datetime
import decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gradfit.inputs.frames import Frame

ORDER = ["low", "mid", "high"]
CELLS = ["high", None, "low"]
TOKYO = datetime.timezone(datetime.timedelta(hours=9))


def read(x, categorical=(), kept=None):
    table = Frame(x if hasattr(x, "columns") else {"a": x}).table(["a"], categorical, (), kept)
    [column] = table.columns
    values = np.concatenate(list(table.map_chunks(["a"], lambda chunk: chunk.values["a"])))
    return column, column.texts(values) if column.kind == "text" else values


def dictionary(ordered):
    return pa.table({"a": pa.DictionaryArray.from_arrays([2, None, 0], ORDER, ordered=ordered)})


@pytest.mark.parametrize(
    ("x", "ordered"),
    [
        (pd.Categorical(CELLS, ORDER), True),
        (dd.from_pandas(pd.DataFrame({"a": pd.Categorical(CELLS, ORDER)}), 3, sort=False), True),
        (pl.Series(CELLS, dtype=pl.Enum(ORDER)), True),
        (dictionary(True), True),
        (dictionary(False), False),
        (pl.Series(CELLS, dtype=pl.Categorical), False),
        (pa.table({"a": pa.chunked_array([CELLS[:1], CELLS[1:]]).dictionary_encode()}), False),
        (pa.table({"a": pa.array(CELLS).dictionary_encode("encode")}), False),
        (pa.table({"a": pa.array(["x", *CELLS], pa.string_view())})[1:], False),
        (pd.Series(CELLS, dtype="string"), False),
        (pd.Series(["high", pd.NA, "low"], dtype=object), False),
        (["high", np.nan, "low"], False),
    ],
    ids=range(12),
)
def test_text_with_a_gap_and_perhaps_an_order(x, ordered):
    column, texts = read(x)
    assert (texts, column.missing, column.ordered) == (["high", "", "low"], 1, ordered)
    assert column.levels == ("low", "high") or not ordered


@pytest.mark.parametrize(
    "make",
    [
        pl.Series,
        lambda cells: pa.table({"a": cells}),
        lambda cells: pd.Series(cells, dtype="Int64"),
        lambda cells: np.array(cells, object),
        lambda cells: np.ma.masked_equal([cell or 0 for cell in cells], 0),
    ],
)
def test_large_codes_stay_apart_beside_a_gap(make):
    column, texts = read(make([2**53, 2**53 + 1, None]), ["a"])
    assert texts == [str(2**53), str(2**53 + 1), ""]
    assert column.labels[texts[1]] == 2**53 + 1


@pytest.mark.parametrize("make", [pd.Series, pl.Series, lambda cells: np.array(cells, object)])
@pytest.mark.parametrize("zone", [None, TOKYO])
def test_times_say_whether_they_had_a_zone(make, zone):
    column, days = read(make([datetime.datetime(1970, 1, 2, 9, tzinfo=zone), None]))
    assert (column.kind, column.zoned, days[0]) == ("date", bool(zone), 1 if zone else 1.375)


def test_times_with_and_without_a_zone_are_a_fault():
    moments = [datetime.datetime(2024, 1, 2, 9, tzinfo=zone) for zone in (None, TOKYO)]
    assert "time zone" in read(np.array(moments, object))[0].fault


def test_decimals_are_correctly_rounded():
    cells = ["0.1", "1.234", "123456789.123456789"]
    assert read(pa.table({"a": map(decimal.Decimal, cells)}))[1].tolist() == list(map(float, cells))


def test_a_kept_word_is_a_level():
    cells = ["NA", "?", "Big"]
    assert read(cells)[1] == ["", "", "Big"]
    assert read(cells, kept={"a": ("NA",)})[1][0] == read(pd.Categorical(cells))[1][0] == "NA"


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numbers_are_not_copied(make):
    frame = make({"a": np.arange(9.0)})
    table = Frame(frame).table(["a"], (), ())
    assert np.shares_memory(table.values["a"], np.asarray(frame["a"]))


def test_a_dask_frame_and_its_column_from_parquet_line_up(tmp_path):
    frame = pd.DataFrame(np.arange(1200.0).reshape(-1, 3), columns=["a", "b", "y"])
    dd.from_pandas(frame, npartitions=8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    x = Frame(lazy[["a", "b"]])
    names = ["a", x.attach(lazy["y"], "y")]
    gaps = x.table(names, (), ()).map_chunks(names, lambda c: c.values["y"] - c.values["a"])
    assert np.concatenate(list(gaps)).tolist() == [2] * 400

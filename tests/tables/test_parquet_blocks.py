"""Parquet comes in blocks of bounded size, with the sizes turned down so that they are quick."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gradfit import InputError
from gradfit.tables import storage
from gradfit_plugins.readers import arrow as parquet


@pytest.mark.parametrize("group", [1000, 170])
@pytest.mark.parametrize("band", [1, 20_000, 10**9])
def test_bands_of_columns_come_together_row_by_row(contents, tmp_path, monkeypatch, group, band):
    x = np.random.default_rng(0).normal(size=(4, 1000)).tolist()
    words = [f"w{n % 7}" for n in range(1000)]
    lists, records = [[1]] * 1000, [{"b": 1}] * 1000
    arrays = [x[0], lists, pa.array(words).dictionary_encode(), x[1], x[2], records, x[3]]
    table = pa.table(arrays, ["x", "list", "word", "a.b", "x", "a", "y"])
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=group)
    monkeypatch.setattr(parquet, "BAND_BYTES", band)
    monkeypatch.setattr(parquet, "BATCH_BYTES", 3000)
    monkeypatch.setattr(storage, "MEMORY_BYTES", 3000)
    found = contents(tmp_path / "t.parquet")
    assert found.values == {"x": x[0], "word": words, "a.b": x[1], "x (2)": x[2], "y": x[3]}
    assert found.places[-1] == "row 1000"


@pytest.mark.parametrize("kind", ["distinct", "repeated", "category"])
def test_long_text_comes_in_short_blocks(tmp_path, monkeypatch, kind):
    text = pa.array([f"{n if kind == 'distinct' else 0:01000}" for n in range(2000)])
    text = text.dictionary_encode() if kind == "category" else text
    pq.write_table(pa.table({"text": text}), tmp_path / "t.parquet")
    monkeypatch.setattr(parquet, "BATCH_BYTES", 100_000)
    with (tmp_path / "t.parquet").open("rb") as file:
        blocks = parquet.ParquetReader().read_file(file, b"PAR1").batches
        lengths = [len(block.columns[0]) for block in blocks]
    assert sum(lengths) == 2000
    assert max(lengths) <= 100


def test_a_file_of_lists_alone_is_refused_for_that(contents, tmp_path):
    pq.write_table(pa.table({"list": [[1], [2]]}), tmp_path / "t.parquet")
    with pytest.raises(InputError, match="only lists, records or bytes"):
        contents(tmp_path / "t.parquet")

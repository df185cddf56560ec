import polars as pl
import pyarrow as pa
import pytest

from gradfit.tables import read_table


@pytest.fixture(params=["pandas", "polars", "arrow", "file"])
def convert(request, tmp_path):
    def to_file(frame):
        frame.to_csv(tmp_path / "data.csv", index=False)
        return read_table(tmp_path / "data.csv")

    return {
        "pandas": lambda frame: frame,
        "polars": pl.from_pandas,
        "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
        "file": to_file,
    }[request.param]

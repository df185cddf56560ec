import attrs
import numpy as np
import pytest

from gradfit.tables import ReadOptions, delimited, read_table


@attrs.frozen
class Contents:
    """A whole table as plain lists, with None where a value is missing."""

    values: dict
    columns: dict
    notes: str
    places: list
    has_header: bool


def _contents(paths, **options):
    with read_table(paths, ReadOptions(**options)) as table:
        names = [column.name for column in table.columns]
        chunks = list(table.map_chunks(names, lambda chunk: chunk))
        assert [0, *(c.stop for c in chunks)] == [*(c.start for c in chunks), table.count]
        values = {}
        for column in table.columns:
            whole = np.concatenate([chunk.values[column.name] for chunk in chunks])
            if column.kind == "text":
                values[column.name] = [text or None for text in column.texts(whole)]
            else:
                values[column.name] = [None if np.isnan(v) else v for v in whole.tolist()]
            assert column.fault or values[column.name].count(None) == column.missing
        return Contents(
            values,
            dict(zip(names, table.columns, strict=True)),
            " ".join(table.notes),
            [table.locate(row) for row in range(table.count)],
            table.has_header,
        )


@pytest.fixture(scope="session")
def contents():
    """Read files with the given options."""
    return _contents


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Save text or bytes as a file, and read it with the given options.

    Python reads a small file and Arrow a larger one, so both are made to read it, and must agree.
    """

    def save_and_read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = _contents(path, **options)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "SMALL_BYTES", 0)
            other = _contents(path, **options)
        assert (other.notes, other.places) == (table.notes, table.places)
        for name, column in table.columns.items():
            assert other.columns[name].fault == column.fault
            assert column.fault or other.values[name] == table.values[name]
        return other

    return save_and_read

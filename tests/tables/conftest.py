import attrs
import numpy as np
import pytest

from gradfit.tables import ReadOptions, read_table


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
def read(tmp_path):
    """Save text or bytes as a file, and read it with the given options."""

    def save_and_read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return _contents(path, **options)

    return save_and_read

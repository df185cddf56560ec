"""Public files as people saved them."""

import csv
import json
import math

import pytest


@pytest.mark.parametrize(
    ("name", "shape", "numeric", "missing", "total"),
    [
        ("AirQualityUCI.csv", (2000, 15), 13, 0, 11240260.5971),
        ("auto-mpg.data", (398, 9), 8, 6, 1348768.4),
        ("breast-cancer-wisconsin.data", (699, 11), 11, 16, 749142715),
        ("china-province-gdp-gbk.csv", (31, 20), 19, 0, 14206680.3),
        ("montreal-bikes-latin1.csv", (310, 10), 9, 620, 4805856),
        ("winequality-red.csv", (1599, 12), 12, 0, 152084.78194),
        ("winequality-red-decimal-comma.csv", (1599, 13), 13, 0, 1431284.78194),
        ("worldbank-aruba.csv", (200, 64), 60, 9492, 476525912466.85),
    ],
)
def test_wild_files(contents, reference_data, name, shape, numeric, missing, total):
    table = contents(reference_data / "wild" / name)
    columns = table.columns.values()
    numbers = [table.values[column.name] for column in columns if column.kind == "number"]
    assert (len(table.places), len(columns)) == shape
    assert (len(numbers), sum(column.missing for column in columns)) == (numeric, missing)
    assert math.fsum(v or 0 for values in numbers for v in values) == pytest.approx(
        total, rel=1e-13
    )
    assert not any(column.fault for column in columns)


def test_the_two_wine_files_hold_the_same_numbers(contents, reference_data):
    comma = contents(reference_data / "wild/winequality-red-decimal-comma.csv").values
    del comma["Id"]
    assert comma == contents(reference_data / "wild/winequality-red.csv").values


def test_csv_spectrum(contents, reference_data):
    paths = sorted((reference_data / "wild/csv-spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        rows = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        expected = {name: [row[name] or None for row in rows] for name in rows[0]}
        assert contents(path, text=list(expected)).values == expected, path.name


@pytest.mark.parametrize("folder", ["classic", "hard", "ng", "nist", "titanic"])
def test_plain_files_agree_with_the_standard_library(contents, reference_data, folder):
    paths = [path for path in (reference_data / folder).iterdir() if path.suffix != ".json"]
    assert paths
    for path in paths:
        table = contents(path)
        rows = list(csv.reader(path.read_text().splitlines()))[folder != "ng" :]
        for column, cells in zip(table.columns.values(), zip(*rows, strict=True), strict=True):
            convert = {"number": float, "text": str.strip, "flag": column.levels.index}[column.kind]
            expected = [None if cell in ("", "NA") else convert(cell) for cell in cells]
            assert table.values[column.name] == expected, (path.name, column.name)
            assert column.fault is None or column.name == "Ticket"

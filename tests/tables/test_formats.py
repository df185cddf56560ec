"""Workbooks, Parquet, several files at once, and awkward names."""

import subprocess
import sys
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gradfit import InputError


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_reads_like_text(contents, tmp_path):
    rows = [
        ["Report"],
        [],
        ["day", "size", "typed", "ok", "remark", 2020],
        [date(1970, 1, 2), 1.234, "1,5", True, "two\nlines", 1],
        [datetime(1970, 1, 3, 6), 2.125, "2,5", False, "x", 0.1],
        [None, 7, "3", True, "x", "#DIV/0!"],
        ["Source: nobody"],
    ]
    table = contents(save_workbook(tmp_path / "book.xlsx", cover=[["Hello"]], data=rows))
    assert table.values == {
        "day": [1, 2.25, None],
        "size": [1.234, 2.125, 7],
        "typed": [1.5, 2.5, 3],
        "ok": [1, 0, 1],
        "remark": ["two\nlines", "x", "x"],
        "2020": [1, 0.1, None],
    }
    assert table.places == ["row 4", "row 5", "row 6"]
    assert "row 7, below" in table.notes
    assert "Read sheet 'data'" in table.notes


def test_a_sheet_can_be_chosen(contents, tmp_path):
    path = save_workbook(tmp_path / "book.csv", first=[["a"], [1]], second=[["b"], [2]])
    assert contents(path).values == {"a": [1]}
    assert contents(path, sheet="Second").values == contents(path, sheet=2).values == {"b": [2]}
    with pytest.raises(InputError, match="Did you mean 'second'"):
        contents(path, sheet="secnd")


def test_a_cell_merged_down_a_column_fills_its_rows(contents, tmp_path):
    book = openpyxl.Workbook()
    for row in [["group", "x"], ["a", 1], [None, 2], ["b", 3]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "book.xlsx")
    assert contents(tmp_path / "book.xlsx").values["group"] == ["a", "a", "b"]


def test_a_stray_cell_far_out_is_refused_before_the_sheet_is_loaded(contents, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD100000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="100,000 rows by 16,384 columns"):
        contents(tmp_path / "far.xlsx")


def test_parquet_keeps_its_types(contents, tmp_path):
    columns = {
        "x": [0.1, None],
        "id": [2**60 + 1, 7],
        "day": [date(1970, 1, 3), None],
        "at": pa.array([21_600, None], pa.timestamp("s", "Asia/Tokyo")),
        "ok": [True, None],
        "city": [" Rome", None],
        "code": pa.array(["1", "2"]).dictionary_encode(),
        "price": [Decimal("1.234"), Decimal("2")],
        "nothing": [None, None],
        "nested": [[1], [2]],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = contents(tmp_path / "t.parquet", text=["id"])
    assert table.values == {
        "x": [0.1, None],
        "id": [str(2**60 + 1), "7"],
        "day": [2, None],
        "at": [0.25, None],
        "ok": [1, None],
        "city": ["Rome", None],
        "code": ["1", "2"],
        "price": [1.234, 2],
        "nothing": [None, None],
    }
    assert table.columns["day"].kind == "date"
    assert "'nested'" in table.notes


def test_files_cut_short_get_a_message(read, tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "t.parquet")
    save_workbook(tmp_path / "book.xlsx", data=[["a"], [1]])
    for name, message in [("t.parquet", "as Parquet"), ("book.xlsx", "as a workbook")]:
        with pytest.raises(InputError, match=message):
            read((tmp_path / name).read_bytes()[:-40])


def test_several_files_are_matched_by_column_name(contents, tmp_path):
    (tmp_path / "a.csv").write_text("x,g\n1,u\n2,v\n")
    (tmp_path / "b.csv").write_text("G;x\nw;3\n")
    (tmp_path / "c.csv").write_text("x,h\n1,2\n")
    table = contents([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert table.values == {"x": [1, 2, 3], "g": ["u", "v", "w"]}
    assert table.places[2] == f"line 2 of {tmp_path / 'b.csv'}"
    with pytest.raises(InputError, match=r"c\.csv: .* 'g', 'h'"):
        contents([tmp_path / "a.csv", tmp_path / "c.csv"])


@pytest.mark.parametrize("name", ["d[1].csv", "d.csv.gz", "file://d.csv"])
def test_a_name_is_only_a_name(contents, tmp_path, monkeypatch, name):
    if ":" in name and sys.platform == "win32":
        pytest.skip("Windows has no such names")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d1.csv").write_text("x\n2\n")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("x\n1\n")
    assert contents(name).values == {"x": [1]}


def test_what_is_not_a_file_gets_a_message(contents, tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.csv"):
        contents(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        contents(tmp_path)


def test_importing_the_reader_loads_no_heavy_library():
    heavy = {"pandas", "pyarrow", "chardet", "python_calamine"}
    code = f"import sys, gradfit.tables; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_open_document_sheet_is_read(contents, tmp_path):
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = [row(*map(word.format, "xy")), *(row(*map(number.format, (n, n / 4))) for n in (1, 3))]
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="s">{"".join(rows)}</table:table>')
    assert contents(tmp_path / "book.ods").values == {"x": [1, 3], "y": [0.25, 0.75]}


def test_durations_are_numbers_whatever_their_length_or_resolution(contents, tmp_path):
    spans = [timedelta(minutes=45), timedelta(hours=36), timedelta(days=50)]
    book = save_workbook(tmp_path / "book.xlsx", data=[["t"], *([span] for span in spans)])
    assert contents(book).values == {"t": [0.75, 36, 1200]}
    for unit in ("s", "ns"):
        table = pa.table({"t": pa.array([*spans, None], pa.duration(unit))})
        pq.write_table(table, tmp_path / "t.parquet")
        assert contents(tmp_path / "t.parquet").values == {"t": [0.03125, 1.5, 50, None]}

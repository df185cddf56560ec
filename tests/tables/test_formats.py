"""Workbooks, Parquet, several files at once, and awkward names."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal
from importlib.metadata import EntryPoint

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gradfit
from gradfit import InputError, registry
from gradfit.tables import Batch, ReadOptions, Source, files, read_table
from gradfit_plugins import Ordinal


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


def test_an_open_document_sheet_with_merged_cells_and_durations(contents, tmp_path):
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}" {}/>'.format
    hours = '<table:table-cell office:value-type="time" office:time-value="PT{}H30M00S"/>'.format
    twice, merged = 'table:number-columns-repeated="2"', 'table:number-rows-spanned="3"'
    rows = [
        row(*map(word.format, "abgt")),
        row(number(1, twice), number(7, merged), hours("02")),
        row(number(3, twice), "<table:covered-table-cell/>", hours(25)),
        row(number(4, twice), number(8, ""), hours("01")),  # pandas writes spans that are too long
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("table", "office", "text")
    )
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        sheet = f'<table:table {spaces} table:name="s">{"".join(rows)}</table:table>'
        book.writestr("content.xml", sheet)
    found = contents(tmp_path / "book.ods").values
    assert found == {"a": [1, 3, 4], "b": [1, 3, 4], "g": [7, 7, 8], "t": [2.5, 25.5, 1.5]}


def test_durations_are_numbers_whatever_their_length_or_resolution(contents, tmp_path):
    spans = [timedelta(minutes=45), timedelta(hours=36), timedelta(days=50)]
    book = save_workbook(tmp_path / "book.xlsx", data=[["t"], *([span] for span in spans)])
    assert contents(book).values == {"t": [0.75, 36, 1200]}
    for unit in ("s", "ns"):
        table = pa.table({"t": pa.array([*spans, None], pa.duration(unit))})
        pq.write_table(table, tmp_path / "t.parquet")
        assert contents(tmp_path / "t.parquet").values == {"t": [0.03125, 1.5, 50, None]}


def test_a_cell_that_is_only_formatted_does_not_count(contents, tmp_path):
    book = openpyxl.load_workbook(save_workbook(tmp_path / "b.xlsx", data=[["x"], [1], [2]]))
    book.active["AZ1048576"].font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "b.xlsx")
    assert contents(tmp_path / "b.xlsx").values == {"x": [1, 2]}


@pytest.fixture(params=["parquet", "feather"])
def stored(request, contents, tmp_path):
    """Save an Arrow table or a frame, and read it with the given options."""

    def save_and_read(table, **options):
        table, path = pa.table(table), tmp_path / "t"
        if request.param == "parquet":
            pq.write_table(table, path, row_group_size=2)
        else:
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, 2)
        return contents(path, **options)

    return save_and_read


def test_stored_values_are_not_read_as_text_is(stored):
    prices = ["1.234", "0.1", "123456789.123456789"]
    columns = {"price": list(map(Decimal, prices)), "x": pa.array([1.5, -999.9, 2], pa.float32())}
    table = stored(columns, decimal=",", missing_values="-999.9")
    assert table.values == {"price": list(map(float, prices)), "x": [1.5, None, 2]}
    assert not any(column.fault or column.notes for column in table.columns.values())


def test_stored_categories(stored):
    codes = pa.array([2, None, 0, 2], pa.int8())
    columns = {
        "dose": pa.DictionaryArray.from_arrays(codes, ["low", "mid", "high"], ordered=True),
        "colour": pa.array(["red", "blue", None, "red"]).dictionary_encode(),
        "shop": [2**53 + 1, 2**53, None, 2**53 + 1],
    }
    table = stored(columns, text=["shop"])
    assert table.values["colour"] == ["red", "blue", None, "red"]
    assert table.columns["shop"].levels == (str(2**53 + 1), str(2**53))
    assert table.columns["dose"].levels == ("low", "high")
    assert [column.ordered for column in table.columns.values()] == [True, False, False]


def test_the_index_that_pandas_stores_is_never_the_last_column(stored):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": [4, 5, 7]}, [9, 3, 4])
    assert list(stored(frame).values) == ["x", "y"]
    assert list(stored(frame.rename_axis("key")).values) == ["key", "x", "y"]


def test_far_dates_as_spark_stores_them(contents, tmp_path):
    days = [-700_000, 0, 2_932_896]
    table = pa.table({"t": pa.array([day * 86400 for day in days], pa.timestamp("s"))})
    pq.write_table(table, tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False)
    assert contents(tmp_path / "t").values == {"t": days}


def test_a_partitioned_folder_is_one_table(contents, tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 3], "site": ["a/b c", None, "d"], "year": [2, 10, 2]})
    frame.to_parquet(tmp_path / "parts", partition_cols=["year", "site"], index=False)
    (tmp_path / "parts" / "_SUCCESS").touch()
    table = contents(tmp_path / "parts")
    assert table.values == {"year": [2, 2, 10], "site": ["a/b c", "d", None], "y": [1, 3, 2]}
    assert list(table.values)[-1] == "y"


def test_a_column_may_be_stored_as_numbers_in_one_file_and_text_in_another(contents, tmp_path):
    pq.write_table(pa.table({"k": [7]}), tmp_path / "a")
    (tmp_path / "b").write_text("k\nA\nB\n")
    assert contents([tmp_path / "a", tmp_path / "b"]).values == {"k": ["7", "A", "B"]}


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels_become_levels(contents, tmp_path, kind):
    pyreadstat = pytest.importorskip("pyreadstat")
    day = [date(1970, 1, 3), None, date(1970, 1, 1)]
    frame = pd.DataFrame(
        {"dose": [2, 1, None], "age": [99, 30, 41.5], "day": day, "k": list("ab ")}
    )
    labels = {"dose": {1: "low", 2: "high", 3: "top"}, "age": {99: "refused"}}
    getattr(pyreadstat, f"write_{kind}")(frame, tmp_path / "t", variable_value_labels=labels)
    table = contents(tmp_path / "t")
    assert table.values == {
        "dose": ["high", "low", None],
        "age": [99, 30, 41.5],
        "day": [2, None, 0],
        "k": ["a", "b", None],
    }
    assert (table.columns["dose"].levels, table.columns["dose"].ordered) == (("low", "high"), True)
    assert "is refused" in table.notes
    (tmp_path / "t").write_bytes((tmp_path / "t").read_bytes()[:200])
    with pytest.raises(InputError, match="cannot be read"):
        contents(tmp_path / "t")


def zipped(data, names=("data/t.csv", "README.txt", "__MACOSX/data/._t.csv")):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return packed.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_packed_files_are_unpacked_up_to_a_limit(read, tmp_path, monkeypatch, pack):
    assert read(pack(b"x;y\n1,5;2\n")).values == {"x": [1.5], "y": [2]}
    book = save_workbook(tmp_path / "b.xlsx", data=[["a"], [1]])
    assert read(pack(book.read_bytes())).values == {"a": [1]}
    with pytest.raises(InputError, match="cannot be"):
        read(pack(b"x,y\n1,2\n" * 99)[:-12])
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(pack(b"1\n" * 500_000))


def test_an_archive_must_hold_one_table(read):
    with pytest.raises(InputError, match=r"one table, and it holds 'a\.csv', 'b\.csv'"):
        read(zipped(b"x\n1\n", ["a.csv", "b.csv"]))


def test_a_table_of_licences_is_no_licence_file(read):
    assert read(zipped(b"x\n1\n", ["licences_2020.csv", "LICENSE.txt"])).values == {"x": [1]}


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_s_file_and_stream_formats(read, writer):
    table, saved = pa.table({"k": ["a", "b"], "y": [1.5, None]}), io.BytesIO()
    with writer(saved, table.schema) as file:
        file.write_table(table, 1)
    assert read(saved.getvalue()).values == table.to_pydict()


def test_standard_input_can_be_read_more_than_once(contents, monkeypatch):
    data = gzip.compress(b"k,y\na,2\nb,4\nTotal,6\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert contents("-").values == contents("-").values == {"k": ["a", "b"], "y": [2, 4]}


class GreedyReader:
    @gradfit.hookimpl
    def read_file(self, name):
        return Source([name], [Batch([pa.array([1.0])])])


def test_a_reader_s_columns_must_line_up(tmp_path):
    class Ragged:
        @gradfit.hookimpl
        def read_file(self):
            return Source(["a", "b"], [Batch([pa.array([1.0]), pa.array([1.0, 2.0])])])

    (tmp_path / "t.own").write_bytes(b"\0\1")
    with pytest.raises(gradfit.InputError, match="all of one length"):
        read_table(tmp_path / "t.own", plugins=[Ragged()])


def test_another_package_s_reader_gets_only_files_that_would_be_refused(
    read, tmp_path, monkeypatch
):
    offers = [("broken_reader", "absent_module:Reader"), ("greedy_reader", "greedy:Reader")]
    entries = [*registry.installed(), *(EntryPoint(*offer, "gradfit") for offer in offers)]
    monkeypatch.setitem(sys.modules, "greedy", type("greedy", (), {"Reader": GreedyReader}))
    monkeypatch.setattr(registry, "installed", lambda: entries)
    pq.write_table(pa.table({"x": [5]}), tmp_path / "t")
    for usual in (b"x\n5\n", "x\n5\n".encode("utf-16"), (tmp_path / "t").read_bytes()):
        assert read(usual).values == {"x": [5]}
    assert read('{"x": 5}').values == {"table.csv": [1]}
    assert read("x\n5\n", reader="greedy_reader").values == {"table.csv": [1]}
    assert read_table(tmp_path / "t", plugins=[GreedyReader()]).columns[0].name == "t"
    with pytest.raises(InputError, match="'parquet_reader' does not read it"):
        read("x\n5\n", reader="parquet_reader")


def test_a_plain_csv_file_loads_no_plugin_and_no_frame_library(tmp_path):
    (tmp_path / "t.csv").write_text("x,k,day\n1.5,é,2024-01-01\n,b,2024-01-02\n", "utf-8")
    unwanted = {"pandas", "chardet", "gradfit_plugins", "pyarrow.compute"}
    code = f"gradfit.tables.read_table('t.csv'); assert not {unwanted} & set(sys.modules)"
    command = [sys.executable, "-c", "import sys, gradfit.tables; " + code]
    subprocess.run(command, check=True, cwd=tmp_path)


def test_what_only_pandas_metadata_holds_is_restored(contents, tmp_path):
    frame = pd.DataFrame({"g": pd.Categorical([10, 2, 10, 3]), "y": [1.0, 2, 3, 4]})
    frame.index = pd.RangeIndex(1990, 1998, 2, name="year")
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=3)
    assert contents(path).values == {
        "year": [1990, 1992, 1994, 1996],
        "g": ["10", "2", "10", "3"],
        "y": [1, 2, 3, 4],
    }
    pq.write_table(pq.read_table(path).slice(1), path)  # the index no longer fits
    assert list(contents(path).values) == ["g", "y"]


def test_text_with_a_point_among_whole_numbers_is_the_users_to_settle(contents, tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", one=[["x", "y"], [987, 0.5], ["1.038", 2], [12, 3]])
    with pytest.raises(InputError, match=r"Row 3 has the text '1\.038'"):
        contents(path)
    assert contents(path, decimal=",").values == {"x": [987, 1038, 12], "y": [0.5, 2, 3]}
    assert contents(path, decimal=".").values["x"] == [987, 1.038, 12]


def test_display_formats_make_dates_and_hours(contents, tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    seconds = (date(1970, 3, 1) - date(1582, 10, 14)).total_seconds()
    frame = pd.DataFrame({"t": [7200.0, 216000, None], "m": [seconds, None, seconds]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_format={"t": "TIME8", "m": "MOYR8"})
    assert contents(tmp_path / "a.sav").values == {"t": [2, 60, None], "m": [59, None, 59]}
    frame = pd.DataFrame({"d": [3653.0, 3654], "c": [3653 * 864e5, 3653.5 * 864e5]})
    formats = {"d": "%tdDD/NN/CCYY", "c": "%tcHH:MM"}
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_format=formats)
    assert contents(tmp_path / "a.dta").values == {"d": [0, 1], "c": [0, 0.5]}


def test_missing_codes_behind_labels_and_in_single_precision(contents, tmp_path):
    pytest.importorskip("pyreadstat")
    frame = pd.DataFrame({"ok": [0, 1, -99], "x": pd.Series([0.5, -99.9, 2], dtype="float32")})
    labels = {"ok": {0: "bad", 1: "good", -99: "refused"}}
    frame.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    found = contents(tmp_path / "a.dta", missing_values=["-99", "-99.9"]).values
    assert found == {"ok": ["bad", "good", None], "x": [0.5, None, 2]}


def test_a_labelled_code_means_the_same_whatever_else_the_file_holds(contents, tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    paths, labels = [tmp_path / "a.sav", tmp_path / "b.sav"], {"a": {1: "low", 5: "high"}}
    for path, values in zip(paths, ([1.0, 3, 5], [1.0, 5]), strict=True):
        pyreadstat.write_sav(pd.DataFrame({"a": values}), path, variable_value_labels=labels)
    assert contents(paths, text="a").values["a"] == ["low", "3", "high", "low", "high"]
    assert contents(paths[1], expected={"a": None}).values["a"] == [1, 5]


def test_periods_partition_keys_and_digits_from_pandas(contents, tmp_path):
    frame = pd.DataFrame({"shop": pd.Categorical([10, 20] * 3), "code": ["7", "8"] * 3})
    frame["month"] = pd.PeriodIndex(["1970-02", None] * 3, freq="M")
    frame.to_parquet(tmp_path / "shops", partition_cols=["shop"])
    found = contents(tmp_path / "shops")
    assert [found.columns[name].kind for name in frame] == ["text", "number", "date"]
    assert found.values["month"] == [31] * 3 + [None] * 3
    assert "'code' holds digits as text" in found.notes


def test_a_flag_in_words_and_in_digits_is_not_four_levels(read):
    table = read("x,on\n" + "1,True\n2,False\n" * 4 + "3,1\n4,0\n")
    assert "holds numbers, but also 'True'" in table.columns["on"].fault


def test_a_table_that_took_a_models_level_for_missing_is_refused(tmp_path):
    frame = pd.DataFrame({"garage": ["NA", "brick", "shed"] * 2, "y": [9, 1, 2, 11, 3, 4]})
    result = gradfit.fit(frame, "y", levels={"garage": ["NA"]}, missing="impute")
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="kept_words"):
        result.predict(read_table(path))
    table = read_table(path, ReadOptions(kept_words={"garage": ["NA"]}))
    assert result.predict(table)[0] == pytest.approx(10)


def test_labels_in_one_file_and_codes_in_another_are_a_fault(contents, tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    paths, labels = [tmp_path / "a.sav", tmp_path / "b.sav"], {"a": {1: "low", 5: "high"}}
    for path, values in zip(paths, ([1.0, 3, 5], [1.0, 5]), strict=True):
        pyreadstat.write_sav(pd.DataFrame({"a": values}), path, variable_value_labels=labels)
    assert "labels in one file" in contents(paths).columns["a"].fault


def test_dates_that_a_spreadsheet_half_converted_are_refused(contents, tmp_path):
    rows = [["t", "y"], [date(1970, 11, 1), 1], [date(1970, 12, 1), 2], ["13/01/1970", 3]]
    path = save_workbook(tmp_path / "a.xlsx", one=rows)
    with pytest.raises(InputError, match="swapped their days and months"):
        contents(path)
    assert contents(path, date_order="dmy").values["t"] == [304, 334, 12]
    path = save_workbook(tmp_path / "b.xlsx", one=[*rows, [date(1970, 1, 14), 4]])
    assert contents(path).values["t"] == [304, 334, 12, 13]
    path = save_workbook(tmp_path / "c.xlsx", one=[["31/12/1970 report"], [], *rows[:3]])
    assert contents(path).values["t"] == [304, 334]


def test_a_file_does_not_lend_its_decimal_comma_to_another_kind(contents, tmp_path):
    texts = {"a.csv": "x;y\n2,5;1\n", "b.csv": "x,y\n2.075,2\n", "c.csv": "x;y\n2.075;2\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    a, b, c = (tmp_path / name for name in texts)
    assert "another decimal mark" in contents([a, b]).columns["x"].fault
    assert contents([a, c]).values["x"] == [2.5, 2075]


def test_a_pandas_category_keeps_its_order_though_it_is_not_called_ordered(stored):
    dose = pd.Categorical(["high", "low", "mid", "low"], ["low", "mid", "high"])
    column = stored(pd.DataFrame({"dose": dose})).columns["dose"]
    assert (column.levels, column.ordered) == (("low", "mid", "high"), True)


@pytest.mark.parametrize("saved", [False, True])
def test_the_order_that_pandas_gives_by_default_does_not_rank_classes(tmp_path, saved):
    def classes(labels, **how):
        frame = pd.DataFrame({"x": np.sin(range(30)), "y": pd.Categorical(labels * 10, **how)})
        frame.to_parquet(tmp_path / "t")
        with read_table(tmp_path / "t") as table:
            return gradfit.fit(table if saved else frame, "y", plugins=[Ordinal()]).classes

    with pytest.raises(gradfit.InputError, match="needs the order of the classes"):
        classes(["low", "mid", "high"])
    assert classes(["1", "10", "2"]) == ("1", "2", "10")
    assert classes(["c", "a", "b"], ordered=True) == ("a", "b", "c")


def test_a_workbooks_labels_keep_their_three_decimals(contents, tmp_path):
    rows = [["Dose", "y"], [1.125, 1.125], [0.125, 2]]
    table = contents(save_workbook(tmp_path / "a.xlsx", a=rows), text=["dose"])
    assert table.values == {"Dose": ["1.125", "0.125"], "y": [1.125, 2]}


def test_a_folder_that_keeps_replaced_rows_is_refused(contents, tmp_path):
    pq.write_table(pa.table({"x": [1, 2]}), tmp_path / "part-0.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake"):
        contents(tmp_path)


def test_files_with_other_separators_do_not_settle_each_others_dates(contents, tmp_path):
    (tmp_path / "a").write_text("day,y\n03/31/2024,1\n")
    (tmp_path / "b").write_text("day;y\n01/04/2024;2\n")
    assert "date order" in contents([tmp_path / "a", tmp_path / "b"]).columns["day"].fault

"""Files read in many blocks and kept on disk, with the sizes turned down so that they are quick."""

import errno
import os
import tempfile
import tracemalloc

import pytest

import gradfit
from gradfit import InputError
from gradfit.tables import MemoryTable, ReadOptions, cells, delimited, lines, read_table, storage

ROWS = 1200


def shrink(monkeypatch, block=1500):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    monkeypatch.setattr(storage, "MEMORY_BYTES", block)


@pytest.mark.parametrize(
    ("early", "last", "kind", "first_and_last"),
    [
        ("3", "2.75", "number", (3, 2.75)),
        ("3", "2,75", "number", (3, 2.75)),
        ("1.234", "0,5", "number", (1234, 0.5)),
        ("1.234", "0.5", "number", (1.234, 0.5)),
        ("1.5", "1,234.5", "number", (1.5, 1234.5)),
        ("1.5", "", "number", (1.5, None)),
        ("1.5", "1.234", "number", (1.5, 1.234)),
        ("1.5", "n/a", "number", (1.5, None)),
        ("10001", "02134", "text", ("10001", "02134")),
        ("", "word", "text", (None, "word")),
        ("old", "new", "text", ("old", "new")),
        ("yes", "maybe", "text", ("yes", "maybe")),
        ("02/01/1970", "13/01/1970", "date", (1, 12)),
        ("02/01/1970", "01/13/1970", "date", (31, 12)),
        ('"a;\nb"', "c", "text", ("a;\nb", "c")),
    ],
)
def test_the_last_line_counts_in_memory_and_on_disk(
    read, monkeypatch, early, last, kind, first_and_last
):
    text = "n;a\n" + "".join(f"{n};{early}\n" for n in range(ROWS)) + f"0;{last}\nSource: none\n"
    small = read(text)
    shrink(monkeypatch)
    assert read(text) == small
    assert (small.columns["a"].kind, small.columns["a"].fault) == (kind, None)
    assert small.values["a"] == [first_and_last[0]] * ROWS + [first_and_last[1]]
    assert small.places[-1] == f"line {ROWS * (1 + early.count(chr(10))) + 2}"


@pytest.mark.parametrize("stray", ["oops", "True", "1,5"])
def test_late_stray_text_is_named_by_line(read, monkeypatch, stray):
    shrink(monkeypatch)
    fault = read("n;a\n" + "1;2.5\n" * ROWS + f"1;{stray}\n" + "1;2.5\n" * ROWS).columns["a"].fault
    assert f"{stray!r} on line {ROWS + 2}" in fault


def test_codes_that_began_as_numbers_keep_their_spelling(read, monkeypatch):
    shrink(monkeypatch)
    codes = ["1.50"] * ROWS + ["A", "B"] * ROWS
    assert read("n,a\n" + "".join(f"1,{code}\n" for code in codes)).values["a"] == codes


def test_decimals_that_arrow_parses_keep_their_codes_and_declared_spelling(read, monkeypatch):
    shrink(monkeypatch)
    text = "a,b\n" + "1.50,2.50\n" * ROWS + "0.10,-9.90\n,\n" + "1.50,2.50\n" * ROWS
    table = read(text, text=["A"], missing_values=["-9.9"])
    assert table.values["a"] == ["1.50"] * ROWS + ["0.10"] + ["1.50"] * ROWS
    assert table.values["b"] == [2.5] * ROWS + [None] + [2.5] * ROWS


def test_late_evidence_from_another_column_counts(read, monkeypatch):
    shrink(monkeypatch)
    table = read("a,b\n" + "1.234,2\n" * ROWS + '1.234,"2,5"\n')
    assert set(table.values["a"]) == {1234}


def test_late_totals_and_ragged_rows(read, monkeypatch):
    shrink(monkeypatch)
    text = "a,b\n" + "1,2\n" * ROWS
    assert len(read(text + f"Total,{2 * ROWS}\n").places) == ROWS
    with pytest.raises(InputError, match=f"Line {ROWS + 2} has more"):
        read(text + "1,2,3\n" + "1,2\n" * ROWS)
    with pytest.raises(InputError, match=f"quotation mark on line {ROWS + 2}"):
        read(text + '1,"2\n' + "1,2\n" * 9 * ROWS)


def test_unique_ids_are_carried_without_levels(read, monkeypatch):
    monkeypatch.setattr(cells, "MAX_LEVELS", 100)
    monkeypatch.setattr(cells, "MAX_DECLARED_LEVELS", 100)
    ids = [f"{n:06}" for n in range(ROWS)] + [None]
    text = "id,x\n" + "".join(f"{name or ''},1\n" for name in ids)
    small = read(text, text=["id"])
    shrink(monkeypatch)
    assert read(text, text=["id"]) == small
    assert small.values["id"] == ids
    assert (small.columns["id"].free_text, small.columns["id"].levels) == (True, ())
    assert "too many different values" in small.columns["id"].fault


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    shrink(monkeypatch, block=20_000)
    monkeypatch.setattr(cells, "MAX_LEVELS", 100)
    monkeypatch.setattr(lines, "_ENCODING_SAMPLE", 1000)
    path, peaks = tmp_path / "t.csv", []
    for rows in (300, 4000, 32_000):
        path.write_text("id,x\n" + "".join(f"customer-{n:020},{n}.5\n" for n in range(rows)))
        tracemalloc.start()
        with read_table(path, ReadOptions(separator=",")) as table:
            assert sum(table.map_chunks(["id", "x"], lambda c: len(c.values["id"]))) == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_large_table_reports_progress_and_leaves_no_file(tmp_path, monkeypatch):
    path, reports = tmp_path / "t.csv", []
    path.write_text("a,b\n" + "1,2\n" * 9 * ROWS)
    assert isinstance(read_table(path), MemoryTable)
    shrink(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with read_table(path, progress=lambda *report: reports.append(report)) as table:
        assert not isinstance(table, MemoryTable)
        assert len(list(table.map_chunks(["a"], lambda chunk: chunk.start))) > 1
        assert os.name == "nt" or os.listdir(tmp_path) == ["t.csv"]
    assert len(set(reports)) > 2
    assert reports == sorted(reports)
    assert reports[-1] == (path.stat().st_size,) * 2


def test_a_full_disk_gets_a_message(read, monkeypatch):
    def no_space(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    shrink(monkeypatch)
    monkeypatch.setattr(tempfile, "TemporaryFile", no_space)
    with pytest.raises(InputError, match=r"No space left on device.*TMPDIR"):
        read("a,b\n" + "1,2\n" * ROWS)


def test_a_declared_category_may_have_more_levels(read, monkeypatch):
    monkeypatch.setattr(cells, "MAX_LEVELS", 100)
    text = "id,x\n" + "".join(f"k{n},1\n" for n in range(ROWS))
    assert read(text).columns["id"].free_text
    assert len(read(text, text=["id"]).columns["id"].levels) == ROWS


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_a_block_may_end_anywhere(read, monkeypatch, encoding, ending):
    shrink(monkeypatch, block=101)
    table = read(ending.join(["k,n", *["北京,1"] * 300]).encode(encoding), encoding=encoding)
    assert (table.values["k"], table.places[-1]) == (["北京"] * 300, "line 301")


def test_a_model_is_saved_after_its_table_is_closed(tmp_path, monkeypatch):
    shrink(monkeypatch)
    path = tmp_path / "line.csv"
    path.write_text("x,y\n" + "".join(f"{k % 17},{k % 17 * 2 + k % 2}\n" for k in range(ROWS)))
    with read_table(path) as table:
        result = gradfit.fit(table, "y")
    result.save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    assert model.predict({"x": [3]}) == pytest.approx([6.5], abs=0.01)
    for ask in (result.summary, lambda: model.interval({"x": [3]})):
        with pytest.raises(InputError, match="table has been closed"):
            ask()


def test_a_late_nan_among_decimals_is_noted_as_an_early_one_is(tmp_path):
    rows = [f"{n}.25,{n}.5" for n in range(3000)]
    rows[2500] = "NaN,1.5"
    (path := tmp_path / "t.csv").write_text("\n".join(["a,b", *rows]))
    a, b = read_table(path).columns
    assert (a.missing, a.notes, b.notes) == (1, ("In 'a', 'NaN' is read as missing.",), ())

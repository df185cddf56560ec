"""Finding the table in a text file."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradfit import InputError

XY = {"x": [1.5, 3, 5], "y": [2, 4.25, 7]}
BODY = "1.5,2\n3,4.25\n5,7\n"


@pytest.mark.parametrize(
    "text",
    [
        "x,y\r\n1.5,2\r\n3,4.25\r\n5,7",
        "x,y\r1.5,2\r3,4.25\r5,7\r",
        "x,y\r\r\n1.5,2\r\r\n3,4.25\r\r\n5,7\r\r\n",
        "x;y\n1,5;2\n3;4,25\n5;7\n",
        "x\ty\n1,5\t2\n3\t4,25\n5\t7\n",
        "x|y\n1.5|2\n3|4.25\n5|7\n",
        "  x    y\n  1.5  2\n  3\t4.25\n  5    7  \n",
        "x y\n1,5 2,0\n3,0 4,25\n5,0 7,0\n",
        '"x", "y"\n"1.5", "2"\n"3", "4.25"\n"5", "7"\n',
        " x , y \n 1.5 , 2 \n3,4.25\n5,7\n",
        "sep=;\nx;y\n1,5;2\n3;4,25\n5;7\n",
        "x,y,,\n1.5,2,,\n,,,\n3,4.25,,\n  \n5,7,,\n,,,\n\n",
        "x,y\n1.5,2,\n3,4.25,,,\n5,7\n",
        ",x,y\n,1.5,2\n,3,4.25\n,5,7\n",
        "# x,y\n" + BODY,
        "# made by hand\n# x y\n1.5 2\n3 4.25\n5 7\n",
        "% x y\n1.5 2\n3 4.25\n5 7\n",
        "#Oslo,Norway\nx,y\n" + BODY,
        "x,y\n1.5,2\n# recalibrated\n3,4.25\n# by Bo, Al, Di\n5,7\n",
        "| x | y |\n|---|---|\n| 1.5 | 2 |\n| 3 | 4.25 |\n| 5 | 7 |\n",
        "x y\n1.5 2\n\f\n3 4.25\n5 7\n",
        "\n" * 300 + "x,y\n" + BODY,
    ],
)
def test_ways_of_saving_one_table(read, text):
    assert read(text).values == XY


@pytest.mark.parametrize(
    ("above", "below", "note"),
    [
        ("Sales report\nx,y\n", "", "line 1, above"),
        ("Sales report,\n,\nx,y\n", "", "line 1, above"),
        ("Source,ONS\nExported,2024-01-05\n\nx,y\n", "", "lines 1 to 2, above"),
        ("Rows,3\n\nx,y\n", "", "line 1, above"),
        ("Sizes,Sizes\nx,y\n", "", "line 1, above"),
        ("# remark\n" * 300 + "x,y\n", "", "lines 1 to 300, above"),
        ("x,y\nm,kg\n", "", "line 2, above"),
        ("x,y\n", "Source: ONS, 2020\n", "line 5, below"),
        ("x,y\n", "\nprinted on Monday\n(3 rows)\n", "lines 6 to 7, below"),
        ("x,y\n", "Provisional,\n" + ",\n" * 900, "line 5, below"),
        ("x,y\n", "Total,13.25\n", "line 5, with totals"),
        ("x,y\n", "Total,13.25\nMean,4.4167\n", "lines 5, 6, with"),
        ("x,y\n", "Mean,4.4167\nStd. dev.,2.5\nMin,2\nMax,7\n", "lines 5, 6, 7, 8, with"),
        ('x,y\nHow big?,How much?\n"{""ImportId"":""Q1""}",{}\n', "", "lines 2 to 3, above"),
    ],
)
def test_lines_around_the_data_are_skipped_and_noted(read, above, below, note):
    table = read(above + BODY + below)
    assert table.values == XY
    assert note in table.notes
    assert not any(column.fault for column in table.columns.values())


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2,3\n4,5,6\n", {"x1": [1, 4], "x2": [2, 5], "y": [3, 6]}),
        ("?,1\n2,3\n", {"x1": [None, 2], "y": [1, 3]}),
        ("Bo,1\nAl,2\n", {"x1": ["Bo", "Al"], "y": [1, 2]}),
        ("2019,1\n2020,2\n", {"x1": [2019, 2020], "y": [1, 2]}),
        ("1,5;2,5\n3,5;4,5\n", {"x1": [1.5, 3.5], "y": [2.5, 4.5]}),
        ("Item 1\t5\nItem 2\t6\n", {"x1": ["Item 1", "Item 2"], "y": [5, 6]}),
        ("1,2,\n3,4,\n", {"x1": [1, 3], "y": [2, 4]}),
        ("# Station readings\n# provisional only now\n1 2\n3 4\n", {"x1": [1, 3], "y": [2, 4]}),
        ("# These are provisional\n1 2 3\n4 5 6\n", {"x1": [1, 4], "x2": [2, 5], "y": [3, 6]}),
        ("# Made by us, in May.\n1,2\n3,4\n", {"x1": [1, 3], "y": [2, 4]}),
        *(
            (f"{comment}\n1 2\n3 4\n", {"x1": [1, 3], "y": [2, 4]})
            for comment in ["# Station readings", "# source: NOAA", "#Taken in May", "! a b c"]
        ),
        ("7\n8\n", {"y": [7, 8]}),
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(read, text, values):
    table = read(text)
    assert table.values == values
    assert not table.has_header


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("name,2019,2020\nA,1.5,2\nB,3,4\n", ["name", "2019", "2020"]),
        ("2019,2020,2021\n1,2,3\n4,5,6\n", ["2019", "2020", "2021"]),
        ("y,400,410,420\n1,2,3,4\n4,5,6,7\n", ["y", "400", "410", "420"]),
        ("place,1/22/20,1/23/20\nA,1,2\nB,3,4\n", ["place", "1/22/20", "1/23/20"]),
        (",0,1\n0,.5,.6\n1,.2,.1\n", ["column 1", "0", "1"]),
        (",name,x\nr1,Bo,NA\nr2,Al,1\n", ["column 1", "name", "x"]),
        ('"x" "y"\n"1" 2 3\n"2" 4 5\n', ["column 1", "x", "y"]),
        ('"x","y"\n"1",2.5,3\n"2",4,5\n', ["column 1", "x", "y"]),
        ("x,y\n1,2.5,3\n2,4,5\n", ["column 1", "x", "y"]),
        ("x\ty\nMazda\t2.5\t3\nFiat\t4\t5\n", ["column 1", "x", "y"]),
        ("x y\nMazda 2 3\nFiat 4 5\n", ["column 1", "x", "y"]),
        ("x,y\nMazda,2,3.5\nFiat,4,5\n", ["column 1", "x", "y"]),
        ("% of total,#items\n1,2\n3,4\n", ["% of total", "#items"]),
        ("a,a,a (2)\n1,2,3\n4,5,6\n", ["a", "a (3)", "a (2)"]),
        ("# of rooms,price\n1,2\n3,4\n", ["# of rooms", "price"]),
        ("price (EUR, net);n\n1,5;2\n2,5;3\n", ["price (EUR, net)", "n"]),
        ("Title\n\na,b,c\nu,v,w\nx,y,z\n", ["a", "b", "c"]),
    ],
)
def test_unusual_headers(read, text, names):
    table = read(text)
    assert list(table.values) == names
    assert len(table.places) == 2
    assert [c.unnamed for c in table.columns.values()] == [n == "column 1" for n in names]


@pytest.mark.parametrize("first", ["5,abc,3", "0,1,2", "NA,NA,NA"])
def test_a_doubtful_first_row_is_the_users_to_settle(read, first):
    text = first + "\n.5,.6,.1\n.2,.1,.9\n"
    with pytest.raises(InputError, match=r"Line 1 .* --header or --no-header"):
        read(text)
    assert len(read(text, header=True).places) == 2
    assert len(read(text, header=False).places) == 3


def test_skip_rows_and_separator_can_be_given(read):
    table = read("9:9\n8:8\nx:y\n1:2\n", skip_rows=2, separator=":")
    assert (table.values, table.places) == ({"x": [1], "y": [2]}, ["line 4"])


def test_one_column_keeps_its_empty_cells(read):
    assert read("x\n1\n\n3\n\n\n").values == {"x": [1, None, 3]}
    assert read("x\n1,5\n2\n").values == {"x": [1.5, 2]}
    assert read("city\nNew York\nRome\n").values == {"city": ["New York", "Rome"]}


def test_rows_that_end_early_are_kept_and_noted(read):
    table = read("a,b\nu,2\nv\nw,7\nz,\n")
    assert table.values == {"a": ["u", "v", "w", "z"], "b": [2, None, 7, None]}
    assert "1, the first on line 3" in table.notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n,,\n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has more than the table's 2 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Line 2 has more"),
        ("x y\n1 2\n3 4\n5\n", "Line 4 has fewer"),
        ('a,b\n1,u\n2,"v\n3,w\n', "quotation mark on line 3"),
        ('a,b\n1,"u\n2,v\n3,"w\n4,x\n', "quotation mark on line 2"),
        ("price\n1,5\n2,5\n", "one number or two"),
        ("1," * 600_000, "Line 1 is longer than 1,000,000"),
        ("1 " * 30_000, "30,000 columns"),
        (bytes(range(256)) * 4, "not text"),
        ('a,b,c\n1,"u,2\n2,v,3\n3,w",4\n4,x,5\n', "quotation mark on line 2"),
        ('a,b,c\n1,u,2\n2,",3\n3,",4\n4,x,5\n', "quotation mark on line 3"),
        ('a,b\nu,"v\nw,x\ny,z"\n', "quotation mark on line 2"),
        ("x,y\n" + BODY + "\nAnnual\nx,y\n" + BODY, "second table seems to start on line 7"),
        ("x,y\n" + BODY * 3 + ",\na,b,c\n1,2,3\n", "second table seems to start on line 12"),
        ("x,y\n" + BODY * 90 + "\nu,v\n" + BODY * 90, "second table seems to start on line 273"),
        ("k,y\na,1\nb,5\nc,2\n\nk,y\nd,1\ne,7\n", "second table seems to start on line 6"),
        ("k,2020,2021\n" + "a,1,2\n" * 9 + "Percent\nk,2020,2021\na,9,8\n", "table .* line 12"),
        ("k,x,y\na,1,2\nb,5,3\nc,4,4\n\nk,mean\na,9\n", "second table .* line 6"),
        ("name,price\napple,1,5\npear,2,5\n", "Line 2 has more"),
        (b"FEA1\0\0\0\0" + b"\x48\xe1\x7a\x14\0\0\x14\x40" * 30, "not text"),
        (b"\x1f\x8b\x08\x00", "compressed"),
        ('[{"a": 1}]', "JSON"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_files_get_a_message(read, content, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        read(content)


def test_lines_are_the_files_own(read):
    assert read('Title\n\na,b\n1,"u\nv"\n\n2,w\n').places == ["line 4", "line 7"]


@pytest.mark.parametrize(
    ("encoding", "city"),
    [
        *((name, "Zürich") for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        ("gbk", "北京市"),
    ],
)
def test_encodings(read, encoding, city):
    text = f"city,n\n{city},1\nRome,2\n"
    assert read(text.encode(encoding)).values == {"city": [city, "Rome"], "n": [1, 2]}


def test_an_encoding_can_be_given(read):
    data = "city,n\nRome,2\nМосква,1\n".encode("cp1251")
    assert read(data, encoding="cp1251").values["city"] == ["Rome", "Москва"]
    with pytest.raises(InputError, match=r"Line 3 is not utf-8 .* --encoding"):
        read(data, encoding="utf-8")


WORDS = st.text('abc ,;|\t"\né', max_size=8).map(lambda middle: f"q{middle}z")
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(NUMBERS, WORDS, st.none() | NUMBERS), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_saves_comes_back(contents, tmp_path_factory, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("a", "b", "c"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert list(zip(*contents(path).values.values(), strict=True)) == rows


@pytest.mark.parametrize("labels", [("Ann", "Mean", "Max"), ("min", "mean", "max") * 2])
def test_names_and_categories_are_not_taken_for_statistics(read, labels):
    rows = "".join(f"{label},{n * n}\n" for n, label in enumerate((*labels, "Max")))
    assert read("k,y\nBo,7\n" + rows).values["k"] == ["Bo", *labels, "Max"]


def test_a_single_row_with_numbers_is_data(read):
    assert read("1,2,a\n").values == {"x1": [1], "x2": [2], "y": ["a"]}


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(
            ("gbk", pair)
            for pair in [("男", "女"), ("是的", "不是"), ("北京", "Rome"), ("高", "低")]
        ),
        *(("cp1252", pair) for pair in [("été", "hiver"), ("Köln", "Bonn"), ("5 °C a", "µ b")]),
        ("cp1252", ("São Paulo", "Maceió")),
        ("cp1252", ("Größe", "Maß")),
    ],
)
def test_a_few_words_among_many_numbers_show_the_encoding(read, encoding, words):
    rows = "".join(f"{words[n % 2]},{n / 7:.3f},{n * n}\n" for n in range(50))
    assert read(f"k,x,y\n{rows}".encode(encoding)).columns["k"].levels == words


def test_a_word_after_an_empty_row_starts_no_second_table(read):
    table = read("k,y\na,1\nd,4\ne,9\n\nb,unknown\nc,3\n", missing_values="unknown")
    assert table.values["y"] == [1, 4, 9, None, 3]


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("id,Score,\nid,2020,2021", ["id", "2020", "2021"]),
        ("id,Score,Score\n,2020,2021", ["column 1", "2020", "2021"]),
        ("id,Before,After\nid,2020,2021", ["id", "Before", "After"]),
        ("id,How old?,How many?\n,Response,Open-Ended Response", ["id", "How old?", "How many?"]),
    ],
)
def test_a_second_header_row_is_not_data(read, top, names):
    table = read(top + "".join(f"\np{i},{i},{i * i % 7}" for i in range(12)))
    assert list(table.values)[1:] == names[1:]
    assert table.values[names[1]] == list(range(12))


def test_names_may_repeat_under_groups(read):
    table = read("Pre,,Post,\nx,y,x,y\n1,2,3,4\n5,6,7,9\n")
    assert table.values == {"x": [1, 5], "y": [2, 6], "x (2)": [3, 7], "y (2)": [4, 9]}


@pytest.mark.parametrize(
    "top", [",a,b\nflat,1999,2005", "k,a,b\n,1950,2000", "k,a,\nflat,1950,2000"]
)
def test_a_first_row_that_looks_like_years_is_data(read, top):
    assert len(read(top + "\nhouse,5000,7000\nhut,30,40\n").values["a"]) == 3


def test_a_level_called_response_is_data(read):
    assert read("dose,outcome\n,Response\n1,No\n2,Response\n").values["dose"] == [None, 1, 2]


def test_commas_in_one_column_among_points_are_noted(read):
    table = read('a,b\n1,0.5\n"1,2",1.5\n"2,3",2.25\n')
    assert "though other columns have points" in table.columns["a"].notes[0]


def test_names_under_groups_that_are_not_merged(read):
    table = read(
        "Region,Plan,,Actual,\n,Units,Sales,Units,Sales\nN,1,2,3,4\nS,5,6,7,9\nN,2,2,8,1\n"
    )
    assert list(table.values) == ["Region", "Units", "Sales", "Units (2)", "Sales (2)"]
    assert table.values["Sales"] == [2, 6, 2]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x,y,a,b\n°C,kW,m,m", "x,y,a,b\n(°F),(kW),(m),(m)"),
        ("Plan,,Actual,\nx,y,x,y", "Actual,,Plan,\nx,y,x,y"),
    ],
)
def test_files_are_not_stacked_under_different_units_or_groups(contents, tmp_path, first, second):
    for name, top in (("a", first), ("b", second), ("bare", first.split("\n")[first[0] == "P"])):
        (tmp_path / name).write_text(f"{top}\n1,2,3,4\n5,6,7,9\n", "utf-8")
    assert "headed differently" in contents([tmp_path / "a", tmp_path / "b"]).columns["x"].fault
    for other in ("a", "bare"):
        assert contents([tmp_path / "a", tmp_path / other]).columns["x"].fault is None


def test_a_few_lists_of_codes_between_commas_are_noted(read):
    assert "list of codes" in read('a,b\n1,5\n"1,2",1\n"2,3",2\n').columns["a"].notes[0]


def test_a_surveys_repeated_subheadings_are_no_names(read):
    top = "Id,Sex,,Region,,Score\n,Response,Other,Response,Other,Open-Ended Response\n"
    assert read(top + "1,F,,N,,5\n2,M,,S,,7\n3,F,,S,,4\n").values["Score"] == [5, 7, 4]

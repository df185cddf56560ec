"""What a column's cells are taken to mean."""

from datetime import date
from fractions import Fraction

import numpy as np
import pytest

from gradfit import InputError
from gradfit.tables import ReadOptions, flag_value, is_missing_word, match_column, read_strings


def days(*parts):
    return (date(*parts) - date(1970, 1, 1)).days


def column_of(*cells):
    return "a;n\n" + "".join(f"{cell};{n % 2}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,234"], [1234.5, 12, 1234]),
        (["1.234,5", "12", "1.234"], [1234.5, 12, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0.123", "1.234"], [0.123, 1.234]),
        (["1\u00a0234,5", "1 234", "1'234"], [1234.5, 1234, 1234]),
        (["12,34,567"], [1234567]),
        (["−5", "(7.5)", "3-", "+2", "１２"], [-5, -7.5, -3, 2, 12]),
        (["1,5e3", "2E-2"], [1500, 0.02]),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["1.1%", "50 %", "0"], [0.011, 0.5, 0]),
        (["1 year", "2 years", "3 years"], [1, 2, 3]),
        (["18:30", "7:15 AM", "12:00 am"], [18.5, 7.25, 0]),
        (["1", "NA", "n/a", "?", "-", "None", "#DIV/0!", ""], [1] + [None] * 7),
        (["1", "-inf"], [1, -np.inf]),
    ],
)
def test_numbers(read, cells, values):
    table = read(column_of(*cells))
    assert (table.columns["a"].kind, table.columns["a"].fault) == ("number", None)
    assert table.values["a"] == values


@pytest.mark.parametrize("mark", ".,")
def test_numbers_are_correctly_rounded_early_and_late_in_a_file(read, mark):
    rng = np.random.default_rng(0)
    cells = [
        f"{rng.integers(10**9)}.{rng.integers(10**12)}e{rng.integers(-99, 99)}" for _ in range(900)
    ]
    cells += ["9007199254740993", "2.2250738585072011e-308"]
    table = read(column_of(*(cell.replace(".", mark) for cell in cells)))
    assert table.values["a"] == [float(Fraction(cell)) for cell in cells]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2024-01-31", "2024/2/1", "2024年2月1日"], [days(2024, 1, 31), *[days(2024, 2, 1)] * 2]),
        (["31/01/2024", "01.02.2024"], [days(2024, 1, 31), days(2024, 2, 1)]),
        (["1/31/24", "1/2/99"], [days(2024, 1, 31), days(1999, 1, 2)]),
        (["31 Jan 2024", "January 31, 2024", "31-JAN-24"], [days(2024, 1, 31)] * 3),
        (["2024-03", "Mar 2024"], [days(2024, 3, 1)] * 2),
        (["1970-01-02T06:00:00", "2 Jan 1970 6:00 AM"], [1.25] * 2),
        (["1970-01-02T06:00:00Z", "1970-01-02 08:00+02:00"], [1.25] * 2),
        (["31jan2024", "Wednesday, January 31, 2024", "Wed 31/01/2024"], [days(2024, 1, 31)] * 3),
        (["02JAN1970:18:00:00", "Jan  2 1970  6:00PM", "2 Jan 1970 6:00 p.m."], [1.75] * 3),
        (["1970/01/02 7:00:00 AM GMT+1", "Fri, 02 Jan 1970 00:30:00 -0530"], [1.25] * 2),
        (["1970M02", "1970-01-31 24:00"], [31, 31]),
    ],
)
def test_dates_become_days(read, cells, values):
    table = read(column_of(*cells))
    assert (table.columns["a"].kind, table.columns["a"].fault) == ("date", None)
    assert table.values["a"] == values


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["1", "2", "about 3", "4"], "'a' holds numbers, but also 'about 3' on line 4"),
        (
            ["2024-01-01", "2024-02-30", "2024-03-01"],
            "holds dates, but also '2024-02-30' on line 3",
        ),
        *(
            ([f"13/01/2024 {n % 9}:{n:02}" for n in range(60)] + [f"13/01/2024 {clock}"], "line 62")
            for clock in ["99:00", "13:00 AM", "10:00-11:00"]
        ),
        (["<0.1"] * 9 + list("123456"), "also '<0.1' on line 2 and 8 more"),
        (["2", "1.234"], "'1.234' on line 3, which reads differently"),
        (["01/02/2024", "03/04/2024"], "--date-order 'dmy' or"),
        (["1.5", "2,5"], "'1.5' on line 2 with a decimal point, but '2,5' on line 3"),
        (["13/01/2024", "01/13/2024"], "Write them all one way"),
        (["5 kg", "500 g", "7 kg"], "mixes units: '5 kg' on line 2 and '500 g' on line 3"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], "with a time zone, but '2024-01-01 11:00'"),
        (["2024-01-01"] * 20 + ["2024-01-01 11:00+01:00"], "on line 22 with a time zone"),
        (["5%", "5", "7%"], "mixes units"),
        (["59:30", "1:02:10", "58:00"], "mixes units"),
    ],
)
def test_trouble_is_a_fault_of_that_column_alone(read, cells, fault):
    columns = read(column_of(*cells)).columns
    assert fault in columns["a"].fault
    assert columns["a"].kind != "text"
    assert columns["a"].missing == 0
    assert columns["n"].fault is None


def test_other_columns_settle_what_one_leaves_open(read):
    table = read("a;b;c;d\n1.234;0,5;01/02/2024;13/02/2024\n")
    assert (table.values["a"], table.values["c"]) == ([1234], [days(2024, 2, 1)])
    assert "--decimal" in table.columns["a"].notes[0]
    assert read("a;b\n1.234;0.5\n").values["a"] == [1.234]
    assert read("a;b;c\n1.234;0.5;0,5\n").columns["a"].fault
    assert read("a;version\n1.234;2.5\n", text=["version"]).columns["a"].fault


def test_options_settle_what_the_file_leaves_open(read):
    text = "a;b\n1.234;01/02/2024\n"
    assert read(text, decimal=",", date_order="mdy").values == {
        "a": [1234],
        "b": [days(2024, 1, 2)],
    }
    assert read(text, decimal=".", date_order="dmy").values == {
        "a": [1.234],
        "b": [days(2024, 2, 1)],
    }
    assert "cannot be read with" in read("a;b\n1.5;1\n", decimal=",").columns["a"].fault


def test_a_comma_separated_file_has_decimal_points(read):
    assert read('a,b\n1.234,"1,234"\n').values == {"a": [1.234], "b": [1234]}


def test_yes_and_no_in_any_case_are_a_flag(read):
    table = read(column_of("Yes", " NO ", "Yes", "yes", "NA"))
    assert table.values["a"] == [1, 0, 1, 1, None]
    assert (table.columns["a"].kind, table.columns["a"].levels) == ("flag", ("NO", "Yes"))
    assert read(column_of("true", "TRUE")).columns["a"].levels[0] == "false"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["F", "F"], ["F", "F"]),
        (["N", "T"], ["N", "T"]),
        (["yes", "YES", "maybe"], ["yes", "yes", "maybe"]),
        (["AA", "Aa", " AA "], ["AA", "Aa", "AA"]),
        (["Zu\u0308rich", "Zürich"], ["Zürich", "Zürich"]),
        (["1 low", "2 high", "1 low"], ["1 low", "2 high", "1 low"]),
        (["A", "B", "1"], ["A", "B", "1"]),
        (["EU", "NA", "APAC"], ["EU", "NA", "APAC"]),
        (["Basic", "None", "Pro"], ["Basic", "None", "Pro"]),
        (["K", "Na", "Mg"], ["K", "Na", "Mg"]),
        (["male", "NA", "?"], ["male", None, None]),
    ],
)
def test_categories(read, cells, values):
    table = read(column_of(*cells))
    assert (table.values["a"], table.columns["a"].fault) == (values, None)
    assert bool(table.columns["a"].notes) == any(map(is_missing_word, cells))


def test_how_the_numbers_spell_missing_holds_for_the_text(read):
    assert read("a,b\nNone,None\nPro,1\n").values["a"] == [None, "Pro"]
    assert read("a,b\nNA,NA\nmale,1\n", text=["a"]).values["a"] == [None, "male"]
    assert read("a,b\nNA,NA\nDE,1\n").values["a"] == ["NA", "DE"]


def test_declared_text_stays_as_written(read):
    table = read("Zip,r,k\n007,NA,NA\n1.50,Asia,4\n", text=[" zip", "r", "k", "absent"])
    assert table.values == {"Zip": ["007", "1.50"], "r": ["NA", "Asia"], "k": [None, "4"]}


def test_declared_missing_codes_match_however_they_are_spelt(read):
    text = "a;b;c\n-200;-200.0;unknown\n-200,0;1.5;u\n2,5;unknown;-200,0\n"
    assert read(text, missing_values=[-200, "unknown"]).values == {
        "a": [None, None, 2.5],
        "b": [None, 1.5, None],
        "c": [None, "u", None],
    }


def test_strings_from_a_frame_get_the_same_treatment():
    column, values = read_strings("a", ["1.5", None, " 2 ", "oops"])
    assert "'oops' on row 3" in column.fault
    np.testing.assert_array_equal(values[:3], [1.5, np.nan, 2])
    column, values = read_strings("a", ["1", None, "01"], ReadOptions(text=["a"]))
    assert column.texts(values) == ["1", "", "01"]
    assert [flag_value(word) for word in (" YES", "False", "perhaps")] == [1, 0, None]


def test_match_column():
    names = ["Age", "age", "Unit price"]
    assert match_column("age", names) == "age"
    assert match_column(" unit  PRICE", names) == "Unit price"
    with pytest.raises(InputError, match="any of 'Age', 'age'"):
        match_column("AGE", names)
    with pytest.raises(InputError, match="Did you mean 'Unit price'"):
        match_column("unit_prize", names)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("separator", ";;"), ("decimal", ";"), ("date_order", "ymd"), ("encoding", "zip")),
        *(("header", "no"), ("skip_rows", -1), ("skip_rows", True), ("sheet", 1.5)),
        *(("totals", "drop"), ("reader", 1)),
    ],
)
def test_options_check_themselves(option, value):
    with pytest.raises(InputError, match="--" + option.replace("_", "-")):
        ReadOptions(**{option: value})


def test_invisible_characters_make_no_level_and_spoil_no_number(read):
    table = read("k,y\nNew York,1\nNew\u00a0York,\u200e2\nNew York\u200b,3\n")
    assert table.values == {"k": ["New York"] * 3, "y": [1, 2, 3]}


def test_a_month_and_year_is_a_date(read):
    assert read("m,y\n01/1970,1\n2/1970,5\n").values["m"] == [0, 31]


def test_two_digit_years_that_leave_the_century_open_are_refused(read):
    assert "four digits" in read("born,y\n13/05/55,1\n14/06/75,2\n").columns["born"].fault
    assert not read("born,y\n13/05/25,1\n14/06/75,2\n").columns["born"].fault


@pytest.mark.parametrize(
    ("cell", "zoned"), [("10:00Z", True), ("10:00 UTC", True), ("10:00", False)]
)
def test_dates_say_whether_they_had_a_zone(read, cell, zoned):
    column = read(column_of(f"2024-01-01 {cell}", f"2024-01-02 {cell}")).columns["a"]
    assert (column.zoned, column.unit, column.notes) == (zoned, "", ())


@pytest.mark.parametrize("cells", [["02134", "10001"], ["10001"] * 30 + ["00501", "K1A"]])
def test_digits_with_leading_zeros_are_codes(read, cells):
    table = read(column_of(*cells))
    assert (table.values["a"], table.columns["a"].fault) == (cells, None)
    assert "not amounts" in table.columns["a"].notes[0]


@pytest.mark.parametrize("last", ["0.5", "2.0", "-3"])
def test_padded_amounts_stay_numbers(read, last):
    assert read(column_of(*["07"] * 20, last)).values["a"] == [7] * 20 + [float(last)]


def test_a_model_that_was_fitted_on_padded_numbers_gets_numbers(read):
    assert read(column_of("007", "10"), verbatim=True).values["a"] == [7, 10]
    assert read_strings("a", ["007", "10"])[1].tolist() == [7, 10]


def test_kept_words_are_never_missing(read):
    text = "Garage,size,code\nNA,NA,-9\nBig,1,1\n?,?,-9\n,2,2\n"
    table = read(text, missing_values=[-9], kept_words={"garage": ("NA",), "code": ("-9",)})
    assert table.values["Garage"] == ["NA", "Big", None, None]
    assert table.values["code"] == ["-9", "1", "-9", "2"]


def test_a_missing_code_matches_under_the_convention_that_the_column_has(read):
    text = "a;b\n9.999;9.999\n1,5;1.5\n"
    assert read(text, missing_values=[9999]).values == {"a": [None, 1.5], "b": [9.999, 1.5]}


def test_digits_that_spell_a_date_are_noted(read):
    assert "if it is a date" in read(column_of("20240131", "20240201")).columns["a"].notes[0]
    assert not read(column_of("20240132", "20240201")).columns["a"].notes


@pytest.mark.parametrize("cells", [["1000M10", "1200M12"], ["12MAR3456", "1DEC0001"]])
def test_codes_are_not_taken_for_compact_dates(read, cells):
    assert read(column_of(*cells)).values["a"] == cells


def test_dates_with_points_do_not_take_the_month_first_from_other_spellings(read):
    assert "with points" in read("day,y\n03/31/2024,1\n01.04.2024,2\n").columns["day"].fault
    assert read("day,y\n03.31.2024,1\n04.01.2024,2\n").values["day"] == [19813, 19814]


def test_a_file_with_decimal_commas_does_not_inherit_the_month_first(read):
    table = read("day;y\n01/04/2024;1,5\n02/04/2024;2,5\n", expected={"day": "mdy"})
    assert "--date-order" in table.columns["day"].fault


def test_a_month_and_year_with_a_point_is_no_number(read):
    table = read("month;sales;rate\n11.2023;987;1.2024\n12.2023;1.024;1.1987\n01.2024;990;1.2011\n")
    assert "month and a year" in table.columns["month"].fault
    assert table.columns["rate"].fault is None
    assert read("month;sales\n01.2024;987\n02.2024;1.024\n").columns["sales"].fault


def test_the_dash_of_an_accounting_format(read):
    text = 'a,b\n" $1,200.00 "," 1,200.00 "\n" $-   "," -   "\n" $(5.00)"," (5.00)"\n'
    assert read(text).values["a"] == [1200, 0, -5]
    assert "may mean 0" in read(text).columns["b"].fault
    assert read(text, missing_values=["-"]).values["b"] == [1200, None, -5]


def test_another_column_with_points_shows_that_the_month_is_first(read):
    assert read("start,end\n03.31.2024,04.01.2024\n").values["end"] == [19814]

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gradfit as library
from gradfit.cli.predict import _as_cell


@pytest.fixture
def predict(gradfit):
    """Fit one file, and predict for this text. Gives the rows and standard error."""

    def fit_and_predict(text, options="", training="towns.csv"):
        assert gradfit(f"fit {training} --save m.json").status == 0
        Path("new.csv").write_text(text, encoding="utf-8")
        done = gradfit(f"predict m.json new.csv {options}")
        assert done.status == 0, done.err
        return list(csv.reader(io.StringIO(done.out))), done.err

    return fit_and_predict


def numbers(rows, column=-1):
    return [round(float(row[column]), 9) if row[column] else None for row in rows[1:]]


def test_columns_are_matched_by_name(predict):
    rows, err = predict("extra,Town, size \nq,b,10\nr,a,0.5\n")
    assert (rows[0], numbers(rows), err) == (["prediction"], [31, 2], "")


def test_bad_rows_stay_empty_and_are_explained(predict):
    rows, err = predict("size,town\n1,a\n,a\n2,z\n3,b\n,b\n")
    assert numbers(rows) == [3, None, None, 17, None]
    assert "empty in 3 of 5 rows" in err
    assert "'size' is missing in 2 rows (first at line 3)" in err
    assert "(first at line 4, 'z')" in err


def test_a_prediction_that_overflows_is_empty_too(predict):
    rows, err = predict("x\n1\n1e308\n", training="line.csv")
    assert numbers(rows) == [3.05, None]
    assert "too large for a number in 1 row (first at line 3)" in err


def test_a_row_of_empty_cells_keeps_its_place(predict):
    rows, _ = predict("size,town\n,\n1,a\n,\n\n3,b\n,\n,\n")
    assert numbers(rows) == [None, 3, None, 17]


def test_imputed_cells_are_counted(predict):
    rows, err = predict("size,town\n,a\n1,b\n", training="towns.csv --missing impute")
    assert numbers(rows) == [7.4, 13]
    assert "'size' is missing in 1 row" in err


def test_ids_come_through_as_typed_and_never_as_formulas(predict):
    ids = ["007", "12345678901234567890", "-5", "1.50", "=1+1", "@A1", "-2+3", "é, ü"]
    rows, _ = predict("key,size,town\n" + "".join(f'"{key}",1,a\n' for key in ids), "--id KEY")
    assert [row[0] for row in rows] == ["key", *ids[:4], "'=1+1", "'@A1", "'-2+3", "é, ü"]


def test_an_input_can_also_be_the_id(predict):
    rows, _ = predict("size,town\n01,a\n2.50,b\n", "--id size,town")
    assert [row[:2] for row in rows[1:]] == [["01", "a"], ["2.50", "b"]]
    assert numbers(rows) == [3, 16]


def test_predictions_keep_their_last_digit(predict):
    x = np.random.default_rng(0).normal(size=50)
    rows, _ = predict("\n".join(["x", *map(repr, x.tolist())]), training="line.csv")
    assert [float(row[0]) for row in rows[1:]] == library.load("m.json").predict(x).tolist()


def test_two_classes_give_a_label_and_its_probability(predict):
    Path("two.csv").write_text("g,y\na,no\na,no\na,no\na,yes\nb,no\nb,yes\nb,yes\nb,yes\n")
    rows, _ = predict("g\na\nb\nc\n", training="two.csv")
    assert [row[0] for row in rows] == ["prediction", "no", "yes", ""]
    assert (rows[0][1], numbers(rows)) == ("probability", [0.25, 0.75, None])


def test_more_classes_give_a_probability_each(predict):
    Path("three.csv").write_text("g,y\n" + "a,=p\na,=p\na,q\na,r\nb,=p\nb,q\nb,r\nb,r\n")
    rows, _ = predict("g\na\nb\n", training="three.csv")
    assert rows[0] == ["prediction", "probability_=p", "probability_q", "probability_r"]
    assert [row[0] for row in rows[1:]] == ["'=p", "r"]
    assert numbers(rows) == [0.25, 0.5]


def test_the_fits_missing_codes_still_hold(predict):
    rows, _ = predict("x\n-200\n1\n", training="line.csv --missing-values -200")
    assert numbers(rows) == [None, 3.05]


def test_a_refusal_leaves_the_earlier_output_whole(gradfit, predict):
    predict("size,town\n1,a\n", "--output out.csv")
    before = Path("out.csv").read_text()
    done = gradfit("predict m.json line.csv --output out.csv")
    assert (done.status, Path("out.csv").read_text()) == (2, before)
    assert "'size'" in done.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("m.json line.csv --output line.csv", "overwrite"),
        ("m.json line.csv --output ./m.json", "overwrite"),
        ("m.json line.csv --output out.xlsx", "CSV"),
        ("m.json line.csv --id key", "no column 'key'"),
        ("line.csv m.json", "line.csv"),
        ("absent.json line.csv", "absent.json"),
    ],
)
def test_a_mistake_exits_2_before_any_output(gradfit, arguments, words):
    gradfit("fit line.csv --save m.json")
    done = gradfit(f"predict {arguments}")
    assert (done.status, done.out) == (2, "")
    assert words in done.err


def test_the_kaggle_walk_through(gradfit, reference_data):
    files = reference_data / "titanic"
    options = "--target Survived --missing impute --save m.json --cv 5 --json"
    assert gradfit(f"fit {options}", files / "train.csv").json["held_out"]["accuracy"] >= 0.78
    rows = gradfit("predict m.json --id PassengerId", files / "test.csv").out.splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == [str(key) for key in range(892, 1310)]
    assert {row.split(",")[1] for row in rows} == {"0", "1"}


def test_a_row_that_happens_to_sum_the_others_is_predicted(predict):
    rows, _ = predict("x,other\n" + "1,2\n" * 5 + "5,10\n", training="line.csv")
    assert [float(row[0]) for row in rows[1:]] == pytest.approx([3.05] * 5 + [10.65])


def test_ids_and_levels_that_look_missing_stay_as_typed(predict):
    Path("t.csv").write_text(Path("towns.csv").read_text().replace(",b,", ",None,"))
    rows, _ = predict("id,size,town\nNone,1,None\nyes,None,a\nYes,2,a\n", "--id id", "t.csv")
    assert [row[0] for row in rows[1:]] == ["None", "yes", "Yes"]
    assert float(rows[1][1]) == pytest.approx(13)


def test_the_training_file_settles_decimal_commas_and_date_order(predict, gradfit):
    # y = days since 1970 + km / 1000
    rows = ["13/01/1970;1.000,0;13", "01/01/1970;500;0,5", "03/01/1970;2.000;4", "02/01/1970;0;1"]
    Path("t.csv").write_text("\n".join(["day;km;y", *rows]))
    rows, _ = predict("day;km\n01/02/1970;1.500\n", training="t.csv")
    assert float(rows[1][0]) == pytest.approx(32.5)
    Path("new.csv").write_text("day,km\n01/02/1970,1.500\n")
    done = gradfit("predict m.json new.csv")
    assert (done.status, done.out) == (2, "")
    assert "--decimal" in done.err


def test_a_percentage_without_its_sign_is_refused(predict, gradfit):
    Path("t.csv").write_text("rate,y\n1%,1\n2%,2\n4%,4\n")
    rows, _ = predict("rate\n0.05\n", training="t.csv")
    assert float(rows[1][0]) == pytest.approx(5)
    Path("new.csv").write_text("rate\n0.5\n5\n")
    done = gradfit("predict m.json new.csv")
    assert (done.status, done.out) == (2, "")
    assert "5 on line 3" in done.err


def test_full_width_letters_and_doubled_spaces_make_no_new_level(predict):
    Path("t.csv").write_text("k,y\na b,1\nａ b,2\na  b,3\nc,7\nc,9\n", encoding="utf-8")
    rows, _ = predict("k\na b\nｃ\n", training="t.csv")
    assert [float(row[0]) for row in rows[1:]] == pytest.approx([2, 8])


def test_ids_that_need_quotes_stay_in_their_cells(gradfit):
    gradfit("fit line.csv --save line.json")
    for name in ["a,b", 'a "b"', "a\nb", "a\r=1", "plain"]:
        pd.DataFrame({"id": [name, "z"], "x": [0, None]}).to_parquet("new.parquet")
        gradfit("predict line.json new.parquet --id id --output p.csv")
        found = pd.read_csv("p.csv")
        assert found.id.tolist() == [name, "z"]
        assert found.prediction.tolist() == pytest.approx([1.15, float("nan")], nan_ok=True)


@pytest.mark.parametrize(
    "last", ["Average,4", "Total,24", "Total,24\nMean,4", "Mean,4\nSD,2.8\nMax,9", ",24"]
)
def test_every_row_gets_a_prediction_though_it_looks_like_a_total(predict, last):
    text = f"grade,x\nPoor,1\nWeak,2\nFair,3\nGood,4\nGreat,5\nBest,9\n{last}\n"
    rows, _ = predict(text, training="line.csv")
    assert len(rows) == text.count("\n")
    assert all(row[0] for row in rows)


def test_a_total_s_label_in_an_input_gives_an_empty_prediction(predict):
    rows, _ = predict("x,y\n1,2\n1,4\nTotal,6\n1,3\n", training="line.csv")
    assert numbers(rows) == [3.05, 3.05, None, 3.05]


@pytest.mark.parametrize("training", ["kids.dta", "kids.csv", "kids.csv --categorical kids"])
def test_codes_whose_labels_are_numbers_predict_as_those_numbers(gradfit, training):
    pytest.importorskip("pyreadstat")
    frame = pd.DataFrame({"kids": [0, 1, 2] * 4, "y": [0, 10, 20] * 4})
    frame.to_csv("kids.csv", index=False)
    labels = {"kids": {1: "0", 2: "1", 3: "2"}}
    frame.assign(kids=frame.kids + 1).to_stata("kids.dta", write_index=False, value_labels=labels)
    assert gradfit(f"fit {training} --target y --save m.json").status == 0
    done = gradfit("predict m.json kids.dta")
    assert numbers(list(csv.reader(io.StringIO(done.out)))) == list(frame.y), done.err


@pytest.mark.parametrize("spelling", ["{}", "+{}", "{}e0"])
def test_a_numeric_label_means_the_same_whether_or_not_every_value_has_one(gradfit, spelling):
    pytest.importorskip("pyreadstat")
    frame = pd.DataFrame({"kids": [1, 2, 3, 7] * 3, "y": [0, 10, 20, 70] * 3})
    labels = {"kids": {code: spelling.format(code - 1) for code in (1, 2, 3)}}
    frame.to_stata("all.dta", write_index=False, value_labels=labels)
    frame[:3].to_stata("few.dta", write_index=False, value_labels=labels)
    assert gradfit("fit all.dta --target y --save m.json").status == 0
    for name, count in ("all.dta", 12), ("few.dta", 3):
        done = gradfit(f"predict m.json {name}")
        found = numbers(list(csv.reader(io.StringIO(done.out))))
        assert found == pytest.approx(list(frame.y[:count]), abs=1e-9), done.err


@pytest.mark.parametrize(
    ("text", "cell"), [("-5", "-5"), ("\t5", "'\t5"), ("\r5", "'\r5"), (" -5", "' -5")]
)
def test_only_a_bare_number_goes_without_the_apostrophe(text, cell):
    assert _as_cell(text) == cell


def test_yes_and_no_stand_for_1_and_0_but_not_for_other_codes(gradfit):
    Path("new.csv").write_text("smokes\nYes\nNo\n")
    for no, status in ((0, 0), (2, 2)):
        Path("survey.csv").write_text(f"smokes,y\n1,5\n{no},3\n1,6\n{no},4\n")
        gradfit("fit survey.csv --save model.json")
        assert gradfit("predict model.json new.csv").status == status


def test_a_level_in_other_letter_case_is_not_imputed_as_missing(gradfit):
    Path("pain.csv").write_text("pain,y\nMild,5\nNone,0\nMild,6\nNone,1\nMild,4\n")
    Path("new.csv").write_text("pain\nnone\nMild\n")
    gradfit("fit pain.csv --missing impute --save model.json")
    assert "not seen in training" in gradfit("predict model.json new.csv").err


def test_units_under_the_header_must_be_those_of_the_fit(gradfit):
    for name in "CF":
        Path(name).write_text(f"heat,power\n°{name},kW\n1,2\n3,5\n4,6\n", "utf-8")
    gradfit("fit C --save model.json")
    assert gradfit("predict model.json C").status == 0
    assert "fitted on '°C'" in gradfit("predict model.json F").err

"""Groups, dates and units mean the same however a file or a command spells them."""

import csv
import io
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gradfit import InputError, fit, load
from gradfit.tables import read_table

DAYS = pd.date_range("2024-01-10", periods=6)


def write(name="d.csv", **columns):
    """48 rows, in which each given column repeats its values."""
    rng = np.random.default_rng(1)
    price = rng.normal(size=48)
    sales = price + np.arange(48) % 6 + rng.normal(size=48)
    more = {key: np.resize(values, 48) for key, values in columns.items()}
    counts = rng.poisson(3, 48)
    pd.DataFrame({"price": price, "sales": sales, "n": counts} | more).to_csv(name, index=False)


def predictions(done):
    return [row[0] for row in csv.reader(io.StringIO(done.out))][1:]


@pytest.mark.parametrize(
    "firms",
    [["1.1", "1.10", "1.2", "1.20", "2.1", "3.1"], [f"90000000000000000{k}" for k in range(6)]],
)
def test_groups_that_are_equal_only_as_numbers_stay_apart(gradfit, firms):
    write(firm=firms)
    assert "6 levels" in gradfit("fit d.csv --formula sales~price|firm").out
    assert gradfit("fit d.csv --formula sales~C(firm)").out.count("firm=") == 5
    assert "firm (6)" in gradfit("fit d.csv --formula sales~price --cluster firm").out


def test_a_cluster_that_is_also_a_number_stays_one(gradfit):
    write(year=range(2001, 2007))
    for options in ("--formula sales~price+year", "--target sales --features price,YEAR"):
        out = gradfit(f"fit d.csv {options} --cluster year").out
        assert "year (6)" in out
        assert "year=" not in out


def test_clusters_that_differ_in_case(gradfit):
    write(firm=[*"abcdef", *"ABCDEF"])
    command = "fit d.csv --formula sales~price --cluster firm"
    assert "differ only in letter case" in gradfit(command).err
    assert "firm (6)" in gradfit(f"{command} --level-case merge").out
    assert "firm (12)" in gradfit(f"{command} --level-case keep").out


@pytest.mark.parametrize("terms", ["price|day", "price+C(day)"])
@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%Y-%m-%d", "%m/%d/%Y"])
def test_dates_as_levels_match_by_value(gradfit, terms, spelling):
    write(day=DAYS.strftime("%d/%m/%Y"))
    write("new.csv", day=DAYS.strftime(spelling))
    gradfit(f"fit d.csv --formula sales~{terms} --save m.json")
    own = predictions(gradfit("predict m.json d.csv"))
    assert len(set(own)) == 48
    assert predictions(gradfit("predict m.json new.csv")) == own


def test_the_same_text_can_be_another_day(gradfit):
    write(day=["01/02/2024", "02/01/2024", "13/01/2024"])
    write("new.csv", day=["02/01/2024", "01/02/2024", "01/13/2024"])
    gradfit("fit d.csv --formula sales~price|day --save m.json")
    assert gradfit("predict m.json new.csv").out == gradfit("predict m.json d.csv").out


def test_an_exposure_keeps_its_unit_and_its_kind(gradfit):
    write(time=["1.5 years", "2 years"])
    write("new.csv", time=["18 months", "24 months"])
    gradfit("fit d.csv --formula n~price --exposure time --cost poisson --save m.json")
    assert gradfit("predict m.json d.csv").status == 0
    assert "is in 'months', but the model was fitted on" in gradfit("predict m.json new.csv").err
    assert "Give it with --exposure" in gradfit("predict m.json d.csv --offset time").err
    Path("o.csv").write_text("kept")
    assert "above 0" in gradfit("predict m.json d.csv --exposure 0 --output o.csv").err
    assert Path("o.csv").read_text() == "kept"


def test_a_forward_split_refuses_the_newest_rows_first(gradfit):
    command = "fit d.csv --formula sales~price+day --split forward --cv 3"
    days = pd.date_range("2024-01-01", periods=48).strftime("%Y-%m-%d")
    write(day=days[::-1])
    assert "Put the oldest rows first" in gradfit(command).err
    write(day=days)
    assert gradfit(command).status == 0


def test_a_spec_finds_its_coefficients_under_a_header_in_capitals(gradfit):
    Path("d.csv").write_text("X,Y\n0,1\n1,3.5\n2,4.5\n3,7\n")
    spec = "version: 2\ndata: {file: d.csv, formula: y ~ x}\nquestions: {test: [x = 2]}\n"
    Path("s.yaml").write_text(spec + "expect: {theta: {x: [1.899, 1.901]}}\n")
    done = gradfit("run s.yaml")
    assert done.status == 0, done.err


@pytest.mark.parametrize(
    ("hypothesis", "advice"),
    [("size>0", "must be equations"), ("size=0;size=1", "with commas"), ("town=0", "anova tests")],
)
def test_a_mistaken_hypothesis_gets_advice(gradfit, hypothesis, advice):
    write(size=range(5), town=[*"abc"])
    done = gradfit(f"fit d.csv --formula sales~size+town --test {hypothesis}")
    assert advice in done.out + done.err


@pytest.mark.parametrize(
    "groups",
    [["1", "2", "3", "1.0", "2.0", "3.00"], ["5/1/2024", "13/1/2024", "2024-01-05", "14/01/2024"]],
)
def test_two_spellings_of_one_value_are_noted(gradfit, groups):
    write(firm=groups)
    out = gradfit("fit d.csv --formula sales~C(firm) --cluster firm --save m.json").out
    assert "are kept apart" in out
    assert "Redundant" not in out
    assert len(set(predictions(gradfit("predict m.json d.csv")))) == len(groups)


@pytest.mark.parametrize(
    "model",
    ["sales~price+firm", "sales~price+C(firm)", "sales~price|firm", "sales~price --cluster firm"],
)
def test_na_is_missing_whatever_role_a_column_of_words_has(gradfit, model):
    write(firm=["acme", "bolt", "NA", "dyne", "echo", "flux"])
    done = gradfit(f"fit d.csv --formula {model}")
    assert "on 40 rows" in done.out
    assert "'NA' is read as missing" in done.out


def test_explore_says_which_rows_it_dropped(gradfit):
    Path("d.csv").write_text("x,y\n1,2\n2,NA\n3,5\n4,9\n")
    assert "Dropped 1 of 4 rows" in gradfit("explore d.csv --steps 5").out


def test_explore_takes_one_table(gradfit):
    Path("d.csv").write_text("x,y\n1,2\n3,5\n4,9\n")
    assert "Give only one" in gradfit("explore d.csv --data d.csv").err


def test_a_duration_in_hours_is_refused_by_a_model_of_days(gradfit):
    fit({"wait": pd.to_timedelta([1, 2, 4], unit="D"), "y": [1, 2, 3]}, "y").save("m.json")
    Path("new.csv").write_text("wait,id\n24:00:00,a\n")
    assert "fitted on 'days'" in gradfit("predict m.json new.csv").err


def pooled_model(first, second, rare):
    data = {"a": [first] * 5 + [second] * 5 + [rare], "y": [10] * 5 + [20] * 5 + [99]}
    return fit(data, formula="y~C(a)", rare_levels=3)


def test_rows_that_go_to_the_pool_are_counted(gradfit):
    pooled_model("p", "q", "r").save("m.json")
    Path("new.csv").write_text("a,id\np,1\nnew,2\nr,3\n")
    assert "rare or new level in 2 rows" in gradfit("predict m.json new.csv").err


def test_a_known_level_in_another_form_is_not_pooled():
    pd.DataFrame({"a": np.float32([0.1, 0.2])}).to_parquet("new.parquet")
    assert pooled_model(0.1, 0.2, 0.3).predict(read_table("new.parquet")) == pytest.approx([10, 20])
    assert pooled_model(20000001, 40000011, 5).predict({"a": [40000012]}) == pytest.approx([99])
    Path("new.csv").write_text("a,id\n1.10,p\n")
    with pytest.raises(InputError, match="no such level"):
        pooled_model("1.10", "1.1", "z").predict(read_table("new.csv"))
    with pytest.raises(InputError, match="lists"):
        pooled_model("p", "q", "r").predict(pd.DataFrame({"a": [["p"], ["q"]]}))


def test_a_database_row_can_be_predicted():
    result = fit({"a": [1, 2, 3, 6], "y": [2, 4, 6, 12]}, "y", missing="impute")
    assert result.predict({"a": Decimal("2.5")}) == pytest.approx([5])
    assert result.predict({"a": pd.NA}) == pytest.approx([6])


def test_a_stata_label_with_a_decimal_comma_is_not_predicted_from_its_code(gradfit):
    pytest.importorskip("pyreadstat")
    fit({"a": [0, 1, 2], "y": [0, 10, 20]}, "y").save("m.json")
    pd.DataFrame({"a": pd.Categorical(["0,5", "1,5"])}).to_stata("new.dta", write_index=False)
    done = gradfit("predict m.json new.dta")
    assert [float(row) for row in done.out.split()[1:]] == pytest.approx([5, 15])


def test_a_known_level_in_other_letter_case_is_not_pooled_unless_case_is_kept():
    with pytest.raises(InputError, match="no such level"):
        pooled_model("p", "q", "r").predict({"a": ["Q"]})
    data = {"a": list("pppqqqQ"), "y": [1, 1, 1, 2, 2, 2, 9]}
    fit(data, "y", rare_levels=2, level_case="keep").save("m.json")
    assert load("m.json").predict({"a": ["Q", "P"]}) == pytest.approx([9, 9])


def test_rows_with_an_unseen_pair_of_levels_are_named(gradfit):
    data = {"a": list("pppqq"), "b": list("uuvuu"), "y": [1, 2, 3, 4, 5]}
    fit(data, formula="y ~ a*b").save("m.json")
    Path("new.csv").write_text("a,b\np,v\nz,u\nq,v\n")
    warning = "In 1 row (first at line 4) the prediction is arbitrary"
    assert warning in gradfit("predict m.json new.csv").err


def test_choosing_a_strength_keeps_a_seed_that_a_plugin_was_given(gradfit):
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    pd.DataFrame({"x": x, "y": x + noise}).to_csv("d.csv", index=False)
    command, plugin = "fit d.csv --seed 5 --json --ridge {} --plugin", "early_stopping: {seed: 0}"
    alone, chosen = (json.loads(gradfit(command.format(s), plugin).out) for s in ("1", "1,1000"))
    assert chosen["theta"] == alone["theta"]

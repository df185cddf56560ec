"""New rows: matched by name or position, and refused or passed over when bad."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gradfit
from gradfit import InputError
from gradfit.tables import read_table
from gradfit_plugins import Poisson

TRAIN = pd.DataFrame({"a": [1, 2, 3, 4, 6, 9], "b": [1, 0, 4, 1, 5, 2], "g": list("uvuvuv")})
TRAIN["y"] = 1 + 2 * TRAIN.a - 3 * TRAIN.b + 10 * (TRAIN.g == "v")


@pytest.fixture
def file_of(tmp_path):
    def write(text):
        (tmp_path / "rows.csv").write_text(text)
        return read_table(tmp_path / "rows.csv")

    return write


def test_columns_are_matched_by_name(file_of):
    result = gradfit.fit(TRAIN, "y")
    rows = {"G": ["v", "u "], "extra": [None, "?"], " b": [1, 2], "a": [0, 1]}
    file = file_of("g,junk,B,a\nv,1.2.3,1,0\nu,4,2,1\n")
    for x in (rows, pd.DataFrame(rows), pl.DataFrame(rows), file):
        assert_allclose(result.predict(x), [8, -3])
    with pytest.raises(InputError, match="needs a column 'b'"):
        result.predict(TRAIN.drop(columns="b"))


def test_columns_without_names_are_matched_by_position(file_of):
    named = gradfit.fit(TRAIN, "y")
    for x in ([[0, 1, "v"]], [0, 1, "v"], [[0, 1, "v", 99]], file_of("0,1,v\n0,1,v\n")):
        assert_allclose(named.predict(x)[0], 8)
    x = TRAIN[["a", "b"]].to_numpy()
    unnamed = gradfit.fit(x, x @ [2, -3])
    for rows in (TRAIN[["a", "b"]], {"x2": TRAIN.b, "x1": TRAIN.a}, pd.DataFrame(x)[[1, 0]]):
        assert_allclose(unnamed.predict(rows), x @ [2, -3], atol=1e-12)
    assert_allclose(gradfit.fit(x, x @ [2, -3], features=[1, 0]).predict(x), x @ [2, -3])
    assert_allclose(gradfit.fit([1, 2, 3], [2, 4, 6]).predict(5), [10])
    with pytest.raises(InputError, match="columns is 3, but the model needs 2"):
        unnamed.predict(np.ones((4, 3)))
    with pytest.raises(InputError, match="needs a column 'x1'"):
        unnamed.predict({"x2": [1], "other": [2]})


def test_single_rows_and_single_values():
    result = gradfit.fit(TRAIN, "y")
    assert_allclose(result.predict(TRAIN.iloc[1]), [15])
    assert_allclose(result.predict({"a": [0, 1], "b": 0, "g": "u"}), [1, 3])


def test_an_order_that_could_be_either_is_refused():
    result = gradfit.fit(TRAIN[["a", "b", "y"]], "y", features=["b", "a"])
    with pytest.raises(InputError, match="Give them names"):
        result.predict(np.ones((1, 2)))


def test_no_rows_give_no_predictions():
    assert gradfit.fit(TRAIN, "y").predict(TRAIN[:0]).shape == (0,)
    assert gradfit.fit(TRAIN, "y").predict([]).shape == (0,)
    classifier = gradfit.fit([1, 2, 3, 4], [0, 1, 0, 1])
    assert classifier.predict_proba([]).shape == (0, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": ["u", "w"]}, "'g' is 'w' in row 1.*not seen"),
        ({"g": ["u", "V"]}, "'g' is 'V' in row 1"),
        ({"g": ["u", "NA"]}, "'g' is missing in row 1"),
        ({"a": [1, None], "b": [np.inf, 1]}, "'b' is infinite in row 0"),
        ({"a": ["1", "two"]}, "'a' holds numbers, but also 'two' on row 1"),
        ({"a": ["one", "two"]}, "'a' must hold numbers"),
        ({"a": pd.to_datetime(["2020-01-01"] * 2)}, "must hold numbers, but it holds dates"),
    ],
)
def test_bad_rows_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(TRAIN, "y").predict(TRAIN[:2].assign(**change))


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ([1, 2], "2.0"),
        (["01", "02"], "2"),
        ([0.5, 1.5], "1.5"),
        (["No", "Yes"], "Y"),
        ([False, True], "TRUE"),
        ([False, True], "1"),
        (["2020-01-01", "2021-06-30"], "2021-06-30"),
    ],
)
def test_a_level_is_known_however_a_new_file_is_typed(file_of, trained, given):
    result = gradfit.fit({"g": trained * 2, "y": [3, 7] * 2}, "y", categorical="g")
    assert_allclose(result.predict(file_of(f"g,other\n{given},1.5\n")), [7])


def test_rows_are_passed_over_with_counted_reasons(file_of):
    table = file_of("id,a,b,g\np,0,1,v\nq,,1,w\nr,1,2,u\ns,1,1,w\nt,1,1,x\n")
    [part] = gradfit.fit(TRAIN, "y").model.predict_rows(table)
    assert part.ok.tolist() == [True, False, True, False, False]
    assert_allclose(part.predictions, [8, -3])
    assert [(f.reason, f.count, table.locate(f.row), f.example) for f in part.faults] == [
        ("'a' is missing", 1, "line 3", ""),
        ("'g' has a level not seen in training", 2, "line 5", "w"),
    ]


def test_an_imputing_model_fills_columns_that_had_no_gap_in_training(file_of):
    model = gradfit.fit(TRAIN, "y", missing="impute").model
    [part] = model.predict_rows(file_of("a,b,g\n,1,\n,0,v\n"))
    assert_allclose(part.predictions, 2 * TRAIN.a.mean() + np.array([-2, 11]))
    assert part.imputed == {"a": 2, "g": 1}


def test_an_exposure_is_never_passed_over():
    data = pd.DataFrame({"g": list("aabb"), "years": [1, 3, 2, 2], "claims": [3, 5, 9, 11]})
    result = gradfit.fit(data, "claims", exposure="years", plugins=[Poisson()])
    assert_allclose(result.predict(data), [2, 6, 10, 10])
    assert_allclose(result.predict(data, exposure=1), [2, 2, 5, 5])
    assert_allclose(result.predict(data[["g"]], offset=np.log([1, 2, 3, 4])), [2, 4, 15, 20])
    with pytest.raises(InputError, match="fitted with an exposure, 'years'"):
        result.predict(data[["g"]])
    with pytest.raises(InputError, match="'years' is not above 0 in row 0"):
        result.predict(data.assign(years=0))


def test_an_offset_given_as_a_vector_must_be_given_again():
    x, offset = np.arange(4.0), np.array([5.0, 0, 2, 1])
    result = gradfit.fit(x, 2 * x + offset, offset=offset)
    assert_allclose(result.predict([10], offset=[1]), [21])
    with pytest.raises(InputError, match="fitted with an offset"):
        result.predict(x)


def test_the_hard_cases(reference_data):
    hard = reference_data / "hard"
    cases = {case["name"]: case for case in json.loads((hard / "cases.json").read_text())}

    def predict(name):
        return gradfit.fit(pd.read_csv(hard / f"{name}.csv"), "y").predict(
            pd.read_csv(hard / f"{name}.predict.csv")
        )

    assert_allclose(predict("swapped_columns"), cases["swapped_columns"]["right"]["predictions"])
    with pytest.raises(InputError, match="'site' is 'delta'"):
        predict("unseen_category")


def test_a_classifier_without_a_link_cuts_at_zero_and_gives_no_probabilities():
    class Signs:
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            return (z - (2 * y - 1)) ** 2 / 2, z - (2 * y - 1)

        @gradfit.hookimpl
        def cost_traits(self):
            return gradfit.CostTraits(target="binary")

    result = gradfit.fit([-1, -1, 1, 1], list("aabb"), plugins=[Signs()])
    assert result.predict([-0.1, 0.1]).tolist() == ["a", "b"]
    assert next(result.model.predict_rows([0.1])).probabilities is None
    with pytest.raises(InputError, match="no inverse_link"):
        result.predict_proba([0.1])


def test_another_unit_is_refused(file_of):
    result = gradfit.fit(file_of("mass;y\n1,5 kg;3\n2,5 kg;5\n4 kg;8\n"))
    assert result.model.encoding.inputs[0].convention == ","
    assert_allclose(result.predict({"mass": ["3 kg"]}), [6])
    for rows in ({"mass": ["3000 g"]}, file_of("mass,note\n3000 g,a\n")):
        with pytest.raises(InputError, match="'mass' is in 'g', but the model was fitted on 'kg'"):
            result.predict(rows)


def test_many_blocks_keep_their_order_and_name_the_first_bad_row():
    model = gradfit.fit({"g": list("aabb"), "x": [0, 1, 0, 1]}, [0, 2, 5, 7])
    x, is_b = np.arange(150_000.0), np.arange(150_000) % 3 == 0
    rows = {"g": pd.Categorical.from_codes(is_b * 1, ["a", "b"]), "x": x}
    assert_allclose(model.predict(rows), 2 * x + 5 * is_b, atol=1e-6)
    x[[70_000, 140_000]] = np.nan
    with pytest.raises(InputError, match="'x' is missing in row 70000"):
        model.predict(rows)


@pytest.mark.parametrize("kind", [str, "category"])
def test_a_lone_row_is_not_read_with_another_decimal_mark(kind):
    data = pd.DataFrame({"a": ["900", "1.200", "1.500", "2.750,5"], "y": [900, 1200, 1500, 2750.5]})
    result = gradfit.fit(data.assign(b=[0.5, 1, 4, 2]), "y")
    assert result.predict(data.assign(b="3.125"))[2] == pytest.approx(1500)
    with pytest.raises(gradfit.InputError, match=r"1\.500"):
        result.predict(pd.DataFrame({"a": ["1.500"]}, dtype=kind).assign(b=1))


def test_a_formulas_offset_and_exposure_are_not_taken_for_each_other():
    data = pd.DataFrame({"t": [1.0, 2, 3, 4], "k": [2, 3, 7, 8]})
    for term, wrong in [("log(t)", "offset"), ("t", "exposure")]:
        result = gradfit.fit(data, formula=f"k ~ offset({term})", plugins=[Poisson()])
        with pytest.raises(gradfit.InputError, match="another scale"):
            result.predict(data, **{wrong: "t"})


def test_a_row_is_matched_by_name_and_a_repeated_column_is_refused():
    result = gradfit.fit({"a": [1, 2, 3]}, [2, 4, 6])
    assert result.predict(pd.Series({"A": 1.0, "b": 50.0}, name=0)) == pytest.approx([2])
    assert result.predict(pd.Series([1, 2], ["A", "B"])) == pytest.approx([2, 4])
    assert result.predict(pd.Series([1, 2], ["A", "B"], name="a")) == pytest.approx([2, 4])
    assert result.predict({"a": [1], "a (2)": [5]}) == pytest.approx([2])
    with pytest.raises(gradfit.InputError, match="More than one column"):
        result.predict(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_each_column_keeps_the_decimal_mark_that_it_was_fitted_with():
    data = pd.DataFrame({"a": ["1,5", "2,5", "7,5", "1,5"], "b": ["0.5", "2.5", "3.5", "1.250"]})
    result = gradfit.fit(data, [1, 5, 7, 2.5])
    assert result.predict(data[3:]) == pytest.approx([2.5])
    with pytest.raises(gradfit.InputError, match=r"1\.500"):
        gradfit.fit(data.assign(b=data.a[::-1].values), [1, 2, 3, 5]).predict(
            {"a": ["1.500"], "b": ["2.5"]}
        )

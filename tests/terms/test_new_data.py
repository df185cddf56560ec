"""New rows and options that could be misread when predicting or scoring."""

import collections

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gradfit
from gradfit import InputError
from gradfit.sklearn import GradfitClassifier, GradfitRegressor
from gradfit.tables import ReadOptions, read_table
from gradfit_plugins import Poisson

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"a": RANDOM.normal(size=60), "b": RANDOM.uniform(1, 9, 60)})
DATA["y"] = 1 + 2 * DATA.a + 3 * DATA.b
NOISY = DATA.assign(y=DATA.y + RANDOM.normal(size=60))
RATES = {"rate": ["10%", "20%", "30%", "40%"], "y": [10, 20, 30, 40]}


@pytest.mark.parametrize("new", [{"rate": [0.2, 25]}, {"rate": ["25"]}, np.array([[25.0]]), 25])
def test_a_bare_percentage_is_refused(new):
    with pytest.raises(InputError, match="had % signs in the fit, but has 25"):
        gradfit.fit(RATES, "y").predict(new)


def test_percentages_and_shares_are_taken():
    result = gradfit.fit(RATES, "y")
    assert_allclose([*result.predict({"rate": ["250%"]}), *result.predict([0.25])], [250, 25])


@pytest.mark.parametrize(
    "rows",
    [
        lambda new: list(new.itertuples(index=False)),
        lambda new: list(new.itertuples()),
        lambda new: [row for _, row in new.iterrows()],
        lambda new: new.to_dict("records"),
    ],
)
@pytest.mark.parametrize("order", ["ab", "ba", "yba"])
def test_records_are_matched_by_name(rows, order):
    result, new = gradfit.fit(DATA, "y"), rows(DATA[list(order)][:3])
    assert_allclose(result.predict(new), DATA.y[:3])
    assert_allclose(result.predict(new[0]), DATA.y[:1])
    assert result.score(new, DATA.y[:3].to_numpy())["rmse"] < 1e-12


def test_records_keep_their_names_when_the_model_has_another_order():
    data = DATA.assign(spare=1)[["a", "b", "spare", "y"]]
    result = gradfit.fit(data, "y", features=["b", "a"])
    assert_allclose(result.predict([{"a": 1, "b": 0}, {"b": 1, "a": 0}]), [3, 4])
    columns = collections.namedtuple("Columns", "b a")([0, 2], [1, 0])
    assert_allclose(result.predict(columns), [3, 7])
    with pytest.raises(InputError, match="needs a column 'b'"):
        result.predict([{"a": 1, "spare": 7}])


def test_a_tuple_whose_fields_cannot_spell_a_name_must_be_in_order():
    x = DATA[["a", "b"]].rename(columns={"a": "a 1"})
    result = gradfit.fit(x, DATA.y)
    assert_allclose(result.predict(list(x.itertuples(index=False))), DATA.y)
    for rows in x[["b", "a 1"]].itertuples(index=False), x[["a 1"]].itertuples():
        with pytest.raises(InputError, match="needs a column 'a 1'"):
            result.predict(list(rows))


def test_a_table_read_the_other_way_is_refused(tmp_path):
    (old := tmp_path / "old.csv").write_text("x;y\n0,5;1\n1,25;2,5\n3;6\n")
    (new := tmp_path / "new.csv").write_text('x,z\n"1,500",1\n"2,250",2\n')
    result = gradfit.fit(read_table(old), "y")
    with pytest.raises(InputError, match="or decimal=','"):
        result.predict(read_table(new))
    assert_allclose(result.predict(read_table(new, ReadOptions(decimal=","))), [3, 4.5])
    assert_allclose(result.predict(read_table(new, ReadOptions(decimal="."))), [3000, 4500])


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ("x;y\n0,5;1\n1,25;2\n3;6\n", 'x,z\n"1,500",1.5\n', {}),
        ("x,y\n25/01/2024,1\n26/01/2024,2\n28/01/2024,6\n", "x,z\n01/02/2024,12/25/2024\n", {}),
        ("x;o;y\n0,5;0,5;1\n1,25;1;2\n3;2;6\n", 'x,o\n1,"1,500"\n', {"offset": "o"}),
    ],
)
def test_a_guess_from_other_columns_does_not_overrule_the_fit(old, new, options, tmp_path):
    (tmp_path / "old.csv").write_text(old)
    (tmp_path / "new.csv").write_text(new)
    result = gradfit.fit(read_table(tmp_path / "old.csv"), "y", **options)
    with pytest.raises(InputError, match="can be read in two ways"):
        result.predict(read_table(tmp_path / "new.csv"))


@pytest.mark.parametrize(
    ("cells", "code", "slope"),
    [
        (["2024-01-01", "2024-01-02", "2024-01-04", "1900-01-01"], "1900-01-01", 1),
        (["13/01/2024", "14/01/2024", "16/01/2024", "01/02/1900"], "01/02/1900", 1),
        (["1%", "2%", "4%", "-99%"], "-99%", 100),
    ],
)
def test_a_missing_value_code_is_found_in_a_typed_column(cells, code, slope, tmp_path):
    pd.DataFrame({"x": cells, "y": [1, 2, 4, 3]}).to_csv(file := tmp_path / "d.csv", index=False)
    result = gradfit.fit(read_table(file), "y", missing_values=[code], missing="drop")
    assert result.theta[1] == pytest.approx(slope)


def test_units_are_checked_in_an_offset_of_several_columns(tmp_path):
    data = {"x": [1, 2, 4], "far": ["1 km", "3 km", "2 km"], "cars": [1, 2, 2], "y": [1, 5, 3]}
    result = gradfit.fit(data, formula="y ~ x + offset(log(far*cars))", plugins=[Poisson()])
    result.save(tmp_path / "m.json")
    with pytest.raises(InputError, match="is in 'm'"):
        gradfit.load(tmp_path / "m.json").predict({"x": [1], "far": ["1000 m"], "cars": [1]})


def test_score_takes_no_target_on_another_scale():
    with pytest.raises(InputError, match="leave y out"):
        gradfit.fit(DATA, formula="log(b) ~ a").score(DATA, "b")
    days = {"x": [1, 2, 4], "y": pd.to_datetime([3, 5, 8], unit="D")}
    with pytest.raises(InputError, match="must hold dates"):
        gradfit.fit(days, "y").score({"x": [1], "y": [25572]})


def test_score_applies_the_options_about_gaps():
    result, new = gradfit.fit(NOISY, "y"), NOISY.assign(c=[np.nan] * 9 + [1] * 51)
    coded = NOISY.assign(b=NOISY.b.where(NOISY.index >= 9, -999))
    expected = pytest.approx(result.score(NOISY[9:]))
    assert result.score(coded, missing_values=[-999], missing="drop") == expected
    assert result.score(new, complete="c", missing="drop") == expected


@pytest.mark.parametrize("options", [{"missing": "impute"}, {"formula": "a ~ b"}])
def test_score_refuses_options_that_it_cannot_apply(options):
    result = gradfit.fit(NOISY, formula="y ~ b")
    assert result.score(NOISY, formula="y~b") == result.score(NOISY)
    with pytest.raises(InputError, match=next(iter(options))):
        result.score(NOISY, **options)


def test_score_does_not_take_a_column_for_a_vector_of_the_same_name():
    result = gradfit.fit(DATA[["a"]], np.log(DATA.b))
    with pytest.raises(InputError, match="give these rows' y"):
        result.score(DATA)


@pytest.mark.parametrize("formula", ["y ~ x", "log(y) ~ x"])
def test_score_refuses_a_target_in_another_unit(formula):
    result = gradfit.fit({"x": [1, 2, 4], "y": ["1 kg", "2 kg", "3 kg"]}, formula=formula)
    with pytest.raises(InputError, match="is in 'g'"):
        result.score({"x": [1, 2], "y": ["1000 g", "2000 g"]})


def test_an_offset_cannot_be_a_column_that_the_formula_transforms():
    data = DATA.assign(y=DATA.b.round())
    result = gradfit.fit(data, formula="y ~ a + offset(log(b/12))", plugins=[Poisson()])
    with pytest.raises(InputError, match="another scale"):
        result.predict(data, offset="b")


@pytest.mark.parametrize("call", ["predict", "predict_rows", "interval", "score"])
def test_least_squares_takes_no_exposure_in_place_of_its_offset(call):
    result = gradfit.fit(NOISY, "y", offset="b")
    with pytest.raises(InputError, match="log link"):
        getattr(result.model if call == "predict_rows" else result, call)(NOISY, exposure=100)


@pytest.mark.parametrize("estimator", [GradfitRegressor, GradfitClassifier])
def test_estimators_warn_of_arbitrary_predictions(estimator):
    groups = pd.DataFrame({"g": list("abc") * 10})
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), estimator())
    pipeline.fit(groups, np.arange(30) % 4 > 0)
    with pytest.warns(UserWarning, match="1 of these predictions, from row 1 on, are arbitrary"):
        pipeline.predict(pd.DataFrame({"g": ["a", "new"]}))


def test_arbitrary_scores_are_reported():
    data = NOISY.assign(twin=NOISY.a + (NOISY.index >= 53))
    with pytest.warns(UserWarning, match="7 of the scored predictions are arbitrary"):
        gradfit.fit(data[:45], "y").score(data[45:])
    notes = gradfit.cross_validate(data, "y", split="forward", holdout=0.25).notes
    assert any(note.startswith("7 of the held-out predictions are arbitrary") for note in notes)


def test_cross_validation_says_which_rows_it_left_out():
    data = NOISY.assign(a=NOISY.a.where(NOISY.index >= 9))
    notes = gradfit.cross_validate(data, "y", missing="drop").notes
    assert any(note.startswith("Dropped 9 of 60 rows") for note in notes)


def test_tuples_with_unspellable_fields_need_no_weights():
    data = pd.DataFrame({"a 1": [0, 1, 2, 4], "b": [1, 0, 3, 1], "w": 2, "y": [1, 2, 4, 3]})
    result, new = gradfit.fit(data, "y", sample_weight="w"), data[["a 1", "b"]]
    assert_allclose(result.predict(list(new.itertuples(index=False))), result.predict(new))


def test_a_sparse_matrix_is_not_scored_with_missing_values():
    x, y = sparse.csr_array([[1.0], [0], [3], [-9]]), [1, 2, 3, 4]
    with pytest.raises(InputError, match="takes no missing_values"):
        gradfit.fit(x, y).score(x, y, missing_values=["-9"])

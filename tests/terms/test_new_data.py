"""New rows and options that could be misread when predicting or scoring."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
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


def test_a_tuple_whose_fields_cannot_spell_a_name_must_be_in_order():
    x = DATA[["a", "b"]].rename(columns={"a": "a 1"})
    result = gradfit.fit(x, DATA.y)
    assert_allclose(result.predict(list(x.itertuples(index=False))), DATA.y)
    with pytest.raises(InputError, match="needs a column 'a 1'"):
        result.predict(list(x[["b", "a 1"]].itertuples(index=False)))


def test_a_table_read_the_other_way_is_refused(tmp_path):
    (old := tmp_path / "old.csv").write_text("x;y\n0,5;1\n1,25;2,5\n3;6\n")
    (new := tmp_path / "new.csv").write_text('x,z\n"1,500",1\n"2,250",2\n')
    result = gradfit.fit(read_table(old), "y")
    with pytest.raises(InputError, match=r"ReadOptions\(decimal=','\)"):
        result.predict(read_table(new))
    assert_allclose(result.predict(read_table(new, ReadOptions(decimal=","))), [3, 4.5])
    assert_allclose(result.predict(read_table(new, ReadOptions(decimal="."))), [3000, 4500])


def test_score_applies_the_options_about_gaps():
    result, new = gradfit.fit(NOISY, "y"), NOISY.assign(c=[np.nan] * 9 + [1] * 51)
    coded = NOISY.assign(b=NOISY.b.where(NOISY.index >= 9, -999))
    expected = pytest.approx(result.score(NOISY[9:]))
    assert result.score(coded, missing_values=[-999], missing="drop") == expected
    assert result.score(new, complete="c", missing="drop") == expected


@pytest.mark.parametrize("options", [{"missing": "impute"}, {"formula": "a ~ b"}])
def test_score_refuses_options_that_it_cannot_apply(options):
    result = gradfit.fit(NOISY, formula="y ~ b")
    assert result.score(NOISY, formula="y ~ b") == result.score(NOISY)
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

"""Categories, dates, gaps and left-out columns, alike in frames and files."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gradfit
from gradfit import DataOptions, InputError, registry
from gradfit.tables import read_table
from gradfit.terms import prepare
from gradfit.terms.scoring import prepare_like
from gradfit.terms.validation import guarded_rows
from gradfit_plugins import Polynomial, SquaredError


def houses(rows=60):
    rng = np.random.default_rng(2)
    return pd.DataFrame(
        {
            "area": rng.integers(30, 200, rows).astype(float),
            "town": rng.choice(["Paris", "Lyon", "Nice"], rows, p=[0.6, 0.2, 0.2]),
            "floor": rng.choice([2, 10, 1], rows),
            "price": rng.normal(100, 10, rows).round(3),
        }
    )


def rows_of(dataset):
    return guarded_rows(dataset, gradfit.Cost(SquaredError())).sample(10_000)


def x_of(dataset):
    x = rows_of(dataset).x
    return (x if isinstance(x, np.ndarray) else x.toarray()).tolist()


def test_text_becomes_indicators_with_the_first_level_as_baseline(convert):
    result = gradfit.fit(convert(houses()), "PRICE ", categorical="floor")
    expected = smf.ols("price ~ area + town + C(floor)", houses()).fit().params
    assert result.names == ["intercept", "area", "town=Nice", "town=Paris", "floor=2", "floor=10"]
    assert_allclose(result.theta, expected.iloc[[0, 5, 1, 2, 3, 4]], rtol=1e-9)


def test_indicators_are_not_squared():
    names = gradfit.fit(houses()[["town", "price"]], "price", plugins=[Polynomial(2)]).names
    assert names == ["intercept", "town=Nice", "town=Paris"]


def test_without_an_intercept_the_first_category_keeps_every_level():
    data = houses()
    result = gradfit.fit(data, "price", features="town", fit_intercept=False)
    assert result.names == ["town=Lyon", "town=Nice", "town=Paris"]
    assert_allclose(result.theta, data.groupby("town").price.mean())


def test_dates_become_days_and_truths_indicators(convert):
    data = houses()
    day, new = 19_000 + data.area, data.floor > 1
    frame = pd.DataFrame({"sold": pd.to_datetime(day, unit="D"), "new": new, "price": data.price})
    result = gradfit.fit(convert(frame), "price")
    assert result.names == ["intercept", "sold", "new=True"]
    assert_allclose(result.theta, np.linalg.lstsq(np.c_[day * 0 + 1, day, new], data.price)[0])
    assert any("days since 1970" in note for note in result.notes)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([1, None, 3], dtype="Int64"), [1, 3]),
        (pd.Series([1, None, 3], dtype="float64[pyarrow]"), [1, 3]),
        (pd.Series([1.5, "?", "3"], dtype=object), [1.5, 3]),
        (pd.Series([True, None, False]), [1, 0]),
        (pd.Series([datetime.date(1970, 1, 3), None, datetime.date(1969, 12, 31)]), [2, -1]),
        (pd.Series(["1970-01-03", None, "1970-02-01"]), [2, 31]),
        (pd.to_datetime(["1970-01-02 06:00+06:00", None, "1970-01-02 18:00+06:00"]), [1, 1.5]),
        (pd.to_timedelta(["36h", None, "1D"]), [1.5, 1]),
        (pd.Categorical([10, None, 9], categories=[10, 9, 8]), [0, 1]),
        (pl.Series([datetime.date(1970, 1, 3), None, datetime.date(1970, 1, 1)]), [2, 0]),
        (pl.Series([True, None, False]), [1, 0]),
        (pl.Series(["1.5", None, "2.25"]).cast(pl.Decimal(9, 2)), [1.5, 2.25]),
        (pl.Series(["b", None, "a"], dtype=pl.Enum(["b", "a", "c"])), [0, 1]),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_types_of_column(column, expected):
    dataset = prepare(column, [1.0, 2.0, 3.0], DataOptions(missing="drop"), None)
    assert x_of(dataset) == [[value] for value in expected]


def test_group_numbers_turned_into_strings_are_categories():
    result = gradfit.fit(houses().astype({"floor": str}), "price", features="floor")
    assert result.names == ["intercept", "floor=2", "floor=10"]


def test_stray_text_never_turns_numbers_into_categories(convert):
    data = houses().astype({"area": str})
    data.loc[7, "area"] = "ask"
    with pytest.raises(InputError, match=r"'area' holds numbers.*'ask' on (row 7|line 9)"):
        gradfit.fit(convert(data), "price")
    assert gradfit.fit(convert(data), "price", features="town").rows_used == 60


def test_levels_that_differ_only_in_case(convert):
    data = houses()
    data.loc[data.index[data.town == "Paris"][:5], "town"] = " paris"
    with pytest.raises(InputError, match=r"'Paris', 'paris'.*level.case.*merge.*keep"):
        gradfit.fit(convert(data), "price")
    assert "town=paris" in gradfit.fit(convert(data), "price", level_case="keep").names
    merged, clean = gradfit.fit(convert(data), "price", level_case="merge"), houses()
    assert merged.names == ["intercept", "area", "town=Nice", "town=Paris", "floor"]
    expected = smf.ols("price ~ area + town + floor", clean).fit().fittedvalues
    assert_allclose(merged.predict(clean.assign(town=clean.town.str.upper())), expected)


def test_columns_left_out_unless_named(convert):
    data = houses()
    extras = {
        "HouseId": np.arange(60),
        "owner": [f"owner {chr(65 + k % 26)}{k}" for k in range(60)],
        "remark": [f"seen from the street it is view {k % 25}x" for k in range(60)],
        "pool": [1.0, 2.0] + [np.nan] * 58,
        "nothing": np.nan,
    }
    kept = {"paid": np.arange(60), "shop_id": ["a", "b"] * 30}
    table = convert(data.assign(**extras, **kept))
    result = gradfit.fit(table, "price", missing="drop")
    assert [column.name for column in result.model.encoding.inputs] == [*data.columns[:3], *kept]
    assert all(any(f"Left out {name!r}" in note for note in result.notes) for name in extras)
    assert result.rows_dropped == 0
    assert gradfit.fit(table, "price", features="houseid").names == ["intercept", "HouseId"]


def test_a_mostly_empty_column_of_numbers_is_refused_where_gaps_are():
    with pytest.raises(InputError, match="'pool' is missing in row 2"):
        gradfit.fit(houses().assign(pool=[1.0, 2.0] + [np.nan] * 58), "price")


def test_a_target_that_is_still_in_the_frame_is_no_feature():
    data = houses()
    assert "price" not in gradfit.fit(data, data.price).names
    assert "price" in gradfit.fit(data, data.price.shift(-1), missing="drop").names


def with_gaps():
    data = houses()
    data.loc[[3, 4], "area"] = np.nan
    data.loc[[4, 5], "town"] = None
    data.loc[6] = [1e6, "Metz", 1, np.nan]
    return data


def test_incomplete_rows_are_refused_dropped_or_filled(convert):
    data, formula = with_gaps(), "price ~ town + area"
    table, features = convert(data), ["town", "area"]
    with pytest.raises(InputError, match=r"'area' is missing in (row 3|line 5)"):
        gradfit.fit(table, "price")

    dropped = gradfit.fit(table, "price", features=features, missing="drop")
    assert_allclose(dropped.theta, smf.ols(formula, data.dropna()).fit().params)
    assert (dropped.rows_used, dropped.rows_dropped) == (56, 4)

    filled = gradfit.fit(table, "price", features=features, missing="impute")
    data = data.dropna(subset="price")
    expected = smf.ols(formula, data.fillna({"area": data.area.mean(), "town": "Paris"})).fit()
    assert_allclose(filled.theta, expected.params)
    assert_allclose(filled.predict(convert(data)), expected.fittedvalues)
    assert (filled.rows_used, filled.rows_dropped) == (59, 1)
    assert sum("Filled 2 missing values" in note for note in filled.notes) == 2


def test_declared_codes_are_missing_in_fitting_and_predicting(convert):
    coded = convert(with_gaps().fillna({"area": -999, "town": "unknown", "price": -999}))
    result = gradfit.fit(coded, "price", missing="drop", missing_values=[-999, "unknown"])
    assert_allclose(result.theta, gradfit.fit(with_gaps().dropna(), "price").theta)
    with pytest.raises(InputError, match="'area' is missing"):
        result.predict(coded)


def test_imputing_keeps_a_constant_column_constant():
    data = houses().assign(rate=[np.nan] + [0.1] * 59)
    assert gradfit.fit(data, "price", missing="impute").theta[-1] == 0


@given(st.lists(st.integers(0, 4), min_size=40, max_size=40))
def test_a_whole_weight_equals_repeated_rows(counts):
    data = with_gaps().assign(n=counts + [1] * 20)
    data.loc[0, ["town", "n"]] = ["PARIS", 0]
    weighted = gradfit.fit(data, "price", counts="n", missing="impute")
    repeated = data.loc[data.index.repeat(data.n)].drop(columns="n")
    expected = gradfit.fit(repeated, "price", missing="impute")
    assert weighted.names == expected.names
    assert_allclose(weighted.theta, expected.theta, rtol=1e-7)


def test_series_whose_rows_may_not_belong_together_are_refused():
    data = houses()
    shuffled = data.sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="index of 'price' differs"):
        gradfit.fit(data[["area"]], shuffled.price)
    with pytest.raises(InputError, match="differs from that of 'sample_weight'"):
        gradfit.fit(data.area.to_numpy(), data.price, sample_weight=shuffled.floor)
    assert gradfit.fit(shuffled[["area"]], shuffled.price.array).rows_used == 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "prize"}, "Did you mean 'price'"),
        ({"features": ["area", "price"]}, "'price' is the target"),
        ({"features": ["area", "Area"]}, "twice"),
        ({"categorical": "flor"}, "Did you mean 'floor'"),
        ({"sample_weight": "town"}, "'town' must hold numbers"),
        ({"x": houses().assign(area=[[1]] * 60)}, "'area' holds lists"),
        ({"x": pl.from_pandas(houses()).lazy()}, "collect"),
        ({"x": houses().assign(area=np.nan), "features": "area", "missing": "drop"}, "no rows"),
        ({"x": houses().assign(area=np.nan), "features": "area", "missing": "impute"}, "every row"),
        ({"x": houses().assign(id=1)[["id", "price"]]}, "No column is left.*features="),
    ],
)
def test_mistakes_about_columns(options, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(**{"x": houses(), "y": "price", **options})


def test_a_file_gives_its_last_free_column_as_target_and_takes_loose_vectors(tmp_path):
    data = houses().assign(w=np.arange(60) % 3 + 1)
    data.to_csv(tmp_path / "data.csv", index=False)
    table = read_table(tmp_path / "data.csv")
    expected = smf.wls("price ~ area", data, weights=data.w).fit().params
    assert_allclose(gradfit.fit(table, sample_weight="w", features="area").theta, expected)
    loose = gradfit.fit(table, data.price * 2, sample_weight=data.w, features="area")
    assert_allclose(loose.theta, 2 * expected)


def test_a_fold_learns_from_its_own_rows():
    data = pd.DataFrame({"a": [1, 3, None, 100, None], "g": list("bccda"), "y": range(5)})
    dataset = prepare(data, "y", DataOptions(missing="impute"), None)
    fold = dataset.learnt_from(lambda rows: rows < 3)
    assert [feature.name for feature in fold.encoding.features] == ["a", "g=c", "g=a", "g=d"]
    assert x_of(fold) == [[a, c, 0, 0] for a, c in [[1, 0], [3, 1], [2, 1], [100, 1], [2, 1]]]


def test_other_rows_are_read_under_the_fitted_encoding():
    data = {"g": list("abab"), "w": [1, 2, 3, 4], "y": ["no", "yes", "yes", "no"]}
    dataset = prepare(data, "y", DataOptions(sample_weight="w", missing="drop"), None)
    other = prepare_like(dataset, {"y": ["YES", None], "w": [5, 6], "g": ["b", "a"]})
    assert [x_of(other), *(part.tolist() for part in rows_of(other)[1:3])] == [[[1]], [1], [5]]
    assert other.rows_dropped == 1
    with pytest.raises(InputError, match="'y' is 'maybe' in row 1"):
        prepare_like(dataset, {"g": ["a", "b"]}, ["no", "maybe"])


@pytest.mark.parametrize(
    ("name", "cost", "options"),
    [
        ("titanic_logit_7", "logistic", {}),
        ("admissions_logit", "logistic", {"categorical": "rank"}),
        ("insurance_poisson", "poisson", {"categorical": "District", "exposure": "Holders"}),
        ("titanic_table_logit", "logistic", {"counts": "Freq"}),
        ("penguins_ols_factors", "squared_error", {}),
    ],
)
def test_reference_models(reference_data, name, cost, options):
    entry = json.loads((reference_data / "expected.json").read_text())["models"][name]
    result = gradfit.fit(
        read_table(reference_data / entry["file"]),
        entry["target"],
        features=entry["features"],
        missing="drop",
        plugins=[registry.create(cost)],
        **options,
    )
    assert (result.rows_used, result.rows_dropped) == (entry["rows_used"], entry["rows_dropped"])
    # Coefficients can be compared only where the reference chose the same baseline.
    ours = {c.name: c.levels[0] for c in result.model.encoding.inputs if c.levels}
    other = {
        column for column, level in entry["baseline_levels"].items() if ours[column] != str(level)
    }
    found = dict(zip(result.names, result.theta, strict=True))
    for term, expected in entry["coefficients"].items():
        if term.partition("=")[0] not in other and not (other and term == "intercept"):
            assert found[term] == pytest.approx(expected, rel=1e-6)


def test_a_target_that_two_columns_are_named_for_is_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=["y", "x", "y"])
    with pytest.raises(gradfit.InputError, match="More than one column is headed 'y'"):
        gradfit.fit(frame, "y")


@pytest.mark.parametrize("option", ["absorb", "categorical", "features"])
def test_a_vector_of_values_is_not_taken_for_positions(option):
    frame = pd.DataFrame({"a": [1, 2, 1, 2], "flag": [0, 0, 1, 1], "y": [1, 2, 4, 3]})
    with pytest.raises(gradfit.InputError, match="not their values"):
        gradfit.fit(frame, "y", **{option: frame.flag})


def test_several_levels_of_headings_and_of_rows():
    rows = pd.MultiIndex.from_product([range(5), range(4)])
    x = np.random.default_rng(0).normal(size=20)
    frame = pd.DataFrame({("x", "mean"): x, ("x", "max"): x**2, ("y", "mean"): 1 + 2 * x}, rows)
    result = gradfit.fit(frame, ("y", "mean"), features=[("x", "mean")], cluster=frame.index)
    assert result.theta == pytest.approx([1, 2])
    assert [size for _, size in result.dataset.clusters] == [5, 4]


def test_what_a_second_reset_index_adds_is_left_out():
    frame = pd.DataFrame({"x": [3, 1, 4, 1, 5, 9], "y": range(6, 0, -1)}).reset_index()
    assert gradfit.fit(frame.reset_index(), "y").names == ["intercept", "x"]

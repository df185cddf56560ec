"""Input columns that hold the target's own values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import gradfit

RNG = np.random.default_rng(4)
HOUSES = pd.DataFrame(
    {
        "area": RNG.uniform(30, 200, 60).round(),
        "town": RNG.choice(["Paris", "Lyon", "Nice"], 60),
        "floor": RNG.integers(1, 4, 60),
        "price": RNG.normal(100, 10, 60).round(3),
    }
)


@pytest.mark.parametrize(
    "bare", [np.asarray, list, lambda y: y.to_numpy()[:, None], lambda y: y.rename("value")]
)
def test_a_bare_copy_of_a_column_is_the_target_and_no_input(convert, bare):
    data = HOUSES
    result = gradfit.fit(convert(data), bare(data.price))
    expected = smf.ols("price ~ area + town + floor", data).fit()
    assert_allclose(result.theta, expected.params.iloc[[0, 3, 1, 2, 4]], rtol=1e-9)
    assert_allclose(result.predict(data.drop(columns="price")), expected.fittedvalues)
    assert any(note.startswith("Left out 'price': it equals y") for note in result.notes)


@pytest.mark.parametrize(
    ("column", "given"),
    [
        (HOUSES.price, HOUSES.price.to_numpy(np.float32)),
        (HOUSES.price.where(HOUSES.area > 40), HOUSES.price.where(HOUSES.area > 40).values),
        (HOUSES.price > 100, (HOUSES.price > 100).to_numpy(int)),
        (HOUSES.town, HOUSES.town.to_numpy()),
        (HOUSES.town.astype("category"), list(HOUSES.town)),
        (HOUSES.floor.astype("category"), HOUSES.floor.to_numpy()),
    ],
)
def test_a_copy_of_the_target_is_known_in_another_type(column, given):
    data = pd.DataFrame({"outcome": column, "area": HOUSES.area})
    inputs = gradfit.fit(data, given, missing="drop").dataset.encoding.inputs
    assert [column.name for column in inputs] == ["area"]


def test_a_column_that_differs_in_one_row_or_is_asked_for_stays_an_input():
    data = HOUSES[["area", "price"]]
    nearly = data.price.to_numpy() + (np.arange(60) == 59)
    assert gradfit.fit(data, nearly).names == ["intercept", "area", "price"]
    asked = gradfit.fit(data, data.price.to_numpy(), features=["area", "price"])
    assert_allclose(asked.theta, [0, 0, 1], atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"missing": "drop"}])
def test_an_array_keeps_a_column_that_equals_the_target_with_a_note(options):
    x = HOUSES[["area", "price"]].to_numpy()
    for y in (x[:, 1], pd.Series(x[:, 1])):
        result = gradfit.fit(x, y, **options)
        assert_allclose(result.theta, [0, 0, 1], atol=1e-9)
        assert any("'x2' equals the target" in note for note in result.notes)
    line = gradfit.fit(x[:, 1], x[:, 1], **options)
    assert_allclose(line.theta, [0, 1], atol=1e-9)
    assert not any("equals the target" in note for note in line.notes)


def test_a_second_column_with_a_named_target_s_values_is_noted(convert):
    result = gradfit.fit(convert(HOUSES.assign(paid=HOUSES.price)), "price")
    assert any("'paid' equals the target" in note for note in result.notes)


def test_a_refusal_for_want_of_inputs_names_the_copy_that_was_left_out():
    data = pd.DataFrame({"id": range(60), "price": HOUSES.price})
    with pytest.raises(gradfit.InputError, match=r"Left out 'price'.*Left out 'id'"):
        gradfit.fit(data, data.price.to_numpy())

"""The order of levels and classes, pooled levels, and columns that are read in a special way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gradfit
from gradfit import InputError
from gradfit.tables import Column, MemoryTable

RNG = np.random.default_rng(5)
DATA = pd.DataFrame({"dose": ["mid", "low", "high", "none given"] * 10, "y": RNG.normal(size=40)})
MEANS = DATA.groupby("dose").y.mean()


def test_listed_levels_come_first(convert):
    result = gradfit.fit(convert(DATA), "y", levels={"dose": ["mid", "low"]})
    assert result.names == ["intercept", "dose=low", "dose=high", "dose=none given"]
    assert_allclose(result.theta[:2], [MEANS.mid, MEANS.low - MEANS.mid])
    numbers = gradfit.fit(convert(DATA.assign(dose=[1, 2, 10, 3] * 10)), "y", levels={"dose": 3.0})
    assert numbers.names == ["intercept", "dose=1", "dose=2", "dose=10"]
    with pytest.raises(InputError, match=r"'lwo', which is in no row of 'dose'.*'low'"):
        gradfit.fit(convert(DATA), "y", levels={"dose": ["lwo"]})


def test_listed_classes_decide_which_is_positive():
    y = np.where(DATA.y + RNG.logistic(size=40) > 0, "case", "control")
    usual, listed = (gradfit.fit(DATA.y.values, y, levels=own) for own in ({}, {"y": "control"}))
    assert listed.classes == ("control", "case")
    assert_allclose(listed.theta, -usual.theta)


def test_rare_levels_are_pooled_and_new_ones_join_them(convert, tmp_path):
    data = DATA.assign(dose=["a", "b", "b", "c", *DATA.dose[4:]])
    result = gradfit.fit(convert(data), "y", rare_levels=3, levels={"dose": ["low", "c"]})
    assert result.names[1:] == [f"dose={v}" for v in ("c", "high", "mid", "none given", "(other)")]
    result.save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    assert_allclose(model.predict({"dose": ["a", "b", "new"]}), data.y[:3].mean())
    with pytest.raises(InputError, match="missing"):
        model.predict({"dose": ["a", None]})
    counted = gradfit.fit(data.assign(n=[3] + [1] * 39), "y", counts="n", rare_levels=3)
    weighted = gradfit.fit(data.assign(n=[3] + [1] * 39), "y", sample_weight="n", rare_levels=3)
    assert ["a" in fit.model.encoding.inputs[0].levels for fit in (counted, weighted)] == [
        True,
        False,
    ]


def test_flags_match_levels_of_0_and_1():
    result = gradfit.fit({"member": [0, 1, 0, 1]}, [1, 5, 1, 5], categorical="member")
    for given in ([True, False], ["yes", "no"]):
        assert_allclose(result.predict({"member": given}), [5, 1])


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("has_id", [0, 1] * 20, True),
        ("No", range(1, 41), False),
        ("S.No.", RNG.permutation(60)[:40], False),
        ("No", [np.nan, *range(2, 41)], False),
        ("Row_Num", range(40), False),
        ("idx", range(40), False),
        ("NO", RNG.integers(5, 40, 40), True),
        ("NO", RNG.uniform(1, 40, 40), True),
    ],
)
def test_a_header_and_its_values_together_mark_an_id(convert, name, values, kept):
    result = gradfit.fit(convert(DATA.assign(**{name: values})), "y", missing="drop")
    assert (name in result.names) == kept


def test_a_flag_named_like_an_id_may_have_a_code_for_missing():
    data = DATA.assign(has_id=[-9, 1, *[0, 1] * 19])
    assert "has_id" in gradfit.fit(data, "y", missing="impute", missing_values=[-9]).names


def as_table(column, values):
    """A table with this one column, whatever would be made of the values in a frame."""
    return MemoryTable((column,), {column.name: np.array(values)}, len(values))


def test_an_order_that_the_column_declares_is_kept():
    column = Column("dose", "text", ("low", "unused", "mid", "high"), ordered=True)
    result = gradfit.fit(as_table(column, [3, 0, 2, 3]), [5, 1, 2, 5])
    assert result.names == ["intercept", "dose=mid", "dose=high"]
    assert gradfit.fit(as_table(column, [3, 0, 3]), "dose").classes == ("low", "high")


@pytest.mark.parametrize("zoned", [True, False])
def test_times_with_and_without_a_zone_are_not_mixed(tmp_path, zoned):
    same, other = (as_table(Column("t", "date", zoned=z), [1.0, 2.5]) for z in (zoned, not zoned))
    gradfit.fit(same, [3, 6]).save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    assert_allclose(model.predict(same), [3, 6])
    with pytest.raises(InputError, match="time zone"):
        model.predict(other)


def test_a_listed_level_is_not_missing():
    table = as_table(Column("garage", "text", ("NA", "-9", "small")), [0, 1, 2, 0])
    options = {"levels": {"garage": ["NA", -9]}, "missing_values": [-9]}
    assert_allclose(gradfit.fit(table, [1, 2, 4, 1], **options).predict(table), [1, 2, 4, 1])


@pytest.mark.parametrize("dtype", ["float64", "Int64"])
def test_a_category_of_integers_is_imputed_as_its_words_would_be(dtype):
    codes, y = pd.array([1, 2, 3, None, 1, 2, 3, 1], "Int64"), [1, 2, 3, 2, 1.5, 2.5, 3.5, 0.5]
    frame = pd.DataFrame({"a": codes.astype(dtype), "y": y})
    result = gradfit.fit(frame, "y", categorical="a", missing="impute")
    assert result.names == ["intercept", "a=2", "a=3"]
    assert result.theta == pytest.approx([1.25, 1.0, 2.0])  # the gap joins the commonest level


def test_a_rare_level_that_is_spelt_like_the_pool_is_predicted_as_the_pool():
    data = {"a": ["p", "p", "q", "q", "(Other)"], "y": [0, 2, 3, 5, 9]}
    result = gradfit.fit(data, "y", rare_levels=2, features=["a"])
    np.testing.assert_allclose(result.predict(data), [1, 1, 4, 4, 9])


@pytest.mark.parametrize(("fitted", "new"), [("1.1250", "1.125"), ("1.125", "1.1250")])
def test_a_workbooks_fourth_decimal_place_makes_no_new_level(fitted, new):
    result = gradfit.fit({"dose": [fitted, "none given"] * 3}, [1, 5] * 3, categorical="dose")
    assert result.predict({"dose": [new]}) == pytest.approx([1])

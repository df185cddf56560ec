import numpy as np
import pandas as pd
import pytest

import gradfit
from gradfit import Block, Rows
from gradfit.numerics import Dense
from gradfit.selection.splitting import DEALT_ROWS, random_folds


def held(y, weight=None, *, classes=1, counted=False, folds=5, holdout=None):
    """How much of each row each fold holds out."""
    rows = Rows.of(Block(Dense(np.zeros((len(y), 1))), y, weight, None, range(len(y))))
    options = {"classes": classes, "counted": counted, "folds": folds, "holdout": holdout}
    parts, _ = random_folds(rows, seed=0, **options)
    return np.array([fold.held(np.arange(len(y))) for fold in parts])


def test_each_row_is_held_out_once_and_classes_are_spread_evenly():
    y = np.repeat([0, 1, 2], [83, 7, 12])
    shares = held(y, classes=3)
    assert (shares.sum(axis=0) == 1).all()
    assert np.ptp(shares.sum(axis=1)) == 1
    assert [np.ptp(shares[:, y == label].sum(axis=1)) for label in range(3)] == [1, 1, 1]


def test_a_rare_class_among_many_rows_is_spread_exactly():
    y = (np.arange(3 * DEALT_ROWS) % 6000 == 0) * 1
    shares = held(y, classes=2)
    assert (shares.sum(axis=0) == 1).all()
    assert shares[:, y == 1].sum(axis=1).tolist() == [2] * 5
    for rows in (slice(None), slice(DEALT_ROWS), slice(None, None, 5)):
        assert shares[:, rows].mean(axis=1) == pytest.approx(0.2, abs=0.015)


def test_a_holdout_takes_its_share_of_each_class_and_never_all():
    y = np.repeat([0, 1, 2], [90, 10, 2])
    (shares,) = held(y, classes=3, holdout=0.9)
    assert np.bincount(y, shares).tolist() == [81, 9, 1]


def test_rows_of_zero_weight_take_no_place_in_a_fold():
    weight = (np.arange(50) % 5 == 0) * 2.5
    assert held(np.zeros(50), weight)[:, weight > 0].sum(axis=1).tolist() == [2] * 5


@pytest.mark.parametrize("size", [1, 10**8])
def test_a_count_is_split_at_random_like_repeated_rows(size):
    counts, y = np.array([500.0, 300, 150, 50]) * size, np.array([0, 0, 1, 1])
    units = held(y, counts, classes=2, counted=True) * counts
    assert units.sum(axis=0) == pytest.approx(counts)
    assert units[:, :2].sum(axis=1) == pytest.approx(160 * size, rel=1e-3)
    assert np.ptp(units[:, 0]) > 1


def test_folds_that_hold_out_whole_absorbed_levels_are_refused():
    random, row = np.random.default_rng(0), np.arange(200)
    table = {"x": random.random(200), "y": random.random(200), "firm": row % 20, "year": row // 20}
    gradfit.cross_validate(table, formula="y ~ x | year", cluster="firm")
    gradfit.cross_validate(table, formula="y ~ x | firm", split="forward")
    for options in ({"cluster": "year"}, {"split": "forward"}):
        with pytest.raises(gradfit.InputError, match="absorbed levels"):
            gradfit.cross_validate(table, formula="y ~ x | year", **options)


def test_a_forward_split_refuses_an_index_of_dates_that_runs_backwards():
    values = np.random.default_rng(0).normal(size=(60, 2))
    frame = pd.DataFrame(values, pd.date_range("2024", periods=60), ["x", "y"])
    gradfit.cross_validate(frame, "y", split="forward")
    with pytest.raises(gradfit.InputError, match="learn from the future"):
        gradfit.cross_validate(frame[::-1], "y", split="forward")

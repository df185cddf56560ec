import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, TimeSeriesSplit, cross_val_predict

import gradfit
from gradfit.selection import search
from gradfit_plugins import (
    GradientDescent,
    GroupLasso,
    Huber,
    IterationCap,
    Lasso,
    Logistic,
    NegativeBinomial,
    Poisson,
    Polynomial,
    Quantile,
    Ridge,
    Standardize,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 2))
NOISE = RANDOM.normal(size=120)
Y = X[:, 0] ** 2 - X[:, 1] + NOISE / 2
CLASSES = np.where(X[:, 0] + NOISE > 0.5, "yes", "no")


def test_leaving_one_out_gives_the_press_statistic():
    press = sm.OLS(Y[:30], sm.add_constant(X[:30])).fit().get_influence().resid_press
    validation = gradfit.cross_validate(X[:30], Y[:30], folds=30)
    assert validation.scores["r_squared"] == pytest.approx(1 - (press**2).mean() / Y[:30].var())
    assert validation.best.loss_error == pytest.approx(np.std(press**2 / 2, ddof=1) / 30**0.5)


def test_scaling_imputation_and_levels_are_learnt_inside_each_fold():
    size = np.where(np.arange(20) % 4 == 1, np.nan, X[:20, 0] * 50)
    frame = pd.DataFrame({"size": size, "town": ["a"] + ["b"] * 6 + ["c"] * 13, "y": Y[:20]})
    misses = []
    for row in range(20):
        rest, new = frame.drop(row), frame.iloc[row]
        fill, towns = rest["size"].mean(), sorted(set(rest.town))[1:]
        x = np.column_stack([rest["size"].fillna(fill), *[rest.town == town for town in towns]])
        town = new.town if row else "c"  # an unseen level is taken for the commonest
        own = [fill if np.isnan(new["size"]) else new["size"], *[town == t for t in towns]]
        scaled, own = (x - x.mean(0)) / x.std(0), (own - x.mean(0)) / x.std(0)
        matrix = scaled.T @ scaled / 19 + 0.5 * np.eye(len(own))
        misses.append(new.y - rest.y.mean() - own @ np.linalg.solve(matrix, scaled.T @ rest.y / 19))
    validation = gradfit.cross_validate(frame, "y", ridge=0.5, folds=20, missing="impute")
    assert validation.best.loss == pytest.approx(np.mean(np.square(misses)) / 2, rel=1e-9)


@pytest.mark.parametrize("cost", [[], [Huber()], [Quantile()]])
def test_the_true_degree_is_chosen(cost):
    validation = gradfit.cross_validate(X, Y, degree=[6, 1, 2], plugins=cost, folds=3)
    assert validation.plugins == [Polynomial(2), *cost]


def test_among_exact_fits_the_simplest_wins():
    validation = gradfit.cross_validate(X[:, 0], X[:, 0] ** 2 / 3, degree=range(1, 7))
    assert validation.best.options == {"degree": 2}


def test_a_self_tuning_cost_judges_all_candidates_alike():
    """By its own larger threshold, an underfitted Huber would be charged more than the others."""
    together = gradfit.cross_validate(X, Y, degree=[1, 2], plugins=[Huber()])
    alone = gradfit.cross_validate(X, Y, degree=2, plugins=[Huber()])
    assert together.best.scores["mae"] == pytest.approx(alone.scores["mae"])
    line = gradfit.cross_validate(X, Y, degree=1, plugins=[Huber()])
    assert together.candidates[0].loss < line.best.loss


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_automatic_strengths_beat_no_penalty_whatever_the_units(penalty):
    random = np.random.default_rng(1)
    x = random.normal(size=(60, 30))
    y = x[:, :3].sum(axis=1) + random.normal(size=60) * 1.5
    plain = gradfit.cross_validate(x, y, folds=3, **{penalty: "auto"})
    scaled = gradfit.cross_validate(x * 1e-6 + 5, y * 1e6, folds=3, **{penalty: "auto"})
    assert plain.scores["r_squared"] > max(
        gradfit.cross_validate(x, y, folds=3).scores["r_squared"], 0
    )
    assert plain.best not in (plain.candidates[0], plain.candidates[-1])
    assert scaled.scores["r_squared"] == pytest.approx(plain.scores["r_squared"], rel=1e-5)


@pytest.mark.parametrize(
    ("y", "cost"), [(Y, []), (CLASSES, []), (np.exp(5 + X[:, 0]).round(), [Poisson()])]
)
def test_the_lasso_grid_starts_where_every_coefficient_is_zero(y, cost):
    validation = gradfit.cross_validate(X, y, lasso="auto", plugins=cost, holdout=0.3)
    first, second = (Lasso(c.options["lasso"]) for c in validation.candidates[:2])
    assert not gradfit.fit(X, y, plugins=[*cost, first]).theta[1:].any()
    assert gradfit.fit(X, y, plugins=[*cost, second]).theta[1:].any()


def test_the_seed_alone_fixes_the_result():
    one, same, other = (gradfit.cross_validate(X, CLASSES, seed=s).to_dict() for s in (1, 1, 2))
    assert one == same == json.loads(json.dumps(one, allow_nan=False))
    assert one["scores"]["log_loss"] != other["scores"]["log_loss"]


def test_counts_are_validated_as_repeated_rows_would_be():
    x, y, counts = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1] * 3), [21, 3, 9, 7, 5, 11]
    counted = gradfit.cross_validate(x, y, counts=counts, folds=56)
    repeated = gradfit.cross_validate(np.repeat(x, counts), np.repeat(y, counts), folds=56)
    assert counted.scores == pytest.approx(repeated.scores)
    assert gradfit.cross_validate(x, y, counts=np.multiply(counts, 7)).scores["auc"] > 0.65


def test_observers_are_not_run_but_are_handed_back():
    class Watcher:
        @gradfit.hookimpl
        def on_start(self):
            raise AssertionError

    given = [Standardize(), Watcher()]
    validation = gradfit.cross_validate(X, Y, degree=2, ridge=[0.01], plugins=given)
    assert validation.plugins == [Polynomial(2), *given, Ridge(0.01)]


def test_a_fold_that_separates_is_still_scored():
    x = np.arange(40.0)
    y = (x >= 20) ^ (x == 10)
    validation = gradfit.cross_validate(x, y)
    assert validation.scores["accuracy"] >= 0.9
    assert "1 of 5" in validation.notes[0]


def test_a_candidate_that_separates_all_the_rows_cannot_win():
    y = np.abs(X[:, 0]) > 1
    validation = gradfit.cross_validate(X[:, 0], y, degree=[1, 2])
    assert validation.best.options == {"degree": 1}
    assert "separated" in validation.candidates[1].failure
    assert "failed" in str(validation)
    json.dumps(validation.to_dict(), allow_nan=False)
    assert gradfit.cross_validate(X[:, 0], y, degree=[1, 2], ridge=0.01).best.options["degree"] == 2


def test_if_no_candidate_fits_that_is_the_error():
    with pytest.raises(gradfit.FitError, match="separated"):
        gradfit.cross_validate(X, X[:, 0] > 0)
    with pytest.raises(gradfit.FitError, match="learning rate"):
        gradfit.cross_validate(X, Y, plugins=[GradientDescent(10.0)])


def test_a_class_with_one_row_stays_in_training():
    labels = np.where(np.arange(120) == 5, "odd", CLASSES)
    validation = gradfit.cross_validate(X, labels, ridge=0.1)
    assert validation.notes == ["A class with only one row is never held out: 'odd'."]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must"),
        ({"folds": 121}, "too few rows"),
        ({"holdout": 20}, "holdout must"),
        ({"split": "time"}, "split must"),
        ({"rule": "1se"}, "rule must"),
        ({"rule": "one_se", "holdout": 0.2}, "needs folds"),
        ({"split": "forward", "folds": 120}, "too few rows"),
        ({"seed": -1}, "seed must"),
        ({"degree": "auto"}, "degree must"),
        ({"degree": [1.5]}, "degree must"),
        ({"ridge": "best"}, "strength must"),
        ({"ridge": []}, "nothing to try"),
        ({"lasso": range(10**9)}, "limit"),
        ({"ridge": "auto", "plugins": [Ridge(1.0)]}, "leave ridge out"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.cross_validate(X, Y, **options)


def test_titanic(reference_data):
    frame = pd.read_csv(reference_data / "titanic/train.csv")
    assert gradfit.cross_validate(frame, "Survived", missing="impute").scores["accuracy"] >= 0.78


def test_clusters_stay_whole():
    groups = np.arange(120) % 6
    validation = gradfit.cross_validate(X, Y, cluster=groups, folds=6)
    predicted = cross_val_predict(LinearRegression(), X, Y, groups=groups, cv=LeaveOneGroupOut())
    assert validation.best.loss == pytest.approx(np.mean((predicted - Y) ** 2) / 2)
    assert "by cluster" in validation.heading
    with pytest.raises(gradfit.InputError, match="too few clusters"):
        gradfit.cross_validate(X, Y, cluster=groups, folds=7)


@pytest.mark.parametrize("options", [{"folds": 6}, {"holdout": 0.25}])
def test_forward_folds_are_scored_only_by_earlier_rows(options):
    parts = [(range(90), range(90, 120))] if "holdout" in options else TimeSeriesSplit(6).split(X)
    misses = [LinearRegression().fit(X[a], Y[a]).predict(X[b]) - Y[b] for a, b in parts]
    validation = gradfit.cross_validate(X, Y, split="forward", **options)
    assert validation.best.loss == pytest.approx(np.mean(np.square(misses)) / 2)


def test_the_one_standard_error_rule_takes_the_simplest_model_within_it():
    lowest = gradfit.cross_validate(X, Y, degree=2, lasso="auto")
    chosen = gradfit.cross_validate(X, Y, degree=2, lasso="auto", rule="one_se").best
    frame = lowest.to_frame()
    within = frame[frame.mean_loss <= lowest.best.loss + lowest.best.loss_error]
    assert chosen.options["lasso"] == within.lasso.max() > lowest.best.options["lasso"]


@pytest.mark.parametrize("option", ["trials", "counts"])
def test_a_row_of_trials_is_held_out_whole(option):
    dose, trials = np.linspace(-2, 2, 12), np.full(12, 400)
    share = np.random.default_rng(0).binomial(trials, 1 / (1 + np.exp(-dose))) / trials
    family, design, deviance = sm.families.Binomial(), sm.add_constant(dose), 0
    for row in np.eye(12, dtype=bool):
        chance = sm.GLM(share[~row], design[~row], family).fit().predict(design[row])
        deviance += 400 * family.deviance(share[row], chance)
    options = {option: trials, "plugins": [Logistic()], "folds": 12}
    validation = gradfit.cross_validate(dose, share, degree=[1, 8], **options)
    assert validation.best.options == {"degree": 1}
    assert validation.scores["deviance"] == pytest.approx(deviance)


@pytest.mark.parametrize("grid", [{"ridge": "auto"}, {"lasso": "auto", "ridge": [0, 0.1]}])
@pytest.mark.parametrize("overlap", [0, 3])
def test_strengths_solved_together_score_as_those_that_descend(grid, overlap, monkeypatch):
    x = X + 9 + overlap * X.sum(axis=1, keepdims=True)
    options = {"sample_weight": np.exp(NOISE), "offset": X[:, 0], **grid}
    descended = gradfit.cross_validate(x, Y, plugins=[IterationCap(500)], **options)
    monkeypatch.setattr(search, "descend_each", None)
    pd.testing.assert_frame_equal(
        gradfit.cross_validate(x, Y, **options).to_frame(), descended.to_frame(), rtol=1e-7
    )


@pytest.mark.parametrize(
    ("first", "options"),
    [
        (1.0, {"counts": np.arange(120) % 3 + 1}),
        (1.0, {"cluster": np.arange(120) // 10}),
        (1.0, {"split": "forward"}),
        (1.0, {"holdout": 0.9}),
        (1.0, {"fit_intercept": False}),
        (1e9, {}),
    ],
)
@pytest.mark.parametrize("others", [0, 1])
def test_held_out_rows_have_no_say_in_strengths_solved_together(first, others, options):
    x = np.c_[X, np.r_[first, others * NOISE[1:] ** 2]]
    options = {"lasso": [0.3, 0.01], "ridge": [0.1], **options}
    descended = gradfit.cross_validate(x, Y, plugins=[IterationCap(500)], **options)
    together = gradfit.cross_validate(x, Y, **options)
    pd.testing.assert_frame_equal(together.to_frame(), descended.to_frame(), rtol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("columns", [12, 700])
def test_ridges_on_wide_or_collinear_columns_match_the_closed_form(columns, intercept, monkeypatch):
    rng = np.random.default_rng(2)
    x = (rng.normal(size=(60, 1)) + rng.normal(size=(60, columns)) / 500 ** (columns == 12) + 3) * 7
    y, weight, offset = x[:, 0] + rng.normal(size=60), rng.uniform(1, 3, 60), rng.normal(size=60)
    fitted, held, strengths = slice(45), slice(45, None), [3.0, 0.01]
    monkeypatch.setattr(search, "descend_each", None)
    options = {"sample_weight": weight, "offset": offset, "fit_intercept": intercept}
    found = gradfit.cross_validate(x, y, ridge=strengths, split="forward", holdout=0.25, **options)

    share, columns = (
        weight[fitted] / weight[fitted].sum(),
        np.c_[np.ones(60), x][:, 1 - intercept :],
    )
    spread = np.sqrt(share @ (columns[fitted] - share @ columns[fitted]) ** 2)
    for candidate, strength in zip(found.candidates, strengths, strict=True):
        rows = np.vstack([columns[fitted] * share[:, None] ** 0.5, np.diag(strength**0.5 * spread)])
        right = np.append((y - offset)[fitted] * share**0.5, 0 * spread)
        miss = (y - offset - columns @ np.linalg.lstsq(rows, right)[0])[held]
        assert candidate.loss == pytest.approx(np.average(miss**2, weights=weight[held]) / 2, 1e-8)


def test_a_poisson_candidates_error_is_that_of_its_deviance():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(240, 1))
    y = rng.poisson(np.exp(4 + x[:, 0] / 2))
    family, halves = sm.families.Poisson(), []
    for fitted, held in TimeSeriesSplit(5).split(x):
        model = sm.GLM(y[fitted], sm.add_constant(x[fitted]), family).fit()
        halves.append(family.deviance(y[held], model.predict(sm.add_constant(x[held]))) / 80)
    found = gradfit.cross_validate(x, y, plugins=[Poisson()], split="forward").best
    assert found.loss_error == pytest.approx(np.std(halves, ddof=1) / 5**0.5)


def test_a_deviance_at_each_candidates_own_shape_is_not_shown():
    y = np.random.default_rng(0).negative_binomial(2, 2 / (2 + np.exp(1 + X[:, 0] / 2)))
    plugins = [NegativeBinomial()]
    assert "deviance" in gradfit.cross_validate(X, y, plugins=plugins).scores
    assert "deviance" not in gradfit.cross_validate(X, y, plugins=plugins, lasso=[9, 0.01]).scores


def test_a_fold_without_overdispersion_is_scored_as_poisson():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    y = rng.poisson(np.exp(x[:, 0] / 2) * rng.gamma(10, 0.1, 200))
    found = gradfit.cross_validate(x, y, lasso=[0.3, 0.01], plugins=[NegativeBinomial()])
    assert not any(candidate.failure for candidate in found.candidates)
    assert found.best.options == {"lasso": 0.01}
    assert "scored at its limit" in found.notes[0]


def test_a_level_that_separates_in_one_fold_is_still_scored():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"f": np.arange(800) // 8, "x": rng.normal(size=800)})
    data["y"] = rng.poisson(np.exp(data.x / 2 - 1.5))
    scores = gradfit.cross_validate(data, formula="y ~ x | f", folds=2, plugins=[Poisson()]).scores
    rows = (data.groupby("f").y.transform("sum") > 0).sum()
    assert scores["deviance"] / scores["mean_deviance"] == pytest.approx(rows)


def test_huber_is_not_judged_by_the_threshold_of_the_null_model():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 2))
    y = x @ [30, 1] + rng.normal(size=300) + (rng.random(300) < 0.1) * rng.normal(0, 30, 300)
    alone = gradfit.cross_validate(x, y, lasso=[0.001], plugins=[Huber()])
    beside = gradfit.cross_validate(x, y, lasso=[1000, 0.001], plugins=[Huber()])
    assert beside.best.loss == pytest.approx(alone.best.loss, rel=1e-6)


def test_the_automatic_lassos_allow_for_absorbed_effects():
    rng = np.random.default_rng(0)
    f, within = rng.integers(0, 20, 600), rng.normal(size=600)
    between = rng.normal(size=20)[f]
    data = {"f": f, "x": between + within, "y": within - between + rng.normal(0, 0.3, 600)}
    found = gradfit.cross_validate(data, formula="y ~ x | f", lasso="auto")
    first, second = (
        gradfit.fit(data, formula="y ~ x | f", plugins=[Lasso(own.options["lasso"])]).theta[0]
        for own in found.candidates[:2]
    )
    assert first == 0 < second


def test_single_values_where_lists_belong():
    x = np.arange(20.0)
    assert gradfit.cross_validate(x, np.sin(x), lasso=np.array(0.1)).best.options == {"lasso": 0.1}
    with pytest.raises(gradfit.InputError, match="must be a list"):
        gradfit.fit_path(x, np.sin(x), penalties=Lasso(0.1))


def test_a_columns_mean_does_not_change_a_quantiles_lasso_grid():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 90))
    y, options = np.round(a + noise / 2), {"lasso": "auto", "folds": 2, "plugins": [Quantile()]}
    near, far = (gradfit.cross_validate({"a": a, "b": b + k}, y, **options) for k in (0, 1e4))
    assert far.candidates[0].options == near.candidates[0].options


def test_huge_counts_do_not_hide_the_better_candidate():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = rng.poisson(1e8 * np.exp(1e-4 * x))
    assert gradfit.cross_validate(x, y, lasso=[1, 1e6], plugins=[Poisson()]).best.options == {
        "lasso": 1
    }


def test_a_fold_that_lacks_a_level_keeps_its_columns():
    a, noise = np.random.default_rng(0).normal(size=(2, 40))
    data = {"a": a, "k": ["u"] * 39 + ["v"], "y": 100 + a + noise}
    usual = gradfit.cross_validate(data, "y").scores
    assert gradfit.cross_validate(data, formula="y ~ 0 + k + a").scores == pytest.approx(usual)
    named = gradfit.cross_validate(data, "y", plugins=[Ridge(1e-12, columns=["k"])])
    assert named.scores == pytest.approx(usual)


@pytest.mark.parametrize(("long", "refused"), [(slice(40), True), (slice(30, None), False)])
def test_unseen_absorbed_levels_are_counted_over_all_folds(long, refused):
    a, y = np.random.default_rng(0).normal(size=(2, 120))
    period = np.arange(120) // 5
    period[long] = -1
    data, options = {"a": a, "p": period, "y": y}, {"formula": "y ~ a | p", "split": "forward"}
    if refused:
        with pytest.raises(gradfit.InputError, match="Most held-out rows"):
            gradfit.cross_validate(data, **options)
    else:
        assert gradfit.cross_validate(data, **options).scores["rmse"] < 2


def test_an_imputed_date_does_not_hide_that_the_newest_rows_come_first():
    dates = np.datetime64("2024-01-01") - np.arange(30)
    dates[3] = np.datetime64("NaT")
    with pytest.raises(gradfit.InputError, match="oldest rows first"):
        gradfit.cross_validate({"t": dates}, np.arange(30), split="forward", missing="impute")


def test_levels_that_a_fold_lacks_do_not_strengthen_a_group_lasso():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=200), np.array(list("ab" * 95 + "cdefghijkl"))
    y, plugins = x + 2 * (g == "b") + rng.normal(0, 0.3, 200), [GroupLasso(0.3)]
    found = gradfit.cross_validate(
        {"x": x, "g": g}, y, split="forward", holdout=0.25, plugins=plugins
    )
    alone = gradfit.fit({"x": x[:150], "g": g[:150]}, y[:150], plugins=plugins)
    held = {"x": x[150:], "g": np.where(g < "c", g, "a")[150:]}
    assert found.scores["rmse"] == pytest.approx(alone.score(held, y[150:])["rmse"])


@pytest.mark.parametrize("formula", ["y ~ t", "y ~ C(t)"])
def test_a_few_rows_out_of_order_do_not_hide_that_the_newest_come_first(formula):
    dates = np.datetime64("2024-01-01") - np.arange(200) // 5
    dates[[10, 20]] = dates[[20, 10]]
    with pytest.raises(gradfit.InputError, match="oldest rows first"):
        gradfit.cross_validate({"t": dates, "y": np.arange(200)}, formula=formula, split="forward")


@pytest.mark.parametrize(
    ("order", "noted"), [("by unit", True), ("by date", False), ("none", False)]
)
def test_a_panel_listed_unit_by_unit_is_noted_in_a_forward_split(order, noted):
    days, rng = np.tile(np.arange(3), 1000), np.random.default_rng(0)
    days = {"by unit": days, "by date": np.sort(days), "none": rng.permutation(days)}[order]
    data = {"t": np.datetime64("2024-01-01") + days, "y": rng.normal(size=len(days))}
    notes = gradfit.cross_validate(data, "y", split="forward").notes
    assert any("within runs" in note for note in notes) == noted


@pytest.mark.parametrize("formula", ["y ~ day + joined", "y ~ staggered"])
def test_a_panel_is_noted_though_its_units_are_in_order_of_joining(formula):
    day, joined = np.tile(np.arange(100), 60), np.repeat(np.arange(60) * 5, 100)
    days = {"day": day, "joined": joined, "staggered": day + joined}
    data = {name: np.datetime64("2024-01-01") + own for name, own in days.items()}
    notes = gradfit.cross_validate(data | {"y": day % 7}, formula=formula, split="forward").notes
    assert sum("within runs" in note for note in notes) == 1


def test_pooled_days_still_show_that_the_newest_rows_come_first():
    days = np.datetime64("2024-01-01") + np.append(np.repeat(np.arange(20, 0, -1), 20), 0)
    data = {"day": days, "y": np.arange(len(days)) % 7}
    with pytest.raises(gradfit.InputError, match="oldest rows first"):
        gradfit.cross_validate(data, formula="y ~ C(day)", rare_levels=3, split="forward")


def test_a_roughly_rising_date_does_not_excuse_one_that_always_falls():
    dates = np.datetime64("2024-01-01") + np.arange(60)
    data = {"t": dates[::-1], "other": dates[[1, 0, *range(2, 60)]], "y": np.arange(60) % 7}
    with pytest.raises(gradfit.InputError, match="oldest rows first"):
        gradfit.cross_validate(data, "y", split="forward")


def test_folds_that_stop_short_with_a_warning_are_counted_in_a_note():
    class GivesUp:
        @gradfit.hookimpl
        def should_stop(self, state):
            return gradfit.Stop("No progress.", warn=True) if state.iteration else None

    x = np.linspace(-1, 1, 50)
    plugins = [GradientDescent(0.01), GivesUp()]
    [note] = gradfit.cross_validate(x, x**3, plugins=plugins).notes
    assert note.startswith("5 fits reached the iteration cap or stopped short")

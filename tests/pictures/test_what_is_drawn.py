"""The numbers in each picture, against values worked out here."""

import numpy as np
import pytest
import statsmodels.api as sm
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from gradfit import InputError, cross_validate, fit
from gradfit.drawing import CostSlice, SweepPicture, SweepRun, as_labels
from gradfit_plugins import (
    AutomaticSolver,
    Bounds,
    Gamma,
    GradientDescent,
    Huber,
    IterationCap,
    Lasso,
    Momentum,
    Multinomial,
    Poisson,
    Polynomial,
    Ridge,
    Standardize,
)


def sweep_figure(runs):
    return SweepPicture(runs=runs).figure(runs[0].result)


def labelled(axes, start):
    (artist,) = [a for a in (*axes.lines, *axes.collections) if a.get_label().startswith(start)]
    return artist


def legend_of(axes):
    legend = axes.get_legend() or axes.figure.legends[0]
    return [text.get_text() for text in legend.get_texts()]


def test_the_fitted_curve_is_the_least_squares_one(fit, line):
    (axes,) = fit(*line, Polynomial(2)).plot("fit_plot").axes
    x, curve = labelled(axes, "fit").get_data()
    np.testing.assert_allclose(curve, np.polyval(np.polyfit(*line, 2), x.ravel()))
    np.testing.assert_array_equal(labelled(axes, "data").get_offsets(), np.column_stack(line))


def test_the_look_of_the_linear_fit_tutorial(fit, line):
    look = {"marker": "x", "point_color": "black", "line_color": "red", "legend": "upper left"}
    figure = fit(*line).plot("fit_plot", point_label="Training Data", line_label="_Fit", **look)
    (axes,) = figure.axes
    figure.draw_without_rendering()
    assert legend_of(axes) == ["Training Data", "_Fit"]
    assert axes.lines[0].get_color() == "red"
    assert tuple(axes.collections[0].get_edgecolor()[0, :3]) == to_rgba("black")[:3]
    box = axes.get_legend().get_window_extent().transformed(axes.transAxes.inverted())
    assert box.x1 < 0.5 < box.y0


@pytest.mark.parametrize("start", [0.0, 2.0])
def test_the_cost_curve_is_the_tutorials_parabola(fit, start):
    x = [0, 1, 1, 3, 3]
    result = fit(x, x, GradientDescent(0.1), fit_intercept=False, initial_theta=[start])
    (axes,) = result.plot("cost_curve_plot", span=[0, 2]).axes
    for name in ("J(θ)", "steps"):
        theta, cost = labelled(axes, name).get_data()
        np.testing.assert_allclose(cost, 2 * theta**2 - 4 * theta + 2, atol=1e-12)
    assert theta[:2] == pytest.approx([start, start - 0.4 * (start - 1)])
    assert labelled(axes, "J(θ)").get_xdata()[[0, -1]].tolist() == [0, 2]


def test_the_cost_slice_has_weights_offsets_and_penalties(fit, plane):
    x, random = plane[0], np.random.default_rng(2)
    y, weight, offset = random.poisson(3, 80), random.uniform(1, 4, 80), random.normal(0, 0.2, 80)
    plugins = Poisson(), Ridge(0.3), Lasso(0.01)
    result = fit(x, y, *plugins, sample_weight=weight, offset=offset)
    for a, b in random.normal(size=(4, 2)):
        expected = result.problem.evaluate(np.array([b, result.theta[1], a])).cost
        assert CostSlice(result, [2, 0])(np.array([a, b])) == pytest.approx(expected)


def test_a_sampled_cost_slice_is_lowest_where_the_whole_data_is(fit):
    random = np.random.default_rng(3)
    x = random.normal(size=50_000)
    y = x + random.normal(0, 5, len(x))
    cost_slice = CostSlice(fit(x, y), [0, 1])
    assert cost_slice.remarks[-1] == "J from 3,000 of 50,000 rows"
    np.testing.assert_allclose(cost_slice.lowest, np.polyfit(x, y, 1)[::-1], atol=1e-5)
    assert cost_slice(np.array([2.0, 3.0])) == pytest.approx(
        np.mean((2 + 3 * x - y) ** 2) / 2, 0.02
    )


@pytest.mark.parametrize("rate", [0.001, 5.0], ids=["capped", "diverged"])
def test_the_star_marks_the_optimum_even_if_the_run_missed_it(fit, line, rate):
    result = fit(*line, GradientDescent(rate), IterationCap(20))
    axes = result.plot("cost_contour_plot").axes[0]
    star = labelled(axes, "lowest").get_xydata()[0]
    np.testing.assert_allclose(star, np.polyfit(*line, 1)[::-1], atol=1e-5)
    np.testing.assert_array_equal(
        labelled(axes, "steps").get_xydata()[:2], result.history.theta[:2]
    )
    assert axes.get_xlim()[0] < star[0] < axes.get_xlim()[1]


def test_contours_are_level_in_a_very_narrow_valley(fit, line):
    x, y = line[0] + 2000, line[1]
    axes = fit(x, y).plot("cost_contour_plot").axes[0]
    floor = np.mean((np.polyval(np.polyfit(x, y, 1), x) - y) ** 2) / 2
    contours = axes.collections[1]
    a, b = contours.get_paths()[5].vertices.T
    cost = np.mean((a[:, None] + b[:, None] * x - y) ** 2, axis=1) / 2
    np.testing.assert_allclose(cost - floor, np.exp(contours.levels[5]), rtol=0.02)


def test_the_lowest_point_stays_at_the_fit_between_redundant_columns(fit, line):
    result = fit(np.column_stack([line[0], line[0]]), line[1])
    np.testing.assert_allclose(CostSlice(result, [1, 2]).lowest, [np.polyfit(*line, 1)[0], 0])


def test_log_scales_appear_only_where_they_help(fit, line):
    (long,) = fit(*line, GradientDescent(0.01)).plot("cost_history_plot").axes
    assert (long.get_xscale(), long.get_yscale()) == ("symlog", "log")
    (short,) = fit(*line, GradientDescent(0.001), IterationCap(30)).plot("cost_history_plot").axes
    assert (short.get_xscale(), short.get_yscale()) == ("linear", "linear")


def test_the_boundary_is_where_the_odds_are_even(fit, plane):
    x, y = plane[0], plane[1] > 0
    theta = sm.Logit(y, sm.add_constant(x)).fit(disp=0).params
    (axes,) = fit(x, y).plot("boundary_plot").axes
    boundary = next(c for c in axes.collections if not getattr(c, "filled", True))
    points = boundary.get_paths()[0].vertices
    np.testing.assert_allclose(theta[0] + points @ theta[1:], 0, atol=1e-6)


def test_residuals_and_intervals_match_statsmodels(fit, plane):
    result, reference = fit(*plane), sm.OLS(plane[1], sm.add_constant(plane[0])).fit()
    points = labelled(result.plot("residual_plot").axes[0], "residual").get_offsets()
    np.testing.assert_allclose(points, np.column_stack([reference.fittedvalues, reference.resid]))
    bars = result.plot("coefficient_plot", level=0.9).axes[0].collections[0].get_segments()
    np.testing.assert_allclose(np.array(bars)[:, :, 0], reference.conf_int(0.1)[1:])


def test_many_coefficients_are_cut_to_those_that_matter_whatever_their_units(fit):
    random = np.random.default_rng(4)
    x = random.normal(size=(200, 40))
    y = 5 * x[:, 39] + random.normal(size=200)
    x[:, 39] *= 1e9
    names = [t.get_text() for t in fit(x, y).plot("coefficient_plot").axes[0].get_yticklabels()]
    assert (len(names), names[-1]) == (24, "x40")


def test_each_class_has_its_own_coefficients_and_intervals(fit, plane):
    x, y = plane[0], np.digitize(plane[1], [-1, 2])
    axes = fit(x, y, Multinomial()).plot("coefficient_plot").axes[0]
    assert [t.get_text() for t in axes.get_yticklabels()] == ["1: x1", "1: x2", "2: x1", "2: x2"]
    expected = sm.MNLogit(y, sm.add_constant(x)).fit(disp=0).conf_int()[:, 1:].reshape(4, 2)
    bars = np.array(axes.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(bars, expected, rtol=1e-5)


def test_roc_and_calibration_count_weights_and_ties(fit):
    x, y, counts = [0, 0, 1, 1, 2, 2], [0, 1, 0, 1, 0, 1], [30, 10, 20, 20, 10, 30]
    result = fit(x, y, counts=counts)
    (axes,) = result.plot("roc_plot").axes
    assert legend_of(axes) == [f"y = 1, AUC {roc_auc_score(y, x, sample_weight=counts):.3f}"]
    points = labelled(result.plot("calibration_plot").axes[0], "y = 1").get_xydata()
    np.testing.assert_allclose(points, [[0.25, 0.25], [0.5, 0.5], [0.75, 0.75]])


def test_a_sweep_of_rates_marks_the_exact_stable_limit(fit, line):
    runs = [SweepRun({"learning_rate": r}, fit(*line, GradientDescent(r))) for r in (0.3, 0.9)]
    rates, costs = sweep_figure(runs).axes
    design = sm.add_constant(line[0])
    limit = 2 / np.linalg.eigvalsh(design.T @ design / len(design))[-1]
    assert labelled(rates, "stable limit").get_xdata()[0] == pytest.approx(limit)
    assert legend_of(costs) == ["learning rate 0.3", "learning rate 0.9 (diverged)"]


def test_a_sweep_overlays_paths_only_on_an_objective_they_share(fit, line):
    rules = {"momentum": Momentum(0.1), "automatic": AutomaticSolver()}
    runs = [SweepRun({"rule": name}, fit(*line, rule)) for name, rule in rules.items()]
    assert sweep_figure(runs).axes[0].get_xlabel() == "θ₀ (intercept)"
    runs = [SweepRun({"ridge": s}, fit(*line, Ridge(s))) for s in (0.1, 1)]
    assert len(sweep_figure(runs).axes) == 1


def test_a_sweep_with_held_out_rows_rings_the_lowest_error(fit, line):
    result = fit(*line)
    runs = [
        SweepRun(
            {"ridge": ridge, "degree": degree}, result, 1 / degree, abs(degree - 3) + ridge + 1
        )
        for ridge in (0.5, 0)
        for degree in (9, 1, 3)
    ]
    (axes,) = sweep_figure(runs).axes
    assert labelled(axes, "ridge 0.5, held").get_xydata().tolist() == [[1, 3.5], [3, 1.5], [9, 7.5]]
    assert labelled(axes, "ridge 0, training").get_ydata().tolist() == [1, 1 / 3, 1 / 9]
    assert legend_of(axes)[-1] == "lowest: ridge 0, degree 3"


def test_a_sweep_shows_each_run_true_height_above_the_optimum(fit, line):
    x, y = line
    floor = np.mean((np.polyval(np.polyfit(x, y, 1), x) - y) ** 2) / 2
    runs = [SweepRun({"cap": n}, fit(x, y, GradientDescent(0.3), IterationCap(n))) for n in (9, 60)]
    costs = next(axes for axes in sweep_figure(runs).axes if "iteration" in axes.get_xlabel())
    for run, drawn in zip(runs, costs.lines, strict=True):
        np.testing.assert_allclose(drawn.get_ydata(), run.result.history.cost - floor, atol=1e-10)


@pytest.mark.parametrize(("rate", "stride", "label"), [(0.3, 1, "steps"), (0.001, 10, "10th)")])
def test_dots_are_a_fixed_number_of_steps_apart(fit, line, rate, stride, label):
    axes = fit(*line, GradientDescent(rate), IterationCap(900)).plot("cost_contour_plot").axes[0]
    path = labelled(axes, "steps")
    assert set(np.diff(path.get_markevery())) == {stride}
    assert path.get_label().endswith(label)
    assert f"gradient descent (learning rate {rate})" in axes.get_title("left")


def test_with_equal_axes_the_first_step_is_perpendicular_to_its_contour(fit, line):
    figure = fit(*line, GradientDescent(0.1)).plot("cost_contour_plot", equal_axes=True)
    figure.draw_without_rendering()
    axes, design = figure.axes[0], sm.add_constant(line[0])
    a, b = design.T @ line[1]  # the gradient at 0, so the contour there runs along (-b, a)
    start, step, along = axes.transData.transform(
        [*labelled(axes, "steps").get_xydata()[:2], (-b, a)]
    )
    cosine = (step - start) @ (along - start) / np.hypot(*step - start) / np.hypot(*along - start)
    assert abs(cosine) < 1e-6


def test_coefficients_are_labelled_with_their_scale_and_unit(fit, plane):
    def label(y, *plugins):
        return fit(plane[0], y, *plugins).plot("coefficient_plot").axes[0].get_xlabel()

    y = plane[1]
    assert label(y) == "coefficient, per unit of its column"
    assert label(abs(y).round(), Poisson()) == "log ratio, per unit of its column"
    assert label(y > 0, Standardize()) == "log odds, per standard deviation of its column"
    axes = fit(*plane, Standardize()).plot("cost_contour_plot").axes[0]
    assert axes.get_ylabel() == "θ₁ (x1, per standard deviation)"


def test_learning_and_validation_curves_follow_the_theory(fit):
    # With p coefficients, n rows and noise of variance 1, the mean loss is (1 - p/n)/2 on the
    # training rows, and (1 + p/(n - p))/2 on others.
    random = np.random.default_rng(5)
    x = random.normal(size=(2500, 99))
    result = fit(x, x[:, 0] + random.normal(size=2500))
    (axes,) = result.plot("learning_curve_plot", points=4).axes
    rows, training = labelled(axes, "training").get_xydata()[2:].T
    assert rows[-1] == pytest.approx(2000, abs=2)
    np.testing.assert_allclose(training, (1 - 100 / rows) / 2, rtol=0.12)
    held_out = labelled(axes, "held").get_ydata()[2:]
    np.testing.assert_allclose(held_out, (1 + 100 / (rows - 100)) / 2, rtol=0.12)

    result = fit(x[:, 0], x[:, 0] ** 2 + random.normal(size=2500), Polynomial(3))
    (axes,) = result.plot("validation_curve_plot", values=[1, 2]).axes
    # A line misses the variance of x², which is 2.
    np.testing.assert_allclose(labelled(axes, "held").get_xydata(), [[1, 1.5], [2, 0.5]], rtol=0.12)


def test_effects_go_through_every_term_and_leave_out_absorbed_columns():
    x, g, firm = np.linspace(1, 9, 60), np.tile(["a", "b"], 30), np.tile(["p", "q", "r"], 20)
    y = 2 * np.log(x) + x + 3 * (g == "b") + (firm == "q") + 1e-7 * np.sin(7 * x)
    frame = pytest.importorskip("pandas").DataFrame({"x": x, "g": g, "firm": firm, "y": y})
    result = fit(frame, formula="y ~ log(x) + x + g | firm")
    curve, levels = result.plot("effect_plot").axes
    at, height = curve.lines[0].get_data()
    assert height == pytest.approx(2 * np.log(at) + at + 1.5 + 1 / 3)
    assert np.diff(levels.lines[0].get_ydata()) == pytest.approx([3])
    with pytest.raises(InputError, match="no column 'firm'"):
        result.plot("effect_plot", columns="firm")


def test_a_coefficient_plot_is_only_as_tall_as_its_rows_need():
    x = np.random.default_rng(0).normal(size=(60, 20))
    few, many = (fit(x[:, :n], x.sum(axis=1)).plot("coefficient_plot") for n in (2, 20))
    assert few.get_figheight() < many.get_figheight() / 2


def test_effects_of_many_classes_are_drawn_for_any_number_of_columns():
    x = np.random.default_rng(0).normal(size=(90, 4))
    figure = fit(x, np.arange(90) % 3, plugins=[Multinomial()]).plot("effect_plot")
    assert [axes.get_xlabel() for axes in figure.axes] == ["x1", "x2", "x3", "x4"]


def test_contours_are_drawn_within_the_bounds():
    x = np.random.default_rng(0).normal(size=(90, 2))
    result = fit(x, x @ [1, 2], plugins=[Bounds(0, 0.3), GradientDescent(0.1)])
    axes = result.plot("cost_contour_plot", coefficients=["x1", "x2"]).axes[0]
    (allowed,) = axes.patches
    np.testing.assert_allclose(allowed.get_path().get_extents().extents, [0, 0, 0.3, 0.3])
    assert len(axes.collections[0].levels) == 13


def test_successes_are_labelled_per_trial():
    data = {"dose": [1, 2, 3, 4], "dead": [1, 3, 6, 8], "of": [10, 10, 9, 9]}
    assert fit(data, "dead", trials="of").plot("fit_plot").axes[0].get_ylabel() == "dead per trial"


def test_an_interaction_gets_a_line_for_each_level():
    x, arm = np.linspace(0, 3, 40), np.tile(["a", "b"], 20)
    y = np.where(arm == "a", 3 * x, 1 - 2 * x) + 1e-8 * np.sin(9 * x)
    result = fit({"x": x, "arm": arm, "y": y}, formula="y ~ x*arm")
    axes = result.plot("effect_plot").axes[0]
    (at, first), (_, second) = (line.get_data() for line in axes.lines)
    np.testing.assert_allclose([first, second], [3 * at, 1 - 2 * at], atol=1e-6)
    assert legend_of(axes) == ["arm=a", "arm=b"]
    assert result.effect_curves(at={"x": 2})["arm"].prediction == pytest.approx([6, -3])
    for wrong in [{"arm": "c"}, {"x": "a"}, {"z": 1}]:
        with pytest.raises(InputError):
            result.effect_curves(at=wrong)


def test_a_validation_curve_does_not_favour_the_smallest_huber_threshold():
    random = np.random.default_rng(2)
    x, strengths = random.normal(size=(60, 25)), [0.001, 1, 10]
    y = x[:, 0] + random.normal(size=60)
    figure = fit(x, y, plugins=[Huber(), Ridge(1)]).plot("validation_curve_plot", values=strengths)
    best = cross_validate(x, y, plugins=[Huber()], ridge=strengths).best
    assert list(labelled(figure.axes[0], "lowest").get_xdata()) == [best.options["ridge"]]
    assert figure.axes[0].get_ylabel() == "mean absolute error"


def test_a_rate_is_labelled_as_one():
    data = {"x": [0, 1, 2, 3, 4], "s": [1, 3, 2, 8, 9], "n": [9, 12, 8, 14, 11]}
    result = fit(data, "s", trials="n", plugins=[Poisson()])
    assert result.plot("fit_plot").axes[0].get_ylabel() == "s per trial"
    assert result.plot("residual_plot").axes[0].get_xlabel() == "fitted s per trial"


def test_effects_are_ranked_by_all_of_a_columns_terms():
    rng = np.random.default_rng(1)
    data = {f"n{k}": rng.normal(1000, 1, 400) for k in range(10)} | {"x": rng.normal(size=400)}
    terms = " + ".join(f"n{k} + I(n{k}^2)" if k % 2 else f"log(n{k})" for k in range(10))
    result = fit(data | {"y": data["x"] + rng.normal(size=400)}, formula=f"y ~ {terms} + x")
    assert [axes.get_xlabel() for axes in result.plot("effect_plot").axes][8:] == ["x"]


@pytest.mark.parametrize(
    ("cost", "family"),
    [(Poisson(), sm.families.Poisson()), (Gamma(), sm.families.Gamma(sm.families.links.Log()))],
)
def test_a_log_link_shows_pearson_residuals(cost, family):
    rng = np.random.default_rng(2)
    x, offset = rng.normal(size=(2, 60))
    y = 1 + rng.poisson(np.exp(1 + x + offset))
    (axes,) = fit(x, y, offset=offset, plugins=[cost]).plot("residual_plot").axes
    expected = sm.GLM(y, sm.add_constant(x), family, offset=offset).fit(tol=1e-14).resid_pearson
    np.testing.assert_allclose(labelled(axes, "residual").get_offsets()[:, 1], expected, atol=1e-6)


def test_a_poisson_curve_is_in_mean_deviance():
    rng = np.random.default_rng(3)
    x = rng.normal(size=2000)
    result = fit(x, rng.poisson(np.exp(4 + x)), plugins=[Poisson()])
    (axes,) = result.plot("learning_curve_plot", points=2).axes
    # A right model's deviance is about 1 a row. Its loss is far below 0, and varies with y.
    ends = [labelled(axes, kind).get_ydata()[-1] for kind in ("training", "held-out")]
    assert ends == pytest.approx([1, 1], abs=0.1)


def test_the_boundary_shows_rows_of_several_trials():
    rng = np.random.default_rng(4)
    x, successes = rng.normal(size=(30, 2)), rng.integers(0, 6, 30)
    (axes,) = fit(x, successes, trials=np.full(30, 5)).plot("boundary_plot").axes
    np.testing.assert_array_equal(labelled(axes, "1").get_offsets(), x[successes > 2])
    np.testing.assert_array_equal(labelled(axes, "0").get_offsets(), x[successes <= 2])


def test_long_names_that_differ_in_the_middle_stay_apart():
    names = [f"Hospital number {k} of the northern region" for k in ("1", "12", "2")]
    assert as_labels([*names, "short"], 14) == [
        "Hosp…er 1 of t…",
        "Hosp…er 12 of …",
        "Hosp…ber 2 of …",
        "short",
    ]


def test_levels_that_differ_in_two_places_each_get_a_line_in_any_axes():
    levels = [f"Public {a} school, {b} district" for a in ("first", "second") for b in "NS"]
    rng, figure = np.random.default_rng(5), Figure()
    data = {"x": rng.normal(size=80), "g": levels * 20, "y": rng.normal(size=80)}
    fit(data, formula="y ~ x*g").plot("effect_plot", ax=figure.subplots(1, 2)[0])
    assert len({line.get_color() for line in figure.axes[-2].lines}) == 4


def test_a_rare_level_with_a_large_effect_is_shown():
    rng, count = np.random.default_rng(6), 100_000
    data = {f"n{k}": rng.normal(size=count) for k in range(10)}
    group = np.tile(["a", "b"], count // 2)
    group[rng.choice(count, 5)] = "c"
    y = 0.1 * sum(data.values()) + 500 * (group == "c") + rng.normal(size=count)
    figure = fit(data | {"g": group, "y": y}, "y").plot("effect_plot")
    assert figure.axes[-1].get_xlabel() == "g"

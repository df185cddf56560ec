"""The explorer in a real browser, against descents that are worked out here."""

import re
import subprocess
import sys

import attrs
import numpy as np
import pytest

import gradfit
from gradfit.explore import runs
from gradfit_plugins import Batches, Bounds, FitPlot, GradientDescent, Huber, Lasso, Newton, Steps

MARKUP = '</script><b id="made">{{7*7}}&'
X = np.linspace(0, 2, 30)
Y = 1 + 3 * X + np.sin(9 * X) / 3
DESIGN = np.column_stack([np.ones(30), X])


@pytest.fixture
def opened(browser, tmp_path):
    """Open a page with no network. It must ask for nothing else and complain of nothing."""
    page, events, path = browser.new_page(offline=True), [], tmp_path / "page.html"
    for event in ("request", "console", "pageerror"):
        page.on(event, lambda what: events.append(getattr(what, "url", what)))

    def open_html(html, width=1200):
        path.write_text(html, "utf-8")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield open_html
    page.close()
    assert set(events) == {path.as_uri()}


@pytest.fixture(scope="module")
def line():
    return gradfit.fit(X, Y, plugins=[GradientDescent(0.3)]).explore(steps=60)


def shown_theta(page):
    numbers = re.findall(r" = ([^,]+)", page.inner_text("#numbers").replace("−", "-"))
    return [float(number) for number in numbers]


def drawn(page, selector):
    """A path's points, in pixels."""
    numbers = re.findall(r"[ML](\S+) ([-\d.]+)", page.get_attribute(selector, "d"))
    return np.array(numbers, float)


def textbook(rate, steps, design=DESIGN, y=Y, mean=lambda z: z):
    theta = np.zeros(2)
    for _ in range(steps):
        theta = theta - rate * design.T @ (mean(design @ theta) - y) / len(y)
    return theta


def test_the_keyboard_moves_through_the_textbook_steps(opened, line):
    page = opened(line.html)
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Tab")
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    rate = float(page.inner_text("#rate-shown"))
    assert rate < 0.3
    assert shown_theta(page) == pytest.approx(textbook(rate, 3), rel=1e-3)
    assert len(drawn(page, "#path .steps")) == len(drawn(page, "#history .steps")) == 4


@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
@pytest.mark.parametrize("rule", [[Newton()], [GradientDescent(0.1), Batches(4), Steps(3)]])
def test_the_page_opens_on_the_fits_own_start_and_steps(opened, rule):
    y = np.where(np.arange(30) == 3, np.nan, Y + 1e4 * X)
    result = gradfit.fit(X, y, plugins=rule, initial_theta=[0, 1e-5], missing="drop")
    page = opened(result.explore(steps=3).html)
    page.focus("#step")
    page.keyboard.press("Home")
    assert shown_theta(page) == [0, 1e-5]
    page.keyboard.press("ArrowRight")
    assert shown_theta(page) == pytest.approx(result.history.theta[1], rel=1e-3)


def test_the_curve_is_that_of_the_step_through_the_link(opened):
    y = (np.sin(9 * X) + X > 1) * 1.0
    page = opened(gradfit.fit(X, y).explore(rules=[GradientDescent(2)], steps=10).html)
    dots, curve = drawn(page, "#fit .data"), drawn(page, "#fit .line")
    x, chance = (
        np.polyval(np.polyfit(dots[:, side], values, 1), curve[:, side])
        for side, values in enumerate((X, y))
    )
    a, b = textbook(2, 10, y=y, mean=lambda z: 1 / (1 + np.exp(-z)))
    np.testing.assert_allclose(chance, 1 / (1 + np.exp(-a - b * x)), atol=2e-3)


def test_divergence_is_explained_with_the_exact_limit(opened, line):
    page = opened(line.html)
    assert "falling" in page.inner_text("#story")
    page.press("#rate", "End")
    limit = 2 / np.linalg.eigvalsh(DESIGN.T @ DESIGN / 30)[-1]
    assert "has diverged" in page.inner_text("#story")
    assert f"above {limit:.3g}, the largest stable one" in page.inner_text("#story")


def test_play_runs_to_the_end(opened, line):
    page = opened(line.html)
    page.click("#play")
    page.wait_for_selector("#step-shown:has-text('60 (last)')")
    assert shown_theta(page) == pytest.approx(textbook(0.3, 60), rel=1e-3)


def test_any_rule_and_start_can_be_chosen(opened):
    @attrs.frozen
    class SignDescent:
        learning_rate: float = 0.25

        @gradfit.hookimpl
        def take_step(self, state):
            return state.theta - self.learning_rate * np.sign(state.gradient)

    choices = {"rules": [Newton(), SignDescent()], "starts": [[0, 0], [-9, -8]], "steps": 10}
    page = opened(gradfit.fit(X, Y).explore(**choices).html)
    assert page.is_disabled("#rate")
    assert shown_theta(page) == pytest.approx(np.polyfit(X, Y, 1)[::-1], rel=1e-3)
    page.select_option("#rule", label="sign descent")
    page.select_option("#start", label="(-9, -8)")
    assert shown_theta(page) == [-6.5, -5.5]


def test_text_stays_text_and_fits_a_phone_also_in_a_notebook(opened):
    result = gradfit.fit({MARKUP: X, "y" * 99: Y}, "y" * 99)
    explorer = result.explore(title=MARKUP, steps=5)
    page = opened(explorer.html, width=320)
    assert page.inner_text("h1") == page.title() == MARKUP
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    frame = opened(explorer._repr_html_()).frame_locator("iframe")
    assert MARKUP in frame.locator("#numbers").inner_text()
    assert page.locator("#made").count() == frame.locator("#made").count() == 0


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ([1, 2, 3, 4], [0, 0, 1, 1], {}),
        ([1, 1, 1], [2, 2, 2], {}),
        ([1, 2, 3], [0, 0, 0], {"fit_intercept": False}),
        (X * 1e9 + 1e12, Y, {}),
        (X, Y, {"plugins": [Lasso(0.1)], "offset": X}),
        ({"kind": list("abc") * 10}, Y, {}),
    ],
    ids=["separated", "constant", "solved at the start", "extreme units", "lasso", "category"],
)
def test_awkward_fits_still_give_a_working_page(opened, x, y, options):
    try:
        result = gradfit.fit(x, y, **options)
    except gradfit.FitError as error:
        result = error.result
    page = opened(result.explore(steps=12).html)
    page.press("#rate", "End")
    assert not re.search("NaN|undefined|null", page.inner_html("main"))
    assert page.inner_text("#story")


def test_the_widest_model_stays_small_and_writes_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(3000, 39)).cumsum(axis=1)
    html = gradfit.fit(x, x[:, :9].sum(axis=1) + np.sin(x[:, 0])).explore().html
    assert len(html.encode()) < 3e6
    assert "1,000 of the 3,000 rows" in html
    gradfit.fit(X, Y, plugins=[FitPlot()], output="first").explore(steps=2)
    assert [path.name for path in tmp_path.iterdir()] == ["first"]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"steps": 10**6}, "steps must be"),
        ({"rules": [Lasso(1)]}, "update rules"),
        ({"rules": Newton()}, "rules must be a list"),
        ({"starts": [[1, 2, 3]]}, "shape"),
        ({"coefficients": ["x", "z"]}, "intercept, x"),
    ],
)
def test_bad_options_are_named(options, why):
    with pytest.raises(gradfit.InputError, match=why):
        gradfit.fit(X, Y).explore(**options)


def test_the_command_takes_a_spec_or_a_file(opened, tmp_path):
    def page_for(*arguments):
        command = [sys.executable, "-m", "gradfit", "explore", *arguments, "--output", "out.html"]
        subprocess.run([*command, "--steps", "10"], cwd=tmp_path, check=True)
        return opened((tmp_path / "out.html").read_text("utf-8"))

    assert page_for("linear-fit").locator("#start option").all_inner_texts() == ["(0, 1)", "(0, 0)"]
    assert not (tmp_path / "fit.png").exists()
    np.savetxt(tmp_path / "a.csv", np.c_[Y, X], delimiter=",", header="price,size", comments="")
    page = page_for("a.csv", "--target", "price")
    rate = float(page.inner_text("#rate-shown"))
    assert shown_theta(page) == pytest.approx(textbook(rate, 10), rel=1e-3)


def test_runs_start_within_bounds_and_descend_one_fixed_cost(opened):
    page = opened(gradfit.fit(X, Y, plugins=[Bounds(lower=3.5)]).explore(steps=20).html)
    page.focus("#step")
    page.keyboard.press("Home")
    assert shown_theta(page)[1] == 3.5
    best = runs.optimum_of(fit := gradfit.fit(X, Y, plugins=[Huber()]), fit.problem)
    first = runs.run(GradientDescent(0.3), np.zeros(2), best, 5).history.cost[0]
    assert first == pytest.approx(best.problem.evaluate(np.zeros(2)).cost)


def test_each_rule_opens_at_a_rate_that_descends():
    best, start = gradfit.fit(2000 + 10 * X, Y), np.zeros(2)
    for rule in runs.usual_rules(best, start):
        opening = rule.plugins[rule.rates.index(rule.first_rate)]
        first, *later = runs.run(opening, start, best, 100).history.cost
        assert max(later) < first


def test_an_axis_of_dates_gives_its_unit():
    days = np.arange("2024-01-01", "2024-01-31", dtype="datetime64[D]")
    page = gradfit.fit({"day": days, "y": Y}, "y", features=["day"]).explore(steps=5)
    assert "day (days since 1970)" in page.html

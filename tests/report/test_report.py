import html
import inspect
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import gradfit
from gradfit.report import Expectation, Report
from gradfit_plugins import (
    CoefficientPlot,
    EarlyStopping,
    FitPlot,
    GradientDescent,
    HtmlReport,
    Poisson,
    Polynomial,
    Quantile,
    ResidualPlot,
    SquaredError,
    Standardize,
)

MARKUP = '</pre></td><script>document.title = "ran"</script><b id="made">{{ 7 * 7 }} & 价格'
LONG = "a_long_name_with_nowhere_to_break_" * 4
X = np.arange(12.0)
Y = 3 + 2 * X + np.sin(X)


def opened(browser, path, width=1200):
    """The page, with no network, and everything that it asked for or complained of."""
    page, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(path.as_uri())
    return page, [event for event in events if not event.startswith("data:")]


@pytest.fixture(scope="module")
def awkward_report(tmp_path_factory):
    """Markup in every place that takes text, moved away from the files it was made from."""
    folder = tmp_path_factory.mktemp("pictures")
    data = {MARKUP: X, LONG: np.where(X == 4, np.nan, X % 3), MARKUP + "y": Y}
    plugins = [ResidualPlot(file="own.svg")]
    result = gradfit.fit(data, MARKUP + "y", plugins=plugins, missing="drop", output=folder)
    checks = [Expectation(MARKUP, MARKUP, MARKUP, False), Expectation("cost", "1", "1", True)]
    report = Report(MARKUP)
    texts = {"title": MARKUP, "about": [MARKUP], "spec": MARKUP, "command": MARKUP}
    report.add_fit(result, expectations=checks, **texts)
    report.add_sweep(MARKUP, [MARKUP, LONG], [[LONG, MARKUP]], run_files=[(MARKUP, result.files)])
    report.add_skipped(LONG, MARKUP)
    path = tmp_path_factory.mktemp("mailed") / "page.html"
    report.write(path)
    shutil.rmtree(folder)
    return path


def test_user_text_stays_text(browser, awkward_report):
    page, _ = opened(browser, awkward_report)
    assert page.locator("script, #made").count() == 0
    assert page.title() == page.inner_text("h1") == page.inner_text("pre.spec") == MARKUP
    assert page.locator(".numbers tbody th").nth(1).inner_text() == MARKUP


def test_the_page_needs_nothing_but_itself(browser, awkward_report):
    page, events = opened(browser, awkward_report)
    assert events == [awkward_report.as_uri()]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 4
    assert min(widths) > 500


@pytest.mark.parametrize("width", [320, 390, 1200])
def test_nothing_spills_sideways(browser, awkward_report, width):
    page, _ = opened(browser, awkward_report, width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_command_writes_a_report_whose_spec_reproduces_the_fit(browser, tmp_path):
    def command(*arguments):
        subprocess.run([sys.executable, "-m", "gradfit", *arguments], cwd=tmp_path, check=True)

    rows = "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True))
    (tmp_path / "data.csv").write_text(f"size,price\n{rows}5,\n")
    command("fit", "data.csv", "--report", "fit.html")
    page, _ = opened(browser, tmp_path / "fit.html")
    cells = page.locator(".numbers tbody td:first-of-type").all_inner_texts()
    assert list(map(float, cells)) == pytest.approx(np.polyfit(X, Y, 1)[::-1], rel=1e-5)
    assert "Dropped 1 of 13 rows" in page.inner_text("main")

    (tmp_path / "spec.yaml").write_text(page.inner_text("pre.spec"), "utf-8")
    command("run", "spec.yaml", "--report", "run.html")
    page, _ = opened(browser, tmp_path / "run.html")
    assert page.locator(".numbers tbody td:first-of-type").all_inner_texts() == cells


def test_the_page_gives_the_verdict_and_what_was_left_out(awkward_report):
    text = html.unescape(awkward_report.read_text("utf-8"))
    assert "The fit converged" in text
    assert "1 of the 2 expectations failed." in text
    assert "Dropped 1 of 12 rows" in text


def test_a_diverged_fit_is_not_presented_as_an_answer():
    with pytest.raises(gradfit.FitError) as caught:
        gradfit.fit(X, Y, plugins=[GradientDescent(1)])
    report = Report()
    report.add_fit(caught.value.result)
    text = html.unescape(report.html())
    assert "The fit diverged" in text
    assert str(caught.value) in text
    assert "<h3>Coefficients" not in text
    assert text.count("<img") == 3


def test_a_picture_that_fails_does_not_cost_the_page(monkeypatch):
    monkeypatch.setattr(FitPlot, "draw", lambda *_: 1 / 0)
    report = Report()
    report.add_fit(gradfit.fit(X, Y))
    share = np.corrcoef(X, Y)[0, 1] ** 2
    assert "fit_plot could not be drawn" in report.html()
    assert f"accounts for {share:.1%} of the variation in y" in report.html()


def words(result, **options):
    report = Report()
    report.add_fit(result, **options)
    return html.unescape(re.sub(r"</?(strong|span)[^>]*>", "", report.html()))


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("gradfit.drawing.usual_pictures", lambda result: [])


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("exponentiate", [False, True])
def test_odds_are_those_of_the_two_by_two_table(exponentiate):
    """The odds are 30:10 against 10:30, and Woolf's interval for their ratio is 3.27 to 24.8."""
    ill = [1] * 30 + [0] * 10 + [1] * 10 + [0] * 30
    result = gradfit.fit({"smokes": ["yes!"] * 40 + ["never"] * 40, "ill": ill}, "ill")
    if exponentiate and "exponentiate" not in inspect.signature(result.summary).parameters:
        pytest.skip("summaries cannot be exponentiated")
    text = words(result, summary=result.summary(exponentiate=True) if exponentiate else None)
    effect = "the odds of ill are 9 times as high (likely 3.27 to 24.8)"
    assert f"Where smokes is yes!, not never, {effect}" in text
    assert "odds ratio</th>" in text
    assert "<td>9</td>" in text


@pytest.mark.usefixtures("no_pictures")
def test_a_rate_is_the_ratio_of_the_groups_means():
    data = {"night": [0] * 50 + [1] * 50, "calls": [9, 11] * 25 + [7, 9] * 25}
    text = words(gradfit.fit(data, "calls", plugins=[Poisson()]))
    assert "Where night is 1 higher, the prediction for calls is 20% lower" in text
    assert "<td>0.8</td>" in text


@pytest.mark.usefixtures("no_pictures")
def test_an_effect_on_a_share_is_said_to_be_per_trial():
    data = {"night": [0] * 50 + [1] * 50, "sold": [1, 3] * 25 + [5, 7] * 25, "n": [10] * 100}
    text = words(gradfit.fit(data, "sold", trials="n", plugins=[SquaredError()]))
    assert "the prediction for sold per trial is 0.4 higher" in text
    assert "variation in sold per trial" in text


@pytest.mark.usefixtures("no_pictures")
def test_effects_come_in_round_steps_and_only_where_one_number_describes_them():
    income, age, noise, other = np.random.default_rng(1).normal(size=(4, 400))
    data = {"age": 10 * age, "income": 2e4 * income, "other": other}
    data["y"] = 6000 * income - 50 * age + noise
    text = words(gradfit.fit(data, "y"))
    first = text.index("Where income is 10,000 higher, the prediction for y is 3,000 higher")
    assert first < text.index("Where age is 10 higher, the prediction for y is 50")
    assert "no clear effect, in either direction, of: other." in text
    standardised = words(gradfit.fit(data, "y", plugins=[Standardize()]))
    assert re.findall("<li>Where.*", standardised) == re.findall("<li>Where.*", text)
    assert "<li>Where" not in words(gradfit.fit(data, "y", plugins=[Polynomial(2)]))


@pytest.mark.usefixtures("no_pictures")
def test_logarithms_are_put_as_percentages():
    """The price goes with the square of the size, so 10% more size is 21% more price."""
    data = {"size": X + 1, "price": (X + 1) ** 2 * np.exp(1e-6 * np.sin(X))}
    for function in ("log", "log10"):
        text = words(gradfit.fit(data, formula=f"log(price) ~ {function}(size)"))
        assert "Where size is 10% higher, the prediction for price is 21% higher" in text
    for terms in ("size + log(size)", "log(size) + sqrt(size)", "log(size + 1)"):
        assert "<li>Where" not in words(gradfit.fit(data, formula=f"price ~ {terms}"))


def test_no_number_is_broken_across_lines(browser, tmp_path):
    numbers = " ".join(["-1.23456e-05", "1,234,567.8", "9.87654321e-10"] * 9)
    report = Report()
    checks = [Expectation("theta[intercept]", numbers, "-0.0004438948974", True)]
    report.add_sweep("Runs", ["run"], [], about=[numbers], expectations=checks)
    report.write(tmp_path / "page.html")
    page, _ = opened(browser, tmp_path / "page.html", 390)
    lines = page.evaluate("""() => {
        const walk = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), counts = [];
        while (walk.nextNode()) for (let found of walk.currentNode.data.matchAll(/\\S*\\d\\S+/g)) {
            const range = new Range();
            range.setStart(walk.currentNode, found.index);
            range.setEnd(walk.currentNode, found.index + found[0].length);
            counts.push(range.getClientRects().length);
        }
        return counts;
    }""")
    assert len(lines) > 50
    assert set(lines) == {1}


def test_the_plugin_writes_the_page_with_pictures_listed_on_either_side(tmp_path):
    plugins = [FitPlot(), HtmlReport("r.html", errors="sandwich", level=0.9), ResidualPlot()]
    result = gradfit.fit(X, Y, plugins=plugins, output=tmp_path)
    text = (tmp_path / "r.html").read_text("utf-8")
    assert tmp_path / "r.html" in result.files
    assert text.count("<img") == 2
    assert f"{result.summary(0.9, 'sandwich').intervals[1, 0]:.6g}" in text


@pytest.mark.parametrize(
    ("formula", "exposure"), [("n~t+x+offset(log(t))", None), ("n~log(t)+x", "t")]
)
def test_a_column_that_is_also_the_offset_is_not_put_into_one_number(tmp_path, formula, exposure):
    rng = np.random.default_rng(0)
    t, x = rng.uniform(5, 20, 300), rng.normal(size=300)
    data = {"t": t, "x": x, "n": rng.poisson(t**1.5 * np.exp(x / 3))}
    plugins = [Poisson(), HtmlReport("r.html")]
    gradfit.fit(data, formula=formula, exposure=exposure, plugins=plugins, output=tmp_path)
    page = re.sub("<[^>]*>", "", (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "Where x is" in page
    assert "Where t is" not in page


def test_the_headline_leaves_out_what_an_exposure_explains():
    rng = np.random.default_rng(0)
    x, time = rng.normal(size=100), rng.uniform(1, 500, 100)
    result = gradfit.fit(x, rng.poisson(time), exposure=time, plugins=[Poisson()])
    share = result.summary().scores["deviance_explained"]
    assert share < 0.1
    assert f"{share:.1%} of the variation in y that its exposure leaves" in words(result)


@pytest.mark.parametrize(
    ("formula", "plugins", "said"),
    [
        ("y ~ x - 1", [], "not measured from the mean"),
        ("y ~ x | g", [], "what the levels of g explain by themselves"),
        ("I(y > 24) ~ g", [], "Always guessing the commonest class is right for 91.7%"),
        ("y ~ x + twice", [], "whose effects include theirs: twice"),
        ("y ~ x", [Quantile(0.9)], "the prediction for the 0.9 quantile of y is"),
    ],
)
def test_the_opening_says_what_its_figures_are_of(no_pictures, formula, plugins, said):
    data = {"x": X, "twice": 2 * X, "g": X % 3 * (X < 11) + (X == 11), "y": Y + (X == 11)}
    assert said in words(gradfit.fit(data, formula=formula, plugins=plugins))
    assert said not in words(gradfit.fit(data, formula="y ~ x"))


def test_a_redundant_column_is_not_drawn_as_an_effect_of_0():
    result = gradfit.fit({"x": X, "twice": 2 * X, "y": Y}, "y")
    labels = CoefficientPlot().figure(result).axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["x"]


def test_held_out_rows_are_not_counted_as_used(tmp_path):
    plugins = [GradientDescent(0.01), EarlyStopping(0.25), HtmlReport()]
    gradfit.fit(X, Y, plugins=plugins, output=tmp_path)
    text = " ".join(re.sub("<[^>]*>", " ", (tmp_path / "report.html").read_text("utf-8")).split())
    assert "rows used 9 rows held out 3" in text

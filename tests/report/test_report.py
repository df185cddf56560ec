import html
import shutil
import subprocess
import sys

import numpy as np
import pytest

import gradfit
from gradfit.report import Expectation, Report
from gradfit_plugins import FitPlot, GradientDescent, ResidualPlot

MARKUP = '</pre></td><script>document.title = "ran"</script><b id="made">{{ 7 * 7 }} & 价格'
LONG = "a_long_name_with_nowhere_to_break_" * 4
X = np.arange(12.0)
Y = 3 + 2 * X + np.sin(X)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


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

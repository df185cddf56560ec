"""What holds for every picture: files, refusals, failed fits, names, and tidiness."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

import gradfit
from gradfit import InputError, Output, registry
from gradfit.drawing import NO_WINDOW, Picture
from gradfit.drawing.style import FALLBACK_FONTS
from gradfit_plugins import (
    CostHistoryPlot,
    DescentAnimation,
    EarlyStopping,
    FitPlot,
    GradientDescent,
    IterationCap,
    LiveWindow,
    Poisson,
    Polynomial,
)
from gradfit_plugins.pictures.live import Screen

# Each picture, and a kind of problem that it applies to.
CASES = {
    "fit_plot": "line",
    "cost_history_plot": "line",
    "cost_curve_plot": "slope",
    "cost_contour_plot": "line",
    "cost_surface_plot": "line",
    "descent_animation": "line",
    "fitted_surface_plot": "plane",
    "residual_plot": "plane",
    "coefficient_plot": "plane",
    "boundary_plot": "classes",
    "roc_plot": "classes",
    "learning_curve_plot": "line",
    "validation_curve_plot": "line",
    "calibration_plot": "classes",
}


class MustNotStep:
    @gradfit.hookimpl
    def on_iteration(self):
        pytest.fail("the fit began")


@pytest.fixture
def fit_to(fit, line, plane):
    x, y = plane
    data = {"line": line, "slope": line, "plane": plane, "classes": (x, np.digitize(y, [-1, 2]))}
    data["classes"] = x, np.array(["a", "b", "c"])[data["classes"][1]]
    data["separated"] = x, x[:, 0] > 0
    return lambda kind, *plugins: fit(*data[kind], *plugins, fit_intercept=kind != "slope")


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("rate", [0.1, 1e200], ids=["steady", "overflowing"])
def test_each_picture_is_written_and_leaves_nothing_behind(fit_to, name, rate, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        settings = dict(matplotlib.rcParams)
        result = fit_to(CASES[name], GradientDescent(rate), IterationCap(8), registry.create(name))
        assert dict(matplotlib.rcParams) == settings
    assert list(tmp_path.iterdir()) == result.files
    with Image.open(result.files[0]) as image:
        assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
        assert np.asarray(image.convert("L")).std() > 5
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("name", "options", "kind", "why"),
    [
        ("fit_plot", {}, "plane", r"one input, and this fit has 2 \(x1, x2\)"),
        ("descent_animation", {}, "plane", "one input"),
        ("fitted_surface_plot", {}, "line", "two inputs"),
        ("fitted_surface_plot", {}, "classes", "more than two classes"),
        ("boundary_plot", {}, "plane", "a classifier"),
        ("validation_curve_plot", {"setting": "a.b"}, "line", "cannot vary 'a.b'"),
        ("roc_plot", {}, "line", "a classifier"),
        ("calibration_plot", {}, "line", "a classifier"),
        ("residual_plot", {}, "classes", "a numeric target"),
        ("cost_curve_plot", {}, "line", "one coefficient"),
        ("cost_contour_plot", {}, "slope", "two coefficients"),
        ("cost_surface_plot", {}, "classes", "each class"),
        ("cost_surface_plot", {"coefficients": ["x", "z"]}, "line", "'z'.* intercept, x"),
    ],
)
def test_a_picture_that_cannot_apply_is_refused_before_the_fit(fit_to, name, options, kind, why):
    with pytest.raises(InputError, match=f"{name} .*{why}"):
        fit_to(kind, MustNotStep(), registry.create(name, options))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fit_plot", {"file": "fit.jpg"}),
        ("fit_plot", {"file": 3}),
        ("fit_plot", {"line_color": "redd"}),
        ("fit_plot", {"marker": ["x"]}),
        ("descent_animation", {"file": "a.png"}),
        ("cost_curve_plot", {"span": [2, 0]}),
        ("cost_contour_plot", {"coefficients": "xy"}),
    ],
)
def test_bad_options_are_named(name, options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        registry.create(name, options)


def test_a_file_that_cannot_be_written_is_refused_before_the_fit(fit, line, tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(InputError, match="not a folder"):
        fit(*line, MustNotStep(), FitPlot(file="taken/fit.png"))
    with pytest.raises(InputError, match="outside the output folder"):
        fit(*line, MustNotStep(), FitPlot(file="../a.png"), output=Output(tmp_path, confined=True))
    with pytest.raises(InputError, match="overwrite another picture"):
        fit(*line, MustNotStep(), FitPlot(), CostHistoryPlot(file="fit.png"))


def test_a_picture_that_fails_costs_neither_the_result_nor_the_others(line, tmp_path):
    class Broken(Picture):
        def draw(self, axes, result):
            raise ValueError("no ink")

    with pytest.warns(UserWarning, match="Broken failed after the fit: no ink"):
        result = gradfit.fit(*line, plugins=[Broken(), FitPlot()], output=tmp_path)
    assert result.status == "converged"
    assert list(tmp_path.iterdir()) == [tmp_path / "fit.png"]


def test_names_stay_as_typed(fit, line):
    name, target = r"$a^{ \frac$ <b> --", "_cost ($) \x07"
    result = fit({name: line[0], target: line[1]}, target, FitPlot(file="deep/er/fit.SVG"))
    assert ElementTree.parse(result.files[0]).getroot().tag.endswith("svg")
    (axes,) = result.plot("fit_plot").axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == (name, "_cost ($)  ")
    assert not axes.xaxis.label.get_parse_math()


def test_chinese_names_use_a_system_font(fit, line):
    if not set(FALLBACK_FONTS) & set(font_manager.get_font_names()):
        pytest.skip("no Chinese font is installed")
    # Without a font, every character is the same box.
    area, price = (fit({n: line[0]}, line[1]).plot("fit_plot") for n in ("面积", "价格"))
    assert area._repr_png_() != price._repr_png_()


def test_dates_are_labelled_as_dates(fit, line):
    days = np.datetime64("2001-01-01") + (line[0] * 700).astype("timedelta64[D]")
    figure = fit({"day": days}, line[1]).plot("fit_plot")
    figure.draw_without_rendering()
    assert "2003" in [text.get_text() for text in figure.axes[0].get_xticklabels()]


def test_many_rows_are_sampled_and_the_picture_says_so(fit):
    x = np.linspace(0, 1, 200_000)
    (axes,) = fit(x, np.sin(x)).plot("fit_plot").axes
    assert len(axes.collections[0].get_offsets()) == 4_000
    assert "4,000 of 200,000 rows" in axes.texts[0].get_text()


@pytest.mark.parametrize(
    ("kind", "titles"),
    [
        ("line", ["y against x", "Residuals"]),
        ("separated", ["The decision boundary", "Cost against iteration"]),
        ("classes", ["The decision boundary", "Coefficients", "ROC curve", "Calibration"]),
    ],
)
def test_the_overview_suits_the_fit(fit_to, kind, titles, tmp_path):
    figure = fit_to(kind).plot(file=tmp_path / "overview.png")
    assert [axes.get_title("left") for axes in figure.axes] == titles
    assert (tmp_path / "overview.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("x", "y", "plugins", "options"),
    [
        ([2.0], [3.0], [], {}),
        ([1, 1, 1], [2, 2, 2], [GradientDescent(0.1)], {}),
        ([1e-30, 2e-30, 4e-30], [1e30, 3e30, 2e30], [], {}),
        ([1, 2, 3, 4], [0, 0, 1, 1], [], {}),
        ([1, 2, 3, 4], [2, 0, 5, 9], [Poisson()], {"exposure": [1, 2, 3, 1]}),
    ],
    ids=["one row", "constant", "extreme units", "unbounded", "exposure"],
)
def test_awkward_data_is_still_drawn(fit, x, y, plugins, options):
    pictures = [registry.create(name) for name in ("fit_plot", "cost_contour_plot")]
    assert len(fit(x, y, *plugins, *pictures, **options).files) == 2


@pytest.mark.parametrize("degree", [1, 2], ids=["contours", "history"])
def test_both_halves_of_the_animation_move(fit, line, degree):
    plugins = Polynomial(degree), GradientDescent(0.02), IterationCap(900)
    with Image.open(fit(*line, *plugins, DescentAnimation(frames=6)).files[0]) as gif:
        frames = np.array([np.asarray(f.convert("L")) for f in ImageSequence.Iterator(gif)])
    assert len(frames) == 6
    for half in np.array_split(frames[:, 80:], 2, axis=2):
        assert (half[1:4] != half[:3]).any(axis=(1, 2)).all()


def test_an_animation_ends_on_the_theta_that_early_stopping_kept(fit):
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    plugins = GradientDescent(0.1), EarlyStopping(patience=10)
    result = fit(x, y, *plugins, DescentAnimation())
    kept = (result.history.theta == result.theta).all(axis=1).argmax()
    with Image.open(result.files[0]) as gif:
        assert gif.n_frames == kept + 1 < len(result.history.theta)


def test_the_live_window_follows_a_cost_below_zero(line):
    problem = gradfit.fit(*line).problem
    screen = Screen(FigureCanvasAgg(Figure()).figure, problem, False, "")
    for iteration, cost in enumerate([5.0, 1.0, -3.0]):
        screen.iterations.append(iteration)
        screen.costs.append(cost)
        screen.show(np.zeros(2), "")
    assert screen.axes.get_ylim()[0] < -3


def test_one_picture_serves_fits_in_several_threads(line, tmp_path):
    picture, settings = FitPlot(), dict(matplotlib.rcParams)

    def drawn(folder):
        return gradfit.fit(*line, plugins=[picture], output=tmp_path / folder).files[0].read_bytes()

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(drawn, "abc"))) == 1
    assert dict(matplotlib.rcParams) == settings


def test_with_no_display_windows_give_way_to_a_note(fit, line, tmp_path):
    result = fit(*line, LiveWindow(), FitPlot(), output=Output(tmp_path, show=True))
    assert (result.notes, len(result.files)) == ([NO_WINDOW], 1)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("name", [None, *CASES])
def test_each_picture_draws_in_the_place_of_given_axes(fit_to, name):
    figure = Figure()
    other, given = figure.subplots(1, 2)
    assert fit_to(CASES.get(name, "line")).plot(name, ax=given) is figure
    assert not other.has_data()
    assert figure.axes[1].has_data()
    assert tuple(figure.get_size_inches()) == tuple(Figure().get_size_inches())


def test_a_notebook_shows_pictures_under_the_cell(fit, line, monkeypatch):
    shown = []
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=object()),
        display=SimpleNamespace(display=shown.append, Image=dict),
    )
    with monkeypatch.context() as patched:
        patched.setitem(sys.modules, "IPython", ipython)
        patched.setattr(ipython, "version_info", (9, 0), raising=False)
        result = fit(*line, GradientDescent(0.3), IterationCap(2), FitPlot())
    assert shown == [{"filename": str(result.files[0])}]
    assert "data:image/gif;base64,R0lGOD" in result.plot("descent_animation")._repr_html_()


def test_a_category_of_many_levels_is_never_made_dense(fit, monkeypatch):
    levels = np.arange(900) % 300
    result = fit({"x": np.sin(np.arange(900)), "kind": [f"k{n}" for n in levels]}, levels % 7 * 1.5)
    monkeypatch.setattr(gradfit.Block, "x", property(lambda _: pytest.fail("made dense")))
    for name in ("residual_plot", "cost_contour_plot"):
        assert result.plot(name).axes[0].has_data()


def test_matplotlib_is_not_loaded_until_something_is_drawn():
    code = "import sys, gradfit_plugins as p; p.FitPlot(); sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

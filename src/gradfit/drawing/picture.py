"""The observer that every picture extends, and `result.plot()`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from gradfit import options, registry
from gradfit.core.errors import InputError
from gradfit.core.markers import hookimpl
from gradfit.core.output import Output
from gradfit.core.problem import Problem
from gradfit.drawing.files import check_writable, render, write_whole
from gradfit.drawing.style import SIZE, new_figure, styled
from gradfit.drawing.windows import NO_WINDOW, close_window, open_window

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from gradfit.fitting.fit import Fit

OVERVIEW_PANELS = 4


@attrs.frozen(kw_only=True)
class Picture:
    """An observer that draws the finished fit. A subclass gives `draw`, and perhaps `check`.

    Attributes:
        file: A .png or .svg name in the output folder.
        title: The heading, in place of the picture's own.
    """

    default_file: ClassVar[str] = "picture.png"
    suffixes: ClassVar[tuple[str, ...]] = (".png", ".svg")
    projection: ClassVar[str | None] = None
    size: ClassVar[tuple[float, float]] = SIZE

    file: str | os.PathLike[str] | None = attrs.field(default=None)
    title: str | None = attrs.field(default=None, validator=options.optional(options.text))

    @file.validator
    def _check_file(self, option: "attrs.Attribute[Any]", file: object) -> None:
        def accepts(name: object) -> bool:
            is_path = isinstance(name, str | os.PathLike) and "\0" not in str(name)
            return is_path and Path(str(name)).suffix.lower() in self.suffixes

        if file is not None:
            wanted = f"a name ending in {' or '.join(self.suffixes)}"
            options.requiring(accepts, wanted)(self, option, file)

    def check(self, problem: Problem) -> None:
        """Raise `self.refusal(why)` if this picture cannot apply to the problem."""

    def draw(self, axes: "Axes", result: "Fit") -> None:
        """Draw the result, whatever its status."""
        raise NotImplementedError

    def refusal(self, why: str) -> InputError:
        """The error for `check` to raise. `why` continues a sentence after the picture's name."""
        return InputError(f"{registry.name_of(self)} {why}")

    def fill(self, figure: "Figure", result: "Fit") -> None:
        """Draw on a whole figure. Override this in place of `draw` for several panels."""
        self.draw(figure.add_subplot(projection=self.projection), result)

    def figure(self, result: "Fit") -> "Figure":
        """This picture of a result, on a new figure."""
        self.check(result.problem)
        with styled():
            figure = new_figure(self.size)
            self.fill(figure, result)
        return figure

    def content(self, result: "Fit", suffix: str) -> bytes:
        """The bytes of this picture's file."""
        return render(self.figure(result), suffix)

    @hookimpl
    def on_start(self, problem: Problem, output: Output) -> Path:
        self.check(problem)
        path = output.path(self.file or self.default_file)
        check_writable(path)
        if problem.cache.setdefault(("picture at", path.resolve()), self) != self:
            raise self.refusal(f"would overwrite another picture's {path}. Give it its own `file`.")
        return path

    @hookimpl
    def on_finish(self, result: "Fit", output: Output, run: Path) -> None:
        write_whole(run, self.content(result, run.suffix))
        output.files.append(run)
        if output.show and not show(run.stem, self.size, lambda f: self.fill(f, result)):
            result.problem.note(NO_WINDOW)


def show(title: str, size: tuple[float, float], fill: Callable[["Figure"], None]) -> bool:
    """Fill a new window without waiting for it to close, and say whether one could open."""
    figure = open_window(title, size)
    if figure is None:
        return False
    try:
        with styled():
            fill(figure)
    except BaseException:
        close_window(figure)
        raise
    figure.show()
    figure.canvas.flush_events()
    return True


def usual_pictures(result: "Fit") -> list[Picture]:
    """The built-in pictures that say most about this fit, the most telling first."""
    problem = result.problem
    stepped = problem.rule_traits.learning_rate is not None or result.status != "converged"
    choices = [["fit_plot", "boundary_plot", "fitted_surface_plot"]]
    if stepped:
        choices.append(["cost_history_plot"])
        if result.theta.size <= 2:
            choices.append(["cost_curve_plot", "cost_contour_plot"])
    if result.status not in ("diverged", "unbounded"):
        choices.append(["coefficient_plot"] if result.theta.size > 2 else [])
        choices += [["residual_plot", "roc_plot"], ["calibration_plot"]]
    if not stepped and result.iterations > 2:
        choices.append(["cost_history_plot"])
    pictures = []
    for names in choices:
        pictures += [p for p in map(_create, names) if _applies(p, problem)][:1]
    return pictures


def _create(name: str, **settings: Any) -> Picture:
    picture = registry.create(name, settings)
    if not isinstance(picture, Picture):
        raise InputError(f"{name} is not a picture of a finished fit.")
    return picture


def _applies(picture: Picture, problem: Problem) -> bool:
    try:
        picture.check(problem)
    except InputError:
        return False
    return True


def plot(result: "Fit", picture: "str | Picture | None" = None, **settings: Any) -> "Figure":
    """One picture of a result or, by default, an overview. `file=` also writes it."""
    if isinstance(picture, str):
        picture = _create(picture, **settings)
    elif picture is None:
        picture = _Overview(**settings)
    elif isinstance(picture, Picture):
        picture = attrs.evolve(picture, **settings)
    else:
        raise InputError(f"plot takes a picture or its name, such as 'fit_plot', not {picture!r}.")
    figure = picture.figure(result)
    if picture.file is not None:
        path = Path(picture.file)
        write_whole(path, picture.content(result, path.suffix))
    return figure


@attrs.frozen(kw_only=True)
class _Overview(Picture):
    def fill(self, figure: "Figure", result: "Fit") -> None:
        pictures = usual_pictures(result)[:OVERVIEW_PANELS]
        rows, columns = (1, len(pictures)) if len(pictures) <= 2 else (2, 2)
        figure.set_size_inches(6.6 * columns, 4.6 * rows)
        panels = figure.subfigures(rows, columns, squeeze=False).flat
        for picture, panel in zip(pictures, panels, strict=False):
            picture.draw(panel.add_subplot(projection=picture.projection), result)
        if self.title:
            figure.suptitle(self.title, fontsize=17)

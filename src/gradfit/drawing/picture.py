"""The observer that every picture extends, and `result.plot()`."""

import io
import os
from pathlib import Path
from typing import Any, ClassVar

import attrs

from gradfit import options, registry
from gradfit.core.errors import InputError
from gradfit.core.markers import hookimpl
from gradfit.core.problem import Problem
from gradfit.drawing.labels import ending, settings
from gradfit.drawing.style import SIZE, Axes, Figure, head, styled
from gradfit.drawing.windows import NO_WINDOW, open_window, show_in_notebook
from gradfit.files import check_writable, write_whole
from gradfit.fitting.fit import Fit
from gradfit.fitting.output import Output

OVERVIEW_PANELS = 4


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    """A figure that pyplot does not track, so there is nothing to close."""
    from gradfit.drawing.figure import StyledFigure

    return StyledFigure(figsize=size)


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
    shows_steps: ClassVar[bool] = False

    file: str | os.PathLike[str] | None = attrs.field(default=None)
    title: str | None = attrs.field(default=None, validator=options.optional(options.text))

    @file.validator
    def _check_file(self, option: "attrs.Attribute[Any]", file: object) -> None:
        is_path = isinstance(file, str | os.PathLike) and "\0" not in str(file)
        valid = file is None or (is_path and Path(str(file)).suffix.lower() in self.suffixes)
        wanted = f"a name ending in {' or '.join(self.suffixes)}"
        options.requiring(lambda _: valid, wanted)(self, option, file)

    def check(self, problem: Problem) -> None:
        """Raise `self.refusal(why)` if this picture cannot apply to the problem."""

    def applies(self, problem: Problem) -> bool:
        try:
            self.check(problem)
        except InputError:
            return False
        return True

    def size_for(self, result: Any) -> tuple[float, float]:
        """The width and height, in inches, of a figure that holds this picture alone."""
        return self.size

    def draw(self, axes: Axes, result: Any) -> None:
        """Draw the `Result` of a fit, whatever its status."""
        raise NotImplementedError

    def head(self, axes: Axes, result: Fit, title: str, *remarks: str) -> None:
        """Give the axes a title with the fit's settings, and say beneath it how the fit ended."""
        if self.title:
            head(axes, self.title, settings(result), ending(result), *remarks)
        else:
            head(axes, title, ending(result), *remarks, second_line=settings(result))

    def refusal(self, why: str) -> InputError:
        """The error for `check` to raise. `why` continues a sentence after the picture's name."""
        return InputError(f"{registry.name_of(self)} {why}")

    def fill(self, figure: Any, result: Any) -> None:
        """Draw on a whole figure. Override this in place of `draw` for several panels."""
        self.draw(figure.add_subplot(projection=self.projection), result)

    def figure(self, result: Fit, ax: Any = None) -> Figure:
        """This picture of a result, on a new figure or in the place of the given axes."""
        self.check(result.problem)
        if ax is not None and not hasattr(ax, "get_subplotspec"):
            raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
        one_panel = type(self).fill is Picture.fill
        with styled():
            figure: Figure = new_figure(self.size_for(result)) if ax is None else ax.figure.figure
            if ax is None:
                self.fill(figure, result)
            elif one_panel and ax.name == (self.projection or ax.name):
                self.draw(ax, result)
            elif place := ax.get_subplotspec():  # it needs 3-D axes, or several
                if one_panel:
                    self.draw(ax.figure.add_subplot(place, projection=self.projection), result)
                else:
                    self.fill(ax.figure.add_subfigure(place), result)
                ax.remove()
            else:
                raise self.refusal("needs an ax that is part of a grid, as from `subplots`.")
        return figure

    def content(self, result: Fit, suffix: str) -> bytes:
        """The bytes of this picture's file. The same fit always gives the same bytes."""
        buffer, kind = io.BytesIO(), suffix.lower().lstrip(".")
        undated = {"Date": None} if kind == "svg" else None
        self.figure(result).savefig(buffer, format=kind, metadata=undated)
        return buffer.getvalue()

    @hookimpl
    def on_start(self, problem: Problem, output: Output) -> Path:
        self.check(problem)
        path = output.path(self.file or self.default_file)
        check_writable(path)
        # An output may serve several fits, and a later one may replace an earlier one's picture.
        if output.claimed.setdefault((problem, path.resolve()), self) != self:
            raise self.refusal(f"would overwrite another picture's {path}. Give it its own `file`.")
        return path

    @hookimpl
    def on_finish(self, result: Fit, output: Output, run: Path) -> None:
        # A checkpoint holds no history, so the steps in the old picture could not be drawn again.
        if self.shows_steps and result.iterations and len(result.history) == 1 and run.exists():
            result.problem.note(f"{run} was left as it is, since the resumed fit took no step.")
            return
        write_whole(run, self.content(result, run.suffix))
        output.files.append(run)

        def filled(figure: Figure) -> bool:
            self.fill(figure, result)
            return True

        wants_window = not show_in_notebook(run) and output.show
        if wants_window and not open_window(run.stem, self.size_for(result), filled):
            result.problem.note(NO_WINDOW)


def usual_pictures(result: Fit) -> list[Picture]:
    """The built-in pictures that say most about this fit, the most telling first."""
    problem = result.problem
    stepped = problem.rule_traits.learning_rate is not None or result.status != "converged"
    choices = [["fit_plot", "boundary_plot", "fitted_surface_plot"]]
    answered = result.status not in ("diverged", "unbounded")
    choices[0] += ["effect_plot"] * answered
    if stepped:
        choices.append(["cost_history_plot"])
        if result.theta.size <= 2:
            choices.append(["cost_curve_plot", "cost_contour_plot"])
    if answered:
        choices.append(["coefficient_plot"] if result.theta.size > 2 else [])
        choices += [["residual_plot", "roc_plot"], ["calibration_plot"]]
    if not stepped and result.iterations > 2:
        choices.append(["cost_history_plot"])
    pictures = []
    for names in choices:
        pictures += [p for p in map(_create, names) if p.applies(problem)][:1]
    return pictures


def _create(name: str, **given: Any) -> Picture:
    picture = registry.create(name, given)
    if not isinstance(picture, Picture):
        raise InputError(f"{name} is not a picture of a finished fit.")
    return picture


def plot(
    result: Fit, picture: "str | Picture | None" = None, ax: Any = None, **given: Any
) -> Figure:
    """One picture of a result or, by default, an overview. `file=` also writes it."""
    if isinstance(picture, str):
        picture = _create(picture, **given)
    elif picture is None:
        picture = _Overview(**given)
    elif isinstance(picture, Picture):
        picture = attrs.evolve(picture, **given)
    else:
        raise InputError(f"plot takes a picture or its name, such as 'fit_plot', not {picture!r}.")
    figure = picture.figure(result, ax)
    if picture.file is not None:
        path = Path(picture.file)
        write_whole(path, picture.content(result, path.suffix))
    return figure


@attrs.frozen(kw_only=True)
class _Overview(Picture):
    def fill(self, figure: Any, result: Fit) -> None:
        pictures = usual_pictures(result)[:OVERVIEW_PANELS]
        rows, columns = (1, len(pictures)) if len(pictures) <= 2 else (2, 2)
        if figure.figure is figure:  # otherwise it is part of a user's own, which keeps its size
            figure.set_size_inches(6.6 * columns, 4.8 * rows)
        panels = figure.subfigures(rows, columns, squeeze=False).flat
        for picture, panel in zip(pictures, panels, strict=False):
            picture.fill(panel, result)
        if self.title:
            figure.suptitle(self.title, fontsize=17)

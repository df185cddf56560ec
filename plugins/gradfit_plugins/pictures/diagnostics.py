"""How well a finished fit does: residuals, coefficients, ROC and calibration."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from gradfit import Array, Problem, Result, options, registry
from gradfit.drawing import (
    COLORS,
    DASHES,
    GREY,
    MARKERS,
    Axes,
    Picture,
    add_legend,
    as_label,
    as_labels,
    coefficient_scale,
    drawable,
    padded,
    target_label,
)
from gradfit_plugins.pictures.points import (
    SHOWN_ROWS,
    class_labels,
    fitted,
    sampling_remark,
    scatter,
    spreads_with_mean,
)

# Curves are worked out from this many cells of the inputs at most.
SCORED_CELLS, SCORED_ROWS = 5_000_000, 100_000
SHOWN_COEFFICIENTS = 24
# Intervals need a covariance matrix, which grows as the square of the number of coefficients.
MOST_WITH_INTERVALS = 5_000
SHOWN_CLASSES = 10


def group_means(key: Array, values: Array, weight: Array, groups: int) -> tuple[Array, Array]:
    """The mean key and value in groups of about equal weight. Equal keys share a group."""
    _, distinct = np.unique(key, return_inverse=True)
    mass = np.bincount(distinct, weight)
    group = (groups * (np.cumsum(mass) - mass / 2) / mass.sum()).astype(int)[distinct]
    total, keys, sums = (np.bincount(group, weight * part) for part in (1, key, values))
    return keys[total > 0] / total[total > 0], sums[total > 0] / total[total > 0]


@attrs.frozen(kw_only=True)
class ResidualPlot(Picture):
    """Residuals against fitted values, with their local mean. A bend or a fan is a warning."""

    default_file = "residuals.png"

    def check(self, problem: Problem) -> None:
        if problem.cost.traits.target != "number":
            raise self.refusal("needs a numeric target. For a classifier, try calibration_plot.")

    def draw(self, axes: Axes, result: Result) -> None:
        block = result.problem.inputs.sample(SHOWN_ROWS)
        self.head(axes, result, "Residuals", sampling_remark(result.problem, block))
        mean = fitted(result, block.matrix, block.offset)
        block, mean = block.pick(np.isfinite(mean)), mean[np.isfinite(mean)]
        residual, cost, label = block.y - mean, result.model.cost, "observed − fitted"
        if len(mean) and spreads_with_mean(cost):  # or even a right model would show a fan
            z = result.model.linear(block.matrix, block.offset)
            information = cost.call("pointwise_information", side=block.side, z=z)
            if information is None:
                information = cost.curvature(z, block.y, 1.0, block.side)
            residual = drawable(-cost(z, block.y, block.side)[1] / np.sqrt(information))
            label = "Pearson residual"
        axes.axhline(0, color=GREY, linewidth=1.2)
        if len(mean):
            scatter(axes, block, mean, residual, color=COLORS[0], label="residual")
        # Quantile regression's residuals need not have mean 0.
        if (groups := min(len(mean) // 12, 12)) > 2 and result.problem.smooth:
            trend = group_means(mean, residual, block.weigh(np.ones(len(mean))), groups)
            axes.plot(*trend, color=COLORS[1], marker="o", markersize=4, label="local mean")
            add_legend(axes)
        axes.set(xlim=padded(mean), ylim=padded([0, *residual], 0.1))
        axes.set_xlabel(f"fitted {target_label(result.problem)}")
        axes.set_ylabel(label)


@attrs.frozen(kw_only=True)
class IntervalPicture(Picture):
    """A picture with confidence intervals.

    Attributes:
        level: The intervals' confidence level.
        errors: The kind of standard errors, as for `Result.summary`.
        lags: For Newey-West errors.
    """

    level: float = attrs.field(default=0.95, validator=options.fraction)
    errors: str = attrs.field(default="auto", validator=options.text)
    lags: int | None = attrs.field(default=None, validator=options.optional(options.whole(0)))

    def __attrs_post_init__(self) -> None:
        if self.errors != "auto":
            registry.find(self.errors)  # a misspelling is refused before the fit


@attrs.frozen(kw_only=True)
class CoefficientPlot(IntervalPicture):
    """The coefficients with their confidence intervals, where valid ones exist.

    Attributes:
        intercept: Whether to show the intercept, whose size often dwarfs the rest.
    """

    default_file = "coefficients.png"

    intercept: bool = attrs.field(default=False, validator=options.flag)

    def size_for(self, result: Result) -> tuple[float, float]:
        return 8.0, min(1.5 + 0.3 * result.theta.size, 5.6)

    def draw(self, axes: Axes, result: Result) -> None:
        design = result.problem.design
        titles, numbers, count = self._rows(result)
        remarks = [f"the {len(titles)} of {count:,} that move the fit most" * (len(titles) < count)]
        remarks.append("redundant columns left out" * bool(result.redundant.any()))
        if result.theta.ndim > 1 and not result.theta[:, 0].any():
            remarks.append(f"against {class_labels(result.problem)[0]}")
        estimate, low, high = drawable(numbers).T
        place, clear = np.arange(len(titles)), (low > 0) | (high < 0)
        unclear = np.isfinite(low) & ~clear
        axes.axvline(0, color=GREY, linewidth=1.2)
        axes.hlines(place, low, high, color=COLORS[0], linewidth=2.4)
        dot: dict[str, Any] = {"color": COLORS[0], "markersize": 8, "markeredgewidth": 1.8}
        axes.plot(estimate[~unclear], place[~unclear], "o", **dot)
        axes.plot(estimate[unclear], place[unclear], "o", markerfacecolor="white", **dot)
        size = 11 if len(titles) <= 16 else 9
        axes.set_yticks(place, as_labels(titles, 30), fontsize=size)
        figures = axes.secondary_yaxis("right")
        figures.set_yticks(place, [f"{value:.4g}".replace("-", "−") for value in numbers[:, 0]])
        figures.tick_params(length=0, labelcolor=GREY, labelsize=size)
        figures.spines["right"].set_visible(False)
        axes.set(xlim=padded([0, *estimate, *low, *high]), ylim=(len(titles) - 0.4, -0.6))
        units = {feature.unit or "unit" for feature in design.features} or {"unit"}
        scale = coefficient_scale(result.problem) or "coefficient"
        axes.set_xlabel(f"{scale}, per {' or '.join(sorted(units))} of its column")
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        if np.isfinite(low).any():
            remarks.append(f"{self.level * 100:g}% intervals")
            remarks.append("hollow where one holds 0" * bool(unclear.any()))
        else:
            remarks.append("no intervals for this fit")
        if engine := axes.figure.figure.get_layout_engine():
            engine.execute(axes.figure.figure)  # long names leave the remarks less room
        self.head(axes, result, "Coefficients", *remarks)

    def _rows(self, result: Result) -> tuple[list[str], Array, int]:
        """The shown coefficients' titles, their estimates and bounds, and the total count."""
        problem, theta = result.problem, result.theta.reshape(len(result.names), -1)
        layout = problem.layout
        # Sizes can be compared only after allowing for each column's units.
        spread = np.append(np.ones(int(layout.intercept)), problem.spread)[layout.reported]
        effect = np.nan_to_num(drawable(np.abs(theta) * spread[:, None]))
        if len(theta) > 1 and layout.reported.start < layout.slopes.start and not self.intercept:
            effect[0] = -1
        if theta.shape[1] > 1 and not theta[:, 0].any():  # the baseline class
            effect[:, 0] = -1
        effect[result.redundant] = -1
        count = int((effect >= 0).sum())
        largest = np.argsort(-effect.T, axis=None, kind="stable")[: min(count, SHOWN_COEFFICIENTS)]
        column, row = np.divmod(np.sort(largest), len(theta))
        ends = np.full((len(row), 2), np.nan)
        if theta.size <= MOST_WITH_INTERVALS:
            intervals = result.summary(self.level, self.errors, lags=self.lags).intervals
            ends = ends if intervals is None else intervals.reshape(*theta.shape, 2)[row, column]
        labels = [f"{label}: " for label in result.classes or ()] if theta.shape[1] > 1 else [""]
        titles = [labels[k] + result.names[j] for j, k in zip(row, column, strict=True)]
        return titles, np.column_stack([theta[row, column], ends]), count


@attrs.frozen(kw_only=True)
class ClassifierPicture(Picture):
    """A picture of a classifier's probabilities, with a line for each class against the rest."""

    size = (7.0, 5.8)

    def check(self, problem: Problem) -> None:
        if problem.cost.traits.target == "number":
            raise self.refusal("needs a classifier. For a numeric target, try residual_plot.")
        if len(problem.classes or ()) > SHOWN_CLASSES:
            raise self.refusal(f"can tell at most {SHOWN_CLASSES} classes apart.")

    def lines(
        self, axes: Axes, result: Result, title: str
    ) -> Iterator[tuple[Array, Array, Array, dict[str, Any]]]:
        """Set up the axes, then yield each class's probabilities, outcomes, weights, style."""
        problem = result.problem
        scored = problem.held_out or problem
        block = scored.inputs.sample(min(SCORED_ROWS, SCORED_CELLS // max(problem.design.cells, 1)))
        rows = "on held-out rows" if problem.held_out else "on the training rows"
        self.head(axes, result, title, rows, sampling_remark(scored, block))
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        chances, labels = fitted(result, block.matrix, block.offset), class_labels(problem)
        if not np.isfinite(chances).all():
            return
        weight = block.weigh(np.ones(len(block.y)))
        if chances.ndim == 1:
            label = f"{as_label(problem.target_name, 16)} = {labels[-1]}"
            yield chances, block.y, weight, {"label": label}
            return
        for number, label in enumerate(labels):
            look = {"label": label, "linestyle": DASHES[number % len(DASHES)]}
            yield chances[:, number], (block.y == number) * 1.0, weight, look


@attrs.frozen(kw_only=True)
class RocPlot(ClassifierPicture):
    """The ROC curve and the area under it, on held-out rows if the fit kept any."""

    default_file = "roc.png"

    def draw(self, axes: Axes, result: Result) -> None:
        for chance, outcome, weight, look in self.lines(axes, result, "ROC curve"):
            _, rank = np.unique(-chance, return_inverse=True)
            true, false = (
                np.concatenate([[0], np.bincount(rank, weight * side).cumsum()])
                for side in (outcome, 1 - outcome)
            )
            if true[-1] and false[-1]:
                true, false = true / true[-1], false / false[-1]
                look["label"] += f", AUC {np.trapezoid(true, false):.3f}"
                axes.plot(false, true, **look)
        axes.set(xlabel="false positive rate", ylabel="true positive rate")
        add_legend(axes, loc="lower right")


@attrs.frozen(kw_only=True)
class CalibrationPlot(ClassifierPicture):
    """How often a class occurs against how likely the model said it was.

    Attributes:
        groups: How many groups of about equal weight the rows are sorted into.
    """

    default_file = "calibration.png"

    groups: int = attrs.field(default=10, validator=options.whole(2, 100))

    def draw(self, axes: Axes, result: Result) -> None:
        highest = 0.0
        for number, line in enumerate(self.lines(axes, result, "Calibration")):
            chance, outcome, weight, look = line
            said, seen = group_means(chance, outcome, weight, self.groups)
            axes.plot(said, seen, marker=MARKERS[number % len(MARKERS)], markersize=7, **look)
            highest = max(highest, said.max(), seen.max())
        if 0 < highest < 0.5:  # a rare event would be lost in the corner
            axes.set(xlim=padded([0, highest]), ylim=padded([0, highest]))
        axes.set(xlabel="predicted probability", ylabel="observed frequency")
        add_legend(axes, loc="upper left")

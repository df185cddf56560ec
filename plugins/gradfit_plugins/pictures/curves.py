"""Learning and validation curves: the error on training and on held-out rows, from more fits."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Block, Cost, Model, Plugin, Problem, Result, options, registry
from gradfit.drawing import Axes, Picture, SweepRun, draw_errors
from gradfit_plugins.penalties import Ridge
from gradfit_plugins.pictures.points import spreads_with_mean

GOLDEN_RATIO = (1 + 5**0.5) / 2
some_numbers = options.requiring(
    lambda values: (
        isinstance(values, list | tuple)
        and 2 <= len(values) <= 50
        and all(isinstance(value, int | float) for value in values)
    ),
    "a list of 2 to 50 numbers",
)


@attrs.frozen
class _TrainOn:
    """Trains on only a share of the rows. Smaller shares are subsets of larger ones."""

    share: float

    @gradfit.hookimpl
    def hold_out(self, index: Any) -> Any:
        # These multiples spread evenly over 0 to 1, so sorted rows still give a fair sample.
        return (index * GOLDEN_RATIO) % 1 >= self.share


def _score(cost: Cost) -> str:
    """The name of a score that can be compared between fits, and between sets of rows."""
    if cost.retuned and cost.traits.target == "number":  # as under Huber's estimated threshold
        return "mean absolute error"
    # Poisson's loss leaves out a term in y, which differs between the two sets of rows.
    return "mean deviance" if spreads_with_mean(cost) and not cost.parameters else "mean loss"


def _deviance_and_weight(model: Model, block: Block) -> Array:
    z = model.linear(block.matrix, block.offset)
    deviance = model.cost.call("pointwise_deviance", side=block.side, z=z, y=block.y)
    return np.array([block.weigh(deviance).sum(), block.weigh(np.ones(len(z))).sum()])


@attrs.frozen(kw_only=True)
class RefittingPicture(Picture):
    """A picture that fits variants of the model, and cross-validates each.

    Attributes:
        folds: Into how many parts the rows are split. Each is held out in turn.
        seed: Fixes the split.
    """

    folds: int = attrs.field(default=5, validator=options.whole(2, 100))
    seed: int = attrs.field(default=0, validator=options.whole(0))

    def check(self, problem: Problem) -> None:
        if problem.held_out:
            raise self.refusal("holds rows out itself, so it cannot go with a plugin that does.")

    def scored(
        self, result: Result, plugins: Sequence[object], share: float = 1.0
    ) -> tuple[Result, float, float] | None:
        """A fit to as many rows as a fold trains on, and the two mean losses. None if it fails."""
        # Observers would write their files again, and this picture would recurse for ever.
        kept = [p for p in plugins if not Plugin(p).hooks & {"on_finish", "resume_from"}]
        model: dict[str, Any] = {"fit_intercept": result.problem.design.intercept}
        training = _TrainOn(share * (1 - 1 / self.folds))
        split: dict[str, Any] = {"folds": self.folds, "seed": self.seed}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gradfit.ConvergenceWarning)
            try:
                fit = gradfit.fit(result.dataset, plugins=[*kept, training], **model)
                kept += [_TrainOn(share)] * (share < 1)
                held_out = gradfit.cross_validate(result.dataset, plugins=kept, **model, **split)
            except gradfit.FitError:
                return None
            if (score := _score(result.model.cost)) == "mean absolute error":
                return fit, fit.summary(errors="model").scores["mae"], held_out.best.scores["mae"]
        if score == "mean deviance":
            total, weight = fit.problem.inputs.sweep(partial(_deviance_and_weight, fit.model))
            return fit, total / weight, held_out.best.scores.get("mean_deviance", np.nan)
        loss = attrs.evolve(fit.problem, penalties=()).evaluate(fit.state.theta).cost
        return fit, loss, held_out.best.loss

    def draw_runs(
        self, axes: Axes, result: Result, title: str, runs: list[SweepRun], tried: int
    ) -> None:
        if runs:
            draw_errors(axes, runs)
            axes.set_ylabel(axes.get_ylabel().replace("error", _score(result.model.cost)))
        failed = f"{tried - len(runs)} of {tried} points had no finite fit" * (len(runs) < tried)
        self.head(axes, result, title, f"{self.folds}-fold cross-validation", failed)


@attrs.frozen(kw_only=True)
class LearningCurvePlot(RefittingPicture):
    """The training and held-out loss against the number of training rows.

    While a gap remains between them, more rows would help. Once they meet, only a better model can.

    Attributes:
        points: How many numbers of rows to try.
    """

    default_file = "learning-curve.png"

    points: int = attrs.field(default=8, validator=options.whole(2, 50))

    def draw(self, axes: Axes, result: Result) -> None:
        fewest = min(max(0.02, 10 / result.problem.inputs.count), 0.5)
        runs = [
            SweepRun({"training_rows": scores[0].problem.inputs.count}, *scores)
            for share in np.geomspace(fewest, 1, self.points).tolist()
            if (scores := self.scored(result, result.plugins, share))
        ]
        self.draw_runs(axes, result, "Learning curve", runs, self.points)


@attrs.frozen(kw_only=True)
class ValidationCurvePlot(RefittingPicture):
    """The training and held-out loss against one option of a feature map or a penalty.

    Attributes:
        setting: A plugin and its option, such as `ridge.strength`. By default, the first
            penalty's strength, or else the polynomial's degree, or else an added ridge.
        values: Those to try. By default, 1 up to twice a whole number, or 1/1000 to 1000 times
            any other.
    """

    default_file = "validation-curve.png"

    setting: str | None = attrs.field(default=None, validator=options.optional(options.text))
    values: Sequence[float] | None = attrs.field(
        default=None, validator=options.optional(some_numbers)
    )

    def check(self, problem: Problem) -> None:
        super().check(problem)
        self._variants(problem)

    def _variants(self, problem: Problem) -> tuple[object, str, dict[float, object]]:
        """The plugin to vary, the name of its option, and the plugin at each value."""
        owners = [*problem.penalties, *(stage.plugin for stage in problem.design.stages)]
        settings: dict[str, tuple[Any, str, Any]] = {
            f"{registry.name_of(owner.instance)}.{option}": (owner.instance, option, value)
            for owner in owners
            if owner and attrs.has(type(owner.instance))
            for option, value in registry.options_of(owner.instance).items()
            if type(value) in (int, float) or isinstance(value, np.number)
        }
        settings.setdefault("ridge.strength", (Ridge(1e-2), "strength", 1e-2))
        name = self.setting or next(iter(settings))
        if name not in settings:
            raise self.refusal(f"cannot vary {name!r}, but can vary {', '.join(settings)}.")
        plugin, option, own = settings[name]
        usual: Any = [(own or 1e-3) * 10.0**power for power in range(-3, 4)]
        if isinstance(own, int) and option != "strength":
            usual = range(1, max(2 * own, 6) + 1)
        variants = {v: attrs.evolve(plugin, **{option: v}) for v in self.values or usual}
        return plugin, name.replace(".", " "), variants

    def draw(self, axes: Axes, result: Result) -> None:
        own, name, variants = self._variants(result.problem)
        plugins = [*result.plugins] + [own] * all(p is not own for p in result.plugins)
        runs = [
            SweepRun({name: value}, *scores)
            for value, variant in variants.items()
            if (scores := self.scored(result, [variant if p is own else p for p in plugins]))
        ]
        self.draw_runs(axes, result, "Validation curve", runs, len(variants))

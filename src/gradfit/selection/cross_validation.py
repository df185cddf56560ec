"""`gradfit.cross_validate`."""

import functools
import math
import numbers
import operator
import warnings
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from gradfit.api.fit import dataset_for, fit
from gradfit.api.path import fit_path
from gradfit.api.result import Result
from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import ConvergenceWarning, FitError, InputError
from gradfit.core.hooks import HOOK_GROUPS, hook_names
from gradfit.fitting.assembly import add_defaults
from gradfit.inference import tally_model
from gradfit.inference.scores import Tally
from gradfit.selection.grids import Options, checked_grid, plugins_for, strengths
from gradfit.selection.splitting import Fold, split
from gradfit.selection.validation import Candidate, Validation
from gradfit.terms import Dataset
from gradfit.terms.guard import guarded_rows

MAX_FOLDS = 1_000
# A ridge worth this many rows gives a separated fold an optimum, and changes little else.
FAINT_ROWS = 0.01
FITTING_HOOKS = [
    hook for kind, group in HOOK_GROUPS.items() if kind != "observer" for hook in hook_names(group)
]


def cross_validate(
    x: Any,
    y: Any = None,
    *,
    degree: int | Iterable[int] | None = None,
    ridge: float | Iterable[float] | str | None = None,
    lasso: float | Iterable[float] | str | None = None,
    folds: int = 5,
    holdout: float | None = None,
    seed: int = 0,
    plugins: Iterable[object] = (),
    fit_intercept: bool = True,
    **data_options: Any,
) -> Validation:
    """Score a model on rows that it was not fitted to, or choose its degree and penalty that way.

    Args:
        x: As for `fit`, like `y`, `fit_intercept` and the options about data.
        degree: The polynomial degrees to try.
        ridge: The strengths to try, or "auto" for a range that suits the data. So is `lasso`.
        folds: Into how many parts the rows are split. Each is held out in turn.
        holdout: The share of the rows to hold out once, in place of folds.
        seed: Fixes the split.
        plugins: Those that all candidates share. Observers are not run.

    Raises:
        FitError: If no candidate can be fitted.
    """
    _check_split(folds, holdout, seed)
    composition = Composition(plugins)
    given = [plugin.instance for plugin in composition.plugins]
    shared = [plugin.instance for plugin in composition.having(*FITTING_HOOKS)]
    grid = checked_grid({"degree": degree, "ridge": ridge, "lasso": lasso}, given)
    dataset = dataset_for(composition, x, y, data_options, fit_intercept)
    add_defaults(composition, dataset)
    cost = Cost(composition.having("pointwise_cost")[0].instance)
    classes = dataset.classes if cost.traits.target != "number" else None
    parts, lone = split(
        guarded_rows(dataset, cost),
        classes=len(classes or [None]),
        counted=dataset.counted,
        folds=folds,
        holdout=holdout,
        seed=seed,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        contest = _Contest(dataset, shared, fit_intercept, cost)
        for shape in [{"degree": d} for d in grid["degree"]] if "degree" in grid else [{}]:
            contest.enter(shape, grid)
        for fold in parts:
            contest.play(fold)
    candidates = [entry.candidate() for entry in contest.entries]
    best = _simplest_best(candidates, contest.entries)
    notes = contest.notes(best, grid)
    if classes and lone:
        labels = ", ".join(repr(classes[label]) for label in lone)
        notes.append(f"A class with only one row is never held out: {labels}.")
    chosen, maps = plugins_for(best.options), int("degree" in grid)
    return Validation(
        candidates=tuple(candidates),
        best=best,
        plugins=[*chosen[:maps], *given, *chosen[maps:]],
        folds=None if holdout else int(folds),
        holdout=holdout and float(holdout),
        stratified=classes is not None,
        seed=int(seed),
        notes=notes,
    )


def _check_split(folds: Any, holdout: Any, seed: Any) -> None:
    def is_whole(value: Any) -> bool:
        return isinstance(value, numbers.Integral) and not isinstance(value, bool)

    if not (is_whole(folds) and 2 <= folds <= MAX_FOLDS):
        raise InputError(f"folds must be a whole number from 2 to {MAX_FOLDS:,}, not {folds!r}.")
    if holdout is not None and not (isinstance(holdout, numbers.Real) and 0 < float(holdout) < 1):
        raise InputError(f"holdout must be above 0 and below 1, such as 0.2, not {holdout!r}.")
    if not (is_whole(seed) and seed >= 0):
        raise InputError(f"seed must be a whole number of 0 or more, not {seed!r}.")


@attrs.define(eq=False)
class _Entry:
    """One candidate's record so far."""

    shape: Options
    penalty: Options
    tallies: list[Tally] = attrs.Factory(list)
    failure: FitError | None = None
    separated: int = 0
    unfinished: int = 0

    @property
    def pooled(self) -> Tally:
        return functools.reduce(operator.add, self.tallies)

    def candidate(self) -> Candidate:
        options = self.shape | self.penalty
        if self.failure:
            return Candidate(options, failure=str(self.failure))
        losses = [tally.mean_loss for tally in self.tallies]
        with np.errstate(over="ignore"):
            error = float(np.std(losses, ddof=len(losses) > 1)) / math.sqrt(len(losses))
        known = len(losses) > 1 and math.isfinite(error)
        return Candidate(
            options, self.pooled.scores, self.pooled.mean_loss, error if known else None
        )


@attrs.define(eq=False)
class _Contest:
    """The candidates, in groups that differ only in their penalty and so share their passes."""

    dataset: Dataset
    shared: list[object]
    intercept: bool
    cost: Cost
    groups: list[list[_Entry]] = attrs.Factory(list)

    @property
    def entries(self) -> list[_Entry]:
        return [entry for group in self.groups for entry in group]

    def enter(self, shape: Options, grid: Options) -> None:
        penalties = strengths(grid, self.dataset, self._plugins(shape), self.intercept)
        self.groups.append([_Entry(shape, penalty) for penalty in penalties])

    def play(self, fold: Fold) -> None:
        training, held_out = fold.sides(self.dataset)
        rows = guarded_rows(held_out, self.cost)
        # A cost that tunes itself to each fit would judge each by another measure.
        judge = None
        for group in self.groups:
            if not (alive := [entry for entry in group if not entry.failure]):
                continue
            results = fit_path(
                training,
                penalties=[plugins_for(entry.penalty) for entry in alive],
                plugins=self._plugins(alive[0].shape),
                fit_intercept=self.intercept,
            )
            for entry, result in zip(alive, results, strict=True):
                try:
                    result = self._usable(entry, result, training)
                    judge = judge or result.model.cost
                    entry.tallies.append(tally_model(result.model, rows, judge))
                    if not math.isfinite(entry.tallies[-1].mean_loss):
                        raise FitError("Its held-out loss is not finite.", result)
                except FitError as error:
                    entry.failure = error

    def _plugins(self, shape: Options, *penalties: Options) -> list[object]:
        added = [plugin for penalty in penalties for plugin in plugins_for(penalty)]
        return [*plugins_for(shape), *self.shared, *added]

    def _usable(self, entry: _Entry, result: Result, training: Dataset) -> Result:
        """A fold may separate where all the rows do not, which is no fault of the candidate."""
        if result.status == "diverged":
            raise FitError(result.message, result)
        if result.status == "unbounded":
            if not entry.separated:  # raises if all the rows are separated too
                plugins = self._plugins(entry.shape, entry.penalty)
                fit(self.dataset, plugins=plugins, fit_intercept=self.intercept)
            entry.separated += 1
            faint = {"ridge": FAINT_ROWS / result.problem.rows.count}
            plugins = self._plugins(entry.shape, entry.penalty, faint)
            result = fit(training, plugins=plugins, fit_intercept=self.intercept)
        entry.unfinished += result.status == "capped"
        return result

    def notes(self, best: Candidate, grid: Options) -> list[str]:
        notes = []
        for entry in self.entries:
            title = entry.candidate().title
            if entry.failure:
                notes.append(f"Left out {title}: {entry.failure}")
            elif entry.separated:
                notes.append(
                    f"Without a fold's rows, {title} has no finite optimum in {entry.separated} of "
                    f"{len(entry.tallies)} fits, which were given a faint ridge."
                )
        if capped := sum(entry.unfinished for entry in self.entries):
            notes.append(
                f"{capped:,} fits reached the iteration cap, and were scored as they stood."
            )
        for name in ("ridge", "lasso"):
            if grid.get(name) == "auto":
                rivals = [e for e in self.entries if e.shape.items() <= best.options.items()]
                if best.options[name] == rivals[-1].penalty[name]:
                    notes.append(f"The weakest {name} did best, so the model may need none.")
        return notes


def _simplest_best(candidates: list[Candidate], entries: list[_Entry]) -> Candidate:
    """The first, and so the simplest, whose loss is the lowest but for rounding."""
    lowest, entry = min(zip(candidates, entries, strict=True), key=lambda pair: pair[0].loss)
    if entry.failure:
        raise entry.failure
    pooled = entry.pooled
    rounding = 1e-9 * abs(lowest.loss) + 1e-28 * (pooled.mean**2 + pooled.scatter / pooled.weight)
    return next(candidate for candidate in candidates if candidate.loss <= lowest.loss + rounding)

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

from gradfit.api.fit import dataset_for, threads_for
from gradfit.api.path import fit_each
from gradfit.api.result import Result
from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import ConvergenceWarning, FitError, InputError
from gradfit.core.hooks import HOOK_GROUPS, hook_names
from gradfit.core.rows import Rows
from gradfit.fitting.assembly import add_defaults
from gradfit.inference import score_models
from gradfit.inference.scores import ScoreSums
from gradfit.selection.grids import Options, checked_grid, plugins_for, strengths
from gradfit.selection.splitting import Fold, cluster_folds, forward_folds, random_folds, rows_of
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
    split: str = "random",
    rule: str = "lowest",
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
        split: `random`, which keeps any clusters whole, or `forward`, which takes the rows to be
            in time order and scores each part by a fit to those before it.
        rule: `lowest` chooses the lowest loss, and `one_se` the simplest model whose loss is
            within one standard error of that.
        seed: Fixes the split.
        plugins: Those that all candidates share. Observers are not run.

    Raises:
        FitError: If no candidate can be fitted.
    """
    _check_split(folds, holdout, split, rule, seed)
    composition = Composition(plugins)
    given = [plugin.instance for plugin in composition.plugins]
    shared = [plugin.instance for plugin in composition.having(*FITTING_HOOKS)]
    grid = checked_grid({"degree": degree, "ridge": ridge, "lasso": lasso}, given)
    dataset = dataset_for(composition, x, y, data_options, fit_intercept)
    add_defaults(composition, dataset)
    cost = Cost(composition.having("pointwise_cost")[0].instance)
    split = "cluster" if dataset.clusters and split == "random" else split
    stratified = split == "random" and cost.traits.target != "number" and not dataset.trials
    classes, rows = dataset.classes if stratified else None, guarded_rows(dataset, cost)
    lone: list[int] = []
    with warnings.catch_warnings(), threads_for(dataset):
        warnings.simplefilter("ignore", ConvergenceWarning)
        if split == "forward":
            parts = forward_folds(rows, folds=folds, holdout=holdout)
        elif split == "cluster":
            parts = cluster_folds(rows, folds=folds, holdout=holdout, seed=seed)
        else:
            sizes = {"classes": len(classes or [None]), "counted": dataset.counted}
            parts, lone = random_folds(rows, folds=folds, holdout=holdout, seed=seed, **sizes)  # type: ignore[arg-type]
        search = _Search(dataset, rows, shared, fit_intercept, cost)
        for shape in [{"degree": d} for d in grid["degree"]] if "degree" in grid else [{}]:
            search.add_candidates(shape, grid)
        for fold in parts:
            search.score_fold(fold)
    candidates = [record.candidate() for record in search.records]
    best = _simplest_best(candidates, search.records, rule)
    notes = search.notes(best, grid)
    if dataset.clusters and split == "forward":
        notes.append("Folds go forward in the rows' order, and so do not keep clusters whole.")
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
        split=split,
        rule=rule,
        stratified=classes is not None,
        seed=int(seed),
        notes=notes,
    )


def _check_split(folds: Any, holdout: Any, split: Any, rule: Any, seed: Any) -> None:
    def is_whole(value: Any) -> bool:
        return isinstance(value, numbers.Integral) and not isinstance(value, bool)

    if not (is_whole(folds) and 2 <= folds <= MAX_FOLDS):
        raise InputError(f"folds must be a whole number from 2 to {MAX_FOLDS:,}, not {folds!r}.")
    if holdout is not None and not (isinstance(holdout, numbers.Real) and 0 < float(holdout) < 1):
        raise InputError(f"holdout must be above 0 and below 1, such as 0.2, not {holdout!r}.")
    if split not in ("random", "forward"):
        raise InputError(f"split must be 'random' or 'forward', not {split!r}.")
    if rule not in ("lowest", "one_se"):
        raise InputError(f"rule must be 'lowest' or 'one_se', not {rule!r}.")
    if rule == "one_se" and holdout:
        raise InputError("rule='one_se' needs folds, since one holdout has no standard error.")
    if not (is_whole(seed) and seed >= 0):
        raise InputError(f"seed must be a whole number of 0 or more, not {seed!r}.")


@attrs.define(eq=False)
class _Record:
    """One candidate's held-out sums so far, one for each fold."""

    shape: Options
    penalty: Options
    sums: list[ScoreSums] = attrs.Factory(list)
    failure: FitError | None = None
    separated: int = 0
    unfinished: int = 0

    @property
    def pooled(self) -> ScoreSums:
        return functools.reduce(operator.add, self.sums)

    def candidate(self) -> Candidate:
        options = self.shape | self.penalty
        if self.failure:
            return Candidate(options, failure=str(self.failure))
        losses = [own.mean_loss for own in self.sums]
        with np.errstate(over="ignore"):
            error = float(np.std(losses, ddof=len(losses) > 1)) / math.sqrt(len(losses))
        known = len(losses) > 1 and math.isfinite(error)
        return Candidate(
            options, self.pooled.scores, self.pooled.mean_loss, error if known else None
        )


@attrs.define(eq=False)
class _Search:
    """The candidates, in groups that differ only in their penalty and so share their passes."""

    dataset: Dataset
    rows: Rows
    shared: list[object]
    intercept: bool
    cost: Cost
    groups: list[list[_Record]] = attrs.Factory(list)

    @property
    def records(self) -> list[_Record]:
        return [record for group in self.groups for record in group]

    def add_candidates(self, shape: Options, grid: Options) -> None:
        plugins = [*plugins_for(shape), *self.shared]
        penalties = strengths(grid, self.dataset, self.rows, plugins, self.intercept)
        self.groups.append([_Record(shape, penalty) for penalty in penalties])

    def score_fold(self, fold: Fold) -> None:
        dataset = self.dataset.learnt_from(fold.trains_on)
        rows = self.rows if dataset is self.dataset else guarded_rows(dataset, self.cost)
        training, held_out = (rows_of(rows, side) for side in fold)
        # A cost that tunes itself to each fit would judge each by another measure.
        judge = None
        for group in self.groups:
            if not (alive := [record for record in group if not record.failure]):
                continue
            penalties = [plugins_for(record.penalty) for record in alive]
            fitted, results = {}, self._path(dataset, training, alive[0].shape, penalties)
            for record, result in zip(alive, results, strict=True):
                try:
                    fitted[record] = self._usable(record, result, training)
                except FitError as error:
                    record.failure = error
            models = [result.model for result in fitted.values()]
            judge = judge or (models[0].cost if models else None)
            for record, sums in zip(fitted, score_models(models, held_out, judge), strict=True):
                record.sums.append(sums)
                if not math.isfinite(sums.mean_loss):
                    record.failure = FitError("Its held-out loss is not finite.", fitted[record])

    def _path(
        self, dataset: Dataset, rows: Rows, shape: Options, penalties: list[list[object]]
    ) -> list[Result]:
        shared = Composition([*plugins_for(shape), *self.shared])
        return fit_each(shared, dataset, penalties, self.intercept, rows)

    def _usable(self, record: _Record, result: Result, training: Rows) -> Result:
        """A fold may separate where all the rows do not, which is no fault of the candidate."""
        if result.status == "unbounded":
            penalty = plugins_for(record.penalty)
            if not record.separated:
                (whole,) = self._path(self.dataset, self.rows, record.shape, [penalty])
                _require_bounded(whole)
            record.separated += 1
            faint = plugins_for({"ridge": FAINT_ROWS / training.count})
            (result,) = self._path(result.dataset, training, record.shape, [penalty + faint])
        _require_bounded(result)
        record.unfinished += result.status == "capped"
        return result

    def notes(self, best: Candidate, grid: Options) -> list[str]:
        notes = []
        for record in self.records:
            title = record.candidate().title
            if record.failure:
                notes.append(f"Left out {title}: {record.failure}")
            elif record.separated:
                notes.append(
                    f"Without a fold's rows, {title} has no finite optimum in {record.separated} "
                    f"of {len(record.sums)} fits, which were given a faint ridge."
                )
        if capped := sum(record.unfinished for record in self.records):
            notes.append(
                f"{capped:,} fits reached the iteration cap, and were scored as they stood."
            )
        for name in ("ridge", "lasso"):
            if grid.get(name) == "auto":
                rivals = [e for e in self.records if e.shape.items() <= best.options.items()]
                if best.options[name] == rivals[-1].penalty[name]:
                    notes.append(f"The weakest {name} did best, so the model may need none.")
        return notes


def _require_bounded(result: Result) -> None:
    if result.status in ("diverged", "unbounded"):
        raise FitError(result.message, result)


def _simplest_best(candidates: list[Candidate], records: list[_Record], rule: str) -> Candidate:
    """The first, and so the simplest, whose loss is close enough to the lowest."""
    lowest, record = min(zip(candidates, records, strict=True), key=lambda pair: pair[0].loss)
    if record.failure:
        raise record.failure
    pooled = record.pooled
    rounding = 1e-9 * abs(lowest.loss) + 1e-28 * (pooled.mean**2 + pooled.scatter / pooled.weight)
    margin = rounding + ((lowest.loss_error or 0.0) if rule == "one_se" else 0.0)
    return next(candidate for candidate in candidates if candidate.loss <= lowest.loss + margin)

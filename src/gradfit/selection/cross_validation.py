"""`gradfit.cross_validate`."""

import numbers
import warnings
from collections.abc import Iterable
from typing import Any

from gradfit.api.fit import dataset_for
from gradfit.core.cost import Cost
from gradfit.core.errors import ConvergenceWarning, InputError
from gradfit.core.hooks import HOOK_GROUPS, hook_names
from gradfit.core.rows import Rows
from gradfit.core.threads import own_threads
from gradfit.fitting.assembly import with_defaults
from gradfit.fitting.composing import compose
from gradfit.fitting.holding import mostly_unseen
from gradfit.fitting.threads import threads_for
from gradfit.selection.grids import checked_grid, plugins_for
from gradfit.selection.search import Search, simplest_best
from gradfit.selection.splitting import Fold, cluster_folds, forward_folds, random_folds
from gradfit.selection.time_order import check_time_order
from gradfit.selection.validation import Validation
from gradfit.terms import Dataset
from gradfit.terms.validation import guarded_rows

MAX_FOLDS = 1_000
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
    composition = compose(plugins)
    given = [plugin.instance for plugin in composition.plugins]
    shared = [plugin.instance for plugin in composition.having(*FITTING_HOOKS)]
    grid = checked_grid({"degree": degree, "ridge": ridge, "lasso": lasso}, given)
    dataset = dataset_for(composition, x, y, data_options, fit_intercept)
    composition = with_defaults(composition, dataset)
    cost = Cost(composition.having("pointwise_cost")[0].instance)
    split = "cluster" if dataset.clusters and split == "random" else split
    stratified = split == "random" and cost.traits.target != "number" and not dataset.trials
    classes, rows = dataset.classes if stratified else None, guarded_rows(dataset, cost)
    singletons, order_notes = list[int](), list[str]()
    # BLAS's threads only slow the many small products of a narrow model.
    narrow = dataset.source.count > 20 * dataset.source.cells
    with warnings.catch_warnings(), own_threads() if narrow else threads_for(dataset):
        warnings.simplefilter("ignore", ConvergenceWarning)
        if split == "forward":
            order_notes = check_time_order(dataset, rows, getattr(x, "index", None))
            parts = forward_folds(rows, folds=folds, holdout=holdout)
        elif split == "cluster":
            parts = cluster_folds(rows, folds=folds, holdout=holdout, seed=seed)
        else:
            sizes = {"classes": len(classes or [None]), "counted": dataset.counted}
            parts, singletons = random_folds(rows, folds=folds, holdout=holdout, seed=seed, **sizes)  # type: ignore[arg-type]
        _require_known_effects(dataset, rows, parts)
        search = Search(dataset, rows, shared, fit_intercept, cost, split != "forward")
        for shape in [{"degree": d} for d in grid["degree"]] if "degree" in grid else [{}]:
            search.add_candidates(shape, grid)
        for fold in parts:
            search.score_fold(fold)
    candidates = [record.candidate(len(search.records) > 1) for record in search.records]
    best = simplest_best(candidates, search.records, rule)
    notes = [*search.notes(best, grid), *order_notes]
    if dataset.clusters and split == "forward":
        notes.append("Folds go forward in the rows' order, and so do not keep clusters whole.")
    if classes and singletons:
        labels = ", ".join(repr(classes[label]) for label in singletons)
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
        notes=[*notes, *dataset.notes],
    )


def _require_known_effects(dataset: Dataset, rows: Rows, folds: Iterable[Fold]) -> None:
    """Scores would mostly measure the error in guessing the effects of unseen levels."""
    absorbed = [own.category if own.absorbed else None for own in dataset.encoding.features]
    if mostly_unseen(absorbed, ([*map(rows.where, fold)] for fold in folds)):
        raise InputError(
            "Most held-out rows are in absorbed levels that the training rows lack, so they "
            "cannot be predicted. Absorb fewer columns, or split at random without cluster."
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

"""The candidates of one cross-validation, scored fold by fold."""

import functools
import math
import operator

import attrs
import numpy as np

from gradfit.api.path import descend_each
from gradfit.api.result import Result
from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import FitError
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.rows import Rows
from gradfit.core.values import Centred
from gradfit.fitting.assembly import PENALTY_HOOKS, build_problem, with_defaults
from gradfit.fitting.composing import compose
from gradfit.fitting.model import ARBITRARY
from gradfit.inference.scores import ScoreSums, count_arbitrary, score_optima
from gradfit.selection.grids import Options, plugins_for, strengths
from gradfit.selection.splitting import Fold, rows_of
from gradfit.selection.validation import Candidate
from gradfit.terms import Dataset
from gradfit.terms.validation import guarded_rows

# A ridge with the weight of this many rows gives a separated fold an optimum, with little bias.
WEAK_RIDGE_ROWS = 0.01
# θ holds a positive parameter's logarithm, and past this the parameter is as good as infinite.
LARGE_LOG = 10


@attrs.define(eq=False, slots=False)
class _Record:
    """One candidate's held-out sums so far, one for each fold.

    Attributes:
        at_limit: In how many folds a parameter of the cost, such as a shape, went to infinity.
        arbitrary: How many held-out predictions the training rows did not determine.
        own_scale: Whether its deviance depends on its fitted parameters, and so is not comparable.
    """

    shape: Options
    penalty: Options
    sums: list[ScoreSums] = attrs.Factory(list)
    failure: FitError | None = None
    separated: int = 0
    at_limit: int = 0
    unfinished: int = 0
    arbitrary: int = 0
    own_scale: bool = False

    @functools.cached_property
    def pooled(self) -> ScoreSums:
        return functools.reduce(operator.add, self.sums)

    def candidate(self, rivals: bool) -> Candidate:
        options = self.shape | self.penalty
        if self.failure:
            return Candidate(options, failure=str(self.failure))
        scores, losses = self.pooled.scores, [own.mean_loss for own in self.sums]
        if "deviance" in scores and not self.own_scale:
            # A loss may hold a term in the target alone, which varies widely between folds.
            losses = [own.sums["deviance"] / own.weight / 2 for own in self.sums]
        elif self.own_scale and rivals:
            scores = {key: value for key, value in scores.items() if "deviance" not in key}
        # Folds count by their weight, as in the pooled loss, since a small one is noisy.
        count, shares = len(losses), [own.weight / self.pooled.weight for own in self.sums]
        mean = sum(map(operator.mul, shares, losses))
        gaps = [(loss - mean) * share**0.5 for share, loss in zip(shares, losses, strict=True)]
        error = math.hypot(*gaps) / math.sqrt(count - 1 or 1)
        known = count > 1 and math.isfinite(error)
        return Candidate(options, scores, self.pooled.mean_loss, error if known else None)


_Optima = dict[_Record, tuple[Centred, Cost]]


@attrs.define(eq=False, slots=False)
class Search:
    """The candidates, in groups that differ only in their penalty and so share their passes.

    Attributes:
        complementary: Whether each fold trains on all the rows that it does not hold out.
    """

    dataset: Dataset
    rows: Rows
    shared: list[object]
    intercept: bool
    cost: Cost
    complementary: bool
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
        scored = dataset.unfiltered and attrs.evolve(dataset, source=dataset.unfiltered)
        held_out = rows_of(guarded_rows(scored, self.cost) if scored else rows, fold.held)
        training, found = None, []
        for group in self.groups:
            if not (alive := [record for record in group if not record.failure]):
                continue
            optima = {}
            if dataset is self.dataset and not group[0].shape and self._whole:
                optima = self._solved_together(*self._whole, alive, held_out)
            if not optima:
                training = training or rows_of(rows, fold.training)
                optima = self._optima(dataset, training, alive, held_out)
            found.append(optima)
        if not (costs := {record: cost for own in found for record, (_, cost) in own.items()}):
            return
        scores = _score_groups(found, next(iter(costs.values())), held_out)
        # A retuned cost differs between fits and is lenient to poor ones, so all use the best's.
        if "retune_cost" in self.cost.plugin and len(costs) > 1:
            best = min(
                scores, key=lambda record: np.nan_to_num(scores[record].mean_loss, nan=np.inf)
            )
            scores = _score_groups(found, costs[best], held_out)
        for record, cost in costs.items():
            record.sums.append(scores[record])
            record.own_scale = bool(cost.parameters) and cost.traits.target == "number"
            if not math.isfinite(scores[record].mean_loss):
                record.failure = FitError("Its held-out loss is not finite.")

    def _optima(
        self, dataset: Dataset, rows: Rows, records: list[_Record], held_out: Rows
    ) -> _Optima:
        """The θ and the cost of each record that can be fitted. The others get their failure."""
        shared, problem = self._problem(dataset, rows, records[0].shape)
        if found := self._solved_together(shared, problem, records):
            return found
        penalties = [plugins_for(record.penalty) for record in records]
        results, optima = descend_each(shared, self.shared, dataset, problem, penalties), {}
        for record, result in zip(records, results, strict=True):
            try:
                model = self._usable(record, result, rows).model
                optima[record] = model.centred, model.cost
                record.arbitrary += count_arbitrary(model, held_out)
            except FitError as error:
                record.failure = error
        return optima

    def _solved_together(
        self,
        shared: Composition,
        problem: Problem,
        records: list[_Record],
        left_out: Rows | None = None,
    ) -> _Optima:
        """Every record's optimum if the update rule can find them without descending, or none."""
        # A user's stop may end a fit short of the optimum, and a user's penalty must be checked.
        own = compose(self.shared).having("should_stop", "hold_out", *PENALTY_HOOKS)
        if own or "take_step" in shared.wrapped or not records[0].penalty:
            return {}
        units = map(Plugin, plugins_for(dict.fromkeys(records[0].penalty, 1.0)))
        problem = attrs.evolve(problem, penalties=list(units))
        every = np.array([[r.penalty.get(k, 0.0) for k in ("ridge", "lasso")] for r in records])
        with np.errstate(all="ignore"):
            found = shared.rule.call(
                "find_optima", problem=problem, strengths=every, left_out=left_out
            )
        return {r: (at, problem.cost) for r, at in zip(records, found or (), strict=False)}

    @functools.cached_property
    def _whole(self) -> tuple[Composition, Problem] | None:
        """The problem on all rows, if a fold's problem differs only by its held-out rows."""
        maps = self.dataset.encoding.makes_terms or compose(self.shared).having("map_features")
        shared = self.complementary and not maps
        return self._problem(self.dataset, self.rows, {}) if shared else None

    def _problem(self, dataset: Dataset, rows: Rows, shape: Options) -> tuple[Composition, Problem]:
        shared = with_defaults(compose([*plugins_for(shape), *self.shared]), dataset)
        return shared, build_problem(shared, dataset, self.intercept, rows)

    def _fit(self, dataset: Dataset, rows: Rows, record: _Record, *added: object) -> Result:
        shared, problem = self._problem(dataset, rows, record.shape)
        penalty = [*plugins_for(record.penalty), *added]
        return descend_each(shared, self.shared, dataset, problem, [penalty])[0]

    def _usable(self, record: _Record, result: Result, training: Rows) -> Result:
        """Handle a fold that is separated when the full data is not, without failing the model."""
        if result.status == "unbounded":
            if not record.separated + record.at_limit:
                _require_bounded(self._fit(self.dataset, self.rows, record))
            if not _parameter_diverged(result):
                record.separated += 1
                weak_ridge = plugins_for({"ridge": WEAK_RIDGE_ROWS / training.count})
                result = self._fit(result.dataset, training, record, *weak_ridge)
            if _parameter_diverged(result):
                record.at_limit += 1
                return result
            if result.status == "unbounded":  # a ridge does not reach an intercept or a cut
                raise FitError(
                    "All the rows have an optimum, but the training rows of one fold have none: "
                    "they lack a class, or every count in them is 0. Merge rare classes, or split "
                    "the rows another way.",
                    result,
                )
        _require_bounded(result)
        record.unfinished += result.fell_short
        return result

    def notes(self, best: Candidate, grid: Options) -> list[str]:
        notes = []
        for record in self.records:
            title = Candidate(record.shape | record.penalty).title
            if record.failure:
                notes.append(f"Left out {title}: {record.failure}")
            elif record.separated:
                notes.append(
                    f"Without a fold's rows, {title} has no finite optimum in {record.separated} "
                    f"of {len(record.sums)} fits, which were given a faint ridge."
                )
        if most := max((r.arbitrary for r in self.records if not r.failure), default=0):
            some = "Up to " * (len(self.records) > 1)
            notes.append(f"{some}{most:,} of the held-out predictions are {ARBITRARY}.")
        if at_limit := sum(record.at_limit for record in self.records if not record.failure):
            notes.append(
                f"In {at_limit:,} of the folds' fits, a parameter of {self.cost.plugin.name} has "
                "no finite optimum. They were scored at its limit."
            )
        if short := sum(record.unfinished for record in self.records):
            notes.append(
                f"{short:,} fits reached the iteration cap or stopped short of the optimum, and "
                "were scored as they stood. Fit all the rows to see why."
            )
        for name in ("ridge", "lasso"):
            if grid.get(name) == "auto":
                rivals = [e for e in self.records if e.shape.items() <= best.options.items()]
                if best.options[name] == rivals[-1].penalty[name]:
                    notes.append(f"The weakest {name} did best, so the model may need none.")
        return notes


def _score_groups(groups: list[_Optima], judge: Cost, held_out: Rows) -> dict[_Record, ScoreSums]:
    scores: dict[_Record, ScoreSums] = {}
    for optima in groups:
        own = [(at, judge.at(c.parameters) if c.parameters else judge) for at, c in optima.values()]
        scores.update(zip(optima, score_optima(own, held_out), strict=True))
    return scores


def _parameter_diverged(result: Result) -> bool:
    """Whether a parameter such as a shape went to infinity. The predictions still have a limit."""
    layout = result.problem.layout
    if result.status != "unbounded" or layout.has_cuts:
        return False
    return bool(result.state.theta[layout.width :].max(initial=0) > LARGE_LOG)


def _require_bounded(result: Result) -> None:
    if result.status in ("diverged", "unbounded"):
        raise FitError(result.message, result)


def simplest_best(candidates: list[Candidate], records: list[_Record], rule: str) -> Candidate:
    """The first, and so the simplest, whose loss is close enough to the lowest."""
    lowest, record = min(zip(candidates, records, strict=True), key=lambda pair: pair[0].loss)
    if record.failure:
        raise record.failure
    pooled, size = record.pooled, abs(lowest.loss)
    # A loss may hold a huge term in the target alone, which the deviance leaves out.
    rounding = 1e-9 * min(size, lowest.scores.get("mean_deviance", size)) + 1e-14 * size
    rounding += 1e-28 * (pooled.mean**2 + pooled.scatter / pooled.weight)
    margin = max(rounding, 0.0) + ((lowest.loss_error or 0.0) if rule == "one_se" else 0.0)
    return next(candidate for candidate in candidates if candidate.loss <= lowest.loss + margin)

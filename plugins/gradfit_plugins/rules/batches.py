"""Stochastic descent: steps that each look at a few rows."""

import functools
import itertools
import math
from collections.abc import Generator, Iterator
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Block, InputError, Point, Problem, Rows, RuleTraits, State, options
from gradfit_plugins.rules.fixed_rate import RateRule

# Shuffled rows are fetched many batches at a time, since a file or cluster needs a pass per fetch.
LOAD_ROWS, LOAD_CELLS = 16_384, 1 << 21
# The cost after each update comes from about this many rows, or an update would cost a pass.
SAMPLE_ROWS = 5_000
DEFAULT_CAP = 10_000


def shuffled_batches(rows: Rows, size: int, seed: int, epoch: int, load: int) -> Iterator[Block]:
    """Every row once, in an order that depends only on the seed and the epoch."""
    order = np.arange(rows.source.count, dtype=np.min_scalar_type(rows.source.count))
    np.random.default_rng([seed, epoch]).shuffle(order)
    for start in range(0, len(order), load):
        block = _fetch(rows, order[start : start + load].astype(np.int64))
        for first in range(0, len(block.y), size):
            yield block.pick(slice(first, first + size))


def _fetch(rows: Rows, numbers: Any) -> Block:
    if rows.source.whole is not None:
        return rows.take(numbers)
    block = rows.where(functools.partial(np.isin, test_elements=numbers)).sample(len(numbers))
    return block.pick(np.searchsorted(block.numbers, numbers[np.isin(numbers, block.numbers)]))


@attrs.define
class _Position:
    """How many batches of which pass over the rows have been used."""

    sample: Problem
    epoch: int = 0
    used: int = 0
    batches: Iterator[Block] | None = None


@attrs.frozen
class Batches:
    """Show the update rule the gradient of one shuffled batch at each step, not that of all rows.

    Attributes:
        size: The rows in each batch. The last of a pass over the rows may have fewer.
        seed: Fixes the shuffles.
    """

    size: int = attrs.field(validator=options.whole(1))
    seed: int = attrs.field(default=0, validator=options.whole(0))

    @gradfit.hookimpl
    def on_start(self, problem: Problem, saved: dict[str, Any] | None) -> _Position:
        rule = problem.rule
        assert rule
        if problem.rule_traits.reads_rows or "state" not in rule.methods["take_step"].arguments:
            raise InputError(
                f"Batches needs an update rule that steps by the gradient it is shown, and "
                f"{rule.name} reads the rows itself. Name one such as GradientDescent or Adam."
            )
        size = max(SAMPLE_ROWS, self.size)
        sample = problem.on_sample(size) if problem.rows.count > size else problem
        return _Position(sample, **saved or {})

    @gradfit.hookimpl
    def prepare_step(self, state: State, problem: Problem, run: _Position) -> State:
        run.batches = run.batches or self._batches(problem.rows, run)
        return State(state.iteration, *problem.evaluate_on(next(run.batches), state.theta))

    @gradfit.hookimpl
    def estimate_point(self, theta: Array, problem: Problem, run: _Position) -> Point:
        if problem.shortcut or run.sample is problem:
            return problem.evaluate(theta)
        problem.note(
            f"Between its first and last step, the history's costs are those of "
            f"{run.sample.rows.count:,} of the rows."
        )
        run.sample.cost = problem.cost  # it may have been retuned
        return run.sample.evaluate(theta)

    @gradfit.hookimpl
    def save_run(self, run: _Position) -> dict[str, Any]:
        return {"epoch": run.epoch, "used": run.used}

    @gradfit.hookimpl(wrapper=True, specname="rule_traits")
    def lower_the_cap(self) -> Generator[None, RuleTraits, RuleTraits]:
        """A noisy descent seldom meets a convergence test, so it would run to its cap."""
        traits = yield
        return attrs.evolve(traits, default_cap=min(traits.default_cap, DEFAULT_CAP))

    def _batches(self, rows: Rows, position: _Position) -> Iterator[Block]:
        loads = math.ceil(
            rows.source.count / max(LOAD_ROWS, LOAD_CELLS // max(rows.sample(1).matrix.cells, 1))
        )
        load = self.size * math.ceil(rows.source.count / loads / self.size)
        while True:
            batches = shuffled_batches(rows, self.size, self.seed, position.epoch, load)
            for batch in itertools.islice(batches, position.used, None):
                position.used += 1
                yield batch
            position.epoch, position.used = position.epoch + 1, 0


@attrs.frozen
class MiniBatch(RateRule):
    """Descent on small batches of rows. One iteration is one pass over them all, freshly shuffled.

    Attributes:
        batch_size: The rows in each batch.
        seed: Fixes the shuffles.
        decay: In pass t the rate is divided by 1 + decay × t. Without it the noise never dies.
    """

    batch_size: int = attrs.field(default=32, validator=options.whole(1))
    seed: int = attrs.field(default=0, validator=options.whole(0))

    @gradfit.hookimpl
    def on_start(self, problem: Problem) -> dict[str, Any]:  # type: ignore[override]
        if problem.rows.source.whole is None:
            raise InputError(
                "MiniBatch needs the rows in memory or memory-mapped. Use GradientDescent with "
                "Batches, or leave the update rule out."
            )
        return {}

    @gradfit.hookimpl
    def take_step(self, state: State, problem: Problem) -> Array:
        theta, rate = state.theta, self.rate(state)
        size = min(self.batch_size, problem.rows.count)
        load = size * max(1, LOAD_ROWS // size)
        for batch in shuffled_batches(problem.rows, size, self.seed, state.iteration, load):
            # Every row counts the same, so a short batch makes a short step.
            theta = theta - rate * len(batch.y) / size * problem.evaluate_on(batch, theta).gradient
        return theta

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(2.0, default_cap=1_000, reads_rows=True)

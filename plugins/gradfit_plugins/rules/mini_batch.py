"""Stochastic descent."""

import attrs
import numpy as np

import gradfit
from gradfit import Point, Problem, RuleTraits, State, options
from gradfit_plugins.rules.fixed_rate import Memory, RateRule

ROWS_AT_A_TIME = 16_384


@attrs.frozen
class MiniBatch(RateRule):
    """Descent on small batches of rows. One iteration is one pass over them all, freshly shuffled.

    Attributes:
        learning_rate: The rate.
        batch_size: The rows in each batch.
        seed: Fixes the shuffles.
        decay: In pass t the rate is divided by 1 + decay × t. Without it the noise never dies.
    """

    batch_size: int = attrs.field(default=32, validator=options.whole(1))
    seed: int = attrs.field(default=0, validator=options.whole(0))

    @gradfit.hookimpl
    def on_start(self, problem: Problem) -> Memory:  # type: ignore[override]
        if problem.rows.source.whole is None:
            raise gradfit.InputError(
                "MiniBatch shuffles the rows, so it needs them in memory or memory-mapped. "
                "Leave the update rule out, or use GradientDescent."
            )
        return Memory(problem.evaluate, {})

    @gradfit.hookimpl
    def take_step(self, state: State, problem: Problem) -> Point:
        rows, theta, rate = problem.rows, state.theta, self.rate(state)
        order = np.random.default_rng([self.seed, state.iteration]).permutation(rows.source.count)
        size = min(self.batch_size, rows.count)
        # Every row counts the same, also in a short last batch.
        batch_weight = size * rows.total_weight / rows.count
        stride = size * max(1, ROWS_AT_A_TIME // size)
        for start in range(0, len(order), stride):
            block = rows.take(order[start : start + stride])
            for first in range(0, len(block.y), size):
                batch = block.pick(slice(first, first + size))
                gradient = gradfit.loss_and_gradient(problem.cost, theta, batch)[1] / batch_weight
                if problem.penalties:
                    gradient += problem.smooth_penalty(theta)[1] * (len(batch.y) / size)
                theta = theta - rate * gradient
        return problem.evaluate(theta)

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(2.0, default_cap=1_000)

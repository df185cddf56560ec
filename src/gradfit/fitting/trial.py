"""A trial descent, to see how other plugins would do on a fit's problem."""

import collections
from collections.abc import Iterable

import attrs

from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.fitting.assembly import check_pairing
from gradfit.fitting.composing import compose
from gradfit.fitting.descent import Descent
from gradfit.fitting.output import Output


def run_trial(problem: Problem, plugins: Iterable[object], start: Array | None = None) -> Descent:
    """Descend a copy of the problem with this rule and these stops, and with no defaults.

    The result has the `history`, and the `state` and `stop` at which it ended.
    """
    composition = compose(plugins)
    rule, traits = composition.rule, composition.rule_traits
    problem = attrs.evolve(problem, notes=[], held_out=None, rule=rule, rule_traits=traits)
    check_pairing(composition, problem)
    with Descent(composition, problem, Output()) as descent:
        collections.deque(descent.states(start), maxlen=0)
    if descent.stop.reason.startswith("Interrupted"):  # Ctrl-C is meant for the caller's work
        raise KeyboardInterrupt
    return descent

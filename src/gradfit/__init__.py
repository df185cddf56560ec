"""Regression by gradient descent that you can see into, take apart and trust."""

import importlib
from typing import TYPE_CHECKING, Any

from gradfit import options, registry
from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.design import MAX_COEFFICIENTS, Design
from gradfit.core.errors import ConvergenceWarning, FitError, InputError
from gradfit.core.layout import Feature, Layout, Parameter, select_features
from gradfit.core.markers import hookimpl
from gradfit.core.matrix import Matrix
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem, loss_and_gradient
from gradfit.core.rows import Rows
from gradfit.core.values import (
    Array,
    Centred,
    CostTraits,
    Point,
    RuleTraits,
    Snapshot,
    State,
    Stop,
    StopTraits,
)

if TYPE_CHECKING:
    from gradfit.api.compare import compare
    from gradfit.api.fit import fit
    from gradfit.api.path import fit_path
    from gradfit.api.result import Result
    from gradfit.api.steps import steps
    from gradfit.files import atomic_write
    from gradfit.fitting.history import History
    from gradfit.fitting.model import Model, load
    from gradfit.fitting.output import Output
    from gradfit.fitting.trial import run_trial
    from gradfit.selection import cross_validate
    from gradfit.teaching import check_cost, check_descent, check_gradient
    from gradfit.terms import DataOptions

# What lies around the core is imported when it is first used.
_HOMES = {
    "atomic_write": "files",
    "compare": "api.compare",
    "fit": "api.fit",
    "steps": "api.steps",
    "DataOptions": "terms",
    "History": "fitting.history",
    "Model": "fitting.model",
    "Output": "fitting.output",
    "load": "fitting.model",
    "run_trial": "fitting.trial",
    "fit_path": "api.path",
    "Result": "api.result",
    "cross_validate": "selection",
    "check_cost": "teaching",
    "check_descent": "teaching",
    "check_gradient": "teaching",
}

__all__ = [
    "MAX_COEFFICIENTS",
    "Array",
    "Block",
    "Centred",
    "ConvergenceWarning",
    "Cost",
    "CostTraits",
    "DataOptions",
    "Design",
    "Feature",
    "FitError",
    "History",
    "InputError",
    "Layout",
    "Matrix",
    "Model",
    "Output",
    "Parameter",
    "Plugin",
    "Point",
    "Problem",
    "Result",
    "Rows",
    "RuleTraits",
    "Snapshot",
    "State",
    "Stop",
    "StopTraits",
    "atomic_write",
    "check_cost",
    "check_descent",
    "check_gradient",
    "compare",
    "cross_validate",
    "fit",
    "fit_path",
    "hookimpl",
    "linear",
    "load",
    "loss_and_gradient",
    "options",
    "registry",
    "run_trial",
    "select_features",
    "steps",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gradfit' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"gradfit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

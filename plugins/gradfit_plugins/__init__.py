"""gradfit's built-in plugins. They use only what `gradfit` offers to any plugin author."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gradfit_plugins.costs.classes import Logistic, Multinomial
    from gradfit_plugins.costs.log_link import Gamma, Poisson, Tweedie
    from gradfit_plugins.costs.negative_binomial import NegativeBinomial
    from gradfit_plugins.costs.ordinal import Ordinal
    from gradfit_plugins.costs.robust import Huber, Quantile
    from gradfit_plugins.costs.squared_error import SquaredError
    from gradfit_plugins.errors.cluster import Cluster
    from gradfit_plugins.errors.independent import HC3, Model, Sandwich
    from gradfit_plugins.errors.newey_west import NeweyWest
    from gradfit_plugins.features.polynomial import Polynomial
    from gradfit_plugins.features.splines import Splines
    from gradfit_plugins.features.standardize import Standardize
    from gradfit_plugins.observers.checkpoint import Checkpoint
    from gradfit_plugins.observers.html_report import HtmlReport
    from gradfit_plugins.observers.progress import ProgressBar
    from gradfit_plugins.observers.worked_steps import WorkedSteps
    from gradfit_plugins.penalties import Bounds, Firth, GroupLasso, Lasso, Ridge
    from gradfit_plugins.pictures.animation import DescentAnimation
    from gradfit_plugins.pictures.cost import (
        CostContourPlot,
        CostCurvePlot,
        CostHistoryPlot,
        CostSurfacePlot,
    )
    from gradfit_plugins.pictures.curves import LearningCurvePlot, ValidationCurvePlot
    from gradfit_plugins.pictures.diagnostics import (
        CalibrationPlot,
        CoefficientPlot,
        ResidualPlot,
        RocPlot,
    )
    from gradfit_plugins.pictures.effects import EffectPlot
    from gradfit_plugins.pictures.fitted import BoundaryPlot, FitPlot, FittedSurfacePlot
    from gradfit_plugins.pictures.live import LiveWindow
    from gradfit_plugins.readers.arrow import FeatherReader, ParquetReader
    from gradfit_plugins.readers.statistical import StatisticalReader
    from gradfit_plugins.readers.workbook import WorkbookReader
    from gradfit_plugins.rules.batches import Batches, MiniBatch
    from gradfit_plugins.rules.fixed_rate import (
        AdaGrad,
        Adam,
        GradientDescent,
        Momentum,
        Nesterov,
        RMSProp,
    )
    from gradfit_plugins.rules.schedules import CosineDecay, ExponentialDecay, StepDecay, WarmUp
    from gradfit_plugins.rules.searching import LBFGS, Backtracking, Newton
    from gradfit_plugins.rules.shortcut import QuadraticShortcut
    from gradfit_plugins.solver.automatic import AutomaticSolver
    from gradfit_plugins.stops.divergence import DivergenceCheck
    from gradfit_plugins.stops.early_stopping import EarlyStopping
    from gradfit_plugins.stops.optimum import OptimumCheck
    from gradfit_plugins.stops.scale_free import ScaleFreeStop
    from gradfit_plugins.stops.simple import (
        CostPlateau,
        GradientThreshold,
        IterationCap,
        Steps,
        TimeLimit,
    )

__all__ = [
    "HC3",
    "LBFGS",
    "AdaGrad",
    "Adam",
    "AutomaticSolver",
    "Backtracking",
    "Batches",
    "BoundaryPlot",
    "Bounds",
    "CalibrationPlot",
    "Checkpoint",
    "Cluster",
    "CoefficientPlot",
    "CosineDecay",
    "CostContourPlot",
    "CostCurvePlot",
    "CostHistoryPlot",
    "CostPlateau",
    "CostSurfacePlot",
    "DescentAnimation",
    "DivergenceCheck",
    "EarlyStopping",
    "EffectPlot",
    "ExponentialDecay",
    "FeatherReader",
    "Firth",
    "FitPlot",
    "FittedSurfacePlot",
    "Gamma",
    "GradientDescent",
    "GradientThreshold",
    "GroupLasso",
    "HtmlReport",
    "Huber",
    "IterationCap",
    "Lasso",
    "LearningCurvePlot",
    "LiveWindow",
    "Logistic",
    "MiniBatch",
    "Model",
    "Momentum",
    "Multinomial",
    "NegativeBinomial",
    "Nesterov",
    "NeweyWest",
    "Newton",
    "OptimumCheck",
    "Ordinal",
    "ParquetReader",
    "Poisson",
    "Polynomial",
    "ProgressBar",
    "QuadraticShortcut",
    "Quantile",
    "RMSProp",
    "ResidualPlot",
    "Ridge",
    "RocPlot",
    "Sandwich",
    "ScaleFreeStop",
    "Splines",
    "SquaredError",
    "Standardize",
    "StatisticalReader",
    "StepDecay",
    "Steps",
    "TimeLimit",
    "Tweedie",
    "ValidationCurvePlot",
    "WarmUp",
    "WorkbookReader",
    "WorkedSteps",
]


def __getattr__(name: str) -> Any:
    """Load a plugin when it is first named, so that a fit imports only those it uses."""
    from importlib import metadata

    entries = metadata.distribution("gradfit").entry_points if name in __all__ else ()
    for entry in entries:
        if entry.group == "gradfit" and entry.attr == name:
            return globals().setdefault(name, entry.load())
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

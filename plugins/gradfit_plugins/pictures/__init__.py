"""Pictures, each an observer. matplotlib is loaded only when one is drawn."""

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

__all__ = [
    "BoundaryPlot",
    "CalibrationPlot",
    "CoefficientPlot",
    "CostContourPlot",
    "CostCurvePlot",
    "CostHistoryPlot",
    "CostSurfacePlot",
    "DescentAnimation",
    "EffectPlot",
    "FitPlot",
    "FittedSurfacePlot",
    "LearningCurvePlot",
    "LiveWindow",
    "ResidualPlot",
    "RocPlot",
    "ValidationCurvePlot",
]

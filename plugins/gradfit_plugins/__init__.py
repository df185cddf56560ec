"""gradfit's built-in plugins. They use only what `gradfit` offers to any plugin author."""

from gradfit_plugins.costs.classes import Logistic, Multinomial
from gradfit_plugins.costs.log_link import Gamma, Poisson
from gradfit_plugins.costs.robust import Huber, Quantile
from gradfit_plugins.costs.squared_error import SquaredError
from gradfit_plugins.features.polynomial import Polynomial
from gradfit_plugins.features.splines import Splines
from gradfit_plugins.features.standardize import Standardize
from gradfit_plugins.penalties import Lasso, Ridge
from gradfit_plugins.rules.fixed_rate import Adam, GradientDescent, Momentum, Nesterov
from gradfit_plugins.rules.mini_batch import MiniBatch
from gradfit_plugins.rules.searching import LBFGS, Backtracking, Newton
from gradfit_plugins.solver.automatic import AutomaticSolver
from gradfit_plugins.stops.divergence import DivergenceCheck
from gradfit_plugins.stops.early_stopping import EarlyStopping
from gradfit_plugins.stops.optimum import OptimumCheck
from gradfit_plugins.stops.scale_free import ScaleFreeStop
from gradfit_plugins.stops.simple import CostPlateau, GradientThreshold, IterationCap, TimeLimit

__all__ = [
    "LBFGS",
    "Adam",
    "AutomaticSolver",
    "Backtracking",
    "CostPlateau",
    "DivergenceCheck",
    "EarlyStopping",
    "Gamma",
    "GradientDescent",
    "GradientThreshold",
    "Huber",
    "IterationCap",
    "Lasso",
    "Logistic",
    "MiniBatch",
    "Momentum",
    "Multinomial",
    "Nesterov",
    "Newton",
    "OptimumCheck",
    "Poisson",
    "Polynomial",
    "Quantile",
    "Ridge",
    "ScaleFreeStop",
    "Splines",
    "SquaredError",
    "Standardize",
    "TimeLimit",
]

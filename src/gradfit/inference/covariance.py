"""The covariance of θ as a sandwich H⁻¹VH⁻¹, where a plugin gives V, the gradient's variance."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from gradfit import registry
from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.core.values import Array
from gradfit.fitting.assembly import default_plugin, shrinks
from gradfit.fitting.fit import Fit
from gradfit.fitting.intervals import Uncertainty
from gradfit.fitting.threads import threads_for
from gradfit.inference.factor import factor_of
from gradfit.inference.fitted import Fitted, NoErrors, term_size
from gradfit.inference.gradients import Gradients
from gradfit.inference.information import MAX_REPORTED, Information, RowSums, information_of
from gradfit.inference.support import Support
from gradfit.numerics import EPSILON
from gradfit.numerics.redundancy import null_space

HOOK = "gradient_variance"
# Their covariance takes about 15 MB of JSON.
MAX_SAVED_COEFFICIENTS = 700
# A fit counts as at its optimum within this share of a standard error, or of the size of z.
NEAR_IN_ERRORS, NEAR_IN_SIZE = 0.05, 1e-10
# Overdispersion must be at least this large, and this unlikely to arise by chance.
OVERDISPERSED_FROM, OVERDISPERSED_P = 1.1, 1e-3
# A variance is implausible if all of its lower bounds (`floors`) are this many times as large.
BELOW_FLOOR = 2
FILLED = (
    "Missing inputs were filled in. That biases the coefficients of related columns, and the "
    "errors do not allow for it. For tests and intervals, drop those rows instead."
)
# With fewer residual degrees of freedom, a table of rates is too small for sandwich errors.
FEWEST_FOR_SANDWICH = 30
COUNTED_RATES = (
    "The target is not whole numbers, so it is taken for a rate, with the counts as weights. If "
    "they are repeats of equal rows, ask for sandwich errors by name instead."
)


@attrs.frozen(eq=False, kw_only=True, slots=False)
class Covariance(Uncertainty):
    """A fit's `Uncertainty`, with how it was reached.

    Attributes:
        lags: The option of that name, for a kind of error that has it.
        floors: See `Gradients`.
    """

    fitted: Fitted
    information: Information
    lags: int | None
    notes: list[str]
    floors: list[Array]
    support: Support | None

    @functools.cached_property
    def under_floors(self) -> list["Covariance"]:
        factors = (factor_of(self.fitted, self.information, own, []) for own in self.floors)
        return [attrs.evolve(self, factor=own[: len(self.factor)], floors=[]) for own in factors]

    @functools.cached_property
    def user_factor(self) -> Array:
        """F for the user's own coefficients, absorbed ones included. It is NaN if unknown."""
        factor = self.fitted.to_user(self.factor)
        factor[~self.information.covered[: len(factor)]] = np.nan
        if factor.ndim == 3:
            factor[:, 0] = np.nan
        return factor


def kind_of(errors: Any, lags: int | None = None, plugins: Iterable[object] = ()) -> Plugin | None:
    """The kind that `errors` names or, for "auto", any that is among a fit's `plugins`."""
    if errors is None or (isinstance(errors, str) and errors == "auto"):
        listed = [plugin for plugin in plugins if HOOK in Plugin(plugin)]
        if len(listed) > 1:
            raise InputError("The fit's plugins hold several kinds of error; name one as errors.")
        if not listed and lags is not None:
            raise InputError("lags is an option of errors='newey_west'.")
        if not listed:
            return None
        errors = listed[0]
    choices = "'auto', 'model', 'sandwich', 'hc3', 'cluster', 'newey_west' or a plugin like them"
    try:
        plugin = Plugin(registry.find(errors)() if isinstance(errors, str) else errors)
    except (InputError, TypeError) as error:
        raise InputError(f"errors must be {choices}. {error}") from None
    if HOOK not in plugin:
        raise InputError(f"errors must be {choices}, not {errors!r}.")
    if lags is not None:
        options = registry.options_of(plugin.instance)
        if "lags" not in options:
            raise InputError(f"lags is an option of errors='newey_west', and not of {errors!r}.")
        plugin = Plugin(type(plugin.instance)(**options | {"lags": lags}))
    return plugin


def covariance_of(
    fitted: Fitted, kind: Plugin | None, extra: Array | None = None, everything: bool = False
) -> Covariance:
    """Raises `NoErrors` if no standard errors are valid.

    Args:
        kind: None lets the fit decide.
        extra: Linear combinations of θ (absorbed effects too) whose errors are needed, as columns.
        everything: Whether the errors of all coefficients are needed, as they are for intervals.
    """
    _require_valid(fitted.fit)
    automatic, dataset = kind is None, fitted.fit.dataset
    if automatic and dataset.counted and fitted.fractions and fitted.rates and not dataset.clusters:
        # With frequency weights, one rate would count as many equal outcomes: errors far too small.
        as_weights = attrs.evolve(fitted.fit, dataset=attrs.evolve(dataset, counted=False))
        rows = Fitted.of(as_weights)
        few = rows.observations - len(rows.theta) < FEWEST_FOR_SANDWICH
        found = covariance_of(rows, kind_of("model" if few else "sandwich"), extra, everything)
        found.notes.insert(0, COUNTED_RATES)
        return found
    kind, notes = _default_kind(fitted) if kind is None else (kind, [])
    trusted = _name_of(kind) == "model"
    problem, cost = fitted.problem, fitted.cost
    inverted = functools.partial(information_of, fitted, extra=extra, everything=everything)
    # With parameters of the cost's own, only the observed information is known jointly.
    information = inverted("expected" if trusted and not cost.parameters else "observed")
    if everything and not information.complete:
        raise NoErrors(f"an interval needs those of all levels, and the limit is {MAX_REPORTED:,}")
    sums, unit = information.sums, information.derivatives.unit
    freedom, fixed = fitted.observations - information.rank, cost.traits.dispersion == "fixed"
    if freedom <= 0 and not (fixed and trusted):
        raise NoErrors("there are as many coefficients as rows, so none is left to measure noise")
    size = term_size(problem, fitted.coefficients)
    exact = _is_exact(fitted, information, size)
    pearson = 0.0 if exact or freedom <= 0 else float(sums.pearson / freedom)
    ratio = _overdispersion(fitted, sums, freedom) if pearson else None
    if ratio and trusted:
        excess = f"variance is {ratio:.3g} times what {fitted.fit.cost_name} assumes"
        if automatic:
            kind, trusted = default_plugin("sandwich"), False
            notes.append(f"Standard errors are sandwich ones, because the target's {excess}.")
            if information.derivatives.kind == "expected":
                information = inverted("observed")
        else:
            notes.append(
                f"The target's {excess}, so these standard errors are too small. Ask for sandwich "
                "ones (errors='sandwich', --errors sandwich)."
            )
    if fixed and fitted.weighted and trusted:
        notes.append("These standard errors take the weights at face value.")
    if fitted.weighted and problem.penalties:
        notes.append("The penalty counts a weight of 2 as two rows, so θ depends on their scale.")
    if not exact and problem.smooth and not problem.penalties:
        _require_optimum(information, size)

    gradients = Gradients(
        problem=problem,
        count=fitted.observations,
        rank=information.rank,
        estimated=information.kept,
        dispersion=None if cost.traits.dispersion is None else 1 / unit if fixed else pearson,
        counted=dataset.counted,
        clusters=dataset.clusters,
        for_intervals=everything,
        freedom=None if fixed else freedom,
        notes=notes,
        fitted=fitted,
        information=information,
    )
    predicting = everything or extra is not None
    variance = _variance(information, kind, gradients)
    factor = factor_of(fitted, information, variance, notes, extra, everything)
    errors, support, cautions = _name_of(kind), None, gradients.cautions
    # Under Firth's penalty the variance has a lower bound, but that bound ignores clusters.
    if not (trusted or exact or (problem.penalties and errors != "cluster")):
        support = Support(fitted, information, errors, gradients.span)
        cautions += support.notes(everything)
    cautions += [FILLED] * dataset.filled
    notes += cautions
    if exact and not (fixed and trusted):
        factor = 0 * factor
        notes.append("The fit is exact to rounding, so standard errors are 0, with no p-values.")
    width, jacobians = problem.layout.width, information.derivatives.jacobians.values()
    edges = width + np.cumsum([0, *(jacobian.shape[1] for jacobian in jacobians)])
    own = [j @ factor[start:][: j.shape[1]] for j, start in zip(jacobians, edges, strict=False)]
    normal = fitted.least_squares or not (fixed or pearson)
    curvature = sums.curvature * unit / fitted.totals.weight
    return Covariance(
        errors=errors,
        design=problem.design,
        factor=factor[:width],
        parameter_factor=np.vstack([np.empty((0, factor.shape[-1])), *own]),
        null_space=null_space(fitted.problem, ~information.kept[:width] & predicting),
        freedom=gradients.freedom,
        pearson=pearson * unit,
        residual_sd=math.sqrt(pearson * unit / curvature) if normal else None,
        overdispersed=bool(ratio) and pearson > OVERDISPERSED_FROM,
        weighted=fitted.weighted or fitted.rates,
        cautions=cautions,
        fitted=fitted,
        information=information,
        lags=getattr(kind.instance, "lags", None),
        notes=notes,
        floors=gradients.floors,
        support=support,
    )


def covariance_for(fit: Fit, errors: Any, lags: int | None, everything: bool = False) -> Covariance:
    """The same, from a user's options."""
    kind = kind_of(errors, lags, fit.plugins)
    _require_valid(fit)
    with threads_for(fit.dataset):
        return covariance_of(Fitted.of(fit), kind, everything=everything)


def saved_uncertainty(fit: Fit, errors: Any, lags: int | None) -> dict[str, Any]:
    """All that intervals need, as JSON data, or why there are none: a model is saved anyway."""
    kind_of(errors, lags, fit.plugins)
    if fit.model.coefficients.size > MAX_SAVED_COEFFICIENTS:
        return {"absent": f"they are saved for up to {MAX_SAVED_COEFFICIENTS:,} coefficients"}
    try:
        return covariance_for(fit, errors, lags, everything=True).to_data()
    except NoErrors as absent:
        return {"absent": absent.why}
    except Exception as error:  # such as a closed table or cluster; the model is still saved
        if errors != "auto":
            raise
        return {"absent": f"they could not be found when it was saved ({error})"}


def _name_of(kind: Plugin) -> str:
    """Tests depend on the kind of error, so one that inherits its variance inherits the name."""
    own, method = type(kind.instance), kind.methods[HOOK].attribute
    return registry.name_of(next((base for base in own.__mro__ if method in vars(base)), own))


def _require_valid(fit: Fit) -> None:
    if shrinks(fit.problem):
        raise NoErrors("a penalty shrinks the coefficients, so the usual errors would mislead")
    if (status := fit.status) != "converged":
        raise NoErrors(f"they hold only at the optimum, and the fit ended {status!r}")


def _default_kind(fitted: Fitted) -> tuple[Plugin, list[str]]:
    name, dispersion = fitted.cost.plugin.name, fitted.cost.traits.dispersion
    if fitted.fit.dataset.clusters:
        return default_plugin("cluster"), []
    if dispersion is None:
        why = f"{name} is not a likelihood"
    elif dispersion == "fixed" and fitted.weighted:
        why = f"weights are only relative, and {name} fixes the variance (counts are absolute)"
    elif fitted.fractions and fitted.cost.traits.target == "number":
        why = f"the target is not whole numbers, and {name} gives it the variance of a count"
    elif dispersion == "fixed" and fitted.fractions:
        why = "the target holds proportions, with no trials to say of how many"
    else:
        return default_plugin("model"), []
    return default_plugin("sandwich"), [f"Standard errors are sandwich ones, because {why}."]


def _is_exact(fitted: Fitted, information: Information, size: float) -> bool:
    """Whether the fit is exact: the loss's slopes are within the rounding error of z."""
    if fitted.theta.ndim == 2 or not fitted.problem.smooth:
        return False
    sums = information.sums
    slopes = math.sqrt(sums.slope_variance)
    rounding = 2 * EPSILON * size * math.sqrt(sums.curvature_variance)
    if fitted.cost.retuned and rounding < slopes < 1e4 * rounding:
        name = fitted.cost.plugin.name
        raise NoErrors(f"most rows are fitted exactly, so {name} has no scale to measure noise by")
    return slopes <= rounding


def _require_optimum(information: Information, size: float) -> None:
    """The stop's tolerance is relative to fitted values, and standard errors can be far smaller."""
    sums = information.sums
    step, error = information.root.T @ sums.gradient, sums.slope_variance / sums.curvature
    allowed = NEAR_IN_ERRORS * math.sqrt(error) + NEAR_IN_SIZE * size * math.sqrt(sums.curvature)
    if np.abs(step).max() > allowed:
        raise NoErrors(
            "the fit ended too far from the optimum for them to hold; tighten the stop, or leave "
            "it out"
        )


def _overdispersion(fitted: Fitted, sums: RowSums, freedom: float) -> float | None:
    """The dispersion of counts or trials, if significantly above 1. 0/1 targets cannot show it.

    Pearson's estimate weighs rows equally, so rows with tiny expected counts make it noisy. The
    second estimate, as in Dean and Lawless's score test, weighs rows by variance, as the fit does.
    """
    cost, rows = fitted.cost, fitted.observations
    trials = fitted.fit.dataset.trials and fitted.totals.weight > rows
    fixed = cost.traits.dispersion == "fixed" and not (cost.parameters or cost.retuned)
    if fitted.weighted or not fixed or not (cost.traits.target == "number" or trials):
        return None
    from scipy.special import chdtrc

    total, squares = sums.curvature, sums.curvature_variance
    spread = (2 + sums.inverse_curvature / rows) / freedom
    # The second estimate is skewed if a few rows dominate, or few rows expect two events.
    effective_rows = min(total**2 / squares, 4 * squares)
    # Each estimate, its sampling variance, and the degrees of freedom of a χ² that is as skewed.
    for ratio, variance, shape in [
        (sums.pearson / freedom, spread, 2 / spread),
        (sums.slope_variance / total, 2 * squares / total**2, effective_rows),
    ]:
        chi_squared = shape + (ratio - 1) * math.sqrt(2 * shape / variance)
        if ratio > OVERDISPERSED_FROM and chdtrc(shape, chi_squared) < OVERDISPERSED_P:
            return float(ratio)
    return None


def _variance(information: Information, kind: Plugin, gradients: Gradients) -> Any:
    root, variance = information.root, kind.call(HOOK, gradients=gradients)
    if isinstance(variance, str):
        raise NoErrors(variance)
    size = len(root) if information.sum_first else root.shape[1]
    if variance is None or np.shape(variance) not in ((), (size, size)):
        raise InputError(
            f"{kind.name}.{HOOK} must return a number or an array of shape {(size, size)}."
        )
    if not np.isfinite(variance).all():
        raise NoErrors("they are too large to compute")
    if np.atleast_2d(variance).diagonal().max() < 0:
        raise NoErrors(f"{kind.name} gives them only negative variances")
    return variance

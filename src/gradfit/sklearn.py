"""gradfit as scikit-learn estimators. It needs the `sklearn` extra."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gradfit import registry
from gradfit.api.fit import fit
from gradfit.api.result import Result
from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import FitError, InputError
from gradfit.core.values import Array
from gradfit.fitting.assembly import PENALTY_HOOKS, default_plugin
from gradfit.fitting.composing import compose
from gradfit.fitting.model import warn_of_arbitrary
from gradfit.inputs.frames import Frame
from gradfit.tables.spellings import numeral

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_array, check_consistent_length
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "gradfit.sklearn needs scikit-learn 1.6+: install gradfit[sklearn]."
    ) from error

__all__ = ["GradfitClassifier", "GradfitRegressor"]

# Enough to give separated classes an optimum, and too little to move their boundary far.
WEAK_RIDGE = 1e-6
# The score of a class that had no weight. Its probability is 0, and it can still be calibrated.
UNSEEN = -1000.0
_MANY_CLASSES = ("classes", "ordered")


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, plugins: Sequence[object] | None = None, fit_intercept: bool = True) -> None:
        self.plugins = plugins
        self.fit_intercept = fit_intercept

    def _composition(self) -> Composition:
        return compose(() if self.plugins is None else self.plugins)

    def _named_cost(self) -> Cost | None:
        plugin = self.plugins is not None and self._composition().sole("pointwise_cost")
        return Cost(plugin) if plugin else None

    def _fit(self, x: Array, y: Array, weight: Array | None, *added: object) -> Result:
        plugins = [*(() if self.plugins is None else self.plugins), *added]
        options: Any = {} if weight is None else {"sample_weight": weight}
        rows: Any = x
        # Plugins and notes refer to columns by the frame's names. Every column must be a feature.
        names = list(getattr(self, "feature_names_in_", ()))
        if names and (isinstance(x, np.ndarray) or _mention(plugins, names)):
            x = x if isinstance(x, np.ndarray) else x.toarray()
            rows = dict(zip(names, x.T * 1.0, strict=True))
            options["features"] = list(Frame(rows).names)
        return fit(rows, y, plugins=plugins, fit_intercept=self.fit_intercept, **options)

    def _keep(self, result: Result) -> Self:
        """Keep the model but not the result, which would put the training rows in every pickle."""
        self.model_, self.n_iter_, self.notes_ = result.model, result.iterations, result.notes
        theta = result.theta
        first = len(theta) - len(result.model.design.features)
        self.coef_ = theta[first:].T.copy()
        self.intercept_ = theta[0].copy() if first else np.zeros(theta.shape[1:])[()]
        return self

    def _validated(self, x: Any, y: Any, **how: Any) -> Any:
        if isinstance(self.plugins, Iterator):
            raise InputError("plugins must be a list, since an iterator serves only once.")
        self.__dict__.pop("model_", None)  # so a failed fit cannot leave a stale model
        if _is_clean(x, 2) and _is_clean(y, 1) and len(x) == len(y):
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = x.shape[1]
            return x, y
        return validate_data(self, x, y, accept_sparse="csr", **how)

    def _linear(self, x: Any) -> Array:
        check_is_fitted(self, "model_")
        how = {"accept_sparse": "csr", "dtype": np.float64}
        rows = validate_data(self, x, reset=False, skip_check_array=_is_clean(x, 2), **how)
        warn_of_arbitrary(self.model_.arbitrary(rows), stacklevel=4)
        return self.model_.linear(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given = self.plugins if isinstance(self.plugins, list | tuple) else ()
        tags.input_tags.sparse = not any(hasattr(plugin, "map_features") for plugin in given)
        return tags


def _mention(plugins: Sequence[object], names: Sequence[str]) -> bool:
    """Whether any plugin's options hold one of these names, which a sparse matrix does not keep."""
    options = repr([getattr(plugin, "__dict__", None) or plugin for plugin in plugins])
    return any(repr(name) in options for name in names)


def _is_clean(given: Any, dimensions: int) -> bool:
    """Whether scikit-learn's checks, which take as long as a small fit, would find nothing."""
    if type(given) is not np.ndarray or given.ndim != dimensions or not given.size:
        return False
    numbers = given.dtype == np.float64 or (dimensions == 1 and given.dtype.kind in "biu")
    return numbers and given.size < 100_000 and bool(np.isfinite(given).all())


def _weights(sample_weight: Any, y: Array) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(y), sample_weight)
    weight: Array = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    check_consistent_length(weight, y)
    if weight.ndim != 1 or not weight.any():
        raise InputError("sample_weight must hold one weight for each row, and not all zero.")
    return weight


def _has_fewer_rows(count: int, x: Any, y: Array, weight: Array | None) -> bool:
    """Whether fewer than `count` rows are distinct and have weight, as in a bootstrap sample."""
    from scipy.sparse import csr_array

    used = slice(None) if weight is None else weight > 0
    if len(np.unique(y[used])) >= count:
        return False
    # A sparse product rounds alike in every row, so that equal rows get equal keys.
    keys = csr_array(x) @ np.random.default_rng(0).normal(size=x.shape[1])
    return len(np.unique((keys + 1j * y)[used])) < count


class GradfitRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regressor. The cost is squared error unless one is among the plugins.

    Args:
        plugins: As for `gradfit.fit`.
        fit_intercept: Whether to fit an intercept.

    Attributes:
        coef_: θ without the intercept, for the columns that any feature maps make.
        intercept_: The intercept, or 0.
        model_: The fitted `gradfit.Model`.
        notes_: What was assumed or aliased.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = self._validated(X, y, y_numeric=True)
        cost = self._named_cost()
        if cost and cost.traits.target in _MANY_CLASSES:
            raise InputError(f"{cost.plugin.name} is a cost for classes: use GradfitClassifier.")
        added = [] if cost else [default_plugin("squared_error")]
        data = x, np.asarray(y, np.float64), _weights(sample_weight, y)
        result = self._fit(*data, *added)
        # An underdetermined fit drops arbitrary columns, which makes its predictions unstable.
        suspect = result.notes and result.model.cost.traits.quadratic
        suspect = suspect and not self._composition().having("take_step", *PENALTY_HOOKS)
        if suspect and _has_fewer_rows(len(result.theta), *data):
            result = self._fit(*data, *added, registry.create("ridge", {"strength": WEAK_RIDGE}))
            why = "With more coefficients than distinct rows"
            result.notes.append(f"{why}, Ridge({WEAK_RIDGE:g}) was added.")
        return self._keep(result)

    def predict(self, X: Any) -> Array:
        z = self._linear(X)
        return self.model_.cost.mean(z)


class GradfitClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier. The cost is logistic or multinomial unless one is among the plugins.

    Where `gradfit.fit` refuses separated classes, this warns and still classifies.

    Args:
        plugins: As for `gradfit.fit`.
        fit_intercept: Whether to fit an intercept.

    Attributes:
        classes_: The labels in order. One that had no weight is never predicted.
        coef_: θ without the intercept: one row for two classes, or else a row for each.
        intercept_: The intercept of each row, or 0.
        model_: The fitted `gradfit.Model`, whose classes are numbered from 0.
        notes_: What was assumed or aliased.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        given, (x, y) = y, self._validated(X, y)
        if y.dtype.kind not in "biu" and not (y.dtype.kind == "f" and (y == np.rint(y)).all()):
            check_classification_targets(y)
        weight, classes = _weights(sample_weight, y), np.unique(y)
        numbers = classes.searchsorted(y)
        seen = np.flatnonzero(np.bincount(numbers, weight))
        added = self._cost_for(len(classes), len(seen))
        if not added and (cost := self._named_cost()) and cost.traits.target == "ordered":
            seen = seen[np.argsort(_ranks(given, classes[seen]))]
        places = np.zeros(len(classes), np.intp)
        places[seen] = np.arange(len(seen))
        numbers = places[numbers]
        try:
            result = self._fit(x, numbers, weight, *added)
        except FitError as error:
            if error.result.status != "unbounded":
                raise
            result, outcome = error.result, "Kept the coefficients that the update rule reached."
            if not self._composition().sole("take_step"):
                ridge = registry.create("ridge", {"strength": WEAK_RIDGE})
                result = self._fit(x, numbers, weight, *added, ridge)
                outcome = f"Fitted with Ridge({WEAK_RIDGE:g}), so probabilities are near 0 or 1."
            result.notes.append(f"{error} {outcome}")
            warnings.warn(result.notes[-1], ConvergenceWarning, stacklevel=2)
        self.classes_, self._seen = classes, seen
        self._keep(result)
        self._has_baseline = result.theta.ndim == 2 and not result.theta[:, 0].any()
        self.coef_ = self._by_class(self.coef_.T, 0.0).T.reshape(-1, self.coef_.shape[-1])
        self.intercept_ = self._by_class(np.array([self.intercept_]), UNSEEN).ravel()
        if len(seen) == 2 and result.model.cost.traits.target == "ordered":
            way = 1 if seen[0] < seen[1] else -1  # the one cut is an intercept, towards classes_[1]
            self.coef_, self.intercept_ = way * self.coef_, way * result.model.coefficients[:1]
        return self

    def _cost_for(self, classes: int, seen: int) -> list[object]:
        """The cost to add, if none is named."""
        if seen < 2:
            raise InputError("A classifier needs two classes, but only one class has any weight.")
        cost = self._named_cost()
        if cost is None:
            return [default_plugin("logistic" if classes == 2 else "multinomial")]
        if cost.traits.target == "number":
            raise InputError(
                f"{cost.plugin.name} is not a cost for classes: its cost_traits must give the "
                "target as 'binary' or 'classes'."
            )
        if cost.traits.target == "binary" and classes > 2:
            raise InputError(f"Only binary classification is supported by {cost.plugin.name}.")
        return []

    def _by_class(self, values: Array, unseen: float) -> Array:
        """From a column for each fitted class to scikit-learn's layout."""
        if values.ndim == 1:
            return values
        if self._has_baseline:  # calibration judges each class by its own score, so none may be 0
            values = values - values.mean(axis=1, keepdims=True)
        values = self._with_unseen(values, unseen)
        return values[:, 1] - values[:, 0] if len(self.classes_) == 2 else values

    def _with_unseen(self, values: Array, unseen: float) -> Array:
        whole = np.full((len(values), len(self.classes_)), unseen)
        whole[:, self._seen] = values
        return whole

    def _has_probabilities(self) -> bool:
        cost = self._named_cost()
        return cost is None or "inverse_link" in cost.plugin

    def _scores(self, x: Any) -> Array:
        """z or, for ordered classes, which have only one z, the log of each probability."""
        z, cost = self._linear(x), self.model_.cost
        with np.errstate(divide="ignore"):
            return np.log(cost.mean(z)) if cost.traits.target == "ordered" else z

    def decision_function(self, X: Any) -> Array:
        return self._by_class(self._scores(X), UNSEEN)

    def predict(self, X: Any) -> NDArray[Any]:
        z = self._scores(X)
        if z.ndim == 1:
            later = self.model_.cost.mean(z) > 0.5 if self._has_probabilities() else z > 0
            return np.asarray(self.classes_[later.astype(np.intp)])
        return np.asarray(self.classes_[self._seen][z.argmax(axis=1)])

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        z = self._linear(X)
        chance = self.model_.cost.mean(z)
        if chance.ndim == 1:
            return np.column_stack([1 - chance, chance])
        return self._with_unseen(chance, 0.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        try:
            cost = self._named_cost()
        except InputError:  # scikit-learn reads tags before `fit`, where such faults are named
            cost = None
        tags.classifier_tags.multi_class = cost is None or cost.traits.target in _MANY_CLASSES
        return tags


def _ranks(y: Any, classes: NDArray[Any]) -> list[Any]:
    """The rank of each ordered class. scikit-learn itself would sort strings alphabetically."""
    if getattr(dtype := getattr(y, "dtype", None), "ordered", False):
        return list(dtype.categories.get_indexer(classes))  # type: ignore[union-attr]
    ranks = [numeral(own) if isinstance(own, str) else own for own in classes.tolist()]
    if None in ranks and len(classes) == 2:  # either order gives the same probabilities
        return [0, 1]
    if None in ranks:
        raise InputError(
            "The cost needs the order of the classes. Give y as numbers, or as an ordered pandas "
            "Categorical."
        )
    return ranks

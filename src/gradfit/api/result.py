"""What `gradfit.fit` returns."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs
from numpy.typing import NDArray

from gradfit.core.values import Array
from gradfit.fitting.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gradfit.drawing import Picture
    from gradfit.explore import Explorer
    from gradfit.inference import Interval, ResultTable, Summary


@attrs.frozen(eq=False, kw_only=True)
class Result(Fit):
    """A finished `Fit`, with all that can be asked of it."""

    _uncertainties: dict[str, Any] = attrs.field(factory=dict, init=False, repr=False)

    def predict(self, x: Any, **options: Any) -> NDArray[Any]:
        """A value, an expected count or a class label for each row. See `Model.predict`."""
        return self.model.predict(x, **options)

    def predict_proba(self, x: Any, **options: Any) -> Array:
        """Each row's probability of each class, in the order of `classes`."""
        return self.model.predict_proba(x, **options)

    def save(
        self, path: str | os.PathLike[str], *, errors: Any = "auto", lags: int | None = None
    ) -> None:
        """Write the model as JSON, for `gradfit.load`, with what its intervals need.

        Args:
            errors: As for `summary`, like `lags`.
        """
        from gradfit.inference.covariance import saved_uncertainty

        attrs.evolve(self.model, uncertainty=saved_uncertainty(self, errors, lags)).save(path)

    def summary(
        self,
        level: float = 0.95,
        errors: Any = "auto",
        *,
        lags: int | None = None,
        exponentiate: bool = False,
    ) -> "Summary":
        """Each coefficient's standard error, interval and p-value, and the fit's scores.

        It reads the training rows again, so they must be as they were.

        Args:
            level: The intervals' confidence level.
            errors: `model`, `sandwich`, `hc3`, `cluster`, `newey_west`, or any plugin of their
                kind, by name or as an instance. `auto` chooses one that the fit allows.
            lags: For `newey_west`, how many rows apart the noise may be correlated.
            exponentiate: Whether to give odds or rate ratios in place of the coefficients.
        """
        from gradfit.inference import summarise

        return summarise(self, level, errors, lags, exponentiate)

    def interval(
        self,
        x: Any,
        kind: str = "confidence",
        *,
        errors: Any = "auto",
        lags: int | None = None,
        **options: Any,
    ) -> "Interval":
        """Each new row's prediction, with the two ends of an interval.

        Args:
            kind: `confidence` for the expected target, or `prediction` for a new target itself.
            errors: As for `summary`, like `lags`.
            **options: `level`, `sample_weight`, `offset` or `exposure`, as for `Model.interval`.
        """
        from gradfit.fitting.intervals import Uncertainty
        from gradfit.inference.covariance import covariance_for

        # Cached by name, to read the rows once. Not for a plugin, whose options may change.
        known, key = self._uncertainties if isinstance(errors, str) else {}, repr((errors, lags))
        if key not in known:
            found = covariance_for(self, errors, lags, everything=True)
            known[key] = Uncertainty(
                **{f: getattr(found, f) for f in attrs.fields_dict(Uncertainty)}
            )
        return attrs.evolve(self.model, uncertainty=known[key]).interval(x, kind, **options)

    def test(
        self, hypothesis: str, *, errors: Any = "auto", lags: int | None = None
    ) -> "ResultTable":
        """A joint Wald test of linear restrictions, with its `statistic`, `df` and `p_value`.

        Args:
            hypothesis: Such as "a = b, c = 0". Backticks quote a name such as `race=white`.
            errors: As for `summary`, like `lags`.
        """
        from gradfit.inference.hypotheses import wald_test

        return wald_test(self, hypothesis, errors, lags)

    def anova(self, *, errors: Any = "auto", lags: int | None = None) -> "ResultTable":
        """A Type II test of each term, with its `statistic`, `df` and `p_value`.

        It is F for least squares, a likelihood ratio otherwise, and Wald's under robust errors.
        """
        from gradfit.inference.hypotheses import anova

        return anova(self, errors, lags)

    def margins(
        self,
        columns: Iterable[str] | None = None,
        *,
        level: float = 0.95,
        errors: Any = "auto",
        lags: int | None = None,
    ) -> "ResultTable":
        """Each column's average marginal effect, through all of its terms.

        A row has `estimate`, `standard_error`, `low`, `high` and `p_value`. A level, such as
        `race=white`, is compared with its baseline.

        Args:
            columns: Which ones. Left out, all but categories of over 50 levels.
        """
        from gradfit.inference.margins import margins

        return margins(self, columns, level, errors, lags)

    def effect_curves(
        self,
        columns: Iterable[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        errors: Any = "auto",
        lags: int | None = None,
    ) -> "dict[str, ResultTable]":
        """For each column, the `prediction` across its values, between `low` and `high`.

        The other terms are held at their averages. A table's `names` are the values or levels.

        Args:
            columns: As for `margins`.
            at: The level or the number at which to hold some other columns instead.
        """
        from gradfit.inference.margins import effect_curves

        return effect_curves(self, columns, {} if at is None else at, level, errors, lags)

    def diagnostics(self) -> "ResultTable":
        """Each row's `residuals`, `leverage` and `cooks_distance`, and each slope's `vif`."""
        from gradfit.inference.diagnostics import diagnostics

        return diagnostics(self)

    def score(self, x: Any, y: Any = None, **data_options: Any) -> dict[str, float]:
        """R², RMSE and mean absolute error, or accuracy, log loss and AUC, and any deviance.

        The target, weights and offset default to the columns that the fit took them from. Rows
        that come without a column of weights count equally. `missing`, `missing_values` and
        `complete` apply to these rows, and the options that chose the terms stay as in the fit.
        """
        from gradfit.inference import score_on

        return score_on(self, x, y, data_options)

    def plot(self, picture: "str | Picture | None" = None, **options: Any) -> "Figure":
        """A matplotlib figure, which a notebook shows: one picture, or by default an overview.

        Args:
            picture: A picture plugin or its name, such as `"residual_plot"`.
            **options: The picture's options. With `file`, it is also written there. With `ax`,
                it is drawn on your own matplotlib axes.
        """
        from gradfit.drawing import plot

        return plot(self, picture, **options)

    def explore(self, **options: Any) -> "Explorer":
        """An offline page with sliders for the learning rate and the step. A notebook shows it.

        Args:
            **options: `rules` and `starts` to choose from, the most `steps` in a run, the two
                `coefficients` on the contours, and a `title`.
        """
        from gradfit.explore import explore

        return explore(self, **options)

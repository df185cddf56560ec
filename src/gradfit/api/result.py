"""What `gradfit.fit` returns."""

import os
from typing import TYPE_CHECKING, Any

import attrs
from numpy.typing import NDArray

from gradfit.core.values import Array
from gradfit.fitting.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gradfit.drawing import Picture
    from gradfit.explore import Explorer
    from gradfit.inference import Interval, Summary


@attrs.frozen(eq=False, kw_only=True)
class Result(Fit):
    """A finished `Fit`, with all that can be asked of it."""

    def predict(self, x: Any, **options: Any) -> NDArray[Any]:
        """A value, an expected count or a class label for each row. See `Model.predict`."""
        return self.model.predict(x, **options)

    def predict_proba(self, x: Any, **options: Any) -> Array:
        """Each row's probability of each class, in the order of `classes`."""
        return self.model.predict_proba(x, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `gradfit.load`."""
        self.model.save(path)

    def summary(self, level: float = 0.95, errors: str = "auto") -> "Summary":
        """Each coefficient's standard error, interval and p-value, and the fit's scores.

        It reads the training rows again, so they must be as they were.

        Args:
            level: The intervals' confidence level.
            errors: `model` trusts the cost's likelihood, and `sandwich` does not. `auto` takes
                the first where the cost and weights allow it.
        """
        from gradfit.inference import summarise

        return summarise(self, level, errors)

    def interval(
        self,
        x: Any,
        kind: str = "confidence",
        *,
        level: float = 0.95,
        errors: str = "auto",
        sample_weight: Any = None,
        **options: Any,
    ) -> "Interval":
        """Each new row's prediction, with the two ends of an interval.

        Args:
            kind: `confidence` for the expected target, or `prediction` for a new target itself.
            sample_weight: The new rows' precisions, for prediction intervals of a weighted fit.
            **options: `offset` or `exposure`, as for `predict`.
        """
        from gradfit.inference import intervals_for

        inputs, offset = self.model.encoding.encode_rows(x, **options)
        return intervals_for(self, inputs.toarray(), offset, kind, level, errors, sample_weight)

    def score(self, x: Any, y: Any = None, **data_options: Any) -> dict[str, float]:
        """R², RMSE and mean absolute error, or accuracy, log loss and AUC, on other rows.

        The target, weights and offset default to the columns that the fit took them from.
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

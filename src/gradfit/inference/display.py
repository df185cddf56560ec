"""Scores, for people to read."""

from collections.abc import Mapping

from gradfit.display import number

SCORE_LABELS = {
    "r_squared": "R²",
    "adjusted_r_squared": "adjusted R²",
    "residual_sd": "residual SD",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "mean_loss": "mean loss",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
    "deviance": "deviance",
    "mean_deviance": "mean deviance",
    "null_deviance": "null deviance",
    "deviance_explained": "deviance explained",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
}


def score_rows(scores: Mapping[str, float]) -> list[tuple[str, str]]:
    """Each score's label and value."""
    return [(SCORE_LABELS[key], number(value)) for key, value in scores.items()]

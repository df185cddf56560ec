"""Tables of results, as plain text and as HTML for notebooks."""

import html
import unicodedata
from collections.abc import Mapping, Sequence

Table = tuple[list[str], list[list[str]]]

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
    "null_deviance": "null deviance",
    "deviance_explained": "deviance explained",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
}


def score_rows(scores: Mapping[str, float]) -> list[tuple[str, str]]:
    """Each score's label and value, for people to read."""
    return [(SCORE_LABELS[key], number(value)) for key, value in scores.items()]


def number(value: float | None, digits: int = 6) -> str:
    return "" if value is None else f"{value + 0.0:.{digits}g}"


def as_text(heading: str, table: Table, scores: Mapping[str, float], notes: Sequence[str]) -> str:
    parts = [[visible(heading)], aligned([table[0], *table[1]]), aligned(score_rows(scores))]
    parts.append([visible(note) for note in notes])
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def as_html(heading: str, table: Table, scores: Mapping[str, float], notes: Sequence[str]) -> str:
    def tagged(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(visible(text))}</{tag}>" for text in texts)

    def body(rows: Sequence[Sequence[str]]) -> str:
        return "".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in rows)

    # The classes keep notebooks from reading a "$" in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{tagged("p", [heading])}'
        f"<table><thead><tr>{tagged('th', table[0])}</tr></thead>"
        f"<tbody>{body(table[1])}</tbody></table>"
        f"<table><tbody>{body(score_rows(scores))}</tbody></table>{tagged('p', notes)}</div>"
    )


def visible(text: str) -> str:
    """Control characters in a name could move the cursor or reorder the line."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    from rich.cells import cell_len

    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        rest = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        return "  ".join([row[0] + gaps[0], *rest]).rstrip()

    return [line(row) for row in cells]

"""Refusing absorbed levels with so few rows that they bias the slopes."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.matrix import Array, Positions
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Rows
from gradfit.terms.dataset import Dataset
from gradfit.terms.fixed_effects import categories_in
from gradfit.terms.model_matrix import TermsStage, spans_of
from gradfit.terms.options import spelt

# With fewer rows a level, simulated logistic slopes come out more than a tenth too large.
MIN_ROWS_A_LEVEL = 12
# A slope that rests on fewer levels is too noisy for that bias to matter.
MANY_LEVELS = 30
TERMS_A_PASS = 16


def require_enough_rows(dataset: Dataset, rows: Rows, cost: Cost, from_file: bool) -> None:
    """Refuse small absorbed levels, which bias most costs' slopes (incidental parameters)."""
    if cost.traits.quadratic or _is_unbiased(cost, rows.sample(255)):
        return
    for which, each in _rows_a_level(dataset, rows):
        if each < MIN_ROWS_A_LEVEL:
            raise InputError(
                f"{which} have {int(each * 10) / 10:g} rows each on average. Under "
                f"{cost.plugin.name}, fewer than {MIN_ROWS_A_LEVEL} bias the slopes: at two rows a "
                "level, a logistic slope doubles. Use the squared_error or poisson cost, which "
                "have no such bias, or absorb a coarser column. To fit it all the same, give "
                f"{spelt(from_file, 'few_rows', 'allow')}."
            )


def _rows_a_level(dataset: Dataset, rows: Rows) -> Iterator[tuple[str, float]]:
    """The mean size of all the levels, and then of those on which each term's slope rests.

    A level counts for a term in proportion to the term's variance within it.
    """
    absorbed = dataset.encoding.absorbed
    spans = spans_of(dataset.encoding.inputs)[-len(absorbed) :]
    sizes = rows.sweep(functools.partial(_level_sizes, dataset.counted, spans))
    widest = max(absorbed, key=lambda column: column.width)
    each = sizes[0].sum() / (1 + sum(column.width for column in absorbed))
    yield f"The absorbed levels, such as those of {widest.name!r},", each
    for column, span, size in zip(absorbed, spans, sizes, strict=True):
        if np.count_nonzero(size < MIN_ROWS_A_LEVEL) < MANY_LEVELS:
            continue
        stage, terms = _terms(dataset, rows)
        for start in range(0, len(terms), TERMS_A_PASS):
            names, places = zip(*terms[start:][:TERMS_A_PASS], strict=True)
            sums = functools.partial(_level_sums, dataset.counted, span, stage, places)
            means = rows.sweep(functools.partial(sums, None)) / size.clip(1)
            variances = rows.sweep(functools.partial(sums, means)) / size.clip(1)
            for name, own in zip(names, variances * (variances > 1e-20 * means**2), strict=True):
                # One outlier can put nearly all of the variance in a single level.
                spread_out = own.sum() ** 2 > MANY_LEVELS / 3 * (own @ own)
                if spread_out and np.count_nonzero(own) >= MANY_LEVELS:
                    which = f"The levels of {column.name!r} within which {name!r} varies"
                    yield which, round(own @ size / own.sum(), 6)


def _terms(dataset: Dataset, rows: Rows) -> tuple[TermsStage | None, list[tuple[str, Positions]]]:
    """The stage for a formula's terms, if any, and each reported term's name and columns."""
    encoding, stage, places = dataset.encoding, None, dict[str, list[int]]()
    if encoding.makes_terms:
        stage = TermsStage.learn(encoding, True, rows, [], Plugin.call)
    for at, feature in enumerate((stage or encoding).features):
        if feature.absorbed:
            break
        places.setdefault(feature.term or feature.category or feature.name, []).append(at)
    return stage, [(name, np.array(at)) for name, at in places.items()]


def _repeats(counted: bool, block: Block) -> Array:
    repeats = block.weight if counted else block.side.get("trials")
    return np.ones(len(block.y)) if repeats is None else repeats


def _level_sizes(counted: bool, spans: Sequence[Positions], block: Block) -> tuple[Array, ...]:
    return tuple(part.totals(_repeats(counted, block)) for part in categories_in(block, spans))


def _level_sums(
    counted: bool,
    span: Positions,
    stage: TermsStage | None,
    terms: Sequence[Positions],
    means: Array | None,
    block: Block,
) -> Array:
    """By term and level: the total or, given the means, the sum of squares about them.

    A term of several columns is represented by one linear combination of them.
    """
    [levels], matrix = categories_in(block, [span]), stage(block.matrix) if stage else block.matrix
    values = np.array([matrix.columns(at).matvec(np.arange(1.0, len(at) + 1)) for at in terms])
    values = values if means is None else (values - means[:, levels.codes]) ** 2
    return levels.totals((values * _repeats(counted, block)).T).T


def _is_unbiased(cost: Cost, block: Block) -> bool:
    """Whether it is least squares or Poisson: its slope is a multiple of z − y or exp(z) − y."""
    if cost.parameters or "retune_cost" in cost.plugin:  # a scale or a shape would be biased
        return False
    near, far = np.array([-3.0, -0.5, 2.5, 20.0]), np.array([-1e9, -0.5, 2.5, 1e9])

    def is_multiple(places: Array, means: Array) -> bool:
        slopes = [cost(np.full(len(block.y), z), block.y, block.side)[1] for z in places]
        ratios = np.array(slopes) / (means[:, None] - block.y)
        steady = np.ptp(ratios, axis=0) < 1e-9 * np.abs(ratios[0])
        return bool((steady | np.isin(block.y, means)).all())

    with np.errstate(all="ignore"):
        return is_multiple(far, far) or is_multiple(near, np.exp(near))

"""The data of each race. Every generator takes a `Draw` first."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import expit


class Skipped(Exception):
    """Something that a race or a peer needs is not on this machine."""


class Draw(NamedTuple):
    """Which random data to make. `tiny` data warm a library up, and test the harness."""

    seed: int = 0
    tiny: bool = False

    def size(self, full: int, tiny: int) -> int:
        return min(full, tiny) if self.tiny else full


class Data(NamedTuple):
    """`strengths` are those of a penalty, if there is one, relative to the mean loss."""

    x: np.ndarray | scipy.sparse.csr_array | pd.DataFrame
    y: np.ndarray
    strengths: np.ndarray = np.zeros(0)


def _target(rng: np.random.Generator, family: str, z: np.ndarray) -> np.ndarray:
    z, rows = z / z.std(), len(z)
    mean = np.exp(0.5 + 0.5 * z)
    target: dict[str, Callable[[], np.ndarray]] = {
        "squared_error": lambda: 1 + z + rng.standard_normal(rows),
        "logistic": lambda: rng.random(rows) < expit(0.3 + 1.5 * z),
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(2, mean / 2),
        "heavy_tails": lambda: 1 + z + rng.standard_t(3, rows),
        "negative_binomial": lambda: rng.poisson(rng.gamma(2, mean / 2)),
        # A Poisson number of exponential claims, which is a Tweedie of power 1.5.
        "tweedie": lambda: rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
    }
    return target[family]().astype(float)


def _lasso_strengths(x: np.ndarray, y: np.ndarray, count: int, one: float, last: float):
    """As shares of the least that zeroes θ: `one` alone, or a path from 1 down to `last`."""
    shares = np.geomspace(1, last, count) if count > 1 else np.full(count, one)
    return np.abs((y - y.mean()) @ x).max() / len(y) * shares


def tall(draw: Draw, family: str, rows: int, columns: int, raw: bool, strengths: int = 0) -> Data:
    """Raw columns correlate 0.9 with their neighbour; scales are 0.1 to 100, offsets to ±50."""
    rng = np.random.default_rng(draw.seed)
    rows, columns = draw.size(rows, 1000), draw.size(columns, 10)
    x = rng.standard_normal((columns, rows))
    for j in range(1, columns if raw else 0):
        x[j] = 0.9 * x[j - 1] + np.sqrt(1 - 0.81) * x[j]
    effects = rng.standard_normal(columns)
    if strengths:
        chance = rng.random(columns)
        effects[chance > max(0.1, chance.min())] = 0
    z = effects @ x
    if raw:
        x *= rng.permutation(np.geomspace(0.1, 100, columns))[:, None]
        x += rng.uniform(-50, 50, (columns, 1))
    y = _target(rng, family, z)
    return Data(np.ascontiguousarray(x.T), y, _lasso_strengths(x.T, y, strengths, 0.01, 1e-3))


def classes(draw: Draw, rows: int, columns: int, count: int) -> Data:
    rng = np.random.default_rng(draw.seed)
    x = rng.standard_normal((draw.size(rows, 1000), columns := draw.size(columns, 10)))
    z = x @ rng.standard_normal((columns, count)) / np.sqrt(columns)
    return Data(x, (z + rng.gumbel(size=z.shape)).argmax(axis=1))


def wide(draw: Draw, rows: int, columns: int, penalty: str, strengths: int = 1) -> Data:
    """More columns than rows, of which 20 matter."""
    rng = np.random.default_rng(draw.seed)
    x = rng.standard_normal((draw.size(rows, 40), draw.size(columns, 120)))
    y = _target(rng, "squared_error", x[:, :20] @ rng.standard_normal(20))
    if penalty == "ridge":
        return Data(x, y, np.ones(1))
    return Data(x, y, _lasso_strengths(x, y, strengths, 0.05, 0.01))


def spectra(draw: Draw, rows: int, columns: int) -> Data:
    """More columns than rows, nearly all of whose spread comes from 100 factors."""
    rng = np.random.default_rng(draw.seed)
    rows, columns = draw.size(rows, 40), draw.size(columns, 120)
    factors = rng.standard_normal((rows, 100)) / np.arange(1, 101)
    x = 2 + factors @ rng.standard_normal((100, columns)) + rng.normal(0, 0.03, (rows, columns))
    y = _target(rng, "squared_error", factors[:, :10].sum(axis=1))
    return Data(x, y, np.full(1, 0.01))


def to_validate(draw: Draw, rows: int, columns: int, penalty: str, strengths: int) -> Data:
    """Standardised, since `cross_validate` scales its penalties and scikit-learn does not."""
    x, y, lassos = tall(draw, "squared_error", rows, columns, False, strengths)
    ridges = np.geomspace(10, 1e-4, strengths)
    return Data((x - x.mean(axis=0)) / x.std(axis=0), y, lassos if penalty == "lasso" else ridges)


def to_write(draw: Draw, rows: int, columns: int) -> Data:
    """Six decimals, so that a CSV holds them exactly, in about 9.5 bytes each."""
    x, y, _ = tall(draw, "squared_error", rows, columns, False)
    return Data(x.round(6), y.round(6))


def quadratic(draw: Draw) -> Data:
    rng = np.random.default_rng(draw.seed)
    x = np.sort(rng.random(100))
    return Data(np.c_[x, x * x], 2 + 3 * x + 4 * x * x + rng.random(100))


def table(draw: Draw, family: str, rows: int, numbers: int, levels: tuple[int, ...]) -> Data:
    """Numbers x0, x1, … and categories c0, c1, …, on which x0 depends. Levels differ in size."""
    rng = np.random.default_rng(draw.seed)
    rows = draw.size(rows, 3000)
    columns = {f"x{j}": rng.standard_normal(rows) for j in range(numbers)}
    z = sum(rng.standard_normal() / np.sqrt(numbers) * column for column in columns.values())
    for j, most in enumerate(levels):
        count = draw.size(most, max(40 // (j + 1), 2))
        shares, effects = rng.uniform(1, 3, count), 0.5 * rng.standard_normal(count)
        codes = rng.choice(count, rows, p=shares / shares.sum())
        columns[f"c{j}"] = pd.Categorical.from_codes(codes, [f"v{k:05}" for k in range(count)])
        columns["x0"] += 0.5 * effects[codes]
        z += effects[codes]
    return Data(pd.DataFrame(columns), _target(rng, family, z))


def words(draw: Draw, rows: int, columns: int, filled: int) -> Data:
    """Sparse rows of `filled` entries. As with words, a few columns are common and most rare."""
    rng = np.random.default_rng(draw.seed)
    rows, columns = draw.size(rows, 300), draw.size(columns, 8000)
    row = np.repeat(np.arange(rows, dtype=np.int32), filled)
    column = (columns * rng.random(len(row)) ** 3).astype(np.int32)
    values = rng.random(len(row)) / np.sqrt(filled / 3)
    x = scipy.sparse.csr_array((values, (row, column)), shape=(rows, columns))
    return Data(x, _target(rng, "logistic", x @ rng.standard_normal(columns)), np.array([1 / rows]))


def messages(draw: Draw) -> Data:
    """TF-IDF of the SMS Spam Collection, with scikit-learn's default ridge. No seed changes it."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    file = Path(os.environ.get("GRADFIT_REFERENCE_DATA", ""), "models", "sms.tsv")
    if not file.exists():
        raise Skipped("GRADFIT_REFERENCE_DATA has no models/sms.tsv")
    lines = file.read_text(encoding="utf-8").rstrip("\n").split("\n")
    lines = lines[: draw.size(len(lines), 300)]
    labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    x = scipy.sparse.csr_array(TfidfVectorizer().fit_transform(texts))
    return Data(x, (np.array(labels) == "spam").astype(float), np.array([1 / len(labels)]))

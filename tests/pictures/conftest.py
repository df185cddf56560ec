import warnings

import numpy as np
import pytest

import gradfit


@pytest.fixture
def fit(tmp_path):
    """`gradfit.fit` into a fresh folder, giving the result whatever its status."""

    def fit(x, y, *plugins, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", gradfit.ConvergenceWarning)
            try:
                return gradfit.fit(x, y, plugins=plugins, **{"output": tmp_path, **options})
            except gradfit.FitError as error:
                return error.result

    return fit


@pytest.fixture
def line():
    random = np.random.default_rng(0)
    x = random.uniform(0, 3, 40)
    return x, 1 + 2 * x + random.normal(0, 0.4, 40)


@pytest.fixture
def plane():
    random = np.random.default_rng(1)
    x = random.normal(size=(80, 2))
    return x, 0.5 + x @ [2, -1] + random.normal(size=80)

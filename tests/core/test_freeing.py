"""A loop of fits must not pile up their data while it waits for the garbage collector."""

import gc
import weakref

import pytest

import gradfit
import gradfit_plugins as gp
from oracles import sample


def fit(*plugins):
    return lambda x, y: gradfit.fit(x, y, plugins=plugins)


WORK = {
    "plain": lambda x, y: gradfit.fit(x, y).summary(),
    "ridge": fit(gp.Ridge(0.1)),
    "lasso": fit(gp.Lasso(0.01)),
    "powers": fit(gp.Polynomial()),
    "descent": fit(gp.GradientDescent(0.5)),
    "path": lambda x, y: gradfit.fit_path(x, y, penalties=[gp.Lasso(0.1), gp.Lasso(0.01)]),
    "folds": lambda x, y: gradfit.cross_validate(x, y, ridge=[1, 0.1]),
}


@pytest.mark.parametrize("kind", ["number", "binary"])
@pytest.mark.parametrize("work", WORK)
def test_the_data_are_freed_with_the_result(work, kind):
    x, y = sample(kind, rows=12_000)
    alive = weakref.ref(x)
    gc.disable()
    try:
        WORK[work](x, y)
        del x
        assert alive() is None
    finally:
        gc.enable()

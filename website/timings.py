"""The figures in the pictures guide: `xvfb-run python -m website.timings`. Times are CPU times."""

import statistics
import tempfile
import time
import warnings

import numpy as np

import gradfit
from gradfit import registry
from gradfit.drawing import NO_WINDOW
from gradfit_plugins import GradientDescent, IterationCap, LiveWindow

ROWS, STEPS, REPEATS = 1_000_000, 500_000, 3


def seconds(x: gradfit.Array, y: gradfit.Array, *plugins: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        result = gradfit.fit(x, y, plugins=plugins, output=folder)
        assert NO_WINDOW not in result.notes
        return time.process_time() - began


def added(x: gradfit.Array, y: gradfit.Array, plugin: object, *others: object) -> str:
    pairs = [(seconds(x, y, *others), seconds(x, y, *others, plugin)) for _ in range(REPEATS)]
    without, within = map(statistics.median, zip(*pairs, strict=True))
    return f"{registry.name_of(plugin):20} adds {within - without:.2f} s to {without:.2f} s"


if __name__ == "__main__":
    warnings.simplefilter("ignore", gradfit.ConvergenceWarning)
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, 2))
    y = x.sum(axis=1) + random.normal(size=ROWS)
    for inputs, target, names in [
        (x[:, 0], y, "fit_plot cost_contour_plot cost_surface_plot descent_animation"),
        (x, y, "cost_history_plot fitted_surface_plot residual_plot coefficient_plot"),
        (x, y > 0, "boundary_plot roc_plot calibration_plot"),
    ]:
        for name in names.split():
            print(added(inputs, target, registry.create(name)))
    for steps in (1, STEPS):
        print(added(x[:100, 0], y[:100], LiveWindow(), GradientDescent(1e-6), IterationCap(steps)))

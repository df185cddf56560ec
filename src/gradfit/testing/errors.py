"""The check of a kind of standard error."""

import numpy as np

from gradfit.testing import harness
from gradfit.testing.harness import close, require

CLUSTERS = 40


def check_errors(plugin: object) -> None:
    """On i.i.d. noise it must roughly agree with `model` errors, whatever the units."""
    with harness.checking(plugin, "standard error"):
        (x, y), cluster = harness.sample(), np.arange(harness.ROWS) % CLUSTERS
        result = harness.run(x, y, cluster=cluster)
        own, usual = (result.summary(errors=kind) for kind in (plugin, "model"))
        require(own.errors, f"it gives no errors for an easy fit ({' '.join(own.notes)})")
        ratio = np.asarray(own.standard_errors) / np.asarray(usual.standard_errors)
        require(
            ((ratio > 0.5) & (ratio < 2)).all(),
            "its errors are far from the usual ones, on rows that meet every assumption",
        )
        moved = harness.run(x * 1e3 + 7, y * 1e6, cluster=cluster).summary(errors=plugin)
        require(
            close(
                np.asarray(moved.standard_errors)[1:] / 1e3,
                np.asarray(own.standard_errors)[1:],
                1e-6,
            ),
            "its errors must change with the units only as the coefficients do",
        )

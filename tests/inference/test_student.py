import numpy as np
import pytest
from scipy import stats

from gradfit.numerics.student import critical_value, two_sided_tail


@pytest.mark.parametrize("freedom", [1, 1.5, 2, 3, 10, 46, 544, 1e5, 1e9, None])
def test_against_scipy(freedom):
    known = stats.norm() if freedom is None else stats.t(freedom)
    t = np.array([0, -2, np.nan, *np.geomspace(1e-4, 1e12, 300)])
    wanted = pytest.approx(2 * known.sf(np.abs(t)), rel=1e-12, abs=1e-290, nan_ok=True)
    assert two_sided_tail(t, freedom) == wanted
    for level in (0.01, 0.5, 0.95, 0.999999):
        # Checked through the tail, since older scipy's own inverse has only ten digits.
        assert 2 * known.sf(critical_value(level, freedom)) == pytest.approx(1 - level, 1e-12, 0)

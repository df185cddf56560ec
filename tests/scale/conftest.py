import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def awkward():
    """Rows sorted by their target, with gaps, and with a level that first appears in the last."""
    rng, rows = np.random.default_rng(4), 6000
    data = pd.DataFrame(
        {
            "year": rng.integers(1990, 2020, rows),
            "dose": rng.gamma(2, size=rows).round(6),
            "site": rng.choice(["north", "south", "west"], rows),
            "smokes": rng.choice(["no", "yes"], rows),
            "w": rng.integers(0, 4, rows),
        }
    )
    z = (data.year - 2005) / 20 + data.dose / 3 - (data.site == "west")
    data["y"] = rng.poisson(np.exp(z / 2))
    data.loc[rng.random(rows) < 0.05, "dose"] = np.nan
    data.loc[rng.random(rows) < 0.05, "site"] = None
    data = data.sort_values("y", ignore_index=True)
    data.loc[rows - 1, ["dose", "site", "w"]] = [1.0, "east", 1]
    return data

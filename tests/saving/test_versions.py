"""The files in version-1/, and what they predict, were written by the first release."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradfit

FOLDER = Path(__file__).with_name("version-1")
CASES = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_version_1_model_predicts_the_same_numbers_also_after_saving_again(name, tmp_path):
    case, model = CASES[name], gradfit.load(FOLDER / f"{name}.json")
    model.save(tmp_path / "again.json")
    again = gradfit.load(tmp_path / "again.json")
    first, second = (
        (m.predict_proba if m.classes else m.predict)(case["rows"]) for m in (model, again)
    )
    assert model.names == again.names == case["names"]
    assert_allclose(first, case["expected"], rtol=1e-12)
    assert_array_equal(first, second)


def test_levels_that_were_widened_from_float32_are_still_found():
    model = gradfit.load(FOLDER / "single_precision_levels.json")
    doses = pd.DataFrame({"dose": pd.Categorical(np.float32([0.1, 0.2, 0.3]))})
    assert_allclose(model.predict(doses), [0.5, 2.5, 4.5])


def test_a_float16_level_keeps_its_short_spelling():
    doses = {"dose": np.float16([0.1, 0.2, 0.1, 0.2])}
    assert gradfit.fit(doses, [1, 2, 2, 4], categorical=["dose"]).names[1] == "dose=0.2"

"""The specs in version-1/ were written by `--save-spec` in the first release."""

from pathlib import Path

import pandas as pd
import pytest

from gradfit.specs import load_spec, run_spec

FOLDER = Path(__file__).parent / "version-1"


def test_a_version_1_spec_keeps_its_options_and_its_result():
    spec = load_spec(FOLDER / "options.yaml")
    assert (spec.version, spec.data.fit_options["sample_weight"]) == (1, "w")
    assert (spec.data.read_options.missing_values, spec.data.missing) == (("-9",), "impute")
    outcome = run_spec(spec)
    assert outcome.passed
    assert len(outcome.checks) == 5


def test_a_version_1_spec_fails_with_the_reason_if_it_pins_a_power_that_is_not_made():
    (run,) = run_spec(load_spec(FOLDER / "powers.yaml")).runs
    lost = "new^2" not in run.result.names
    assert run.passed != lost
    assert any("no longer made for 'new'." in note for note in run.notes) == lost


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("version", "theta"), [(1, [6, -4, -3]), (2, [2, 1, 4])])
def test_a_version_1_spec_keeps_its_sorted_levels(tmp_path, ordered, version, theta):
    doses = ["low", "mid", "high"]
    frame = pd.DataFrame({"dose": pd.Categorical(doses * 2, doses, ordered)})
    frame.assign(y=[1, 2, 4, 3, 4, 8]).to_parquet(tmp_path / "doses.parquet")
    ranges = [[value - 1e-9, value + 1e-9] for value in theta]
    text = f"version: {version}\ndata: {{file: doses.parquet, target: y}}\n"
    text += f"expect: {{theta: {ranges}}}"
    (tmp_path / "doses.yaml").write_text(text)
    assert run_spec(load_spec(tmp_path / "doses.yaml"), tmp_path).passed

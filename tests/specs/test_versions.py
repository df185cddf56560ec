"""The specs in version-1/ were written by `--save-spec` in the first release."""

from pathlib import Path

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

"""After `Standardize`, every table of θ says what it is measured in."""

import gradfit
from gradfit.cli import app
from gradfit_plugins import GradientDescent, Standardize, Steps, WorkedSteps

FLATS = {"area": [30, 55, 70, 90, 120], "age": [5, 40, 12, 3, 25], "rent": [4, 6, 9, 12, 13]}
UNIT = "θ is per standard deviation of"


def test_a_summary_and_the_notes_name_the_unit():
    result = gradfit.fit(FLATS, "rent", plugins=[Standardize()])
    assert f"{UNIT} each column." in result.notes
    assert UNIT in str(result.summary())
    partly = gradfit.fit(FLATS, "rent", plugins=[Standardize(columns=["area"])])
    assert f"{UNIT} each column that was rescaled." in partly.notes
    assert UNIT not in str(gradfit.fit(FLATS, "rent").summary())


def test_worked_steps_name_the_unit(capsys):
    plugins = [Standardize(), GradientDescent(0.1), Steps(1), WorkedSteps()]
    gradfit.fit(FLATS, "rent", plugins=plugins)
    assert UNIT in capsys.readouterr().out


def test_a_sweep_names_the_unit_of_only_its_standardised_runs(tmp_path, capsys):
    app(["run", "scaling", "--output", str(tmp_path)], standalone_mode=False)
    lines = [line for line in capsys.readouterr().out.splitlines() if UNIT in line]
    assert [line.split(",")[0] for line in lines] == ["scaled", "scaled"]

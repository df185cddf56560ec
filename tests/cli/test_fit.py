import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from gradfit.cli import terminal
from gradfit.specs import load_spec, pinning
from gradfit.tables import read_table

DESIGN_KEYS = (
    "status message iterations cost rows_used rows_dropped names theta standard_errors notes"
)


def write(name, header, *columns):
    np.savetxt(name, np.column_stack(columns), delimiter=",", header=header, comments="")


def test_json_holds_the_fit(gradfit):
    done = gradfit("fit line.csv --json")
    assert (done.status, done.err) == (0, "")
    assert set(DESIGN_KEYS.split()) <= done.json.keys()
    assert done.json["names"] == ["intercept", "x"]
    assert done.json["theta"] == approx([1.15, 1.9])
    assert done.json["standard_errors"] == approx([(0.225 * 0.7) ** 0.5, (0.225 / 5) ** 0.5])


def test_the_table_shows_coefficients_and_what_was_dropped(gradfit):
    with open("line.csv", "a") as file:
        file.write("4,\n")
    rows = [line.split() for line in gradfit("fit line.csv").out.splitlines()]
    assert ["x", "1.9", "0.212132"] in [row[:3] for row in rows]
    assert ["rows", "dropped", "1"] in rows
    assert gradfit("fit line.csv --missing refuse").status == 2


@pytest.mark.parametrize(
    ("name", "theta"),
    [("ex1data1", [-3.895781, 1.193034]), ("ex1data2", [89597.91, 139.2107, -8738.019])],
)
def test_the_course_files_need_no_options(gradfit, reference_data, name, theta):
    done = gradfit("fit --json", reference_data / "ng" / f"{name}.txt")
    assert done.json["theta"] == approx(theta, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "theta"),
    [
        ("--no-intercept", [33.5 / 14]),
        ("--degree 2", [1.15, 1.9, 0]),
        ("--ridge 1", [4 - 1.5 * 0.95, 0.95]),
        ("--lasso 100", [4, 0]),
        ("--target X --features y", [1.5 - 4 * 9.5 / 18.5, 9.5 / 18.5]),
        ("--categorical x", [1, 2.5, 3.5, 6]),
        ("--quantile 0.99", [1.75, 1.75]),
        ("--offset x", [2.5]),
        ("--counts x", [5.5 + 1 / 12]),
        ("--missing-values 7,-1", [1.25, 1.75]),
        ("--no-header --skip-rows 2", [1.5, 1.75]),
    ],
)
def test_options_reach_the_fit(gradfit, options, theta):
    assert gradfit(f"fit line.csv --json {options}").json["theta"] == approx(theta, abs=1e-6)


def test_an_exposure_gives_a_rate(gradfit):
    write("claims.csv", "years,claims", [1, 2, 5], [1, 7, 8])
    done = gradfit("fit claims.csv --cost poisson --exposure years --json")
    assert done.json["theta"] == approx([np.log(2)])


def test_sandwich_errors(gradfit):
    done = gradfit("fit line.csv --errors sandwich --json").json
    assert done["errors"] == "sandwich"
    assert done["standard_errors"][1] < 0.2


def test_levels_that_differ_in_case_need_a_choice(gradfit):
    Path("case.csv").write_text("town,y\nParis,1\nparis,2\nRome,4\nRome,5\nParis,0\nparis,2\n")
    assert "--level-case" in gradfit("fit case.csv").err
    assert gradfit("fit case.csv --level-case merge --json").json["theta"] == approx([1.25, 3.25])


def test_several_files_are_one_table(gradfit):
    Path("more.csv").write_text("x,y\n1.5,9\n")
    assert gradfit("fit line.csv more.csv --json").json["theta"] == approx([2.15, 1.9])


def test_cross_validation_chooses_and_the_saved_spec_repeats_the_choice(gradfit):
    x = np.linspace(-1, 1, 40)
    write("curve.csv", "x,y", x, 3 * x**2 + np.random.default_rng(0).normal(0, 0.1, 40))
    done = gradfit("fit curve.csv --degree 1,2 --ridge auto --json --save-spec s.yaml").json
    assert done["names"] == ["intercept", "x", "x^2"]
    assert done["validation"]["folds"] == 5
    assert done["held_out"]["rmse"] == approx(0.1, rel=0.3)
    assert gradfit("run s.yaml --json").json[0]["theta"] == approx(done["theta"])
    assert "Holding out 25%" in gradfit("fit curve.csv --holdout 0.25").out


@pytest.mark.parametrize(
    ("plugin", "status"),
    [
        ("gradient_descent: {learning_rate: 1e300}", "diverged"),
        ("iteration_cap: {iterations: 0}", "capped"),
    ],
)
def test_a_failed_fit_exits_1_with_valid_json(gradfit, plugin, status):
    done = gradfit("fit line.csv --json --initial-theta 0,0 --save m.json --plugin", plugin)
    assert (done.status, done.json["status"]) == (1, status)
    assert Path("m.json").exists() == (status == "capped")


@pytest.mark.parametrize("options", ["", "--cv 2", "--degree 1,2 --cv 2"])
def test_separated_classes_exit_1(gradfit, options):
    write("split.csv", "x,y", range(8), np.arange(8) > 3)
    done = gradfit(f"fit split.csv --json {options}")
    assert (done.status, done.json["status"]) == (1, "unbounded")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.csv"], "absent.csv"),
        (["line.csv", "--target", "z"], "no column 'z'"),
        (["line.csv", "--cost", "logistc"], "Did you mean 'logistic'"),
        (["line.csv", "--cost", "adam"], "not a cost"),
        (["line.csv", "--cost", "huber", "--quantile", "0.5"], "no option 'quantile'"),
        (["line.csv", "--degree", "two"], "--degree"),
        (["line.csv", "--ridge", "-1"], "0 or more"),
        (["line.csv", "--ridge", "nan"], "0 or more"),
        (["line.csv", "--missing", "imput"], "Did you mean 'impute'"),
        (["line.csv", "--weights", "x", "--counts", "x"], "not both"),
        (["line.csv", "--plugin", "adam:{decay:1}"], "space after each colon"),
        (["line.csv", "--plugin", "adam: {decay: "], "not valid YAML"),
        (["line.csv", "--plugin", "boundary_plot"], "boundary_plot"),
        (["line.csv", "--level", "95"], "0.95"),
        (["line.csv", "--errors", "sandwhich"], "sandwich"),
        (["line.csv", "--levels", "x"], "dose=low,high"),
        (["line.csv", "--cv", "1"], "2 or more"),
        (["line.csv", "--save", "."], "Cannot write"),
        (["line.csv", "--save", "a", "--report", "./a"], "two outputs"),
        (["line.csv", "--save", "a", "--plugin", "checkpoint: {path: a}"], "two outputs"),
        (["line.csv", "--output", "towns.csv"], "not a folder"),
        (["line.csv", "--no-such-option"], "No such option"),
        (["absent.csv", "--report", "line.csv/page.html"], "Cannot write"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(gradfit, arguments, words):
    done = gradfit("fit --json", *arguments)
    assert (done.status, done.out) == (2, "")
    assert words in done.err


@pytest.mark.parametrize("option", ["--save", "--save-spec", "--report"])
@pytest.mark.parametrize("path", ["line.csv", "new/../line.csv", "soft", "hard"])
def test_the_input_is_never_overwritten(gradfit, option, path):
    before = Path("line.csv").read_bytes()
    os.symlink("line.csv", "soft")
    os.link("line.csv", "hard")
    done = gradfit("fit line.csv", option, path)
    assert (done.status, Path(path.removeprefix("new/../")).read_bytes()) == (2, before)
    assert "overwrite the input" in done.err


def test_a_file_on_standard_input_is_never_overwritten():
    before, command = Path("line.csv").read_bytes(), ["fit", "-", "--save", "line.csv"]
    with open("line.csv") as rows:
        done = subprocess.run([sys.executable, "-m", "gradfit", *command], stdin=rows, check=False)
    assert (done.returncode, Path("line.csv").read_bytes()) == (2, before)


def test_a_saved_spec_pins_slopes_beside_a_huge_intercept(gradfit):
    x = np.arange(20.0)
    for slope, command in [(1, "fit t.csv --save-spec t.yaml"), (1.001, "run t.yaml")]:
        write("t.csv", "x,y", x, 1.7e9 + slope * x + np.sin(x))
        assert gradfit(command).status == (slope > 1)


def test_a_saved_spec_pins_the_result_from_any_folder(gradfit, monkeypatch):
    gradfit("fit towns.csv --degree 2 --features size --save-spec pins/towns.yaml")
    monkeypatch.chdir("pins")
    assert gradfit("run towns.yaml").status == 0
    data = Path("../towns.csv")
    data.write_text(data.read_text().replace(",19", ",19.001"))
    assert gradfit("run towns.yaml").status == 1


@pytest.mark.parametrize("options", ["--degree 3", "--lasso 100", "--cost multinomial --ridge 1"])
def test_a_saved_spec_allows_for_rounding(gradfit, options):
    rows = [f"{x},{2 * x}" for x in (1, 2, 3, 4, 5, 1, 2, 3, 4, 5)]
    Path("exact.csv").write_text("\n".join(["no: #1,1e3 y", *rows]))
    assert gradfit(f"fit exact.csv --save-spec s.yaml {options}").status == 0
    Path("exact.csv").write_text("\n".join(["no: #1,1e3 y", *reversed(rows)]))
    done = gradfit("run s.yaml --json")
    assert done.status == 0
    assert len(done.json[0]["checks"]) == 2 + np.size(done.json[0]["theta"])


def test_names_are_neither_markup_nor_escapes(gradfit):
    Path("odd.csv").write_text("[/red],b\x1b[2Jc,:smile:\n1,2,3\n2,1,5\n3,5,4\n4,1,9\n")
    out = gradfit("fit odd.csv --encoding utf-8").out
    assert "[/red]" in out
    assert ":smile:" in out
    assert "\x1b" not in out + gradfit("fit odd.csv --encoding utf-8 --target nothing").err


def test_pictures_and_the_report_are_written_and_named(gradfit, tmp_path):
    out = gradfit("fit --output pictures --report page.html", tmp_path / "line.csv").out
    assert f"Wrote {Path('pictures/fit.png')}" in out
    assert Path("pictures/fit.png").read_bytes().startswith(b"\x89PNG")
    page = Path("page.html").read_text("utf-8")
    assert "file: line.csv" in page
    assert str(tmp_path) not in page


def test_nothing_is_written_unless_asked_for(gradfit):
    gradfit("fit line.csv")
    assert sorted(os.listdir()) == ["line.csv", "towns.csv"]


def test_a_set_of_files_is_fitted_on_a_cluster(gradfit):
    distributed = pytest.importorskip("distributed")
    Path("more.csv").write_text("x,y\n1.5,9\n")
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        done = gradfit("fit line.csv more.csv --json --scheduler", cluster.scheduler_address)
    assert done.json["theta"] == approx([2.15, 1.9])


def test_a_saved_spec_keeps_the_errors_and_options_that_were_asked_for(gradfit):
    options = "--errors sandwich --level 0.8 --levels town=a --levels town=b --totals keep"
    first = gradfit(
        f"fit towns.csv --target size --features town --json --save-spec s.yaml {options}"
    )
    (again,) = gradfit("run s.yaml --json").json
    assert (again["errors"], again["level"]) == ("sandwich", 0.8)
    assert again["confidence_intervals"] == first.json["confidence_intervals"]
    spec = load_spec("s.yaml")
    assert (spec.version, spec.data.levels, spec.data.totals) == (2, {"town": ["a", "b"]}, "keep")


def test_a_spec_on_another_drive_gets_the_datas_whole_path(gradfit, monkeypatch):
    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", across_drives)
        assert gradfit("fit line.csv --save-spec pins/s.yaml").status == 0
    assert load_spec("pins/s.yaml").data.file == Path("line.csv").resolve().as_posix()
    assert gradfit("run pins/s.yaml").status == 0


def test_a_spec_saved_from_standard_input_asks_for_its_data(gradfit, monkeypatch):
    def read(paths, options):
        assert paths == [Path("-")]
        return read_table("line.csv", options)

    with monkeypatch.context() as patch:
        patch.setattr(terminal, "read_showing_progress", read)
        assert gradfit("fit - --save-spec pins/s.yaml").status == 0
        assert gradfit("run pins/s.yaml --data -").status == 0
    assert "needs your data" in gradfit("run pins/s.yaml").err


def test_a_file_in_an_input_folder_is_never_overwritten(gradfit):
    assert "overwrite the input" in gradfit("fit . --save line.csv").err


def test_a_wide_model_shows_and_pins_its_largest_terms(gradfit, monkeypatch):
    monkeypatch.setattr(pinning, "MOST_PINNED", 3)
    x = np.random.default_rng(0).normal(size=(200, 80))
    y = 5 * x[:, 79] + 3 * x[:, 70] + x.sum(axis=1) / 10
    x[:, 79] *= 1e6  # its coefficient is now the smallest
    write("wide.csv", ",".join([*(f"c{j}" for j in range(80)), "y"]), x, y)
    out = gradfit("fit wide.csv --save-spec s.yaml").out
    shown = [line.split()[0] for line in out.splitlines() if re.match(r"c\d", line)]
    assert (len(shown), shown[-1]) == (59, "c79")
    assert "60 of the 81 terms" in out
    assert list(load_spec("s.yaml").expect.theta) == ["intercept", "c70", "c79"]

from pathlib import Path

import pytest


def spec(path, text="", data="{file: ../line.csv}"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"version: 1\ndata: {data}\n{text}")


def test_a_built_in_spec_runs_by_name_and_says_where_its_pictures_went(gradfit):
    done = gradfit("run plane-fit")
    picture = Path("gradfit-output/plane-fit/fitted-surface.png")
    assert done.status == 0
    assert f"Wrote {picture}" in done.out
    assert picture.is_file()


def test_a_failure_prints_expected_beside_actual(gradfit):
    spec("s/wrong.yaml", "expect: {theta: {x: [3, 4]}}")
    done = gradfit("run s/wrong.yaml")
    assert done.status == 1
    (line,) = (line.split() for line in done.out.splitlines() if "FAILED" in line)
    assert line[:4] == ["theta[x]", "3", "to", "4"]
    assert float(line[4]) == pytest.approx(1.9)


def test_a_folder_gives_one_json_list(gradfit):
    spec("s/a.yaml", "expect: {rows_used: 4}")
    spec("s/b.yml", "plugins: [gradient_descent: {learning_rate: 1e300}]")
    spec("s/c.yaml", data="{supply: Ask the lab.}")
    done = gradfit("run s --json")
    assert done.status == 1
    assert [(run["spec"], run["status"], run["passed"]) for run in done.json] == [
        ("a", "converged", True),
        ("b", "diverged", False),
        ("c", "skipped", None),
    ]


def test_a_sweep_gives_an_object_for_each_run_and_a_report(gradfit):
    spec("s/sweep.yaml", "title: <b>Both</b>\nsweep: {fit_intercept: [true, false]}")
    runs = gradfit("run s --json --output out --report page.html").json
    assert [(run["settings"], len(run["theta"])) for run in runs] == [
        ({"fit_intercept": True}, 2),
        ({"fit_intercept": False}, 1),
    ]
    assert Path(runs[0]["sweep_picture"]) == Path("out/sweep/sweep.png")
    assert "&lt;b&gt;Both" in Path("page.html").read_text("utf-8")


def test_data_to_supply_is_skipped_in_a_folder_and_asked_for_by_name(gradfit):
    spec("s/mine.yaml", "expect: {rows_used: 4}", data="{supply: Ask the lab.}")
    in_folder, by_name = gradfit("run s"), gradfit("run s/mine.yaml")
    assert (in_folder.status, by_name.status) == (0, 2)
    assert "Ask the lab. Then run the spec with --data FILE." in in_folder.out
    assert "--data FILE" in by_name.err
    assert gradfit("run s/mine.yaml --data line.csv --json").json[0]["passed"]


def test_a_refused_spec_does_not_keep_others_from_running(gradfit):
    spec("s/a.yaml", "plugns: []")
    spec("s/b.yaml", data="{file: absent.csv}")
    spec("s/c.yaml")
    done = gradfit("run s")
    assert done.status == 2
    assert "a.yaml, line 3" in done.err
    assert "absent.csv" in done.err
    assert "2 refused, 1 passed" in done.out


def test_specs_of_one_name_get_a_folder_each(gradfit):
    for folder in "ab":
        spec(f"{folder}/same.yaml", "plugins: [cost_history_plot]")
    files = [Path(run["files"][0]).parent.name for run in gradfit("run a b --json").json]
    assert files == ["same", "same-2"]


@pytest.mark.parametrize("path", ["s/a.yaml", "line.csv"])
def test_the_report_never_overwrites_an_input(gradfit, path):
    spec("s/a.yaml")
    before = Path(path).read_bytes()
    assert gradfit("run s --report", path).status == 2
    assert Path(path).read_bytes() == before


def test_the_report_never_overwrites_the_data_of_a_refused_spec(gradfit):
    spec("s/good.yaml")
    spec("s/bad.yaml", "misspelt: 1", data="{file: own.csv}")
    Path("s/own.csv").write_text("x,y")
    assert gradfit("run s --report s/own.csv").status == 2
    assert Path("s/own.csv").read_text() == "x,y"


def test_a_sweep_shows_the_notes_on_one_runs_errors(gradfit):
    spec("s/a.yaml", "plugins: [ridge: {strength: 1}]\nsweep: {ridge.strength: [0, 1]}")
    assert "1: No standard errors" in gradfit("run s").out


def test_an_empty_folder_does_not_pass(gradfit):
    Path("empty").mkdir()
    assert gradfit("run empty").status == 2


def test_an_edited_sweep_does_not_resume_another_runs_checkpoint(gradfit):
    top = "version: 2\ndata: {file: line.csv}\nplugins: [gradient_descent, checkpoint]\n"
    for starts, status in (("[0, 0], [1, 1]", 0), ("[0, 0], [1, 1]", 0), ("[1, 1], [0, 0]", 2)):
        Path("s.yaml").write_text(f"{top}sweep: {{initial_theta: [{starts}]}}")
        finished = gradfit("run s.yaml")
        assert finished.status == status
    assert "other settings of the sweep" in finished.err

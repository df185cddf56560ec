import pytest

from gradfit import InputError
from gradfit.specs import load_spec, run_spec

# The default rows have the optimum (1.15, 1.9), a cost of 0.05625 and an R² of 1 - 0.45 / 18.5.
DESCENT = "plugins: [gradient_descent: {learning_rate: %s}, iteration_cap: {iterations: 5}]\n"


@pytest.mark.parametrize(
    ("right", "wrong", "actual"),
    [
        ("status: converged", "status: capped", "converged"),
        ("theta: {x: [1.89, 1.91]}", "theta: {x: [1.91, .inf]}", "1.9"),
        ("theta: {intercept: [1, 2]}", "theta: {intercpt: [1, 2]}", "Did you mean 'intercept'"),
        ("theta: [[1, 2], [1, 2]]", "theta: [[1, 2]]", "2"),
        ("standard_errors: {x: [0.212, 0.213]}", "standard_errors: {x: [0, 0.2]}", "0.2121"),
        ("cost: [0.056, 0.057]", "cost: [0, 0.056]", "0.056"),
        ("iterations: [0, 5]", "iterations: [6, 9]", ""),
        ("rows_used: 4", "rows_used: 5", "4"),
        ("scores: {r_squared: [0.975, 0.976]}", "scores: {r_squared: [0.98, 1]}", "0.9756"),
        ("scores: {deviance: [0, 1]}", "scores: {accuracy: [0, 1]}", "r_squared"),
        ("cost_never_rises: true", "cost_never_rises: false", "never rose"),
    ],
)
def test_each_check_can_pass_and_fail(run, right, wrong, actual):
    passing = run(f"expect: {{{right}}}")
    assert passing.passed
    assert passing.checks
    failing = run(f"expect: {{{wrong}}}")
    assert not failing.passed
    assert actual in failing.checks[0].actual


@pytest.mark.parametrize(("rate", "status"), [(0.01, "capped"), (5, "diverged")])
def test_a_fit_that_falls_short_fails_unless_that_is_expected(run, rate, status):
    assert not run(DESCENT % rate).passed
    assert run(DESCENT % rate + f"expect: {{status: {status}}}").passed


def test_a_rising_cost_is_seen(run):
    outcome = run(DESCENT % 5 + "expect: {status: diverged, cost_never_rises: true}")
    assert [check.passed for check in outcome.checks] == [True, False]


def test_rounding_at_the_optimum_is_not_a_rise(run):
    assert run("""
        plugins: [gradient_descent: {learning_rate: 0.3}, gradient_threshold: {tolerance: 1e-14}]
        expect: {cost_never_rises: true}
    """).passed


def test_the_distance_from_the_optimum_is_the_largest_gap(run):
    outcome = run("""
        initial_theta: [1, 1.5]
        plugins: [gradient_descent, iteration_cap: {iterations: 0}]
        expect: {status: capped, optimum_within: 0.39}
    """)
    assert outcome.checks[1][2:] == ("0.4", False)


@pytest.mark.parametrize(
    "plugins",
    [
        "squared_error",
        "ridge: {strength: 0.3}",
        "poisson",
        "gamma",
        "huber",
        "multinomial",
        "multinomial, ridge: {strength: 0.1}",
    ],
)
def test_scipy_and_the_automatic_solver_agree(run, plugins):
    rows = [[1000 + 7 * n % 11, 1 + n % 4, 1 + n % 3] for n in range(30)]
    outcome = run(f"""
        data: {{columns: [x, w, y], weights: w, rows: {rows}}}
        plugins: [{plugins}]
        expect: {{optimum_within: 1e-6}}
    """)
    assert outcome.passed, outcome.checks


def test_an_optimum_that_cannot_be_measured_does_not_pass(run):
    (check,) = run("plugins: [quantile]\nexpect: {optimum_within: 100}").checks
    assert not check.passed
    assert "smooth" in check.actual


def test_a_sweep_runs_every_combination_with_its_own_expectations(run):
    outcome = run("""
        plugins: [polynomial]
        sweep: {polynomial.degree: [1, 3], fit_intercept: [true, false]}
        runs:
          - when: {polynomial.degree: 3}
            expect: {cost: [0, 1e-20]}
          - when: {polynomial.degree: 1, fit_intercept: true}
            label: line
            expect:
              cost: {below: ["degree 1, fit_intercept false", "degree 3, fit_intercept true"]}
    """)
    assert [len(run.result.theta) for run in outcome.runs] == [2, 1, 4, 3]
    verdicts = [[check.passed for check in run.checks] for run in outcome.runs]
    assert verdicts == [[True, False], [], [True], [False]]
    assert outcome.checks[0].what == "line: cost"
    assert outcome.picture.as_posix() == "gradfit-output/spec/sweep.png"
    assert outcome.picture.read_bytes().startswith(b"\x89PNG")


def test_the_seed_reaches_the_data_and_seeded_plugins(load):
    spec = load("""
        data:
          generate: {rows: 9, inputs: {x: {normal: [0, 1]}}, coefficients: {x^2: 1}}
        plugins: [mini_batch, early_stopping: {seed: 5}, iteration_cap: {iterations: 1}]
    """)
    first, again, other = (run_spec(spec.using(seed=seed)).runs[0].result for seed in (3, 3, 4))
    assert first.history.cost[0] == again.history.cost[0] != other.history.cost[0]
    assert [plugin.seed for plugin in other.plugins[:2]] == [4, 5]
    assert "seed: 4" in spec.using(seed=4).text


def test_what_is_swept_cannot_also_be_replaced(load):
    with pytest.raises(InputError, match="sweeps seed"):
        load("sweep: {seed: [1, 2]}").using(seed=3)


def test_data_that_the_user_supplies_is_skipped_not_passed():
    outcome = run_spec(load_spec("titanic-kaggle"))
    assert "--data FILE" in outcome.skipped
    assert not outcome.passed


def test_showing_ratios_does_not_move_the_expected_errors(run):
    assert run("exponentiate: true\nexpect: {standard_errors: {x: [0.212, 0.213]}}").passed


def test_a_sweep_may_give_lags_before_their_kind_of_error(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{i},{i * i % 7}\n" for i in range(30)))
    path = tmp_path / "lags.yaml"
    path.write_text(
        "version: 2\ndata: {file: rows.csv}\nsweep: {lags: [1, 2], errors: [newey_west]}"
    )
    assert len(run_spec(load_spec(path), output=tmp_path).runs) == 2


def test_a_resumed_run_cannot_show_that_its_cost_never_rose(run):
    text = "plugins: [momentum: {learning_rate: 0.1}, checkpoint]\nexpect: {cost_never_rises: true}"
    first, again = (run(text).runs[0].checks[-1] for _ in range(2))
    assert first.actual.startswith("rose")
    assert again.actual.startswith("Not measured")
    assert not again.passed


def test_an_error_is_checked_as_it_is_where_its_ratio_overflows(run):
    text = """
        version: 2
        data: {columns: [x, y], rows: [[0, 1000], [1, 3500], [2, 4500], [3, 7000]]}
        exponentiate: true
        expect: {standard_errors: {x: [212, 213]}}
    """
    assert run(text).passed


@pytest.mark.parametrize("empty", ["expect:", "expect: {}"])
def test_an_empty_expect_is_refused(load, empty):
    with pytest.raises(InputError, match="line 2: 'expect' is empty"):
        load(f"version: 2\n{empty}")


@pytest.mark.parametrize(
    ("version", "cells", "keys", "names"),
    [
        (2, "1.1 1.10 1.2", "categorical: [v]", ["v=1.10", "v=1.2"]),
        (2, "1_1 11 1_2", "formula: y ~ C(v)", ["v=1_1", "v=1_2"]),
        (2, "01 02 010", "target: y", ["v=02", "v=010"]),
        (2, "1.1 1.10 1.2", "levels: {v: [1.10, 1.1, 1.2]}", ["v=1.1", "v=1.2"]),
        (2, "1.1 1.10 1.2", "\nsweep: {data.categorical: [[v]]}", ["v=1.10", "v=1.2"]),
        (2, "1.1 1.10 1.2", "\nsweep: {data.levels: [{v: [1.10, 1.1, 1.2]}]}", ["v=1.1", "v=1.2"]),
        (2, "1.100 1.250 1_000", "target: y", ["v"]),
        (1, "1.1 1.10 1.2", "categorical: [v]", ["v=1.2"]),
        (1, "01 02 010", "target: y", ["v"]),
    ],
)
def test_inline_codes_keep_their_spelling_from_version_2(run, version, cells, keys, names):
    rows = ", ".join(f"[{cell}, {at**2}]" for at, cell in enumerate(cells.split() * 3))
    text = f"version: {version}\ndata:\n  columns: [v, y]\n  rows: [{rows}]\n  {keys}"
    assert run(text).runs[0].result.names[1:] == names

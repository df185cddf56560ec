from pathlib import Path

import pytest

from gradfit import InputError
from gradfit.specs import builtin_specs, load_spec, run_spec
from gradfit.specs.document import MAX_BYTES, to_yaml
from gradfit.specs.structure import unstructure

GENERATE = "data:\n  generate: {rows: %s, inputs: {x: %s}, coefficients: {%s: 1}}"
UNIFORM = "{uniform: [0, 1]}"
RATES = "plugins: [gradient_descent]\nsweep: {gradient_descent.learning_rate: [0.1, 0.2]}\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("title: a\nplugns: []", 2, "Did you mean 'plugins'"),
        ("expect:\n  status: converged\n  thetta: {}", 3, "Did you mean 'theta'"),
        ("expect:\n  status: convergd", 2, "Did you mean 'converged'"),
        ("expect:\n  scores:\n    r_square: 1", 3, "Did you mean 'r_squared'"),
        ("plugins:\n  - squared_error\n  - gradient_decent", 3, "Did you mean 'gradient_descent'"),
        ("plugins:\n  - momentum:\n      decay: 0\n      learnig_rate: 1", 4, "'learning_rate'"),
        ("plugins:\n  - momentum:\n      decay: 0\n      learning_rate: -1", 4, "above 0"),
        ("plugins:\n  - polynomial: {degree: 2.7}", 2, "whole number"),
        ("plugins:\n  - polynomial: 2", 2, "{option: value}"),
        ("plugins:\n  - polynomial:\n    degree: 2", 2, "Indent"),
        ("plugins:\n  - ridge", 2, "strength"),
        ("plugins:\n  - logistic\n  - poisson", 3, "one cost"),
        ("plugins: squared_error", 1, "must be a list"),
        ("title: a\nseed: 1\ntitle: b", 3, "duplicate of that on line 1"),
        ("title: a\nfit_intercept: no", 2, "true or false"),
        ("seed: 2.5", 1, "whole number"),
        ("seed: true", 1, "whole number"),
        ("seed: -1", 1, "negative"),
        ("title: 2024", 1, "put it in quotes"),
        ("initial_theta:\n  - 1\n  - .nan", 3, "a number"),
        ("seed: " + "9" * 400, 1, "cannot be read as a number"),
        ("expect:\n  cost: [2, 1]", 2, "[low, high]"),
        ("expect:\n  cost: [1, 2, 3]", 2, "[low, high]"),
        ("expect:\n  held_out: {rmse: [0, 1]}", 2, "needs 'holdout'"),
        ("title: a\n\tseed: 1", 2, "in place of the tab"),
        ("title: *nowhere", 1, "not valid YAML"),
        ("version: 3\nnew_key: 1", 1, "Upgrade"),
        ("title: !!python/object/apply:os.getcwd []", 1, "plain data"),
        ("title: a\ndata: {target: y}", 2, "exactly one of"),
        ('data:\n  file: "a\\0.csv"', 2, "does not name a file"),
        ("data:\n  file: a.csv\n  weights: w\n  counts: n", 4, "not both"),
        ("data:\n  file: a.csv\n  encoding: klingon", 3, "encoding"),
        ("data:\n  columns: [x, y]\n  rows:\n    - [1, 2]\n    - [3]", 5, "Row 2 has 1"),
        (GENERATE % (10**7, UNIFORM, "x"), 2, "limit of 1,000,000"),
        (GENERATE % (10**6, UNIFORM, "*".join("x" * 21)), 2, "limit of 20,000,000"),
        (GENERATE % (10, UNIFORM, "print(x)"), 2, "no input 'print(x)'"),
        (GENERATE % (10, UNIFORM, "x^9999999"), 2, "below 100"),
        (GENERATE % (10, "{uniform: [0, .inf]}", "x"), 2, "finite"),
        (GENERATE % (10**6, UNIFORM, "x") + f"\nsweep: {{seed: {[*range(30)]}}}", 3, "limit"),
        (f"sweep:\n  seed: {[*range(101)]}", 1, "limit of 100"),
        ("sweep:\n  seed: []", 2, "no values"),
        ("sweep:\n  seed: [1, 1]", 1, "both"),
        ("sweep:\n  seed:\n    - 1\n    - two", 4, "whole number"),
        ("plugins: [adam]\nsweep:\n  learning_rate: [1]", 3, "'adam.learning_rate'"),
        ("sweep:\n  data.misssing: [drop]", 2, "'missing'"),
        (RATES + "runs:\n  - when: {gradient_descent.learning_rate: 3}", 4, "No run has"),
        (RATES + "runs:\n  - when: {}\n    label: one", 5, "picks 2"),
        (RATES + "expect:\n  cost: {below: learning_rate 0.3}", 4, "No run is labelled"),
        ("runs: [{when: {}}]", 1, "no 'sweep'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_its_file_line_and_cause(load, text, line, words):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert str(refusal.value).startswith(f"spec.yaml, line {line}: ")
    assert words in str(refusal.value)


def test_scientific_notation_is_a_number(load):
    spec = load("plugins: [gradient_threshold: {tolerance: 1e-5}]")
    assert spec.plugins[0].create().tolerance == 0.00001


@pytest.mark.parametrize(
    "text",
    [
        "#" * (MAX_BYTES + 1),
        "notes: " + "[" * 21 + "]" * 21,
        "notes: " + "[" * 50_000,
        "notes: &a [*a]",
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        f"title: &a {'x' * 10_000}\nnotes: [{'*a, ' * 50}]",
    ],
    ids=["size", "nesting", "endless nesting", "loop", "aliases", "long aliases"],
)
def test_a_spec_past_a_limit_is_refused(load, text):
    with pytest.raises(InputError, match="limit"):
        load(text)


def test_too_many_expanded_columns_are_refused(run):
    with pytest.raises(InputError, match="limit of 5,000"):
        run("""
            data: {columns: [a, b, y], rows: [[1, 2, 3], [2, 1, 4]]}
            plugins: [polynomial: {degree: 500}]
        """)


@pytest.mark.parametrize("content", [b"", b"- 1", b"x,y\n1,2", b"\x00\x01", b"title: caf\xe9"])
def test_a_file_that_is_no_spec_is_named(content):
    Path("odd.yaml").write_bytes(content)
    with pytest.raises(InputError, match=r"^odd\.yaml"):
        load_spec("odd.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_saved_on_windows_loads(encoding):
    text = "version: 1\r\ntitle: θ\r\ndata: {file: a.csv}\r\n"
    Path("spec.yaml").write_bytes(text.encode(encoding))
    assert load_spec("spec.yaml").title == "θ"


def test_a_misspelt_built_in_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'quadratic-fit'"):
        load_spec("quadratic_fit")


@pytest.mark.parametrize("name", builtin_specs())
def test_a_spec_written_out_loads_the_same(load, name):
    content = unstructure(load_spec(name))
    assert unstructure(load(to_yaml(content))) == content


@pytest.mark.parametrize("file", ["../out.png", "link/out.png", "{folder}/out.png"])
@pytest.mark.parametrize("plugin", ["fit_plot: {file: '%s'}", "checkpoint: {path: '%s'}"])
def test_a_spec_cannot_write_outside_its_folder(load, tmp_path, plugin, file):
    Path("own").mkdir()
    Path("own/link").symlink_to(tmp_path)
    spec = load(f"plugins: [{plugin % file.format(folder=tmp_path)}]")
    with pytest.raises(InputError, match="outside the output folder"):
        run_spec(spec, "own")
    assert not Path("out.png").exists()


def test_a_specs_file_name_cannot_lead_out_of_the_output_folder(load):
    load("plugins: [cost_history_plot]").path.rename("...yaml")
    assert run_spec(load_spec("...yaml")).files == [Path("gradfit-output/spec/cost-history.png")]


def test_a_spec_cannot_overwrite_its_data(load):
    Path("points.svg").write_text("x,y\n1,2\n2,5\n3,6\n")
    spec = load("data: {file: points.svg}\nplugins: [fit_plot: {file: points.svg}]")
    with pytest.raises(InputError, match="overwrite the input"):
        run_spec(spec, ".")


def test_data_paths_are_relative_to_the_spec():
    Path("far").mkdir()
    Path("far/points.csv").write_text("x,y\n1,3\n2,5\n3,7\n4,\n")
    Path("far/spec.yaml").write_text("version: 1\ndata: {file: points.csv}")
    result = run_spec(load_spec("far/spec.yaml")).runs[0].result
    assert result.theta == pytest.approx([1, 2])
    assert (result.rows_used, result.rows_dropped) == (3, 1)


def test_inline_cells_may_be_text_flags_or_missing(run):
    outcome = run("""
        data:
          columns: [town, new, y]
          rows: [[a, true, 3.125], [a, false, 1.125], [b, false, 2.125], [b, null, 9]]
    """)
    result = outcome.runs[0].result
    assert result.theta == pytest.approx([1.125, 1, 2])
    assert result.rows_dropped == 1


@pytest.mark.parametrize("check", ["expect: {theta: {}}", "runs: [{when: {}, expect: {cost: }}]"])
def test_an_empty_check_is_refused(tmp_path, check):
    path = tmp_path / "a.yaml"
    path.write_text(f"version: 2\ndata: {{file: a.csv}}\n{RATES}{check}")
    with pytest.raises(InputError, match=r"line 5: .* checks nothing"):
        load_spec(path)

import pytest

LINE = "version: 1\ndata: {columns: [x, y], rows: [[0, 1], [1, 3], [2, 5]]}\n"


@pytest.fixture
def project(pytester):
    specs = pytester.mkdir("pinned")
    (specs / "right.yaml").write_text(LINE + "expect: {theta: {x: [1.9, 2.1]}}")
    (specs / "wrong.yml").write_text(LINE + "expect: {theta: {x: [3, 4]}}")
    (specs / "misspelt.yaml").write_text(LINE + "expct: {}")
    (specs / "private.yaml").write_text("version: 1\ndata: {supply: Ask the lab.}")
    pytester.makefile(".yaml", settings="not: a spec")
    pytester.makepyfile(**{"tests/test_other": "def test_other(): pass"})
    return pytester


def test_each_spec_is_a_test(project):
    result = project.runpytest("--gradfit-specs=pinned", "-rs")
    result.assert_outcomes(passed=2, failed=2, skipped=1)
    result.stdout.fnmatch_lines_random(
        ["*expected 3 to 4, got 2*", "*line 3*Did you mean 'expect'*", "*Ask the lab*"]
    )
    assert not (project.path / "gradfit-output").exists()


def test_nothing_is_collected_unless_asked_for(project):
    project.runpytest().assert_outcomes(passed=1)


def test_one_file_may_be_named_beside_other_tests(project):
    project.runpytest("tests", "--gradfit-specs=pinned/right.yaml").assert_outcomes(passed=2)


def test_configured_specs_run_unless_other_tests_are_named(project):
    project.makeini("[pytest]\ntestpaths = tests\ngradfit_specs = pinned")
    project.runpytest().assert_outcomes(passed=2, failed=2, skipped=1)
    project.runpytest("tests").assert_outcomes(passed=1)
    project.runpytest("pinned/right.yaml").assert_outcomes(passed=1)


@pytest.mark.parametrize("path", ["absent", "tests"])
def test_a_path_without_specs_is_an_error(project, path):
    assert project.runpytest(f"--gradfit-specs={path}").ret == pytest.ExitCode.USAGE_ERROR


def test_an_unrelated_run_loads_neither_gradfit_nor_numpy(pytester):
    test = "import sys\ndef test_it(): assert not {'gradfit', 'numpy'} & set(sys.modules)"
    pytester.makepyfile(test)
    with pytest.MonkeyPatch.context() as patch:  # other packages' plugins may load numpy
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        result = pytester.runpytest_subprocess("-p", "gradfit", "-o", "gradfit_specs=")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["plugins: gradfit*"])

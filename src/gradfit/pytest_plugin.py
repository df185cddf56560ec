"""`pytest --gradfit-specs PATH` runs each spec there as a test of its own.

Every pytest run loads this module, so it imports the rest only when a spec is run.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

_PATHS = pytest.StashKey[list[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "a gradfit spec, or a folder of them, to run as tests"
    parser.getgroup("gradfit").addoption(
        "--gradfit-specs", action="append", default=[], metavar="PATH", help=about
    )
    parser.addini("gradfit_specs", about, type="paths")


def pytest_configure(config: pytest.Config) -> None:
    asked = [config.invocation_params.dir / path for path in config.getoption("gradfit_specs")]
    standing = config.getini("gradfit_specs")
    config.stash[_PATHS] = [path.resolve() for path in [*asked, *standing]]
    for path in config.stash[_PATHS]:
        if not any(map(_is_yaml, [path, *path.glob("*")])):
            raise pytest.UsageError(f"There are no gradfit specs at {path}.")
    # `pytest tests/test_one.py` should not also run the specs that the configuration names.
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        asked += standing
    collected = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    for path in asked:
        if not any(path.resolve().is_relative_to(other) for other in collected):
            config.args.append(str(path))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    asked = parent.config.stash[_PATHS]
    if _is_yaml(file_path) and (
        file_path.resolve() in asked or file_path.parent.resolve() in asked
    ):
        return SpecFile.from_parent(parent, path=file_path)
    return None


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and path.name[0] != "." and path.is_file()


class SpecFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield SpecTest.from_parent(self, name=self.path.stem)


class SpecTest(pytest.Item):
    def runtest(self) -> None:
        from gradfit.core.errors import InputError
        from gradfit.specs import load_spec, run_spec

        try:
            with tempfile.TemporaryDirectory() as output:
                outcome = run_spec(load_spec(self.path), output)
        except InputError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if outcome.interrupted:
            raise KeyboardInterrupt
        if outcome.skipped:
            pytest.skip(outcome.skipped)
        if not outcome.passed:
            failed = [check for check in outcome.checks if not check.passed]
            lines = [f"{c.what}: expected {c.expected}, got {c.actual}" for c in failed]
            lines += [run.result.message for run in outcome.runs if not run.passed]
            pytest.fail("\n".join(lines), pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, f"spec {self.name}"

"""Specs as pytest items. gradfit itself is imported only when one is run."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest


class SpecFinder:
    """Adds the specs that the command line or the configuration names to a pytest run."""

    def __init__(self, config: pytest.Config) -> None:
        here = config.invocation_params.dir
        home = config.inipath.parent if config.inipath else here
        asked = [(here / path).resolve() for path in config.getoption("gradfit_specs")]
        configured = [(home / path).resolve() for path in config.getini("gradfit_specs")]
        self.paths = [*asked, *configured]
        for path in self.paths:
            if not any(map(_is_yaml, [path, *path.glob("*")])):
                raise pytest.UsageError(f"There are no gradfit specs at {path}.")
        collected = [(here / argument).resolve() for argument in config.args]
        # `pytest tests/test_one.py` should not also run the specs that the configuration names.
        for path in asked if config.getoption("file_or_dir") else self.paths:
            if not any(map(path.is_relative_to, collected)):
                config.args.append(str(path))

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.File | None:
        named = file_path.resolve() in self.paths or file_path.parent.resolve() in self.paths
        if named and _is_yaml(file_path):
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
            for run in outcome.runs:
                lines += [] if run.passed else [run.result.message, *run.result.notes]
            pytest.fail("\n".join(lines), pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, f"spec {self.name}"

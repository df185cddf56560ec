"""`pytest --gradfit-specs PATH` runs each spec there as a test of its own.

Every pytest run, of any version, loads this module. So it lies outside the `gradfit` package, and
loads nothing more unless specs are asked for.
"""

import pytest


def pytest_addoption(parser: "pytest.Parser") -> None:
    about = "a gradfit spec, or a folder of them, to run as tests"
    parser.getgroup("gradfit").addoption(
        "--gradfit-specs", action="append", default=[], metavar="PATH", help=about
    )
    parser.addini("gradfit_specs", about, type="args")


def pytest_configure(config: "pytest.Config") -> None:
    if config.getoption("gradfit_specs") or config.getini("gradfit_specs"):
        if not hasattr(pytest, "version_tuple"):
            raise pytest.UsageError("Running gradfit specs needs pytest 7 or later.")
        from pytest_gradfit.collecting import SpecFinder

        config.pluginmanager.register(SpecFinder(config))

"""Specs: fits written down in YAML, which double as tests."""

from gradfit.specs.loading import builtin_specs, load_spec
from gradfit.specs.outcome import Check, Run
from gradfit.specs.running import SpecRun, run_spec
from gradfit.specs.schema import spec_schema
from gradfit.specs.spec import Spec

__all__ = [
    "Check",
    "Run",
    "Spec",
    "SpecRun",
    "builtin_specs",
    "load_spec",
    "run_spec",
    "spec_schema",
]

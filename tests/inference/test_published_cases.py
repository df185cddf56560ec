"""Published models, against the values that R gives for them."""

import json

import pandas as pd
import pytest

import gradfit
from gradfit import registry

CASES = [
    *["terms", "hc3", "margins", "absorbed", "absorbed and clustered", "newey-west", "clustered"],
    *["two-way clustered", "negative binomial", "ordinal", "trials", "firth", "tweedie", "tobit"],
    "diagnostics",
]
OPTIONAL = {"negative_binomial", "ordinal", "firth", "tweedie", "tobit"}


@pytest.fixture(scope="module")
def cases(reference_data):
    return json.loads((reference_data / "models/cases.json").read_text())


def plugin_for(entry):
    ((name, options),) = entry.items() if isinstance(entry, dict) else [(entry, {})]
    if name in OPTIONAL and name not in {offer.name for offer in registry.installed()}:
        pytest.skip(f"{name} is not installed")
    return registry.create(name, options)


def test_every_case_is_listed(cases):
    assert list(cases) == CASES


@pytest.mark.filterwarnings("ignore:There are only 10 clusters")
@pytest.mark.parametrize("name", CASES)
def test_case(name, cases, reference_data):
    case = cases[name]
    frame, expect = pd.read_csv(reference_data / "models" / case["file"]), dict(case["expect"])
    plugins = [plugin_for(entry) for entry in case.get("plugins", [])]
    result = gradfit.fit(frame, plugins=plugins, **case["options"])
    summary = result.summary(**case.get("summary", {}))
    table = summary.to_frame()
    assert dict(table.estimate) == pytest.approx(expect.pop("theta"), rel=1e-5)
    assert dict(table.standard_error) == pytest.approx(expect.pop("standard_errors"), rel=2e-4)
    for key, value in expect.pop("parameters", {}).items():
        assert result.parameters[key] == pytest.approx(value, rel=1e-5)
    if test := expect.pop("test", None):
        found = result.test(test["hypothesis"])
        assert found.statistic == pytest.approx(test["statistic"], rel=1e-8)
        assert found.p_value == pytest.approx(test["p_value"], rel=1e-6, abs=0)
    for column, margin in expect.pop("margins", {}).items():
        found = result.margins()[column]
        assert {key: getattr(found, key) for key in margin} == pytest.approx(margin, rel=1e-5)
    for term, p_value in expect.pop("anova", {}).items():
        assert result.anova()[term].p_value == pytest.approx(p_value, rel=1e-6, abs=0)
    if compared := expect.pop("compare", None):
        found = gradfit.compare(gradfit.fit(frame, formula=compared["smaller"]), result)
        assert found.p_value == pytest.approx(compared["p_value"], rel=1e-6, abs=0)
    for key in {"leverage", "cooks_distance"} & expect.keys():
        assert getattr(result.diagnostics(), key) == pytest.approx(expect.pop(key), rel=1e-8)
    assert {key: summary.scores[key] for key in expect} == pytest.approx(expect, rel=1e-7)

"""Saving and loading."""

import json
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradfit
import gradfit_plugins as built_in
from gradfit import InputError

RNG = np.random.default_rng(3)
DATA = pd.DataFrame(
    {
        "year": RNG.uniform(1990, 2020, 80),
        "城市": RNG.choice(["北京", 'say "hi"', "c"], 80),
        "size": RNG.uniform(1, 9, 80),
        "y": RNG.gamma(4, size=80),
    }
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    ("y", "plugins", "options"),
    [
        ("y", [built_in.Polynomial(3)], {"features": "year"}),
        ("y", [built_in.Splines(), built_in.Standardize(), built_in.Ridge(0.1)], {}),
        ("y", [built_in.Huber()], {"missing": "impute", "level_case": "merge"}),
        ("y", [built_in.Quantile(0.3)], {"fit_intercept": False}),
        ("y", [built_in.Gamma()], {"exposure": "size", "missing_values": [-1]}),
        (DATA.y > 4, [], {"features": ["year", "size"]}),
        ("城市", [], {}),
    ],
)
def test_a_loaded_model_predicts_the_same_bits(path, y, plugins, options):
    result = gradfit.fit(DATA, y, plugins=plugins, **options)
    result.save(path)
    model = gradfit.load(path)
    assert_array_equal(model.predict(DATA), result.predict(DATA), strict=True)
    if result.classes:
        assert_array_equal(model.predict_proba(DATA), result.predict_proba(DATA))
    assert_array_equal(model.theta, result.theta)
    assert model.encoding == result.model.encoding
    assert model.design.features == result.model.design.features
    text = path.read_bytes()
    model.save(path)
    assert path.read_bytes() == text


def test_format_1_still_loads():
    # It was fitted to y = years * exp(1 + (x - 2000)^2 / 100 + [town is b] / 2).
    model = gradfit.load(Path(__file__).with_name("format-1.json"))
    rows = {"town": ["a", "b", None], "x": [2000, 2010, 2000], "years": [1, 2, 3]}
    assert_allclose(model.predict(rows), np.exp([1, 2.5, 1]) * [1, 2, 3], rtol=1e-7)


def edit(path, change):
    document = json.loads(path.read_text(encoding="utf-8"))
    change(document)
    path.write_text(json.dumps(document, sort_keys=True))


def test_reformatting_does_no_harm(path):
    result = gradfit.fit(DATA, "y")
    result.save(path)
    edit(path, lambda document: None)
    path.write_text(path.read_text(), encoding="utf-16")
    assert_array_equal(gradfit.load(path).predict(DATA), result.predict(DATA))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(version=3), "newer format, version 3"),
        (lambda d: d.update(version="1"), "version is not"),
        (lambda d: d.update(format="other"), "not a gradfit model"),
        (lambda d: d["cost"].update(name="zipf", package="extras"), "'zipf' from 'extras'"),
        (lambda d: d["cost"].update(name="os.system", package=None), "no installed package"),
        (lambda d: d["theta"].reverse(), "changed after it was saved"),
        (lambda d: d["inputs"][1]["levels"].pop(), "changed after it was saved"),
        (lambda d: d["centred"].update(theta=[float("nan")] * 5), "damaged"),
        (lambda d: d.pop("cost"), "lacks 'cost'"),
        (lambda d: d.update(feature_maps=3), "damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_says_why(path, change, message):
    gradfit.fit(DATA, "y").save(path)
    edit(path, change)
    with pytest.raises(InputError, match=f"model.json: .*{message}"):
        gradfit.load(path)


@pytest.mark.parametrize(
    "content", [b"", b'{"format": "gra', b"\x80\x04\x95", b"[" * 10**5, b"[]", None]
)
def test_what_is_no_model_is_refused(path, content):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match="Cannot load the model"):
        gradfit.load(path)


@attrs.frozen
class Polynomial:
    """A user's own map, named like a built-in one."""

    degree: object = 2

    @gradfit.hookimpl
    def map_features(self, x):
        return self.degree(x) if callable(self.degree) else x ** (1 / self.degree)


def test_a_users_own_plugin_is_supplied_and_keeps_its_saved_options(path):
    gradfit.fit([1, 8, 27], [2, 4, 6], plugins=[Polynomial(3)]).save(path)
    with pytest.raises(InputError, match=r"needs the plugin 'polynomial'.*plugins="):
        gradfit.load(path)
    for supplied in (Polynomial, Polynomial(2)):
        assert_allclose(gradfit.load(path, plugins=[supplied]).predict([64]), [8])


def test_options_that_are_not_data_need_an_instance(path):
    gradfit.fit([1, 4, 9], [2, 4, 6], plugins=[Polynomial(np.sqrt)]).save(path)
    with pytest.raises(InputError, match="Pass an instance"):
        gradfit.load(path, plugins=[Polynomial])
    assert_allclose(gradfit.load(path, plugins=[Polynomial(np.sqrt)]).predict([64]), [16])
    with pytest.raises(InputError, match="do not give its features"):
        gradfit.load(path, plugins=[Polynomial(lambda x: np.c_[x, x])])


def test_what_would_not_come_back_is_not_saved(path):
    class Opaque(Polynomial):
        @gradfit.hookimpl
        def learn_features(self):
            return {1: "a key that JSON would turn into text"}

    with pytest.raises(InputError, match="must return JSON"):
        gradfit.fit([1, 4, 9], [2, 4, 7], plugins=[Opaque()]).save(path)
    model = gradfit.fit([1, 2], [3, 5]).model
    with pytest.raises(InputError, match="finite"):
        attrs.evolve(model, coefficients=model.theta * np.nan).save(path)
    assert not path.exists()


def test_a_loaded_model_predicts_in_blocks_of_the_same_size(tmp_path):
    data = {"g": np.arange(900) % 300, "x": np.sin(np.arange(900.0))}
    result = gradfit.fit(data, np.arange(900.0), formula="~ 0 + C(g)/x")
    result.save(tmp_path / "model.json")
    assert gradfit.load(tmp_path / "model.json").design.cells == result.model.design.cells < 10

"""Published models and the questions about them, from the file to predictions."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gradfit import fit, registry

CASES = [
    *["terms", "hc3", "margins", "absorbed", "absorbed and clustered", "newey-west", "clustered"],
    *["two-way clustered", "negative binomial", "ordinal", "trials", "firth", "tweedie", "tobit"],
    "diagnostics",
]


def flags_of(case):
    expect, flags = case["expect"], []
    for key, value in {**case["options"], **case.get("summary", {})}.items():
        if key == "levels":
            value = [f"{column}={','.join(levels)}" for column, levels in value.items()]
        flags += [f"--{key}", ",".join(value) if isinstance(value, list) else value]
    for plugin in case.get("plugins", []):
        flags += ["--plugin", json.dumps(plugin)]
    flags += ["--test", expect["test"]["hypothesis"]] if "test" in expect else []
    flags += ["--compare", expect["compare"]["smaller"]] if "compare" in expect else []
    switches = {"anova": "--anova", "margins": "--margins", "leverage": "--diagnostics"}
    return flags + [flag for key, flag in switches.items() if key in expect]


@pytest.mark.parametrize("name", CASES)
def test_published_case(name, gradfit, reference_data):
    if name == "tobit" and name not in {entry.name for entry in registry.installed()}:
        pytest.skip("the example package is not installed")
    case = json.loads((reference_data / "models/cases.json").read_text())[name]
    file, expect = reference_data / "models" / case["file"], case["expect"]
    outputs = "--save m.json --save-spec s.yaml --report r.html --output pictures"
    text = gradfit(f"fit {outputs}", file, *flags_of(case))
    few = "Warning: There are only 10 clusters, so clustered errors may be too small.\n"
    assert (text.status, text.err) == (0, few * (name == "two-way clustered"))
    assert "could not be drawn" not in (page := Path("r.html").read_text("utf-8"))
    assert page.count("<img") == len(list(Path("pictures").iterdir())) > 1

    (found,) = gradfit("run s.yaml --json").json
    assert found["passed"]
    for key in ("theta", "standard_errors"):
        values = dict(zip(found["names"], found[key], strict=True))
        assert values == pytest.approx(expect[key], rel=2e-4)
    answers = {answer["question"]: answer for answer in found["answers"]}
    assert all(a["heading"] in text.out and a["heading"] in page for a in answers.values())
    for key in expect.keys() & {"test", "compare"}:
        assert answers[key]["p_value"] == pytest.approx(expect[key]["p_value"], rel=1e-6, abs=0)
    for key, column in [("anova", "p_value"), ("margins", "estimate")]:
        for row, wanted in expect.get(key, {}).items():
            value = answers[key][column][answers[key]["names"].index(row)]
            assert value == pytest.approx(wanted if key == "anova" else wanted[column], rel=1e-5)
    if "leverage" in expect:
        assert answers["diagnostics"]["leverage"] == pytest.approx(expect["leverage"])

    predicted = gradfit("predict m.json --interval confidence", file)
    if name == "absorbed and clustered":
        assert "lie within one cluster" in predicted.err
        return
    rows = pd.read_csv(io.StringIO(predicted.out))
    middle = rows.filter(like="probability" if found["classes"] else "prediction").to_numpy()
    assert len(rows) == found["rows_used"]
    assert (rows.filter(like="low").to_numpy() < middle).all()
    assert (middle < rows.filter(like="high").to_numpy()).all()


@pytest.fixture
def sales():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=60), "w": random.uniform(1, 3, 60)})
    frame["y"] = random.poisson(frame.w * np.exp(1 + frame.x / 2))
    frame.to_csv("sales.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("fitting", "predicting", "kind"),
    [("--errors newey_west --lags 3", "", "ci"), ("--weights w", "--weights w", "obs")],
)
def test_intervals_are_those_of_statsmodels(fitting, predicting, kind, gradfit, sales):
    sm = pytest.importorskip("statsmodels.api")
    gradfit(f"fit sales.csv --features x --save m.json {fitting}")
    x, word = sm.add_constant(sales.x), {"ci": "confidence", "obs": "prediction"}[kind]
    robust = {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": True}, "use_t": True}
    theirs = sm.WLS(sales.y, x, sales.w).fit() if predicting else sm.OLS(sales.y, x).fit(**robust)
    ends = theirs.get_prediction().conf_int(obs=kind == "obs", alpha=0.2)
    done = gradfit(f"predict m.json sales.csv --interval {word} --level 0.8 {predicting}")
    assert pd.read_csv(io.StringIO(done.out))[["low", "high"]].to_numpy() == pytest.approx(ends)


def test_an_exposure_of_one_gives_rates(gradfit, sales):
    a, b = gradfit("fit sales.csv --cost poisson --exposure w --save m.json --json").json["theta"]
    Path("new.csv").write_text("id,x\n1,0\n2,\n3,1\n")
    done = gradfit("predict m.json new.csv --exposure 1 --interval confidence")
    rows = pd.read_csv(io.StringIO(done.out))
    assert list(rows.prediction) == pytest.approx(np.exp([a, np.nan, a + b]), nan_ok=True)
    assert list(rows.low.isna()) == [False, True, False]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit absent.csv --errors sandwhich", "Did you mean 'sandwich'"),
        ("fit absent.csv --rule one_se", "several values"),
        ("predict m.json sales.csv --level 0.9", "Add --interval"),
        ("predict m.json sales.csv --interval wide", "'confidence' or 'prediction'"),
    ],
)
def test_refusals_come_before_any_output(words, message, gradfit, sales):
    gradfit("fit sales.csv --save m.json")
    done = gradfit(words)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_a_refused_question_leaves_the_fit_and_the_other_answers(gradfit, sales):
    done = gradfit("fit sales.csv --test z=0 --test x=w --json --save-spec s.yaml")
    assert (done.status, len(done.json["answers"])) == (2, 1)
    assert "--test" in done.err
    assert gradfit("run s.yaml").status == 1


def test_split_and_rule(gradfit, sales):
    done = gradfit("fit sales.csv --ridge auto --rule one_se --split forward --json")
    assert (done.json["validation"]["split"], done.json["validation"]["rule"]) == (
        "forward",
        "one_se",
    )


def test_worked_steps_stay_out_of_json(gradfit):
    done = gradfit("fit line.csv --json --plugin gradient_descent --plugin worked_steps")
    assert done.json["status"] == "converged"
    assert "Step 1" in done.err


def test_a_folder_a_compressed_file_and_stata_give_one_fit(gradfit, sales):
    pytest.importorskip("pyreadstat")
    Path("parts").mkdir()
    sales[:25].to_parquet("parts/a.parquet", index=False)
    sales[25:].to_parquet("parts/b.parquet", index=False)
    sales.to_csv("sales.csv.gz", index=False)
    sales.to_stata("sales.dta", write_index=False)
    theta = fit(sales, "y").theta
    for source in ("parts", "sales.csv.gz", "sales.dta"):
        assert gradfit(f"fit {source} --json").json["theta"] == pytest.approx(theta)


def test_hundreds_of_postcodes_agree_with_scikit_learn(gradfit, reference_data):
    frame = pd.read_csv(reference_data / "models/belgian-motor.csv.gz")
    frame = frame[frame.groupby("postcode").nclaims.transform("sum") > 0]
    frame.to_csv("motor.csv", index=False)
    words = "--target nclaims --exposure expo --cost poisson --categorical postcode"
    found = gradfit(f"fit motor.csv {words} --json").json
    x = pd.get_dummies(frame.iloc[:, 2:].astype({"postcode": str}), prefix_sep="=", sparse=True)
    x = x[found["names"][1:]].astype(pd.SparseDtype(float, 0)).sparse.to_coo().tocsr()
    peer = pytest.importorskip("sklearn.linear_model").PoissonRegressor(
        alpha=0, solver="newton-cholesky", tol=1e-10
    )
    peer.fit(x, frame.nclaims / frame.expo, sample_weight=frame.expo)
    assert found["theta"] == pytest.approx([peer.intercept_, *peer.coef_], abs=1e-6)


def test_the_smaller_fit_of_a_comparison_keeps_to_the_larger_one_s_rows(gradfit, sales):
    smf = pytest.importorskip("statsmodels.formula.api")
    gappy = sales.assign(w=sales.w.where(sales.index % 7 > 0), g=["a", "b", "c", None] * 15)
    gappy.to_csv("gaps.csv", index=False)
    done = gradfit("fit gaps.csv --formula y~x+log(w)+g --compare y~x --json")
    whole = gappy.dropna().assign(w=lambda rows: np.log(rows.w))
    theirs = smf.ols("y ~ x + w + g", whole).fit().compare_f_test(smf.ols("y ~ x", whole).fit())
    assert json.loads(done.out)["answers"][0]["p_value"] == pytest.approx(theirs[1])


def test_lags_without_newey_west_are_refused_before_the_file_is_read(gradfit, sales):
    assert "lags is an option of errors='newey_west'" in gradfit("fit absent.csv --lags 2").err
    assert "up to 2 apart" in gradfit("fit sales.csv --plugin newey_west --lags 2").out

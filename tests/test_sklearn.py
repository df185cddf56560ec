import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from statsmodels.miscmodels.ordinal_model import OrderedModel

import gradfit
from gradfit.sklearn import GradfitClassifier, GradfitRegressor
from gradfit_plugins import (
    GradientDescent,
    Huber,
    Lasso,
    Logistic,
    Multinomial,
    Ordinal,
    Poisson,
    Polynomial,
    Ridge,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 2))
NOISY = X @ [1.0, -0.5] + RANDOM.logistic(size=300)
LABELS = np.array(["low", "mid", "top"])[np.digitize(NOISY, [-1, 1])]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [GradfitRegressor(), GradfitClassifier(), GradfitClassifier([Logistic(), Ridge(0.01)])]
)
def test_estimator_checks(estimator, check):
    old = sklearn.__version__.startswith("1.6.")
    if old and estimator.plugins and "sample_weight_equivalence" in check.func.__name__:
        pytest.skip("This check of scikit-learn 1.6 gives its two binary fits different labels.")
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [GradfitRegressor(), GradfitClassifier()])
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_the_regressor_stays_one_on_a_target_of_zeros_and_ones():
    y = (NOISY > 0) * 1
    fitted, expected = GradfitRegressor().fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    np.testing.assert_allclose([fitted.intercept_, *fitted.coef_], expected.params, rtol=1e-10)
    np.testing.assert_allclose(fitted.predict(X), expected.fittedvalues, rtol=1e-9)


def test_a_named_cost_predicts_on_the_targets_scale():
    y = np.random.default_rng(1).poisson(np.exp(X[:, 0]))
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-12)
    np.testing.assert_allclose(
        GradfitRegressor([Poisson()]).fit(X, y).predict(X), expected.mu, 1e-7
    )


@pytest.mark.parametrize("plugins", [None, [Multinomial()]])
def test_two_classes_have_one_row_of_coefficients(plugins):
    fitted = GradfitClassifier(plugins).fit(X, np.where(NOISY > 0, "yes", "no"))
    expected = sm.Logit(NOISY > 0, sm.add_constant(X)).fit(disp=0)
    np.testing.assert_allclose(fitted.coef_, [expected.params[1:]], rtol=1e-7)
    np.testing.assert_allclose(fitted.intercept_, expected.params[:1], rtol=1e-6)
    np.testing.assert_allclose(fitted.decision_function(X), expected.fittedvalues, atol=1e-7)


def test_probabilities_of_three_classes():
    expected = sm.MNLogit(LABELS, sm.add_constant(X)).fit(disp=0).predict()
    np.testing.assert_allclose(GradfitClassifier().fit(X, LABELS).predict_proba(X), expected, 1e-6)


def test_a_class_without_weight_is_never_predicted():
    fitted = GradfitClassifier().fit(X, LABELS, sample_weight=LABELS != "low")
    without = GradfitClassifier().fit(X[LABELS != "low"], LABELS[LABELS != "low"])
    assert fitted.classes_.tolist() == ["low", "mid", "top"]
    assert fitted.predict(X).tolist() == without.predict(X).tolist()
    np.testing.assert_allclose(fitted.predict_proba(X)[:, 1:], without.predict_proba(X), 1e-6)


@pytest.mark.parametrize("plugins", [None, [GradientDescent(1.0)]])
def test_separable_classes_warn_and_still_classify(plugins):
    x = X + np.sign(X) * [0.2, 0]
    with pytest.warns(ConvergenceWarning, match="separated"):
        fitted = GradfitClassifier(plugins).fit(x, x[:, 0] > 0)
    assert fitted.score(x, x[:, 0] > 0) == 1


def test_divergence_is_still_an_error():
    with pytest.raises(gradfit.FitError, match="learning rate"):
        GradfitRegressor([GradientDescent(10.0)]).fit(X, NOISY)


def test_a_cost_of_the_wrong_kind_is_refused():
    with pytest.raises(ValueError, match="Huber is not a cost for classes"):
        GradfitClassifier([Huber()]).fit(X, LABELS)
    with pytest.raises(ValueError, match="use GradfitClassifier"):
        GradfitRegressor([Multinomial()]).fit(X, NOISY.round())


def test_grid_search_over_plugins_in_a_pipeline():
    frame, y = pd.DataFrame(X, columns=["a", "b"]), X[:, 0] ** 2 + NOISY / 10
    grid = {"gradfitregressor__plugins": [[], [Polynomial(2)], [Polynomial(2), Ridge(100.0)]]}
    search = GridSearchCV(make_pipeline(StandardScaler(), GradfitRegressor()), grid).fit(frame, y)
    assert search.best_params_ == {"gradfitregressor__plugins": [Polynomial(2)]}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(frame), search.predict(frame))


def test_a_pickle_holds_no_training_rows():
    assert len(pickle.dumps(GradfitRegressor().fit(X, NOISY))) < NOISY.nbytes


@pytest.mark.parametrize(
    ("theirs", "ours", "y"),
    [
        (linear_model.Ridge(30.0), GradfitRegressor([Ridge(30 / 300, False)]), NOISY),
        (
            linear_model.ElasticNet(0.2, l1_ratio=0.25, tol=1e-12),
            GradfitRegressor([Lasso(0.05, False), Ridge(0.15, False)]),
            NOISY,
        ),
        (
            linear_model.LogisticRegression(C=0.1, solver="newton-cg", tol=1e-12),
            GradfitClassifier([Ridge(1 / (0.1 * 300), False)]),
            LABELS,
        ),
    ],
)
def test_the_guides_conversions_of_penalties(theirs, ours, y):
    np.testing.assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize("labels", [["low", "mid", "high"], ["1", "2", "10"]])
def test_ordered_classes_keep_their_order(labels):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1))
    ranks = np.digitize(2 * x[:, 0] + rng.logistic(size=200), [-1, 1])
    y = pd.Series(pd.Categorical.from_codes(ranks, labels, ordered=True))
    right = OrderedModel(ranks, x, distr="logit").fit(method="newton", disp=0)
    estimator = GradfitClassifier(plugins=[Ordinal()])
    estimator.fit(x, y.astype(str) if "1" in labels else y)
    chances = pd.DataFrame(estimator.predict_proba(x), columns=estimator.classes_)
    np.testing.assert_allclose(chances[labels], right.predict(), atol=1e-5)
    assert list(estimator.predict(x)) == list(chances.idxmax(axis=1))
    with pytest.raises(gradfit.InputError, match="order of the classes"):
        estimator.fit(x, np.array(["low", "mid", "high"])[ranks])


def test_a_plugin_names_the_frames_own_columns():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["x0", "x1", "y"])
    target = x @ [1, -1, 2]
    fitted = GradfitRegressor([Lasso(50, columns=["x1"])]).fit(x, target)
    without = linear_model.LinearRegression().fit(x[["x0", "y"]], target).coef_
    np.testing.assert_allclose(fitted.coef_, np.insert(without, 1, 0))


@pytest.mark.parametrize("order", [["a", "b"], ["b", "a"]])
def test_two_ordered_classes_have_the_coefficients_of_a_logistic_fit(order):
    x, noise = np.random.default_rng(0).normal(size=(2, 200, 1))
    y = pd.Series(pd.Categorical.from_codes((x + noise > 1).ravel() * 1, order, ordered=True))
    fitted = GradfitClassifier([Ordinal()]).fit(x, y)
    expected = sm.Logit((y == "b") * 1, sm.add_constant(x)).fit(disp=0).params
    np.testing.assert_allclose([*fitted.intercept_, *fitted.coef_[0]], expected, 1e-7)


@pytest.mark.parametrize("name", ["store_id", "index", "Unnamed: 0", "", "A", "a "])
def test_a_frame_is_fitted_as_its_array_is(name):
    x = np.column_stack([np.arange(50), np.random.default_rng(0).normal(size=(50, 2))])
    y, frame = np.sin(x).sum(axis=1), pd.DataFrame(x, columns=[name, "a", "b"])
    fitted = GradfitRegressor().fit(frame, y)
    np.testing.assert_allclose(fitted.coef_, linear_model.LinearRegression().fit(x, y).coef_)
    with pytest.raises(gradfit.InputError, match="takes 3 inputs, not 4"):
        fitted.model_.linear(np.ones((2, 4)))


def test_a_failed_refit_leaves_no_model_behind():
    frame = pd.DataFrame({"a": [1.0, 2, 3, 5], "b": [0.0, 1, 0, 1]})
    model = GradfitRegressor([Poisson()]).fit(frame, [1, 2, 3, 4])
    with pytest.raises(gradfit.InputError):
        model.fit(frame[["b", "a"]], [-1, 2, 3, 4])
    with pytest.raises(sklearn.exceptions.NotFittedError):
        model.predict(frame[["b", "a"]])
    with pytest.raises(gradfit.InputError, match="must be a list"):
        GradfitRegressor(iter([Lasso(1)])).fit(frame, [1, 2, 3, 4])


def test_many_classes_have_scikit_learns_coefficients_and_scores():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    y = (x + rng.gumbel(size=x.shape)).argmax(axis=1)
    ours = GradfitClassifier().fit(x, y)
    theirs = linear_model.LogisticRegression(C=1e12, tol=1e-12).fit(x, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(x), atol=1e-5)
    assert np.isfinite(ours.fit(x, y, sample_weight=y > 0).decision_function(x)).all()


def test_more_columns_than_rows_get_the_shortest_standardised_coefficients():
    rng = np.random.default_rng(0)
    x, y = StandardScaler().fit_transform(rng.normal(size=(20, 60))), rng.normal(size=20)
    shortest = np.linalg.pinv(x, 1e-10) @ y
    np.testing.assert_allclose(GradfitRegressor().fit(x, y).coef_, shortest, atol=1e-5)


def test_a_sparse_frame_keeps_its_names():
    rng = np.random.default_rng(0)
    x, y = pd.DataFrame(rng.normal(size=(30, 2)), columns=["x0", "x1"]), rng.normal(size=30)
    model = GradfitRegressor([Ridge(1e9, columns=["x1"])])
    slopes = model.fit(x.astype(pd.SparseDtype(float, 0)), y).coef_
    np.testing.assert_allclose(slopes, [np.polyfit(x.x0, y, 1)[0], 0], atol=1e-8)


def test_repeated_and_weightless_rows_do_not_hide_that_a_fit_is_wide():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(100, 60)), rng.normal(size=100)
    alone, thrice = GradfitRegressor().fit(x[:30], y[:30]).coef_, np.arange(90) % 30
    for data in (x[thrice], y[thrice]), (x, y, np.arange(100) < 30):
        np.testing.assert_allclose(GradfitRegressor().fit(*data).coef_, alone, atol=1e-7)


@pytest.mark.parametrize("plugins", [[], [Ridge(0.01)]])
def test_the_scores_of_many_classes_follow_from_the_coefficients(plugins):
    rng = np.random.default_rng(0)
    x = rng.normal(5, size=(200, 3))
    model = GradfitClassifier(plugins).fit(x, (x + rng.normal(size=x.shape)).argmax(axis=1))
    expected = x @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(x), expected, atol=1e-9)

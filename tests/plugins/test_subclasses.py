"""Subclasses of built-in plugins, which must not be treated as their parents."""

import dataclasses

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradfit
import gradfit_plugins as gp

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=200)
Y = np.exp(1 + X / 2) * RANDOM.gamma(8, 1 / 8, 200)


@pytest.mark.parametrize("slots", [False, True])
def test_options_that_a_copy_would_lose_are_refused(slots):
    @dataclasses.dataclass(frozen=True, slots=slots)
    class Scaled(gp.Poisson):
        unit: float = 1.0

    class Lopsided(gp.Huber):
        def __init__(self, under):
            super().__init__()
            object.__setattr__(self, "under", under)

    for cost, option in (Scaled(10.0), "unit"), (Lopsided(9.0), "under"):
        with pytest.raises(gradfit.InputError, match=f"adds '{option}'.*@attrs.frozen"):
            gradfit.fit(X, Y, plugins=[cost])


def test_a_subclass_keeps_the_options_that_it_adds(tmp_path):
    @attrs.frozen
    class Scaled(gp.Poisson):
        unit: float = 1.0

        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            return np.exp(z) - y / self.unit * z, np.exp(z) - y / self.unit

        @gradfit.hookimpl
        def inverse_link(self, z):
            return self.unit * np.exp(z)

    result, plain = (gradfit.fit(X, Y, plugins=[cost]) for cost in (Scaled(10.0), gp.Poisson()))
    result.save(tmp_path / "model.json")
    assert_allclose(result.theta, plain.theta - [np.log(10), 0])
    for model in (result, gradfit.load(tmp_path / "model.json", plugins=[Scaled])):
        assert_allclose(model.predict(X), plain.predict(X))


def test_retuning_keeps_an_option_that_a_subclass_adds():
    @attrs.frozen
    class Lopsided(gp.Huber):
        under: float = 1.0
        pointwise_curvature = None

        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            weight = np.where(z < y, self.under, 1.0)
            return tuple(weight * part for part in gp.Huber.pointwise_cost(self, z, y))

    result = gradfit.fit(X, Y, plugins=[Lopsided(under=9.0)])
    threshold, residual = result.model.cost.retuned["threshold"], Y - result.predict(X)
    pull = np.where(residual > 0, 9, 1) * residual.clip(-threshold, threshold)
    assert_allclose([pull.mean(), pull @ X / 200], 0, atol=1e-7)


def in_base_ten(parent):
    class BaseTen(parent):
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            loss, slope = super().pointwise_cost(np.log(10) * z, y)
            return loss, np.log(10) * slope

        @gradfit.hookimpl
        def inverse_link(self, z):
            return 10**z

        pointwise_curvature = None

    return BaseTen()


def test_another_loss_does_not_inherit_the_old_ones_likelihood():
    own, plain = (gradfit.fit(X, Y, plugins=[c]) for c in (in_base_ten(gp.Gamma), gp.Gamma()))
    # Observed and expected information differ a little.
    assert_allclose(
        own.summary().standard_errors * np.log(10), plain.summary().standard_errors, 0.05
    )
    assert "deviance" in plain.summary().scores.keys() - own.summary().scores.keys()
    with pytest.raises(gradfit.InputError, match="prediction interval"):
        own.interval(X, "prediction")


def test_firth_refuses_another_loss():
    with pytest.raises(gradfit.InputError, match="not BaseTen"):
        gradfit.fit(X, Y.round(), plugins=[in_base_ten(gp.Poisson), gp.Firth()])


class Idle(gp.AutomaticSolver):
    @gradfit.hookimpl
    def take_step(self):
        return gradfit.Stop("No steps.")


class CappedSlope:
    @gradfit.hookimpl(wrapper=True)
    def take_step(self):
        step = yield
        return step if isinstance(step, gradfit.Stop) else np.minimum(step.theta, [np.inf, 0.2])


@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
@pytest.mark.parametrize("plugin", [Idle(), CappedSlope()])
def test_a_grid_of_ridges_takes_the_steps_that_were_overridden(plugin):
    grid = gradfit.cross_validate(X, Y, ridge=[0.01], plugins=[plugin])
    alone = gradfit.cross_validate(X, Y, plugins=[plugin, gp.Ridge(0.01)])
    assert grid.best.loss == pytest.approx(alone.best.loss)
    assert grid.best.loss > 1.2 * gradfit.cross_validate(X, Y, ridge=[0.01]).best.loss


def test_a_hook_is_inherited_from_a_base_that_leaves_the_loss_open():
    class Base:
        pointwise_deviance = gp.Poisson.pointwise_deviance

        def pointwise_cost(self, z, y):
            raise NotImplementedError

    class Counts(Base):
        pointwise_cost = gp.Poisson.pointwise_cost
        inverse_link = gp.Poisson.inverse_link

    own, plain = (gradfit.fit(X, Y, plugins=[c]).summary() for c in (Counts(), gp.Poisson()))
    assert own.scores["deviance"] == pytest.approx(plain.scores["deviance"])


@pytest.mark.parametrize("parent", [gp.Model, gp.Cluster])
def test_a_kind_of_error_that_changes_nothing_gives_its_parents_results(parent):
    result = gradfit.fit(X, Y.round(), plugins=[gp.Poisson()], cluster=np.arange(200) % 50)
    own, usual = (result.summary(errors=kind()) for kind in (type("Own", (parent,), {}), parent))
    assert str(own) == str(usual)

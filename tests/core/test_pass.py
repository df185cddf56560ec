import tracemalloc

import numpy as np
import pytest
import threadpoolctl

import gradfit
import gradfit_plugins as gp
from gradfit import Block, Rows
from gradfit.numerics import Dense
from oracles import sample, with_ones

X, Y = sample("binary", rows=150_000, columns=20)


@pytest.mark.parametrize("origin", [0, 64])
def test_a_million_rows_by_fifty_columns_agree_with_lstsq(origin):
    x, y = sample(rows=1_000_000, columns=50)
    x += origin
    expected, theta = np.linalg.lstsq(with_ones(x - origin), y)[0], gradfit.fit(x, y).theta
    np.testing.assert_allclose(theta[1:], expected[1:], rtol=0, atol=1e-13)
    assert theta[0] + origin * theta[1:].sum() == pytest.approx(expected[0], abs=1e-13)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("cost", [gp.SquaredError(), gp.Logistic()])
def test_a_fit_adds_under_a_quarter_of_x_to_memory(order, cost):
    x, y = sample("binary", rows=400_000, columns=30)
    x = np.asarray(x, order=order)
    with threadpoolctl.threadpool_limits(2):
        tracemalloc.start()
        gradfit.fit(x, y, plugins=[cost])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < x.nbytes / 4


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_narrow_inputs_are_centred_in_double_precision(dtype):
    result, x = gradfit.fit(X + 1000, Y), np.rint(X + 1000)
    np.testing.assert_array_equal(result.model.linear(x.astype(dtype)), result.model.linear(x))


def test_kernels_get_aligned_blocks_of_an_array_at_an_odd_address():
    x = np.frombuffer(b"?" + X.tobytes(), offset=1).reshape(X.shape)
    assert not x.flags.aligned
    blocks = Rows.of(Block(Dense(x), Y, None, None, range(len(x)))).sweep(lambda block: [block.x])
    assert all(block.flags.aligned for block in blocks)
    np.testing.assert_array_equal(np.concatenate(blocks), X)


def test_the_first_bad_row_is_named_also_in_large_data():
    x = X.copy()
    x[[100_001, *range(120_000, 150_000)], 4] = np.inf
    with pytest.raises(gradfit.InputError, match=r"'x5'.*row 100,?001"):
        gradfit.fit(x, Y)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_moments_survive_offsets_weights_and_extreme_units(unit):
    x = np.c_[X[:, :2], np.ones(len(X))] + [0, 1e9, 0]
    weight = np.arange(len(x)) % 3 * 1.0
    mean, spread = Rows.of(Block(Dense(x * unit), Y, weight, None, range(len(x)))).moments
    repeated = np.repeat(x - [0, 1e9, 0], weight.astype(int), axis=0)
    np.testing.assert_allclose(mean / unit, repeated.mean(axis=0) + np.array([0, 1e9, 0]))
    np.testing.assert_allclose(spread / unit, repeated.std(axis=0), rtol=1e-7)


def test_a_sample_sees_every_phase_of_periodic_rows_and_no_weightless_one():
    weight = (np.arange(len(X)) % 50 < 5) * 1.0
    block = Rows.of(Block(Dense(X), Y, weight, None, range(len(X)))).sample(300)
    assert 200 < len(block.y) < 400
    assert set(block.numbers % 50) == {0, 1, 2, 3, 4}

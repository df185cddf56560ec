"""The pass uses threads, and leaves the host program's as it found them, on any machine."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import gradfit
from gradfit.core import threads
from gradfit.tables.threads import map_ahead
from oracles import own_cost, sample

X, Y = sample("binary", rows=150_000, columns=20)


def blas_threads():
    return {
        pool["num_threads"]
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    }


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    """Set from a thread that ends, since threadpoolctl obeys only one living thread."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2}, raising=False)
    limiter = in_a_thread(lambda: threadpoolctl.threadpool_limits(3, "blas"))
    if in_a_thread(blas_threads) != {3}:
        pytest.skip("this BLAS has no thread count for the whole process")
    yield
    in_a_thread(limiter.restore_original_limits)


def fit_and_watch():
    seen = set()

    def cost(z, y):
        seen.add(threading.get_ident())
        return np.logaddexp(0, z) - y * z, 1 / (1 + np.exp(-z)) - y

    return gradfit.fit(X, Y, plugins=[own_cost(cost)]).theta, seen - {threading.get_ident()}


def test_a_users_cost_runs_on_threads_which_change_no_digit():
    theta, others = fit_and_watch()
    assert others
    assert blas_threads() == {3}
    with threadpoolctl.threadpool_limits(1):
        limited, others = fit_and_watch()
    assert not others
    np.testing.assert_array_equal(limited, theta)


def test_the_environments_limit_is_respected(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert not fit_and_watch()[1]


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_overlapping_fits_leave_blas_as_it_was(first_to_leave):
    holds = [threads.own_threads(), threads.own_threads()]
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        workers = [one, other]
        for worker, hold in zip(workers, holds, strict=True):
            worker.submit(hold.__enter__).result()
        assert blas_threads() == {1}
        for at in (first_to_leave, 1 - first_to_leave):
            workers[at].submit(holds[at].__exit__, None, None, None).result()
        assert blas_threads() == {3}
        with threadpoolctl.threadpool_limits(2):  # the host program is obeyed again
            assert blas_threads() == {2}


def test_the_code_between_steps_has_its_blas_threads():
    assert {count for _ in gradfit.steps(X, Y) for count in blas_threads()} == {3}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_forked_during_another_threads_fit_can_fit():
    def child():
        assert blas_threads() == {3}
        assert fit_and_watch()[1]

    hold = threads.own_threads()
    with ThreadPoolExecutor(1) as fitting:
        list(fitting.submit(hold.__enter__).result().map(np.linalg.svd, [X[:500]] * 9))
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(60)
        process.kill()
        fitting.submit(hold.__exit__, None, None, None).result()
    assert process.exitcode == 0


@pytest.mark.parametrize(("asked", "most"), [("1", 1), ("2", 2), ("", 3)])
def test_files_are_read_on_no_more_threads_than_were_asked_for(monkeypatch, asked, most):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    together = threading.Barrier(most, timeout=30)

    def work(_):
        together.wait()
        return threading.get_ident()

    assert len(set(map_ahead(work, range(60)))) == most

"""Threads, signals, other processes, and the command."""

import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hotloop
import pytest
from problems import free_chain, poisson, residual, waves


def seconds_to_stop(work, delay):
    """The timer's thread can signal only if the call has released the GIL."""
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    start = time.perf_counter()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        work()
    timer.join()
    return time.perf_counter() - start - delay


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell starts a job in the background with that signal ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def test_ctrl_c_ends_a_factorisation_early_and_spares_other_threads():
    a, b = poisson(56, 3), waves(56**3)
    start = time.perf_counter()
    factors = hotloop.factorize(a, backend="cpu")
    whole = time.perf_counter() - start
    start = time.perf_counter()
    factors.refactor(a)
    again = time.perf_counter() - start
    assert seconds_to_stop(lambda: factors.refactor(a), again / 8) < again / 2 + 0.1
    assert (
        seconds_to_stop(lambda: hotloop.factorize(a, backend="cpu"), whole / 20)
        < whole / 2 + 0.1
    )
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(hotloop.spsolve, a, b, backend="cpu")
        seconds_to_stop(lambda: factors.refactor(a), again / 8)
        assert residual(a, other.result(), b) < 1e-12
    assert residual(a, factors.refactor(a).solve(b), b) < 1e-12


def test_ctrl_c_ends_iterations_early():
    a, b = poisson(110, 3), waves(110**3)
    solver = hotloop.amg(a, backend="cpu")
    start = time.perf_counter()
    solver.solve(b, rtol=1e-11)
    whole = time.perf_counter() - start
    assert (
        seconds_to_stop(lambda: solver.solve(b, rtol=1e-11), whole / 20)
        < 0.7 * whole + 0.1
    )


def test_threads_take_turns_at_one_solver():
    a, loads = poisson(40), waves(1600, 24).T
    for solver in hotloop.factorize(a), hotloop.amg(a):
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(solver.solve, loads))
        assert all(residual(a, x, b) <= 1e-8 for x, b in zip(found, loads))


def in_worker(side):
    a, b, total = poisson(side), waves(side**2), hotloop.Accumulator()
    total.push(residual(a, hotloop.spsolve(a, b), b))
    total.push(residual(a, hotloop.cg(a, b, rtol=1e-9, callback=len)[0], b))
    return total


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method):
    a, b, total = poisson(20), waves(400), in_worker(200)
    with multiprocessing.get_context(method).Pool(2) as pool:
        for part in pool.map_async(in_worker, [150, 200]).get(100):
            total.merge(part)
        for solver in hotloop.factorize(a), hotloop.amg(a):
            assert residual(a, pool.apply_async(solver.solve, [b]).get(100), b) <= 1e-8
        with pytest.raises(hotloop.SingularError):
            pool.apply_async(hotloop.factorize, [free_chain(5)]).get(100)
    assert total.result().count == 6 and total.result().max <= 1e-9


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_does_not_wait_for_a_thread_that_the_fork_left_behind():
    solver, barrier = hotloop.amg(poisson(5)), threading.Barrier(2)

    def in_child():
        with pytest.raises(hotloop.InputError, match="forked"):
            solver.solve(waves(25))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(
            solver.solve, waves(25), callback=lambda x: (barrier.wait(), barrier.wait())
        )
        barrier.wait()
        child = multiprocessing.get_context("fork").Process(
            target=in_child, daemon=True
        )
        child.start()
        child.join(20)
        barrier.abort()
    assert child.exitcode == 0


def test_scipys_own_tests(tmp_path):
    modules = "_isolve.tests.test_iterative", "_dsolve.tests.test_linsolve"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "scipy_suite", "--pyargs"]
    command += [f"scipy.sparse.linalg.{module}" for module in modules]
    path = os.pathsep.join([str(Path(__file__).parent), os.getenv("PYTHONPATH", "")])
    ran = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stdout
    assert int(re.search(r"(\d+) passed", ran.stdout)[1]) > 100


def test_the_command_is_installed():
    command = Path(sys.executable).with_name("hotloop")
    version = subprocess.check_output([command, "--version"], text=True)
    assert version.split() == ["hotloop", hotloop.__version__]
    assert (
        subprocess.run(
            [command, "solve", "nowhere.mtx"], capture_output=True, check=False
        ).returncode
        == 2
    )


@pytest.mark.parametrize(
    "example",
    sorted(Path(__file__).parents[1].glob("examples/*.py")),
    ids=lambda path: path.stem,
)
def test_example(example):
    """Each checks its own result."""
    assert subprocess.run([sys.executable, example], check=False).returncode == 0

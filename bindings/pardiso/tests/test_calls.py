"""The interface as a C program calls it, and through pypardiso. PYPARDISO_MKL_RT names the library."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pypardiso
import pytest
import scipy.sparse as sp
from pypardiso.pardiso_wrapper import PyPardisoError

LIBRARY = ctypes.CDLL(os.environ["PYPARDISO_MKL_RT"])
MTYPES = [1, 2, -2, 3, 4, -4, 6, 11, 13]


class Handle:
    """`entries` are those of iparm, from 1."""

    def __init__(self, mtype, entries=None, name="pardiso", maxfct=1):
        self.integer = np.int64 if "64" in name else np.int32
        self.mtype, self.name, self.maxfct, self.msglvl = mtype, name, maxfct, 0
        self.pt, self.iparm = np.zeros(64, np.int64), np.zeros(64, self.integer)
        for k, value in ({1: 1} | (entries or {})).items():
            self.iparm[k - 1] = value

    def call(self, phase, a, b=None, perm=None, mnum=1, values=True):
        """The error, and x."""
        a = sp.csr_array(np.triu(a) if self.mtype in (2, -2, 4, -4, 6) else a)
        first, n = int(self.iparm[34] != 1), a.shape[0]
        x = None if b is None else np.zeros_like(b, order="F")
        error = np.full(1, 99, self.integer)

        def integers(*numbers):
            return [np.array(number, self.integer) for number in numbers]

        arguments = [
            self.pt, *integers(self.maxfct, mnum, self.mtype, phase, n), a.data if values else None,
            *integers(a.indptr + first, a.indices + first), perm, *integers(0 if b is None else b.size // n),
            self.iparm, *integers(self.msglvl), b, x, error,
        ]  # fmt: skip
        pointers = [None if v is None else v.ctypes for v in arguments]
        getattr(LIBRARY, self.name)(*pointers)
        return error[0], x

    def solve(self, phase, a, b, **options):
        error, x = self.call(phase, a, b, **options)
        assert error == 0
        return x


def matrix(mtype, seed=0, n=90):
    """Every seed gives the same pattern."""
    random, is_complex = np.random.default_rng(seed), mtype in (3, 4, -4, 6, 13)
    stored = np.random.default_rng(n).random((n, n)) < 0.04
    stored |= stored.T & (mtype in (1, 3))
    a = stored * (
        random.normal(size=(n, n))
        + (1j * random.normal(size=(n, n)) if is_complex else 0)
    )
    if mtype in (2, -2, 4, -4, 6):
        a = a + (a.T if mtype == 6 else a.conj().T)
    signs = 1 if mtype in (2, 4) else random.choice([-1, 1], n)
    return a + np.diag(signs * (1 + abs(a).sum(axis=1)))


def loads(a, columns=3):
    return np.asfortranarray(
        a @ np.random.default_rng(1).normal(size=(len(a), columns))
    )


def assert_solves(a, x, b):
    np.testing.assert_allclose(x, np.linalg.solve(a, b), rtol=0, atol=1e-12)


def springs(n=12):
    """A chain with no support."""
    stretch = np.diff(np.eye(n), axis=0)
    return stretch.T @ np.diag(np.sqrt(np.arange(2, n + 1))) @ stretch


@pytest.mark.parametrize("mtype", MTYPES)
@pytest.mark.parametrize(
    "name",
    ["pardiso", "pardiso_", "PARDISO", "pardiso_64", "pardiso_64_", "PARDISO_64"],
)
def test_each_phase_of_each_type(mtype, name):
    handle, a, other = Handle(mtype, name=name), matrix(mtype), matrix(mtype, 1)
    b = loads(a)
    assert handle.call(11, a)[0] == handle.call(22, a)[0] == 0
    assert handle.iparm[17] >= len(a)
    if mtype in (2, -2, 4, -4):
        negative = (np.linalg.eigvalsh(a) < 0).sum()
        assert list(handle.iparm[21:23]) == [len(a) - negative, negative]
    for choice, oriented in enumerate([a, a.conj().T, a.T]):
        handle.iparm[11] = choice
        assert_solves(oriented, handle.solve(33, a, b), b)
    assert_solves(other.T, handle.solve(23, other, b), b)
    assert handle.call(-1, a)[0] == 0 and not handle.pt.any()


def test_honoured_entries():
    a = matrix(11)
    b = loads(a, 200)
    assert_solves(a, Handle(11, {35: 1}).solve(13, a, b), b)
    overwritten = b.copy(order="F")
    Handle(11, {6: 1}).solve(13, a, overwritten)
    assert_solves(a, overwritten, b)
    handle = Handle(11, {4: 61})
    handle.call(12, a)
    assert_solves(2 * a, handle.solve(33, 2 * a, b), b)


def test_permutations():
    arrow = np.diag(np.full(200, 300.0))
    arrow[0, 1:] = arrow[1:, 0] = 1
    b, wanted, given = loads(arrow), Handle(2, {5: 2}), Handle(2, {5: 1})
    perm = np.zeros(200, np.int32)
    wanted.solve(13, arrow, b, perm=perm)
    assert sorted(perm) == list(range(1, 201)) and list(perm).index(1) > 100
    assert_solves(
        arrow, given.solve(13, arrow, b, perm=np.arange(1, 201, dtype=np.int32)), b
    )
    assert given.iparm[17] == 200 * 201 // 2 > 4 * wanted.iparm[17]
    assert given.call(11, arrow, perm=np.ones(200, np.int32))[0] == -1


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("k", [26, 28, 29, 31, 33, 36, 37, 38, 43, 56])
def test_an_entry_that_asks_for_something_else_is_refused(first, k, capfd):
    assert Handle(11, {1: first, k: 1}).call(12, matrix(11))[0] == -1
    assert f"iparm({k})" in capfd.readouterr().err


def test_one_odd_entry_does_not_clear_the_others():
    assert Handle(11, {1: 0, 12: 1, 36: -1}).call(12, matrix(11))[0] == -1


def test_a_hermitian_diagonal_must_be_real(capfd):
    assert Handle(-4).call(12, matrix(-4) + 1e-6j * np.eye(90))[0] == -1
    assert "not Hermitian" in capfd.readouterr().err


def test_each_handle_is_warned_of_a_singular_matrix(capfd):
    for _ in range(2):
        handle = Handle(-2, {1: 0})
        assert handle.call(12, springs(9))[0] == handle.call(-1, springs(9))[0] == 0
        assert "warning: the matrix is singular" in capfd.readouterr().err


def test_defaults_replace_an_array_that_was_never_set():
    handle, a = Handle(11), matrix(11)
    handle.iparm[1:] = np.random.default_rng(2).integers(-(2**31), 2**31, 63)
    handle.iparm[11] = 1
    assert handle.call(12, a)[0] == -1
    handle.iparm[0] = 0
    assert_solves(a, handle.solve(13, a, loads(a)), loads(a))


@pytest.mark.parametrize("mtype", [2, -2, 11, 13])
def test_analysis_before_the_values(mtype):
    a = matrix(mtype, n=70)
    for unset, values in [
        (a, False),
        (np.where(a == 0, 0, np.nan).astype(a.dtype), True),
    ]:
        handle = Handle(mtype)
        assert handle.call(11, unset, values=values)[0] == 0
        assert_solves(a, handle.solve(23, a, loads(a)), loads(a))


def test_several_factors_on_one_handle():
    handle, both = Handle(-2, maxfct=2), [matrix(-2), matrix(-2, 1)]
    b = loads(both[0])
    assert [
        handle.call(p, both[m - 1], mnum=m)[0]
        for p, m in [(11, 1), (22, 1), (22, 2), (22, 0)]
    ] == [0, 0, 0, -1]
    for mnum, a in enumerate(both, 1):
        assert_solves(a, handle.solve(33, a, b, mnum=mnum), b)
    assert [
        handle.call(p, both[1], b, mnum=m)[0] for p, m in [(0, 1), (33, 1), (33, 2)]
    ] == [0, -1, 0]


def test_an_analysis_outlives_its_handle_but_the_factors_do_not(capfd):
    for order, seed in [(80, 0), (80, 0), (81, 0), (80, 1), (81, 1)]:
        handle, a = Handle(11), matrix(11, seed, order)
        handle.msglvl = 1
        assert [handle.call(p, a, loads(a))[0] for p in (11, 33)] == [0, -1]
        assert_solves(a, handle.solve(23, a, loads(a)), loads(a))
        handle.call(-1, a)
    assert capfd.readouterr().err.count("a new pattern") == 2


def test_bad_calls_name_their_cause_and_leave_no_solution(capfd):
    a = matrix(11)
    b, broken, stranger = loads(a), a.copy(), Handle(11)
    broken[0, 0], stranger.pt[0] = np.inf, 12345
    for handle, phase, given, code, cause in [
        (Handle(11), 33, a, -1, "needs the factors"),
        (Handle(11), 331, a, -1, "phase 331"),
        (Handle(11), 13, broken, -1, "not finite"),
        (Handle(2), 13, matrix(-2), -4, "not positive definite"),
        (stranger, 13, a, -1, "pt is no handle"),
    ]:
        error, x = handle.call(phase, given, b)
        assert error == code and np.isnan(x).all()
        assert cause in capfd.readouterr().err
    assert Handle(5).call(11, a)[0] == Handle(11).call(14, a)[0] == -1


def test_a_failure_leaves_no_earlier_factors_in_use():
    handle, a = Handle(11), matrix(11)
    assert handle.call(12, a)[0] == 0
    assert handle.call(22, np.where(a == 0, 0, np.inf))[0] == -1
    assert handle.call(33, a, loads(a))[0] == -1
    assert_solves(a, handle.solve(23, a, loads(a)), loads(a))


def test_an_optimiser_is_told_of_a_singular_matrix_and_goes_on():
    handle, a = Handle(-2), springs()
    assert [handle.call(phase, a)[0] for phase in (11, 22, 22)] == [0, -7, -7]
    a += np.eye(len(a))
    assert_solves(a, handle.solve(23, a, loads(a)), loads(a))


def test_threads_with_handles_of_their_own():
    def work(seed):
        handle, a = Handle(-2), matrix(-2, seed, 60 + seed % 3)
        assert_solves(a, handle.solve(13, a, loads(a)), loads(a))
        return handle.call(-1, a)[0]

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(work, range(60)))


def as_calculix(steps, **environment):
    """Runs calls in a process of their own."""
    start = """
from test_calls import *
handle, a = Handle(-2, {1: 0, 2: 3}, "pardiso_"), springs()
balanced, pull = loads(a, 1), np.ones((len(a), 1))
def static(a, b):
    handle.pt[:] = 0
    handle.call(12, a)
    x = handle.solve(33, a, b)
    handle.call(-1, a)
    return x
"""
    return subprocess.run(
        [sys.executable, "-c", start + steps],
        cwd=os.path.dirname(__file__),
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def test_calculix_gets_a_balanced_solution_and_the_newton_step_after_it():
    ended = as_calculix("""
assert abs(a @ static(a, balanced) - balanced).max() < 1e-13
assert abs(static(2 * a, 1e-14 * pull)).max() < 1e-11
""")
    assert ended.returncode == 0, ended.stderr
    assert ended.stderr.count("run on the") == ended.stderr.count("singular") == 1


def test_a_frequency_step_finds_the_free_motion_after_a_static_one():
    ended = as_calculix("""
static(a, 1e3 * balanced)
handle.call(12, a - 3e-16 * np.eye(12))
x = loads(np.eye(12), 1)
for _ in range(5):
    x = handle.solve(33, a, 1e-12 * x)
    x /= x[5]
assert abs(x - 1).max() < 1e-9
assert handle.call(-1, a)[0] == 0
""")
    assert ended.returncode == 0 and "frequency step" in ended.stderr, ended.stderr


@pytest.mark.parametrize(
    ("steps", "environment", "cause"),
    [
        ("static(a, pull)", {}, "the loads do not balance"),
        ("handle.solve(13, a - 1e-15 * np.eye(12), pull)", {}, "do not balance"),
        (
            "static(a + 1e-16 * np.eye(12), balanced + 1e-3 * pull)",
            {},
            "the loads do not balance",
        ),
        ("static(a, pull * np.nan)", {}, "not finite"),
        ("static(a, balanced)", {"HOTLOOP_BACKEND": "card"}, "HOTLOOP_BACKEND"),
        (
            "static(a, balanced)",
            {"HOTLOOP_BACKEND": "GPU", "HOTLOOP_DEVICE": "99"},
            "error -5",
        ),
    ],
)
def test_a_failure_ends_calculix(steps, environment, cause):
    ended = as_calculix(steps, **environment)
    assert ended.returncode == 201 and cause in ended.stderr


@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.csc_matrix])
def test_pypardiso(layout):
    solver, a, other = pypardiso.PyPardisoSolver(), matrix(11), matrix(11, 1, 50)
    b = loads(a)
    assert_solves(a, pypardiso.spsolve(layout(a), b), b)
    assert_solves(a, pypardiso.factorized(layout(a))(b[:, 0]), b[:, 0])
    assert_solves(a, solver.solve(layout(a), b), b)
    assert_solves(other, solver.solve(layout(other), b[:50]), b[:50])
    # It forgets that a solve with another matrix has replaced the factors.
    solver.factorize(layout(a))
    solver.solve(layout(2 * a), b)
    assert_solves(a, solver.solve(layout(a), b), b)
    for everything in (False, True):
        solver.free_memory(everything)
        assert_solves(a, solver.solve(layout(a), b), b)


def test_pypardiso_with_a_singular_matrix():
    a = springs()
    b = loads(a, 1)[:, 0]
    assert abs(a @ pypardiso.spsolve(sp.csr_matrix(a), b) - b).max() < 1e-13
    with pytest.raises(PyPardisoError, match="-4"):
        pypardiso.spsolve(sp.csr_matrix(a), b + 1)

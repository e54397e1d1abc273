import inspect

import hotloop
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from hotloop import bicgstab, cg
from numpy.testing import assert_allclose
from problems import free_chain, harmonic, hermitian, poisson, residual, waves, wind
from scipy.sparse.linalg import aslinearoperator, gmres, spilu


@pytest.mark.parametrize("name", ["spsolve", "cg", "bicgstab"])
def test_the_signatures_start_as_scipys(name):
    ours, theirs = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(module, name)).parameters.values()
        ]
        for module in (hotloop, scipy.sparse.linalg)
    )
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize(
    ("solve", "build"),
    [
        (cg, poisson),
        (cg, hermitian),
        (cg, wind),
        (bicgstab, wind),
        (bicgstab, harmonic),
    ],
)
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_success_meets_the_tolerance_and_the_callback_sees_each_iterate(
    solve, build, scale
):
    a, b, iterates = build(12), waves(144), []
    x0 = np.full(144, float(scale))
    x, info = solve(a, scale * b[:, None], x0, rtol=1e-9, callback=iterates.append)
    assert info == 0 and residual(a, x / scale, b) <= 1e-9 and (x0 == scale).all()
    assert_allclose(iterates[-1], x, 1e-12)
    assert (solve(a, scale * b, x0, rtol=1e-9)[0] == x).all()
    x, info = solve(a, scale * b, x0, rtol=1e-9, maxiter=3)
    assert info == 3
    assert_allclose(iterates[2], x, 1e-12)


@pytest.mark.parametrize("unit", [1, 1j])
def test_a_penalty_row_does_not_hide_the_others(unit):
    a, b = poisson(50, 1).tolil(), np.ones(50) * unit
    a[0, 0], b[0] = 1e20, 1e20 * unit
    assert scipy.sparse.linalg.cg(a, b)[1] == 0
    x, info = cg(a, b, rtol=1e-8)
    assert info == 0
    assert_allclose(x, np.linalg.solve(a.toarray(), b), 1e-6)


@pytest.mark.parametrize("wrap", [lambda a: a, aslinearoperator])
@pytest.mark.parametrize("solve", [cg, bicgstab])
def test_failure_is_never_zero(solve, wrap):
    assert solve(wrap(poisson(9)), waves(81), rtol=1e-18)[1] != 0
    assert solve(wrap(free_chain(20)), np.ones(20))[1] != 0
    assert solve(wrap(sp.csr_array((3, 3))), np.ones(3))[1] < 0
    assert solve(wrap(np.diag([1e300, 1e300])), [1e-300, 1e-300])[1] != 0
    x, info = solve(wrap(poisson(9)), np.zeros(81), np.ones(81))
    assert info == 0 and not x.any()


def test_what_scipy_solves_without_a_preconditioner_is_solved():
    b = waves(20)
    saddle = sp.bmat([[poisson(4), sp.eye(16, 4)], [sp.eye(4, 16), None]])
    for solve, a in (
        (cg, saddle),
        (cg, poisson(20, 1) - sp.identity(20) / 2),
        (bicgstab, saddle),
    ):
        x, info = solve(a, b, rtol=1e-8)
        assert info == 0 and residual(a, x, b) <= 1e-8


def count(solve, *arguments, **options):
    iterates = []
    assert solve(*arguments, callback=iterates.append, **options)[1] == 0
    return len(iterates)


def test_preconditioners_of_every_kind():
    a, b = poisson(60), waves(3600)
    plain = count(scipy.sparse.linalg.cg, a, b, rtol=1e-8)
    multigrid, factors = hotloop.amg(a), hotloop.factorize(a)
    assert count(cg, a, b, rtol=1e-8) < plain / 2
    assert abs(count(cg, a, b, rtol=1e-8, M=sp.identity(3600)) - plain) <= 2
    assert count(cg, a, b, M=factors) == 1 and count(cg, a, b, "Mb", M=factors) == 0
    for solve in cg, bicgstab, scipy.sparse.linalg.cg:
        assert count(solve, a, b * (1 + 1j), rtol=1e-8, M=multigrid) <= 16
    # A hierarchy of another matrix still only preconditions.
    for other in a, 3 * a + sp.identity(3600) / 100:
        x, info = cg(other, b, rtol=1e-8, M=multigrid)
        assert info == 0 and residual(other, x, b) <= 1e-8
    incomplete = scipy.sparse.linalg.LinearOperator(
        a.shape, spilu(wind(60).tocsc()).solve
    )
    assert count(bicgstab, wind(60), b, M=incomplete) <= 2 + count(
        scipy.sparse.linalg.bicgstab, wind(60), b, M=incomplete
    )
    assert gmres(wind(60), b, M=hotloop.amg(wind(60)), maxiter=4)[1] == 0


def test_a_hierarchy_is_kept_and_follows_new_values():
    a, b = poisson(40), waves(1600)
    solver = hotloop.amg(a)
    levels = solver.levels
    assert (
        levels[0] == 1600
        and len(levels) >= 3
        and (solver @ waves(1600, 2)).shape == (1600, 2)
    )
    for step in range(3):
        a.setdiag(4 + step / 100)
        assert residual(a, solver.update(a).solve(b), b) <= 1e-8
        assert solver.iterations <= 16 and solver.levels == levels
    with pytest.raises(hotloop.ConvergenceError, match="raise maxiter") as raised:
        solver.solve(b, maxiter=2)
    assert residual(a, raised.value.x, b) == pytest.approx(solver.residual)
    assert residual(wind(9), solver.update(wind(9)).solve(waves(81)), waves(81)) <= 1e-8


def test_a_hierarchy_follows_a_loss_of_symmetry():
    solver, b = hotloop.amg(poisson(30)), waves(900)
    assert scipy.sparse.linalg.bicg(poisson(30), b, M=solver, maxiter=15)[1] == 0
    a = poisson(30) + 0.5 * (sp.triu(poisson(30), 1) - sp.tril(poisson(30), -1))
    assert residual(a, solver.update(a).solve(b), b) <= 1e-8
    with pytest.raises(hotloop.InputError, match="transpose"):
        solver.rmatvec(b)


def test_a_near_null_space_is_used():
    unit = 2.0 ** np.random.default_rng(1).integers(0, 4, 2500)
    a, b = sp.diags(unit) @ poisson(50) @ sp.diags(unit), waves(2500)
    solvers = hotloop.amg(a), hotloop.amg(a, near_null_space=1 / unit)
    assert all(residual(a, solver.solve(b), b) <= 1e-8 for solver in solvers)
    assert solvers[1].iterations < solvers[0].iterations / 2
    with pytest.raises(hotloop.InputError, match="coordinates"):
        hotloop.amg(a, coordinates=np.ones((7, 3)))


def test_a_callbacks_exception_ends_the_solve():
    solver = hotloop.amg(poisson(20))
    with pytest.raises(ZeroDivisionError):
        solver.solve(waves(400), callback=lambda x: 1 / 0)
    with pytest.raises(hotloop.InputError, match="callback"):
        solver.solve(waves(400), callback=solver.solve)
    assert residual(poisson(20), solver.solve(waves(400)), waves(400)) <= 1e-8


@pytest.mark.parametrize(
    "options",
    [
        {"rtol": -1},
        {"rtol": np.nan},
        {"atol": None},
        {"maxiter": 0},
        {"x0": "b"},
        {"x0": [1]},
        {"x0": [np.nan] * 4},
        {"M": np.eye(3)},
        {"M": np.eye(4), "backend": "gpu"},
        {"M": np.eye(4), "backend": "fast"},
    ],
)
def test_bad_options_raise(options):
    with pytest.raises(hotloop.InputError):
        cg(poisson(2), np.ones(4), **options)

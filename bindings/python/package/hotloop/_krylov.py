"""`cg` and `bicgstab`, with SciPy's arguments and results."""

from typing import Any

import numpy as np

from . import _loops
from ._arrays import (
    Array,
    Backend,
    Home,
    home_of,
    placement,
    resulting,
    rounded,
    working,
)
from ._errors import InputError
from ._iterative import Callback, Ending, Limits, Solver, limits
from ._loops import Map, Method, System
from ._matrix import Matrix, check_square, matrix
from ._multigrid import Multigrid, check_finite
from ._operator import Inverse, vector_of

# After these, SciPy's loop with no preconditioner may still succeed.
UNSUITED = ("ZeroDiagonal", "Indefinite", "Breakdown")


def _described(given: Any, name: str) -> tuple[Any, int, np.dtype[Any]]:
    """An operator as it is, or else a `Matrix`; then its order and its type."""
    if hasattr(given, "matvec"):
        dtype = np.dtype(getattr(given, "dtype", None))
        return given, check_square(given.shape, name), dtype
    with home_of(given).scope():
        a = matrix(given, name)
    return a, a.order, a.dtype


def _as_map(given: Any, home: Home, dtype: np.dtype[Any]) -> Map:
    if isinstance(given, Matrix):
        a = given.moved(home)
        check_finite(home, a.values, "a matrix")
        sparse = home.sparse(a.offsets, a.columns, home.cast(a.values, dtype), a.order)
        return lambda x: sparse @ x
    apply = given._apply if isinstance(given, Inverse) else given.matvec

    def checked(x: Array) -> Array:
        y = vector_of(home, apply(x), len(x), "an operator's product")
        if working(home.dtype(y), dtype) != dtype:
            raise InputError(
                "an operator gives complex numbers, and must say so in its dtype"
            )
        # An operator may hand back the same array every time.
        return home.copy(home.cast(y, dtype))

    return checked


def _by_array_library(
    method: Method,
    operators: tuple[Any, Any],
    vectors: tuple[Array, Array | None],
    limit: Limits,
    callback: Callback | None,
) -> tuple[Array, int]:
    (a, m), (b, x0), home = operators, vectors, home_of(vectors[0])
    dtype, inverse_diagonal = home.dtype(b), None
    for name, vector in zip(("b", "x0"), vectors):
        if vector is not None:
            check_finite(home, vector, name)
    product = _as_map(a, home, dtype)
    if isinstance(a, Matrix):
        diagonal = a.moved(home).diagonal()
        # A row with no diagonal still counts in the plain residual.
        if (diagonal != 0).all():
            inverse_diagonal = 1 / diagonal
    if m is not None:
        precondition = _as_map(m, home, dtype)
    elif (
        inverse_diagonal is None
        or method is _loops.pcg
        and not (inverse_diagonal.real > 0).all()
    ):
        precondition = getattr(a, "psolve", lambda r: r)
    else:
        precondition = inverse_diagonal.__mul__
    system = System(home.xp, product, precondition)
    return _loops.converge(
        method, system, home, (b, x0, inverse_diagonal), limit, callback
    )


def _solve(
    method: Method,
    arguments: tuple[Any, Array, Any, Any],
    tolerances: tuple[float, float, int | None],
    callback: Callback | None,
    asked: tuple[Backend, int],
) -> tuple[Array, int]:
    A, b, x0, M = arguments
    a, order, a_type = _described(A, "A")
    m, m_order, m_type = (None, order, a_type) if M is None else _described(M, "M")
    if m_order != order:
        raise InputError(f"M has {m_order} rows, but A has {order}")
    home = home_of(b)
    where = placement(
        *asked, a.home if isinstance(a, Matrix) and home.card is None else home
    )
    with home.scope():
        b = vector_of(home, b, order)
        types = [a_type, home.dtype(b)]
        if isinstance(x0, str):
            if x0 != "Mb":
                raise InputError(f"x0 is {x0!r}, and must be a vector or 'Mb'")
            dtype = working(*types, m_type)
            x0 = (
                b
                if m is None
                else _as_map(m, home, dtype)(home.copy(home.cast(b, dtype)))
            )
        x0 = None if x0 is None else vector_of(home, x0, order, "x0")
        dtype = working(*types, m_type, a_type if x0 is None else home.dtype(x0))
        result = resulting(*types, *[np.dtype("F")] * (dtype.kind == "c"))
        b, x0 = home.flat(b, dtype), None if x0 is None else home.flat(x0, dtype)
        limit = limits(home, b, *tolerances)

        is_compiled, spent = isinstance(a, Matrix) and dtype.kind != "c", 0
        ending: Ending | None = None
        if is_compiled and m is None:
            solver = Solver(a, (method is _loops.pcg, "auto"), False, where)
            x, ending = solver.solve(home, b, x0, limit, callback)
        elif (
            is_compiled and isinstance(m, Multigrid) and asked[0] in ("auto", m.backend)
        ):
            with m._lock:
                if m._is_of(a):
                    x, ending = m._solver_for(home).solve(home, b, x0, limit, callback)
        if ending:
            spent = ending.iterations
            if ending.stop not in UNSUITED or spent >= limit.iterations:
                return rounded(home, x, result), max(spent, 1) if ending.failure else 0
        if asked[0] == "gpu" and home.card is None:
            if ending:
                return rounded(home, x, result), _loops.BREAKDOWN
            raise InputError(
                "this system is solved by the library of b; for a GPU, pass a CuPy or PyTorch b"
            )
        rest = Limits(limit.tolerance, limit.iterations - spent)
        x, info = _by_array_library(method, (a, m), (b, x0), rest, callback)
        return rounded(home, x, result), info + spent if info > 0 else info


def cg(
    A: Any,
    b: Array,
    x0: Array | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
    backend: Backend = "auto",
    device: int = 0,
) -> tuple[Array, int]:
    """Conjugate gradients, for a symmetric or Hermitian definite matrix.

    As `scipy.sparse.linalg.cg`, it gives `x` and `info`. That is 0 only if the recomputed
    residual meets the tolerance, also with each row divided by its diagonal. Without `M` it
    takes Jacobi, and turns to multigrid if that would be slow.
    """
    arguments, tolerances = (A, b, x0, M), (rtol, atol, maxiter)
    return _solve(_loops.pcg, arguments, tolerances, callback, (backend, device))


def bicgstab(
    A: Any,
    b: Array,
    x0: Array | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
    backend: Backend = "auto",
    device: int = 0,
) -> tuple[Array, int]:
    """BiCGStab, for any square matrix.

    As `scipy.sparse.linalg.bicgstab`, it gives `x` and `info`. That is 0 only if the recomputed
    residual meets the tolerance, also with each row divided by its diagonal. Without `M` it
    takes Jacobi, and turns to multigrid if that would be slow.
    """
    arguments, tolerances = (A, b, x0, M), (rtol, atol, maxiter)
    return _solve(_loops.bicgstab, arguments, tolerances, callback, (backend, device))

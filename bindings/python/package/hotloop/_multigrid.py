"""Algebraic multigrid, as a solver and as a preconditioner."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import (
    DOUBLE,
    HOST,
    Array,
    Backend,
    Home,
    home_of,
    placement,
    resulting,
    rounded,
)
from ._errors import ConvergenceError, InputError
from ._iterative import Callback, Solver, limits
from ._matrix import Matrix, matrix
from ._operator import Inverse, columns_of, only_column, vector_of


def check_finite(home: Home, array: Array, name: str) -> None:
    if not home.xp.isfinite(array).all():
        raise InputError(f"{name} holds a value that is not finite")


class Multigrid(Inverse):
    """A hierarchy, from `amg`. As a `LinearOperator` it is one V-cycle."""

    iterations: int | None = None
    residual: float | None = None
    """Those of the latest solve."""

    def __init__(
        self, a: Matrix, backend: Backend, device: int, space: dict[str, Array]
    ) -> None:
        super().__init__()
        self._asked, self._space = (backend, device), space
        self._set_up(a, a.home)

    def _set_up(self, a: Matrix, home: Home) -> None:
        if a.is_complex:
            raise InputError("multigrid needs a real matrix; use factorize")
        check_finite(a.home, a.values, "A")
        solver = Solver(a, (True, "amg"), True, placement(*self._asked, home))
        for name, vectors in self._space.items():
            flat = HOST.flat(vectors, DOUBLE)
            solver.native.set_near_null_space(
                flat, vectors.shape, name == "coordinates"
            )
        solver.precondition(
            a.home, a.home.cast(a.home.xp.zeros_like(a.offsets[1:]), DOUBLE)
        )
        self._solver, self._matrix = solver, a
        self._is_symmetric = solver.native.is_symmetric()
        self._describe(a.order, DOUBLE)

    def _maker(self) -> Callable[[Any], "Multigrid"]:
        backend, device = self._asked
        return partial(amg, backend=backend, device=device, **self._space)

    def _solver_for(self, home: Home) -> Solver:
        """Given the choice, it moves to these arrays' card."""
        self._check_current()
        if (
            home.card is not None
            and self._asked[0] != "cpu"
            and not self._solver.is_on_card
        ):
            self._set_up(self._matrix, home)
        return self._solver

    def _is_of(self, a: Matrix) -> bool:
        own = self._matrix.moved(a.home)
        return all(
            x.shape == y.shape and (x == y).all() for x, y in zip(own.arrays, a.arrays)
        )

    def solve(
        self,
        b: Array,
        x0: Array | None = None,
        *,
        rtol: float = 1e-8,
        atol: float = 0.0,
        maxiter: int | None = 10_000,
        callback: Callback | None = None,
    ) -> Array:
        """Solves by PCG, or by BiCGStab if the matrix is not symmetric.

        Raises `ConvergenceError` unless the recomputed residual meets the tolerance.
        """
        home = home_of(b)
        with self._lock, home.scope():
            b = columns_of(home, b, self.shape[0])
            given, vector = home.dtype(b), only_column(b, "b")
            x0 = None if x0 is None else vector_of(home, x0, self.shape[0], "x0")
            if given.kind == "c" or (x0 is not None and home.dtype(x0).kind == "c"):
                raise InputError(
                    "this solve needs real vectors; use cg or bicgstab with M"
                )
            vector = home.flat(vector, DOUBLE)
            limit = limits(home, vector, rtol, atol, maxiter)
            x, ending = self._solver_for(home).solve(home, vector, x0, limit, callback)
            self.iterations, self.residual = ending.iterations, ending.residual
            x = x if b.ndim == 1 else x[:, None]
            if ending.failure:
                raise ConvergenceError(ending.failure, x)
            return rounded(home, x, resulting(self._matrix.dtype, given))

    def _apply(self, b: Array) -> Array:
        home = home_of(b)
        with self._lock, home.scope():
            b = columns_of(home, b, self.shape[0])
            if b.ndim == 2:
                return home.xp.column_stack([self._apply(column) for column in b.T])
            if home.dtype(b).kind == "c":
                return self._apply(b.real) + 1j * self._apply(b.imag)
            return self._solver_for(home).precondition(home, home.flat(b, DOUBLE))

    def _rmatvec(self, b: Array) -> Array:
        if not self._is_symmetric:
            raise InputError(
                "the cycle of an asymmetric matrix has no transpose; use amg(A.T)"
            )
        return self._apply(b)

    def update(self, A: Any) -> "Multigrid":
        """Takes another matrix. The same pattern keeps the aggregates while they serve well."""
        with self._replacing(), home_of(A).scope():
            given = matrix(A)
            if a := self._matrix.with_values_of(given):
                check_finite(a.home, a.values, "A")
                self._solver.set_values(a)
                self._matrix = a
                # The method and the kind of hierarchy were chosen by that.
                if self._solver.native.is_symmetric() != self._is_symmetric:
                    self._set_up(a, a.home)
            else:
                self._set_up(given.copy(), given.home)
            return self

    @property
    def backend(self) -> str:
        """Where the hierarchy is: "gpu" or "cpu"."""
        return "gpu" if self._solver.is_on_card else "cpu"

    @property
    def levels(self) -> list[int]:
        """The rows of each level, from the finest."""
        with self._lock:
            return self._solver.native.level_rows()


def amg(
    A: Any,
    *,
    coordinates: ArrayLike | None = None,
    near_null_space: ArrayLike | None = None,
    backend: Backend = "auto",
    device: int = 0,
) -> Multigrid:
    """Sets up smoothed-aggregation multigrid for a real matrix.

    For a structure, give its `coordinates`, a row for each node in the order of the unknowns,
    or up to 12 columns that the matrix nearly annihilates.
    """
    given = {"coordinates": coordinates, "near_null_space": near_null_space}
    space = {
        name: HOST.take(array).copy()
        for name, array in given.items()
        if array is not None
    }
    if len(space) > 1:
        raise InputError("give coordinates or near_null_space, not both")
    for name, array in space.items():
        if array.ndim not in (1, 2) or np.iscomplexobj(array):
            raise InputError(f"{name} must be a real array of one or two dimensions")
        space[name] = array[:, None] if array.ndim == 1 else array
    with home_of(A).scope():
        return Multigrid(matrix(A).copy(), backend, device, space)

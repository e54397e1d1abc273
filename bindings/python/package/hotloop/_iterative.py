"""The compiled iterative solver, for any kind of array."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import _native
from ._arrays import DOUBLE, Array, Home, lent
from ._errors import InputError
from ._matrix import Matrix

Callback = Callable[[Array], object]

MOST_ITERATIONS = 2**32 - 1


class Limits(NamedTuple):
    """The residual to get below, as a share of `b`, and when to give up."""

    tolerance: float
    iterations: int


class Ending(NamedTuple):
    stop: str
    iterations: int
    residual: float
    failure: str | None


def limits(
    home: Home, b: Array, rtol: float, atol: float, maxiter: int | None
) -> Limits:
    """From SciPy's arguments."""
    for name, value in ("rtol", rtol), ("atol", atol):
        if value is None or isinstance(value, str) or not value >= 0:
            raise InputError(f"{name} is {value!r}, and must be a number from 0 up")
    if maxiter is not None and not maxiter >= 1:
        raise InputError(f"maxiter is {maxiter!r}, and must be 1 or more")
    tolerance = float(rtol)
    if atol > 0 and len(b) and 0 < (largest := float(abs(b).max())) < float("inf"):
        size = float(home.xp.linalg.norm(b / largest))
        tolerance = max(tolerance, float(atol) / largest / size)
    iterations = 10 * len(b) if maxiter is None else maxiter
    return Limits(min(tolerance, 1e100), int(min(iterations, MOST_ITERATIONS)))


class Solver:
    """For a real matrix. Vectors are flat and in double precision."""

    def __init__(
        self,
        a: Matrix,
        choices: tuple[bool, str],
        is_reused: bool,
        where: tuple[str, int],
    ) -> None:
        if where == ("gpu", a.home.card):
            with a.home.scope():
                native = _native.Iterative.on_card(
                    a.card_arrays(), choices, where, a.home.stream()
                )
        else:
            native = _native.Iterative(a.host_arrays(), choices, is_reused, where)
        self._native, self._is_calling_back = native, False
        self.is_on_card = native.backend == "gpu"

    @property
    def native(self) -> _native.Iterative:
        if self._is_calling_back:
            raise InputError("a callback cannot use the solver that calls it")
        return self._native

    def _call_back(self, callback: Callback, home: Home, x: Array) -> None:
        """`x` is a copy on the host, or the solver's own on the card."""
        if self._is_with(home):
            x = home.copy(x)
            home.wait()
        else:
            x = home.from_host(x)
        self._is_calling_back = True
        try:
            callback(x)
        finally:
            self._is_calling_back = False

    def _is_with(self, home: Home) -> bool:
        return self.is_on_card and home.card is not None

    def set_values(self, a: Matrix) -> None:
        if self._is_with(a.home):
            self.native.set_values_on_card(lent(a.values), a.home.stream())
        else:
            self.native.set_values(a.home.to_host(a.values))

    def solve(
        self,
        home: Home,
        b: Array,
        x0: Array | None,
        limit: Limits,
        callback: Callback | None,
    ) -> tuple[Array, Ending]:
        x = home.zeros_like(b) if x0 is None else home.copy(home.flat(x0, DOUBLE))
        show = None if callback is None else partial(self._call_back, callback, home)
        if self._is_with(home):
            ending = self.native.solve_on_card(
                lent(b), lent(x), limit, show and partial(show, x), home.stream()
            )
            return x, Ending(*ending)
        x = home.to_host(x)
        ending = self.native.solve(home.to_host(b), x, limit, show)
        return home.from_host(x), Ending(*ending)

    def precondition(self, home: Home, r: Array) -> Array:
        z = home.zeros_like(r)
        if self._is_with(home):
            self.native.precondition_on_card(lent(r), lent(z), home.stream())
            return z
        z = home.to_host(z)
        self.native.precondition(home.to_host(r), z)
        return home.from_host(z)

"""PCG and BiCGStab over the arrays' own library, for what the compiled solver cannot take:
operators, complex numbers, and the user's own preconditioners.

They follow Barrett et al., *Templates for the Solution of Linear Systems*, 1994. Each yields
`x` and its updated residual after every iteration, and returns at a breakdown.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, Home
from ._iterative import Callback, Limits

Map = Callable[[Array], Array]

BREAKDOWN = -10
# The restarts in a row that may fail to halve the residual.
IDLE_RESTARTS = 2


class System(NamedTuple):
    xp: Any
    a: Map
    m: Map
    is_met: Callable[[Array], bool] = lambda r: False

    def dot(self, u: Array, v: Array) -> Any:
        return self.xp.vdot(u, v).item()


Method = Callable[[System, Array, Array], Iterator[tuple[Array, Array]]]


def _divides(*divisors: Any) -> bool:
    return all(0 < abs(divisor) < math.inf for divisor in divisors)


def pcg(system: System, x: Array, r: Array) -> Iterator[tuple[Array, Array]]:
    p, last_rho = 0 * r, 1.0
    while True:
        z = system.m(r)
        rho = system.dot(r, z)
        p = z + (rho / last_rho) * p
        q = system.a(p)
        curvature = system.dot(p, q)
        if not _divides(rho, curvature):
            return
        alpha, last_rho = rho / curvature, rho
        x, r = x + alpha * p, r - alpha * q
        yield x, r


def bicgstab(system: System, x: Array, r: Array) -> Iterator[tuple[Array, Array]]:
    shadow, p, rho = r, r, system.dot(r, r)
    while True:
        y = system.m(p)
        v = system.a(y)
        pivot = system.dot(shadow, v)
        if not _divides(rho, pivot):
            return
        alpha = rho / pivot
        s = r - alpha * v
        if system.is_met(s):
            yield x + alpha * y, s
            return
        z = system.m(s)
        t = system.a(z)
        squares = system.dot(t, t)
        omega = system.dot(t, s) / squares if _divides(squares) else 0.0
        x, r = x + alpha * y + omega * z, s - omega * t
        yield x, r
        if not _divides(omega):
            return
        rho, last_rho = system.dot(shadow, r), rho
        p = r + (rho / last_rho) * (alpha / omega) * (p - omega * v)


def converge(
    method: Method,
    system: System,
    home: Home,
    vectors: tuple[Array, Array | None, Array | None],
    limit: Limits,
    callback: Callback | None,
) -> tuple[Array, int]:
    """Restarts until the recomputed residual settles the matter, and gives SciPy's `info`.

    `vectors` are b, the starting guess, and the inverse diagonal if that is known.
    """
    b, x0, inverse_diagonal = vectors
    largest = float(abs(b).max()) if len(b) else 0.0
    if largest == 0:
        return home.xp.zeros_like(b), 0
    # In these units no square leaves the range of doubles.
    unit = math.ldexp(1.0, max(math.frexp(largest)[1] - 1, -1000))
    b, weights = b / unit, [1.0]
    if inverse_diagonal is not None:
        weights.append(inverse_diagonal / abs(inverse_diagonal * b).max())
    sizes = [float(home.xp.linalg.norm(weight * b)) for weight in weights]

    def size(r: Array) -> float:
        shares = (
            float(home.xp.linalg.norm(w * r)) / of for w, of in zip(weights, sizes)
        )
        return max(math.inf if math.isnan(share) else share for share in shares)

    system = system._replace(is_met=lambda r: size(r) <= limit.tolerance)
    x = home.xp.zeros_like(b) if x0 is None else x0 / unit
    r = b if x0 is None else b - system.a(x)
    iterations, idle, best, has_broken_down = 0, 0, math.inf, False
    while (residual := size(r)) > limit.tolerance:
        idle, best = (0 if residual < best / 2 else idle + 1), min(best, residual)
        if iterations >= limit.iterations or idle > IDLE_RESTARTS:
            return x * unit, BREAKDOWN if has_broken_down else iterations
        has_broken_down = True
        steps = method(system, x, r)
        for x, r in steps:
            iterations += 1
            if callback is not None:
                callback(x * unit)
            if system.is_met(r) or iterations >= limit.iterations:
                has_broken_down = False
                break
        r = b - system.a(x)
    with np.errstate(over="ignore", invalid="ignore"):
        found = x * unit
        # Outside the range of doubles, it is not what was measured.
        is_kept = (found / unit == x).all() or system.is_met(b - system.a(found / unit))
    return found, 0 if is_kept else BREAKDOWN

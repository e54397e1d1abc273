#!/usr/bin/env python3
"""Solves problems with Ipopt twice, on MUMPS and on hotloop, and fails unless the status and the objective agree.

Usage: ipopt.py IPOPT LIBRARY [--large]     (needs Pyomo; --large adds the problems that are timed)
The numbered problems are from Hock and Schittkowski (1981), "Test examples for nonlinear programming codes".
"""

import logging
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pyomo.environ import (
    ConcreteModel,
    ConstraintList,
    Objective,
    Var,
    cos,
    exp,
    log,
    sin,
)

Bounds = tuple[float | None, float | None]
FREE: Bounds = (None, None)
POSITIVE: Bounds = (0, None)


def model(
    start: Sequence[float],
    bounds: Bounds | list[Bounds],
    terms: Callable[..., Sequence[Any]],
) -> Any:
    """`terms` takes the variables, and gives the objective and then the constraints."""
    each = bounds if isinstance(bounds, list) else [bounds] * len(start)
    m = ConcreteModel()
    m.x = Var(
        range(len(start)),
        initialize=dict(enumerate(start)),
        bounds=lambda _, i: each[i],
    )
    objective, *constraints = terms(*m.x.values())
    m.objective, m.constraints = Objective(expr=objective), ConstraintList()
    for constraint in constraints:
        m.constraints.add(constraint)
    return m


def beam(n: int) -> Any:
    """The optimal control of a clamped beam (`clnlbeam`): nonconvex, with a banded matrix of 5 n - 1 rows."""

    def terms(*v: Any) -> list[Any]:
        t, x, u = (v[k * (n + 1) : (k + 1) * (n + 1)] for k in range(3))
        h = 0.5 / n
        energy = sum(
            h * (u[i + 1] ** 2 + u[i] ** 2) + 350 * h * (cos(t[i + 1]) + cos(t[i]))
            for i in range(n)
        )
        slopes = [x[i + 1] - x[i] == h * (sin(t[i + 1]) + sin(t[i])) for i in range(n)]
        bends = [t[i + 1] - t[i] == h * (u[i + 1] + u[i]) for i in range(n)]
        return [energy, *slopes, *bends]

    def clamped(size: float) -> list[Bounds]:
        return [(0, 0), *[(-size, size)] * (n - 1), (0, 0)]

    start = [0.05 * cos(i / n) for i in range(n + 1)] * 2 + [0] * (n + 1)
    return model(start, clamped(1) + clamped(0.05) + [FREE] * (n + 1), terms)


def heating(n: int) -> Any:
    """A bounded source that brings a square near a given temperature."""

    def terms(*v: Any) -> list[Any]:
        def y(i: int, j: int) -> Any:
            return v[i * n + j] if 0 <= i < n and 0 <= j < n else 0

        cells, h = [divmod(k, n) for k in range(n * n)], 1 / (n + 1)
        misfit = sum((y(i, j) - sin(6 * i * h) * j * h) ** 2 for i, j in cells)
        balance = [
            4 * y(i, j) - y(i - 1, j) - y(i + 1, j) - y(i, j - 1) - y(i, j + 1)
            == h * h * (v[n * n + i * n + j] - y(i, j) ** 3)
            for i, j in cells
        ]
        return [h * h * (misfit + 1e-4 * sum(u * u for u in v[n * n :])), *balance]

    return model([0] * (2 * n * n), [FREE] * n * n + [(-20, 20)] * n * n, terms)


def transport(n: int) -> Any:
    """An assignment problem: one constraint follows from the others, and every vertex is degenerate."""

    def terms(*x: Any) -> list[Any]:
        cost = sum(((7 * k * k + 3 * k) % 11) * x[k] for k in range(n * n))
        rows = [sum(x[i * n : (i + 1) * n]) == 1 for i in range(n)]
        return [cost, *rows, *(sum(x[j::n]) == 1 for j in range(n))]

    return model([0.5] * n * n, POSITIVE, terms)


# fmt: off
SMALL: dict[str, Callable[[], Any]] = {
    "hs1": partial(model, [-2, 1], [FREE, (-1.5, None)], lambda a, b: [100 * (b - a * a) ** 2 + (1 - a) ** 2]),
    "hs6": partial(model, [-1.2, 1], FREE, lambda a, b: [(1 - a) ** 2, 10 * (b - a * a) == 0]),
    "hs7": partial(model, [2, 2], FREE, lambda a, b: [log(1 + a * a) - b, (1 + a * a) ** 2 + b * b == 4]),
    "hs13, no multipliers": partial(model, [-2, -2], POSITIVE, lambda a, b: [(a - 2) ** 2 + b * b, (1 - a) ** 3 >= b]),
    "hs14": partial(model, [2, 2], FREE, lambda a, b: [
        (a - 2) ** 2 + (b - 1) ** 2, a * a / 4 + b * b <= 1, a - 2 * b == -1]),
    "hs26, singular Hessian": partial(model, [-2.6, 2, 2], FREE, lambda a, b, c: [
        (a - b) ** 2 + (b - c) ** 4, (1 + b * b) * a + c**4 == 3]),
    "hs27": partial(model, [2, 2, 2], FREE, lambda a, b, c: [0.01 * (a - 1) ** 2 + (b - a * a) ** 2, a + c * c == -1]),
    "hs39": partial(model, [2] * 4, FREE, lambda a, b, c, d: [-a, b - a**3 == c * c, a * a - b == d * d]),
    "hs40": partial(model, [0.8] * 4, FREE, lambda a, b, c, d: [
        -a * b * c * d, a**3 + b * b == 1, a * a * d == c, d * d == b]),
    "hs55, dependent constraints": partial(
        model, [1, 2, 0, 0, 0, 2], [(0, 1), POSITIVE, POSITIVE, (0, 1), POSITIVE, POSITIVE], lambda a, b, c, d, e, f: [
            a + 2 * b + 4 * e + exp(a * d), a + 2 * b + 5 * e == 6, a + b + c == 3, d + e + f == 2, a + d == 1,
            b + e == 2, c + f == 2]),
    "hs61, singular start": partial(model, [0] * 3, FREE, lambda a, b, c: [
        4 * a * a + 2 * b * b + 2 * c * c - 33 * a + 16 * b - 24 * c, 3 * a - 2 * b * b == 7, 4 * a - c * c == 11]),
    "hs71": partial(model, [1, 5, 5, 1], (1, 5), lambda a, b, c, d: [
        a * d * (a + b + c) + c, a * b * c * d >= 25, a * a + b * b + c * c + d * d == 40]),
    "hs78": partial(model, [-2, 1.5, 2, -1, -1], FREE, lambda a, b, c, d, e: [
        a * b * c * d * e, a * a + b * b + c * c + d * d + e * e == 10, b * c == 5 * d * e, a**3 + b**3 == -1]),
    "hs106, badly scaled": partial(
        model, [5000, 5000, 5000, 200, 350, 150, 225, 425], [(100, 1e4), (1e3, 1e4), (1e3, 1e4), *[(10, 1e3)] * 5],
        lambda a, b, c, d, e, f, g, h: [
            a + b + c, 0.0025 * (d + f) <= 1, 0.0025 * (e + g - d) <= 1, 0.01 * (h - e) <= 1,
            a * f - 833.33252 * d - 100 * a >= -83333.333, b * g - 1250 * e - b * d + 1250 * d >= 0,
            c * h - c * e + 2500 * e >= 1250000]),
    "infeasible": partial(model, [1, 2], FREE, lambda a, b: [a * a + b * b, a * a + b * b <= 1, a + 2 * b >= 3]),
    "a repeated constraint": partial(model, [3, 1, 2, 0], FREE, lambda a, b, c, d: [
        a**4 + b * b + exp(c) + d * d, a + b + c == 1, 2 * a + 2 * b + 2 * c == 2, a - b + d == 1]),
    "complementarity": partial(model, [1, 0.5], POSITIVE, lambda a, b: [(a - 1) ** 2 + (b - 2) ** 2, a * b <= 0]),
    "Beale's degenerate programme": partial(model, [1] * 4, POSITIVE, lambda a, b, c, d: [
        -0.75 * a + 150 * b - 0.02 * c + 6 * d, 0.25 * a - 60 * b - 0.04 * c + 9 * d <= 0,
        0.5 * a - 90 * b - 0.02 * c + 3 * d <= 0, c <= 1]),
    "assignment, degenerate": partial(transport, 12),
    "beam, 499 rows": partial(beam, 100),
    "heating, 1,200 rows": partial(heating, 20),
}
# fmt: on
LARGE: dict[str, Callable[[], Any]] = {
    "beam, 4,999 rows": partial(beam, 1000),
    "beam, 24,999 rows": partial(beam, 5000),
    "heating, 120,000 rows": partial(heating, 200),
}


class Outcome(NamedTuple):
    status: str
    objective: float
    iterations: int
    seconds: float


def solve(ipopt: str, problem: Path, *options: str) -> Outcome:
    command = [ipopt, str(problem), *options]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    if ("hotloop" in ended.stderr) != ("linear_solver=pardiso" in options):
        sys.exit(f"{command} ran on the wrong solver: {ended.stdout}")

    def after(label: str) -> str:
        return re.findall(rf"^{label}\s*(.*)", ended.stdout, re.MULTILINE)[-1]

    return Outcome(
        after("EXIT:"),
        float(after(r"Objective\.+:").split()[-1]),
        int(after(r"Number of Iterations\.+:")),
        float(after("Total seconds in IPOPT.*=")),
    )


def main() -> None:
    # It warns of starts outside the bounds, which some problems prescribe.
    logging.getLogger("pyomo").setLevel(logging.ERROR)
    ipopt, library, *flags = sys.argv[1:]
    problems, wrong = SMALL | (LARGE if flags == ["--large"] else {}), []
    print(f"{'':30}{'objective':>16}  iterations, seconds (MUMPS, hotloop)")
    for name, build in problems.items():
        with tempfile.TemporaryDirectory() as folder:
            problem = Path(folder, "problem.nl")
            build().write(str(problem))
            peer = solve(ipopt, problem, "linear_solver=mumps")
            own = solve(
                ipopt, problem, "linear_solver=pardiso", f"pardisolib={library}"
            )
        print(
            f"{name:30}{own.objective:16.8g}{peer.iterations:6}{own.iterations:6}"
            f"{peer.seconds:8.2f}{own.seconds:8.2f}  {own.status}"
        )
        gap = abs(own.objective - peer.objective) / max(1, abs(peer.objective))
        if own.status != peer.status or not gap <= 1e-6:
            wrong.append(f"{name}: {own}, but with MUMPS {peer}")
    sys.exit("\n".join(wrong) or None)


if __name__ == "__main__":
    main()

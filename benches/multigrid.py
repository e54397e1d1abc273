"""Times multigrid through the C interface, with the matrix already on its backend."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_double, c_size_t, c_uint32, c_void_p
from typing import Any, NamedTuple

import numpy as np
from measure import medians
from solvers import Failure, Hotloop, address


class Figures(NamedTuple):
    """Seconds, and iterations. A solve includes the transfers of b and x."""

    setup: float
    refresh: float
    solve: float
    iterations: float


# AmgX 2.5 takes minutes to compile, so these stand for it. They are from an H200, for PCG to
# 1e-8 with pairwise aggregation and Jacobi.
AMGX = {
    "twophase:160": Figures(0.032, 0.014, 0.150, 78),
    "cells": Figures(0.021, 0.011, 0.129, 84),
    "layers": Figures(0.028, 0.012, 0.839, 531),
}


class Csr(ctypes.Structure):
    """hotloop_csr"""

    _fields_ = (
        ("rows", c_size_t),
        ("offsets", c_void_p),
        ("columns", c_void_p),
        ("values", c_void_p),
    )


class Outcome(ctypes.Structure):
    """hotloop_outcome"""

    _fields_ = (
        ("iterations", c_uint32),
        ("residuals", c_double * 2),
        ("setup", c_double),
        ("refresh", c_double),
        ("solve", c_double),
    )


def call(function: str, *arguments: Any) -> None:
    if getattr(Hotloop.library, f"hotloop_iterative_{function}")(*arguments):
        raise Failure(Hotloop.library.hotloop_last_error().decode())


def peak_bytes(work: Callable[[], Any]) -> int:
    """By how far the card's free memory falls, read in a loop while `work` runs."""
    from cupy.cuda.runtime import memGetInfo

    before = least = memGetInfo()[0]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            least = min(least, memGetInfo()[0])
        running.result()
    return before - least


def time_multigrid(a: Any, coordinates: Any, on_card: bool, runs: int) -> Figures:
    """Each run makes a solver, solves for b = ones, gives it the values anew, and solves again."""
    arrays = a.indptr.astype(np.uint32), a.indices.astype(np.uint32), a.data
    matrix = Csr(a.shape[0], *map(address, arrays))
    backend, pcg, amg = 1 if on_card else 2, 0, 1
    options = (c_uint32 * 4)(backend, 0, pcg, amg)
    b, x = np.ones(a.shape[0]), np.empty(a.shape[0])

    def run() -> list[float]:
        solver, first, later = c_void_p(), Outcome(), Outcome()
        call("create_csr", byref(matrix), options, byref(solver))
        if coordinates is not None:
            shape = map(c_size_t, coordinates.shape)
            call("set_coordinates", solver, *shape, address(coordinates))
        for outcome in (first, later):
            x[:] = 0
            call("set_csr_values", solver, address(a.data))
            call("solve", solver, address(b), address(x), None, byref(outcome))
        Hotloop.library.hotloop_iterative_destroy(solver)
        # What a first solve takes beyond a later one counts as setup.
        setup = first.setup + first.refresh + max(first.solve - later.solve, 0)
        return [setup, later.refresh, later.solve, later.iterations]

    return Figures(*medians(run, runs))

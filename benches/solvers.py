"""hotloop's direct solver and its peers behind the same calls, through ctypes.

Each is made with a matrix, `b` and `x`. The vectors hold a right-hand side in each row:
CuPy's arrays for a solver on the card, and NumPy's for one on the CPU.
"""

import ctypes
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp


class Failure(Exception):
    """A solver's call has failed."""


def is_on_card(array: Any) -> bool:
    return not isinstance(array, np.ndarray)


def address(array: Any) -> c_void_p:
    return c_void_p(array.data.ptr if is_on_card(array) else array.ctypes.data)


class Solver(ABC):
    name: str

    def __init__(self, a: Any, kind: str, b: Any, x: Any) -> None:
        """The matrix goes to where the vectors are, and nothing of that is timed."""
        self.kind, self.b, self.x = kind, b, x
        self.count, self.rows = map(int, b.shape)
        part = self.part(a)
        self.offsets = self.placed(part.indptr.astype(np.int32))
        self.columns = self.placed(part.indices.astype(np.int32))
        self.values = self.placed(part.data)

    def placed(self, array: Any) -> Any:
        """A copy, beside the vectors."""
        if not is_on_card(self.b):
            return array.copy()
        import cupy

        return cupy.asarray(array)

    def part(self, a: Any) -> Any:
        """What the solver takes of a matrix."""
        return a

    @abstractmethod
    def analyse(self) -> None: ...

    @abstractmethod
    def factor(self) -> None:
        """The first time after the analysis."""

    @abstractmethod
    def refactorings(self) -> list[Callable[[], None]]:
        """Its ways to factor what `values` now holds."""

    @abstractmethod
    def solve(self) -> None: ...

    @abstractmethod
    def entries(self) -> int:
        """Of the factors."""

    @abstractmethod
    def release(self) -> None:
        """Frees the analysis and the factors, if there are any."""


class Sparse(ctypes.Structure):
    """hotloop_sparse"""

    _fields_ = (
        ("rows", c_size_t),
        ("offsets", c_void_p),
        ("columns", c_void_p),
        ("values", c_void_p),
        ("scalar", c_uint32),
        ("offset_type", c_uint32),
        ("column_type", c_uint32),
        ("first_index", c_uint32),
        ("storage", c_uint32),
    )


class Options(ctypes.Structure):
    """hotloop_direct_options"""

    _fields_ = (
        ("backend", c_uint32),
        ("device", c_uint32),
        ("kind", c_uint32),
        ("gpu_memory", c_size_t),
    )


class Factors(ctypes.Structure):
    """hotloop_factors"""

    _fields_ = (
        ("kind", c_uint32),
        ("entries", c_size_t),
        ("condition", ctypes.c_double),
        ("positive", c_size_t),
        ("negative", c_size_t),
    )


class Hotloop(Solver):
    name = "hotloop"
    library: ctypes.CDLL
    KINDS = ("auto", "cholesky", "ldlt", "lu")

    @classmethod
    def load(cls, command: Path) -> None:
        cls.library = ctypes.CDLL(str(command.resolve().with_name("libhotloop_c.so")))
        cls.library.hotloop_last_error.restype = ctypes.c_char_p
        cls.library.hotloop_direct_destroy.restype = None

    def __init__(self, a: Any, kind: str, b: Any, x: Any) -> None:
        super().__init__(a, kind, b, x)
        self.handle, self.factors = c_void_p(), Factors()
        self.arrays = self.offsets, self.columns, self.values
        self.on_host = [
            array.get() if is_on_card(array) else array for array in self.arrays
        ]

    def call(self, function: str, *arguments: Any) -> None:
        if getattr(self.library, f"hotloop_direct_{function}")(*arguments):
            raise Failure(self.library.hotloop_last_error().decode())

    def analyse(self) -> None:
        gpu, cpu, on_card = 1, 2, is_on_card(self.b)
        if on_card:
            # The analysis reads host memory, so fetching the matrix is part of its time.
            for array, copy in zip(self.arrays, self.on_host):
                array.get(out=copy)
        is_complex = int(self.values.dtype.kind == "c")
        matrix = Sparse(self.rows, *map(address, self.on_host), is_complex)
        options = Options(gpu if on_card else cpu, 0, self.KINDS.index(self.kind))
        made = byref(self.handle)
        self.call("analyse_sparse", byref(matrix), None, byref(options), made)

    def factor(self) -> None:
        self.call("factor", self.handle, None, byref(self.factors))

    def refactorings(self) -> list[Callable[[], None]]:
        values = address(self.values)
        if is_on_card(self.b):
            return [
                lambda: self.call("factor_on_device", self.handle, values, None, None)
            ]
        return [lambda: self.call("factor", self.handle, values, None)]

    def solve(self) -> None:
        vectors = c_size_t(self.count), address(self.b), address(self.x)
        if is_on_card(self.b):
            self.call("solve_on_device", self.handle, 0, *vectors, None, None)
        else:
            self.call("solve", self.handle, *vectors, None)

    def entries(self) -> int:
        return self.factors.entries

    def release(self) -> None:
        self.library.hotloop_direct_destroy(self.handle)
        self.handle = c_void_p()


@cache
def cudss_library() -> ctypes.CDLL:
    import cupy

    cupy.matmul(cupy.ones((2, 2)), cupy.ones((2, 2))) + 1  # Loads what cuDSS links to.
    return ctypes.CDLL(f"{os.environ['CUDSS_DIR']}/libcudss.so.1")


def cudss(function: str, *arguments: Any) -> None:
    if status := getattr(cudss_library(), f"cudss{function}")(*arguments):
        raise Failure(f"cudss{function} gave status {status}")


def cudss_object(function: str, *arguments: Any) -> c_void_p:
    made = c_void_p()
    cudss(function, byref(made), *arguments)
    return made


@cache
def cudss_context() -> tuple[c_void_p, c_void_p]:
    """The library's handle, with threads for its analysis, and the default settings."""
    handle = cudss_object("Create")
    layer = f"{os.environ['CUDSS_DIR']}/libcudss_mtlayer_gomp.so.1"
    cudss("SetThreadingLayer", handle, layer.encode())
    return handle, cudss_object("ConfigCreate")


class Cudss(Solver):
    name = "cuDSS"
    ANALYSIS, FACTORIZATION, REFACTORIZATION, SOLVE = 3, 4, 8, 1008

    def __init__(self, a: Any, kind: str, b: Any, x: Any) -> None:
        super().__init__(a, kind, b, x)
        self.handle, self.config = cudss_context()
        self.data, self.operands = c_void_p(), list[c_void_p]()

    def part(self, a: Any) -> Any:
        return a if self.kind == "lu" else sp.tril(a, format="csr")

    def execute(self, phase: int) -> None:
        cudss("Execute", self.handle, phase, self.config, self.data, *self.operands)

    def analyse(self) -> None:
        f64, i32, n, nnz = 1, 10, c_int64(self.rows), c_int64(self.values.size)
        form, view = {"lu": (0, 0), "ldlt": (1, 1), "cholesky": (3, 1)}[self.kind]
        csr = address(self.offsets), None, address(self.columns), address(self.values)
        types = i32, i32, f64, form, view, 0
        self.operands = [cudss_object("MatrixCreateCsr", n, n, nnz, *csr, *types)]
        for vectors in (self.x, self.b):
            layout = n, c_int64(self.count), n, address(vectors), f64, 0
            self.operands.append(cudss_object("MatrixCreateDn", *layout))
        cudss("DataCreate", self.handle, byref(self.data))
        self.execute(self.ANALYSIS)

    def factor(self) -> None:
        self.execute(self.FACTORIZATION)

    def refactorings(self) -> list[Callable[[], None]]:
        return [self.factor, lambda: self.execute(self.REFACTORIZATION)]

    def solve(self) -> None:
        self.execute(self.SOLVE)

    def entries(self) -> int:
        lu_nnz, found, written = 1, c_int64(), c_size_t()
        place = byref(found), c_size_t(8), byref(written)
        cudss("DataGet", self.handle, self.data, lu_nnz, *place)
        return found.value

    def release(self) -> None:
        if self.data:
            cudss("DataDestroy", self.handle, self.data)
        for operand in self.operands:
            cudss("MatrixDestroy", operand)
        self.data, self.operands = c_void_p(), []


class Pardiso(Solver):
    name = "PARDISO"
    library: ctypes.CDLL
    ANALYSIS, FACTORIZATION, SOLVE, RELEASE = 11, 22, 33, -1

    @classmethod
    def load(cls, threads: int) -> None:
        import pypardiso

        cls.library = pypardiso.PyPardisoSolver().libmkl
        # By itself MKL would take no more threads than there are physical cores.
        cls.library.MKL_Set_Dynamic(0)
        cls.library.MKL_Set_Num_Threads(threads)

    def __init__(self, a: Any, kind: str, b: Any, x: Any) -> None:
        super().__init__(a, kind, b, x)
        self.type = c_int32({"cholesky": 2, "ldlt": -2, "lu": 11}[kind])
        self.state, self.settings = np.zeros(64, np.int64), np.zeros(64, np.int32)
        # By index, for a function without the argument types that pypardiso declares.
        self.pardiso = self.library["pardiso"]

    def part(self, a: Any) -> Any:
        """Of a symmetric matrix, the upper triangle with every place of the diagonal."""
        if self.kind == "lu":
            return a
        upper, each = sp.triu(a, format="coo"), np.arange(a.shape[0])
        places = np.r_[upper.row, each], np.r_[upper.col, each]
        return sp.coo_matrix((np.r_[upper.data, 0.0 * each], places), a.shape).tocsr()

    def execute(self, phase: int) -> None:
        def given(*numbers: int) -> list[Any]:
            return [byref(c_int32(number)) for number in numbers]

        error = c_int32()
        self.pardiso(
            address(self.state),
            *given(1, 1, self.type.value, phase, self.rows),
            *map(address, (self.values, self.offsets, self.columns)),
            None,
            *given(self.count),
            address(self.settings),
            *given(0),
            *map(address, (self.b, self.x)),
            byref(error),
        )
        if error.value:
            raise Failure(f"phase {phase} of PARDISO gave error {error.value}")

    def analyse(self) -> None:
        defaults = address(self.state), byref(self.type), address(self.settings)
        self.library.pardisoinit(*defaults)
        self.settings[34] = 1  # Indices count from 0.
        self.execute(self.ANALYSIS)

    def factor(self) -> None:
        self.execute(self.FACTORIZATION)

    def refactorings(self) -> list[Callable[[], None]]:
        return [self.factor]

    def solve(self) -> None:
        self.execute(self.SOLVE)

    def entries(self) -> int:
        return int(self.settings[17])

    def release(self) -> None:
        if self.state.any():
            self.execute(self.RELEASE)
            self.state[:] = 0

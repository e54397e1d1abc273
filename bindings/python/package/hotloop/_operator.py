"""What a factorisation and a multigrid hierarchy share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ._arrays import HOST, Array, Home, resulting
from ._errors import InputError
from ._matrix import Matrix
from ._turns import Turns


class Inverse(LinearOperator):
    """An operator that is, or comes near, the inverse of a matrix. Threads take turns at it."""

    _matrix: Matrix

    def __init__(self) -> None:
        self._lock, self._is_outdated = Turns(), False

    def _describe(self, order: int, dtype: np.dtype[Any]) -> None:
        LinearOperator.__init__(self, dtype, (order, order))

    @contextmanager
    def _replacing(self) -> Iterator[None]:
        """If another matrix is refused, the old one must not answer in its place."""
        with self._lock:
            self._is_outdated = True
            yield
            self._is_outdated = False

    def _check_current(self) -> None:
        if self._is_outdated:
            raise InputError(
                "the solver has no matrix, since it failed on the last one"
            )

    def _maker(self) -> Callable[[Any], "Inverse"]:
        """What makes another like it from a matrix."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Callable[[Any], "Inverse"], tuple[object]]:
        self._check_current()
        a = self._matrix.moved(HOST)
        return self._maker(), (a.sparse().astype(resulting(a.dtype)),)

    def _apply(self, b: Array) -> Array:
        """For any kind of array, which SciPy's own methods would take to the host."""
        raise NotImplementedError

    def _matvec(self, b: Array) -> Array:
        return self._apply(b)

    def __matmul__(self, other: Any) -> Any:
        is_dense = hasattr(other, "__dlpack__")
        return self._apply(other) if is_dense else super().__matmul__(other)


def columns_of(home: Home, given: object, rows: int, name: str = "b") -> Array:
    array = home.take(given)
    if array.ndim not in (1, 2) or array.shape[0] != rows:
        shape = tuple(array.shape)
        raise InputError(f"{name} has shape {shape}, but the matrix has {rows} rows")
    return array


def vector_of(home: Home, given: object, rows: int, name: str = "b") -> Array:
    return only_column(columns_of(home, given, rows, name), name)


def only_column(array: Array, name: str) -> Array:
    if array.ndim == 2 and array.shape[1] != 1:
        raise InputError(f"{name} has {array.shape[1]} columns, and must have one")
    return array if array.ndim == 1 else array[:, 0]

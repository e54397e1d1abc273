"""Any matrix, as CSR with ascending columns and no repeats, in double precision."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from ._arrays import (
    DOUBLE,
    HOST,
    Array,
    CuPy,
    Home,
    Torch,
    home_of,
    lent,
    numbers,
    working,
)
from ._errors import InputError

INDEX = np.dtype(np.int32)
LIMIT = np.iinfo(INDEX).max


@dataclass(frozen=True)
class Matrix:
    """Its arrays may be the user's own. `dtype` is that of the values as they were given."""

    home: Home
    offsets: Array
    columns: Array
    values: Array
    dtype: np.dtype[Any]

    @property
    def order(self) -> int:
        return len(self.offsets) - 1

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.offsets, self.columns, self.values

    def copy(self) -> "Matrix":
        offsets, columns, values = map(self.home.copy, self.arrays)
        return Matrix(self.home, offsets, columns, values, self.dtype)

    def moved(self, home: Home) -> "Matrix":
        if home is self.home:
            return self
        offsets, columns, values = map(home.take, self.arrays)
        return Matrix(home, offsets, columns, values, self.dtype)

    def with_values_of(self, other: "Matrix") -> "Matrix | None":
        """A copy of `other` that shares this one's pattern, if they have the same."""
        if (other.order, len(other.values), other.is_complex) != (
            self.order,
            len(self.values),
            self.is_complex,
        ):
            return None
        own = self.moved(other.home)
        if (own.offsets == other.offsets).all() & (own.columns == other.columns).all():
            return replace(own, values=other.home.copy(other.values), dtype=other.dtype)
        return None

    def host_arrays(self) -> tuple[Array, Array, Array]:
        offsets, columns, values = self.moved(HOST).arrays
        return offsets.view(np.uint32), columns.view(np.uint32), values.view(DOUBLE)

    def card_arrays(self) -> tuple[object, ...]:
        return tuple(map(lent, self.arrays))

    def sparse(self) -> Any:
        """As its home's own class."""
        return self.home.sparse(*self.arrays, self.order)

    def diagonal(self) -> Array:
        if not isinstance(self.home, Torch):
            return self.sparse().diagonal()
        rows = self.home.xp.repeat_interleave(self.offsets.diff().long())
        diagonal, is_on_it = self.values.new_zeros(self.order), rows == self.columns
        diagonal[rows[is_on_it]] = self.values[is_on_it]
        return diagonal


def check_square(shape: tuple[int, ...], name: str) -> int:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"{name} has shape {tuple(shape)}, and must be square")
    if shape[0] > LIMIT:
        raise InputError(f"{name} has over {LIMIT} rows")
    return shape[0]


def _of_scipy(given: Any, dtype: np.dtype[Any]) -> tuple[Array, Array, Array]:
    """SciPy's conversions trust the indices, and its flags may be stale. So it checks anew."""
    if not scipy.sparse.issparse(given):
        a = scipy.sparse.csr_array(given.astype(dtype, copy=False))
    elif given.format in ("csr", "csc", "bsr"):
        arrays = given.data.astype(dtype, copy=False), given.indices, given.indptr
        a = getattr(scipy.sparse, f"{given.format}_array")(arrays, shape=given.shape)
        a.check_format(full_check=True)
    else:
        given = given.tocoo()
        entries = given.data.astype(dtype, copy=False), (given.row, given.col)
        a = scipy.sparse.coo_array(entries, shape=given.shape)
    a = a.tocsr()
    if not a.has_canonical_format:
        a = a.copy()
        a.sum_duplicates()
    # Repeated truths are still one.
    return a.indptr, a.indices, a.data if given.dtype != bool else a.data != 0


def _of_cupy(given: Any, dtype: np.dtype[Any]) -> tuple[Array, Array, Array]:
    from cupyx.scipy.sparse import csr_matrix

    a = csr_matrix(given, dtype=dtype)
    if not a.has_canonical_format:
        a = a.copy()
        a.sum_duplicates()
    return a.indptr, a.indices[: a.nnz], a.data[: a.nnz]


def _of_torch(
    home: Torch, given: Any, dtype: np.dtype[Any]
) -> tuple[Array, Array, Array]:
    a = home.cast(given.detach(), dtype)
    if a.layout != home.xp.sparse_csr:
        a = a.to_sparse_coo().coalesce().to_sparse_csr()
    rows, columns = (
        home.xp.repeat_interleave(a.crow_indices().diff().long()),
        a.col_indices().long(),
    )
    if not ((rows * a.shape[0] + columns).diff() > 0).all():
        places = home.xp.stack([rows, columns])
        a = home.xp.sparse_coo_tensor(
            places, a.values(), a.shape, check_invariants=True
        )
        a = a.coalesce().to_sparse_csr()
    # PyTorch cannot take the parts of complex values while they are a view of a sparse tensor.
    return a.crow_indices(), a.col_indices(), a.values().clone()


def matrix(given: Any, name: str = "A") -> Matrix:
    """Call it in the scope of the matrix's home. It never changes what it is given."""
    if isinstance(given, Matrix):
        return given
    if hasattr(given, "matvec"):
        raise InputError(f"{name} is an operator, and a matrix is needed")
    home = home_of(given)
    if home is HOST and not scipy.sparse.issparse(given):
        given = numbers(given)
    check_square(given.shape, name)
    dtype = working(home.dtype(given))
    try:
        if isinstance(home, Torch):
            offsets, columns, values = _of_torch(home, given, dtype)
        else:
            offsets, columns, values = (
                _of_cupy if isinstance(home, CuPy) else _of_scipy
            )(given, dtype)
    except ValueError as error:
        raise InputError(f"{name} is not a valid sparse matrix: {error}") from None
    if len(values) > LIMIT:
        raise InputError(f"{name} has over {LIMIT} entries")
    offsets, columns = home.flat(offsets, INDEX), home.flat(columns, INDEX)
    return Matrix(home, offsets, columns, home.flat(values, dtype), home.dtype(given))

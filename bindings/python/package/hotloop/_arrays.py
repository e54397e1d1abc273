"""NumPy's, CuPy's and PyTorch's arrays behind one interface.

Neither of the last two is imported here: a user who holds their arrays has done that.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, Literal

import numpy as np
import scipy.sparse

from ._errors import InputError, NumericalError

Array = Any
Backend = Literal["auto", "gpu", "cpu"]

DOUBLE, COMPLEX = np.dtype(np.float64), np.dtype(np.complex128)


class Home:
    """Where an array lives, and whose it is. This base is NumPy."""

    xp: Any = np
    card: int | None = None

    def scope(self) -> AbstractContextManager[object]:
        """Inside it, new arrays are made on this card."""
        return nullcontext()

    def dtype(self, array: Array) -> np.dtype[Any]:
        return array.dtype

    def cast(self, array: Array, dtype: np.dtype[Any]) -> Array:
        return array.astype(dtype, copy=False)

    def flat(self, array: Array, dtype: np.dtype[Any]) -> Array:
        """The columns one after another, contiguous and aligned. It may share memory."""
        return np.require(array.T, dtype, ["C", "A"]).reshape(-1)

    def copy(self, array: Array) -> Array:
        return array.copy()

    def zeros_like(self, flat: Array) -> Array:
        return self.xp.zeros_like(flat)

    def empty_like(self, flat: Array) -> Array:
        return self.xp.empty_like(flat)

    def to_host(self, array: Array) -> Array:
        return array

    def from_host(self, array: Array) -> Array:
        return array

    def take(self, given: object) -> Array:
        """Any kind of dense or sparse array, as a dense one here."""
        home = home_of(given)
        if home is HOST and not scipy.sparse.issparse(given):
            return self.from_host(numbers(given))
        given = home.dense(given)
        return given if home is self else self.from_host(home.to_host(given))

    def dense(self, array: Array) -> Array:
        return array.toarray() if hasattr(array, "toarray") else array

    def sparse(self, offsets: Array, columns: Array, values: Array, order: int) -> Any:
        return scipy.sparse.csr_array((values, columns, offsets), shape=(order, order))

    def stream(self) -> int:
        raise NotImplementedError

    def wait(self) -> None:
        """Until the work on the current stream is done."""


class CuPy(Home):
    def __init__(self, card: int) -> None:
        self.xp, self.card = sys.modules["cupy"], card

    def scope(self) -> AbstractContextManager[object]:
        is_current = self.xp.cuda.runtime.getDevice() == self.card
        return nullcontext() if is_current else self.xp.cuda.Device(self.card)

    def flat(self, array: Array, dtype: np.dtype[Any]) -> Array:
        if array.strides == (dtype.itemsize,) and array.dtype == dtype:
            return array
        return self.xp.ascontiguousarray(array.T, dtype).ravel()

    def zeros_like(self, flat: Array) -> Array:
        zeros = self.empty_like(flat)
        zeros.data.memset_async(0, zeros.nbytes)
        return zeros

    def empty_like(self, flat: Array) -> Array:
        # CuPy's functions of these names take twice as long, which a small solve shows.
        return self.xp.ndarray(flat.size, flat.dtype)

    def take(self, given: Any) -> Array:
        is_here = type(given) is self.xp.ndarray and given.data.device_id == self.card
        return given if is_here else super().take(given)

    def to_host(self, array: Array) -> Array:
        return array.get()

    def from_host(self, array: Array) -> Array:
        return self.xp.asarray(array)

    def sparse(self, offsets: Array, columns: Array, values: Array, order: int) -> Any:
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix((values, columns, offsets), shape=(order, order))

    def stream(self) -> int:
        return self.xp.cuda.get_current_stream(self.card).ptr

    def wait(self) -> None:
        self.xp.cuda.get_current_stream(self.card).synchronize()


class Torch(Home):
    """On a card, or on any other device, from which its tensors go through the host."""

    def __init__(self, device: Any) -> None:
        self.xp, self.device = sys.modules["torch"], device
        self.card = device.index if device.type == "cuda" else None

    def scope(self) -> AbstractContextManager[object]:
        return nullcontext() if self.card is None else self.xp.cuda.device(self.card)

    def dtype(self, array: Array) -> np.dtype[Any]:
        name = str(array.dtype).removeprefix("torch.")
        return np.dtype("float32" if name == "bfloat16" else name)

    def cast(self, array: Array, dtype: np.dtype[Any]) -> Array:
        return array.to(getattr(self.xp, dtype.name))

    def flat(self, array: Array, dtype: np.dtype[Any]) -> Array:
        # Conjugation and negation may be mere flags, which DLPack does not carry.
        array = self.cast(array.t(), dtype).resolve_conj().resolve_neg()
        return array.contiguous().view(-1)

    def copy(self, array: Array) -> Array:
        return array.clone()

    def to_host(self, array: Array) -> Array:
        return self.cast(array, self.dtype(array)).numpy(force=True)

    def from_host(self, array: Array) -> Array:
        return self.xp.from_numpy(np.require(array, requirements=["C", "W"])).to(
            self.device
        )

    def dense(self, array: Array) -> Array:
        return array.to_dense()

    def sparse(self, offsets: Array, columns: Array, values: Array, order: int) -> Any:
        return self.xp.sparse_csr_tensor(
            offsets, columns, values, (order, order), check_invariants=False
        )

    def stream(self) -> int:
        return self.xp.cuda.current_stream(self.device).cuda_stream

    def wait(self) -> None:
        self.xp.cuda.current_stream(self.device).synchronize()


HOST = Home()
_cupy, _torch = cache(CuPy), cache(Torch)


def home_of(array: Any) -> Home:
    """Of a dense or sparse array. Anything unknown is for NumPy to convert."""
    if cupy := sys.modules.get("cupy"):
        if isinstance(array, cupy.ndarray):
            return _cupy(array.data.device_id)
        sparse = sys.modules.get("cupyx.scipy.sparse")
        if sparse and sparse.issparse(array):
            return _cupy(array.data.device.id)
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        if array.requires_grad and torch.is_grad_enabled():
            raise InputError("hotloop computes no gradients; pass tensor.detach()")
        return _torch(array.device)
    return HOST


def numbers(given: object) -> Array:
    if np.ma.is_masked(given):
        raise InputError("an array has masked elements")
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(str(error)) from None
    working(array.dtype)
    return array


def lent(array: Array) -> object:
    """A DLPack capsule. Its stream travels beside it, so the owner need not order any."""
    if hasattr(array, "detach"):
        return sys.modules["torch"].to_dlpack(array.detach())
    return array.__dlpack__(stream=-1)


@cache
def working(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The type that is computed in."""
    for dtype in dtypes:
        if dtype.kind not in "biufc":
            raise InputError(f"an array of numbers is needed, and this holds {dtype}")
        if not np.can_cast(dtype, COMPLEX):
            raise InputError(f"an array of {dtype} does not fit in double precision")
    return COMPLEX if any(dtype.kind == "c" for dtype in dtypes) else DOUBLE


@cache
def resulting(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The type of a result: single precision only if that is what NumPy would give."""
    dtype = np.result_type(*dtypes)
    return dtype if dtype.char in "fF" else working(*dtypes)


def rounded(home: Home, x: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.char in "dD":
        return x
    with np.errstate(over="ignore"):
        single = home.cast(x, dtype)
    xp = home.xp
    if len(x) and (xp.amax(abs(single - x), 0) > 1e-6 * xp.amax(abs(x), 0)).any():
        raise NumericalError(f"the solution lies outside the range of {dtype}")
    return single


def placement(backend: str, device: int, home: Home) -> tuple[str, int]:
    """Arrays on a card are worked on there, unless the CPU is asked for."""
    if backend not in ("auto", "gpu", "cpu"):
        raise InputError(
            f'backend is "{backend}", and must be one of "auto", "gpu", "cpu"'
        )
    if not isinstance(device, int | np.integer) or device < 0:
        raise InputError(f"device is {device!r}, and must be a number from 0 up")
    if home.card is not None and backend != "cpu":
        return "gpu", home.card
    return backend, int(device)

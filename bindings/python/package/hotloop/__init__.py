"""Sparse solvers and ensemble statistics on the GPU, or without one on all cores."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import __version__ as __version__

if TYPE_CHECKING:
    from ._api import *
else:
    # NumPy and SciPy load on first use, so that the command starts without them.
    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            api = import_module("._api", __name__)
            globals().update({key: vars(api)[key] for key in ["__all__", *api.__all__]})
        if name not in globals():
            raise AttributeError(f"module 'hotloop' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return ["__version__", *__getattr__("__all__")]

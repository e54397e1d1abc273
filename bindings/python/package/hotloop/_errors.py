"""Exceptions. Each is also of the standard class that a SciPy user would catch."""

from pathlib import Path
from typing import Any

from numpy.linalg import LinAlgError


class HotloopError(Exception):
    """Any failure of hotloop. Its first argument is the message."""

    def __str__(self) -> str:
        return str(self.args[0])


class InputError(HotloopError, ValueError):
    """An argument cannot be used: a wrong shape or type, or a value that is not finite."""


class FileError(InputError):
    """A file cannot be read, or its content cannot be used."""

    def __init__(self, message: str, path: Path, line: int | None) -> None:
        super().__init__(message, path, line)
        self.path, self.line = Path(path), line


class NumericalError(HotloopError, LinAlgError):
    """The method does not suit the problem, or its result failed the check."""


class SingularError(NumericalError):
    """The matrix has no inverse. Each of `free_unknowns` is moved by a null vector."""

    def __init__(self, message: str, rank: int, free_unknowns: list[int]) -> None:
        super().__init__(message, rank, free_unknowns)
        self.rank, self.free_unknowns = rank, free_unknowns


class ConvergenceError(NumericalError):
    """An iterative solve ended above its tolerance. `x` is its last iterate."""

    def __init__(self, message: str, x: Any) -> None:
        super().__init__(message, x)
        self.x = x


class MachineError(HotloopError, RuntimeError):
    """No GPU, too little memory, a fault of the driver, or a result that cannot be written."""


class HotloopWarning(UserWarning):
    """A GPU that failed to start, or runs that a study lacks."""

"""All that the package offers."""

from ._accumulator import Accumulator
from ._direct import Accuracy, Factorization, Inertia, factorize, schur, spsolve
from ._errors import (
    ConvergenceError,
    FileError,
    HotloopError,
    HotloopWarning,
    InputError,
    MachineError,
    NumericalError,
    SingularError,
)
from ._krylov import bicgstab, cg
from ._multigrid import Multigrid, amg
from ._statistics import Statistics
from ._study import Study, Table, stats

__all__ = [
    "Accumulator",
    "Accuracy",
    "ConvergenceError",
    "Factorization",
    "FileError",
    "HotloopError",
    "HotloopWarning",
    "Inertia",
    "InputError",
    "MachineError",
    "Multigrid",
    "NumericalError",
    "SingularError",
    "Statistics",
    "Study",
    "Table",
    "amg",
    "bicgstab",
    "cg",
    "factorize",
    "schur",
    "spsolve",
    "stats",
]

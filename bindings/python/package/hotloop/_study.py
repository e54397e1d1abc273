"""Statistics of runs in files."""

import csv
import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._accumulator import Layout, finite_set
from ._arrays import HOST, Array, Backend, placement
from ._errors import HotloopWarning, InputError
from ._statistics import Statistics, Subjects, check_ddof

PathLike = str | os.PathLike[str]

TEXT_COLUMNS = (
    "run",
    "variable",
    "period",
    "peak_label",
    "figure",
    "statistic",
    "parameter",
)
# Files guard such text from spreadsheets with an apostrophe.
GUARD = re.compile(r"^'(?=\s*[=+\-@])")


def _read_figures(path: Path) -> Any:
    with path.open(newline="", encoding="utf-8", errors="replace") as file:
        header, *rows = csv.reader(file)
    columns: dict[str, Array] = {}
    for place, name in enumerate(header):
        if name in TEXT_COLUMNS:
            columns[name] = np.array(
                [GUARD.sub("", row[place]) for row in rows], object
            )
        else:
            columns[name] = np.array([float(row[place] or "nan") for row in rows])
    if not find_spec("pandas"):
        return columns
    import pandas

    return pandas.DataFrame(columns)


class Table(Statistics):
    """One table's statistics: DataFrames if pandas is installed, and else arrays."""

    labels: list[str]
    """Of the rows."""
    columns: list[str]

    def __init__(
        self, ensemble: _native.Ensemble, number: int, scenario: str | None, ddof: int
    ) -> None:
        self._ensemble, self._number, self._scenario = ensemble, number, scenario
        _, label_name, self.labels, self.columns = ensemble.tables()[number]
        axes: tuple[Any, ...] = ()
        if find_spec("pandas"):
            import pandas

            axes = (
                pandas.Index(self.labels, name=label_name),
                pandas.Index(self.columns),
            )
        layout = Layout((len(self.labels), len(self.columns)), axes)
        super().__init__(
            ensemble.moments(number, scenario),
            Subjects(*ensemble.subjects()),
            layout,
            ddof,
        )

    def __getstate__(self) -> dict[str, Any]:
        made = {"scenarios": self.scenarios, "figures": self.figures, "_ensemble": None}
        return super().__getstate__() | made

    @cached_property
    def scenarios(self) -> dict[str, "Table"]:
        """With `by`, the same for the runs of each of its values."""
        names = (
            [] if self._scenario is not None else self._ensemble.scenarios(self._number)
        )
        return {
            name: Table(self._ensemble, self._number, name, self._ddof)
            for name in names
        }

    @cached_property
    def figures(self) -> dict[str, Any]:
        """Each run's totals and peaks, and their "statistics", "sensitivity" and "convergence".

        The first is under "runs". Each is a DataFrame, or else a dictionary of columns.
        """
        with TemporaryDirectory() as folder:
            self._ensemble.write_figures(
                self._number, self._scenario, self._ddof, Path(folder)
            )
            paths = sorted(Path(folder).iterdir())
            return {path.stem.split(".")[-1]: _read_figures(path) for path in paths}


class Study(Mapping[str, Table]):
    """The tables of an ensemble by name. If there is only one, its attributes are here too."""

    runs: list[str]
    """Those that were counted."""
    left_out: dict[str, str]
    """The others, each with the cause."""

    def __init__(self, ensemble: _native.Ensemble, ddof: int) -> None:
        self.runs, self.left_out = ensemble.runs(), ensemble.left_out()
        names = [table[0] for table in ensemble.tables()]
        self._tables = {
            name: Table(ensemble, number, None, ddof)
            for number, name in enumerate(names)
        }

    def __getitem__(self, name: str) -> Table:
        return self._tables[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if len(self) != 1:
            raise AttributeError(
                f"the study has several tables; pick one of {list(self)}"
            )
        return getattr(next(iter(self.values())), name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        return f"<Study of {len(self.runs)} runs: {list(self)}>"


def _paths(runs: PathLike | Iterable[PathLike]) -> list[str]:
    if not isinstance(runs, str | os.PathLike):
        return [os.fspath(run) for run in runs]
    pattern = os.fspath(runs)
    return (
        [pattern]
        if os.path.exists(pattern)
        else sorted(glob.glob(pattern, recursive=True)) or [pattern]
    )


def _listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def stats(
    runs: PathLike | Iterable[PathLike],
    *,
    params: PathLike | None = None,
    quantiles: ArrayLike = (),
    thresholds: ArrayLike = (),
    higher_moments: bool = False,
    columns: str | Iterable[str] = (),
    files: str | Iterable[str] = (),
    by: str | None = None,
    weights: str | None = None,
    ddof: int = 0,
    min_runs: int | None = None,
    done_file: str | None = None,
    state: PathLike | None = None,
    output: PathLike | None = None,
    html: PathLike | None = None,
    backend: Backend = "auto",
    device: int = 0,
) -> Study:
    """Reduces CSV tables, or the runs' folders, as the command `hotloop stats` does.

    `runs` is their paths, or a pattern such as "runs/*/". The other arguments are the command's
    options. Quantiles are in percent. With `output`, the results are written there too.
    """
    if params is None and (by or weights):
        raise InputError("by and weights name columns of params")
    if html is not None and output is None:
        raise InputError("html needs an output folder")
    if min_runs is not None and min_runs < 1:
        raise InputError("min_runs must be 1 or more")
    if not (paths := _paths(runs)):
        raise InputError("no runs were given")
    request = {
        "runs": paths,
        "files": _listed(files),
        "done_file": done_file,
        "params": params,
        "by": by,
        "weights": weights,
        "higher_moments": bool(higher_moments),
        "thresholds": finite_set(thresholds, "thresholds"),
        "quantiles": finite_set(quantiles, "quantiles"),
        "columns": _listed(columns),
        "min_runs": min_runs,
        "state": state,
        "ddof": check_ddof(ddof),
        "output": output,
        "html": html,
    }
    ensemble = _native.Ensemble(request, placement(backend, device, HOST))
    for line in ensemble.warnings():
        warnings.warn(line, HotloopWarning, stacklevel=2)
    return Study(ensemble, ddof)

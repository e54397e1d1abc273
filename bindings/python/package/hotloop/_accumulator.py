"""Statistics of runs in memory."""

import json
import math
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import DOUBLE, HOST, Array, Backend, placement
from ._errors import HotloopWarning, InputError
from ._statistics import Statistics, Subjects, check_ddof
from ._turns import Turns

Design = Literal["sobol", "sobol_first_order", "morris"]

SALTELLI = {"sobol": "SecondOrder", "sobol_first_order": "FirstOrder"}


def finite_set(values: ArrayLike, name: str) -> list[float]:
    array = np.unique(HOST.take(values))
    if np.iscomplexobj(array) or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite numbers")
    return array.astype(DOUBLE).tolist()


@dataclass(frozen=True, eq=False)
class Layout:
    """A run's shape, and its labels if it came from pandas."""

    shape: tuple[int, ...]
    axes: tuple[Any, ...]

    def agrees_with(self, other: "Layout") -> bool:
        return self.shape == other.shape and all(
            one.equals(two) for one, two in zip(self.axes, other.axes)
        )

    def __call__(self, values: Array) -> Any:
        if not self.axes:
            return values.reshape(self.shape)[()]
        import pandas

        kind = pandas.Series if len(self.axes) == 1 else pandas.DataFrame
        return kind(values.reshape(self.shape), *self.axes)


def _cells(run: Any) -> tuple[Array, Layout]:
    pandas, axes = sys.modules.get("pandas"), ()
    if pandas and isinstance(run, pandas.Series | pandas.DataFrame):
        if any(dtype.kind in "cmM" for dtype in pandas.DataFrame(run).dtypes):
            raise InputError("a run must hold only numbers, and those real")
        try:
            run, axes = run.to_numpy(DOUBLE, na_value=np.nan), tuple(run.axes)
        except (TypeError, ValueError) as error:
            raise InputError(f"a run must hold only numbers: {error}") from None
    elif isinstance(run, np.ma.MaskedArray) and not np.iscomplexobj(run):
        run = np.ma.filled(run.astype(DOUBLE), np.nan)
    array = HOST.take(run)
    if np.iscomplexobj(array):
        raise InputError("a run must hold real numbers")
    return np.require(array, DOUBLE, ["C", "A"]).reshape(-1), Layout(array.shape, axes)


class Accumulator:
    """Reduces runs to statistics of each cell, in memory that does not grow with the runs.

    A run is a number, an array, a Series or a DataFrame, all of one shape. NaN means absent.
    `parameters` names what comes with each run; in a mapping, a categorical one has its levels
    and a numeric one `None`. With a `design`, the runs come in the order of SALib's samples.
    """

    def __init__(
        self,
        *,
        parameters: Iterable[str] | Mapping[str, Sequence[Any] | None] = (),
        quantiles: ArrayLike = (),
        thresholds: ArrayLike = (),
        higher_moments: bool = False,
        weighted: bool = False,
        design: Design | None = None,
        num_levels: int = 4,
        backend: Backend = "auto",
        device: int = 0,
    ) -> None:
        if design not in (None, "morris", *SALTELLI):
            raise InputError(
                f"design is {design!r}, and must be sobol, sobol_first_order or morris"
            )
        if num_levels < 2:
            raise InputError("num_levels must be 2 or more")
        names = [parameters] if isinstance(parameters, str) else list(parameters)
        if len(set(names)) < len(names):
            raise InputError("two parameters have the same name")
        levels: Any = parameters if isinstance(parameters, Mapping) else {}
        self._levels = {
            name: [] if levels.get(name) is None else list(levels[name])
            for name in names
        }
        self._subjects = Subjects(
            finite_set(thresholds, "thresholds"),
            finite_set(quantiles, "quantiles"),
            names,
            names,
        )
        self._plan = json.dumps(
            {
                "parameters": len(names),
                "levels": [len(levels) for levels in self._levels.values()],
                "saltelli": SALTELLI.get(design or ""),
                "morris": num_levels / (2 * num_levels - 2)
                if design == "morris"
                else None,
                "factors": [],
                "higher_moments": bool(higher_moments),
                "thresholds": self._subjects.thresholds,
                "quantiles": self._subjects.quantiles,
                "weighted": bool(weighted),
            }
        )
        count = len(names)
        self._group_length = {
            "sobol": 2 * count + 2,
            "sobol_first_order": count + 2,
            "morris": count + 1,
        }.get(design or "", 1)
        self._placement = placement(backend, device, HOST)
        # So that a plan that cannot be is refused now, and not at the first run.
        _native.Accumulator(1, self._plan, self._placement)
        self._group: list[tuple[Array, list[float]]] = []
        self._state: tuple[_native.Accumulator, Layout] | None = None
        self._lock = Turns()

    def _state_for(self, layout: Layout) -> tuple[_native.Accumulator, Layout]:
        if self._state is None:
            cells = math.prod(layout.shape)
            return _native.Accumulator(cells, self._plan, self._placement), layout
        own = self._state[1]
        if not own.agrees_with(layout):
            fault = (
                "other labels" if own.shape == layout.shape else f"shape {layout.shape}"
            )
            raise InputError(f"a run has {fault}, and the first has shape {own.shape}")
        return self._state[0], own if own.axes else layout

    def _numbers(self, parameters: Any) -> list[float]:
        if hasattr(parameters, "keys"):
            if missing := [name for name in self._levels if name not in parameters]:
                raise InputError(f"the run has no value of {missing[0]!r}")
            parameters = [parameters[name] for name in self._levels]
        elif np.isscalar(parameters):
            parameters = [parameters]
        if len(parameters) != len(self._levels):
            raise InputError(
                f"each run needs a value for each of {len(self._levels)} parameters"
            )
        numbers = []
        for (name, levels), value in zip(self._levels.items(), parameters):
            try:
                number = complex(levels.index(value) if levels else value)
            except (TypeError, ValueError):
                number = complex("nan")
            if number.imag or not math.isfinite(number.real):
                wanted = "one of its levels" if levels else "a finite real number"
                raise InputError(f"{name} is {value!r}, and must be {wanted}")
            numbers.append(number.real)
        return numbers

    def push(self, run: Any, parameters: Any = (), weight: float = 1.0) -> None:
        """Adds a run, with its parameters in order or by name. A design counts them a group at a time."""
        (values, layout), numbers = _cells(run), self._numbers(parameters)
        with self._lock:
            state = self._state_for(layout)
            if self._group_length > 1 and weight != 1:
                raise InputError("the runs of a design cannot have weights")
            if self._group_length == 1:
                state[0].push([(values, numbers)], weight)
            else:
                self._add_to_group(state[0], (values.copy(), numbers))
            self._state = state

    def _add_to_group(
        self, native: _native.Accumulator, run: tuple[Array, list[float]]
    ) -> None:
        group = self._group = [*self._group, run]
        if len(group) == self._group_length:
            # If these are no group, a later run may still start one.
            self._group = group[1:]
            try:
                native.push(group, 1.0)
            except InputError as error:
                raise InputError(
                    f"{error}; the first of these {len(group)} runs is dropped. For a run that failed, push NaN"
                ) from None
            self._group = []

    def _moments(self) -> tuple[_native.Moments, Layout] | None:
        with self._lock:
            if self._group:
                count = len(self._group)
                message = f"the last {count} runs are not counted, since a group of the design has {self._group_length}"
                warnings.warn(message, HotloopWarning, stacklevel=3)
            return self._state and (self._state[0].moments(), self._state[1])

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Adds the runs of another, such as one that a worker process has returned."""
        if (other._plan, other._levels) != (
            self._plan,
            self._levels,
        ) or other._subjects != self._subjects:
            raise InputError(
                "accumulators of other parameters or statistics cannot be merged"
            )
        return self._add(other._moments())

    def _add(self, found: tuple[_native.Moments, Layout] | None) -> "Accumulator":
        if found:
            with self._lock:
                state = self._state_for(found[1])
                state[0].merge(found[0])
                self._state = state
        return self

    def result(self, ddof: int = 0) -> Statistics:
        """The statistics so far, each shaped as a run is. The variance divides by n - `ddof`."""
        found = self._moments()
        if found is None:
            raise InputError("no run has been pushed")
        return Statistics(found[0], self._subjects, found[1], check_ddof(ddof))

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = self._state and (self._state[0].moments(), self._state[1])
            return vars(self) | {"_state": state, "_lock": None}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored, _state=None, _lock=Turns())
        self._add(stored["_state"])

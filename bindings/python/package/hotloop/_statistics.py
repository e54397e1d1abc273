"""The statistics of each cell, by name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from . import _native
from ._arrays import Array
from ._errors import InputError


class Subjects(NamedTuple):
    """What a statistic can be of."""

    thresholds: Sequence[float]
    quantiles: Sequence[float]
    parameters: Sequence[str]
    factors: Sequence[str]

    def of(self, name: str) -> Sequence[Any]:
        if name in OF_FACTORS:
            return self.factors
        return {"exceedance": self.thresholds, "quantile": self.quantiles}.get(
            name, self.parameters
        )


OF_FACTORS = ("sobol_first", "sobol_total", "mu", "mu_star", "sigma")


def check_ddof(ddof: int) -> int:
    if ddof not in (0, 1):
        raise InputError(f"ddof is {ddof!r}, and must be 0 or 1")
    return int(ddof)


class Statistics(Mapping[str, Any]):
    """Results by name, as items or as attributes, such as `mean`. NaN means undefined.

    One that is of something is a dictionary: `quantile[50]`, `sobol_total["x1"]`.
    """

    def __init__(
        self,
        moments: _native.Moments,
        subjects: Subjects,
        shaped: Callable[[Array], Any],
        ddof: int,
    ) -> None:
        self._moments, self._shaped, self._ddof = moments, shaped, ddof
        self._places: dict[str, dict[Any, int]] = {}
        self._known: dict[str, Any] = {}
        for place, (name, index) in enumerate(moments.statistics()):
            if name not in OF_FACTORS or moments.groups:
                subject = None if index is None else subjects.of(name)[index]
                self._places.setdefault(name, {})[subject] = place

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            places = self._places[name]
            values = self._moments.values(list(places.values()), self._ddof)
            found = dict(zip(places, map(self._shaped, values)))
            self._known[name] = found.get(None, found)
        return self._known[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._places:
            known = "" if name.startswith("_") else f"; they are {', '.join(self)}"
            raise AttributeError(f"there is no statistic {name!r}{known}")
        return self[name]

    def __getstate__(self) -> dict[str, Any]:
        """The results travel, and not what they were made from."""
        return vars(self) | {"_known": dict(self), "_moments": None}

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {', '.join(self)}>"

"""Sobol indices of a room's temperature for every hour of a week, on SALib's sample. No run is kept."""

import hotloop
import numpy as np
from numpy.typing import NDArray
from SALib.analyze import sobol
from SALib.sample.sobol import sample

names = ["time_constant_h", "solar_gain_k", "internal_gain_k"]
problem = {"num_vars": 3, "names": names, "bounds": [[5, 60], [0, 12], [1, 5]]}
hours = np.arange(168)
sun = np.maximum(np.sin(2 * np.pi * (hours - 6) / 24), 0)


def simulate(lag: float, solar: float, internal: float) -> NDArray[np.float64]:
    forcing = 12 + solar * sun + internal - 20
    keeps = np.exp(-1 / lag)
    return 20 + np.convolve(forcing, (1 - keeps) * keeps**hours)[: len(hours)]


study = hotloop.Accumulator(parameters=names, design="sobol", quantiles=[5, 95])
last_hour = []
for parameters in sample(problem, 256, seed=1):
    temperature = simulate(*parameters)
    study.push(temperature, parameters)
    last_hour.append(temperature[-1])

result = study.result()
for hour in 5, 38, 167:
    band = f"{result.quantile[5][hour]:.1f} to {result.quantile[95][hour]:.1f} C"
    shares = ", ".join(f"{name} {result.sobol_total[name][hour]:.2f}" for name in names)
    print(f"hour {hour}: {band}; {shares}")

expected = sobol.analyze(problem, np.array(last_hour))["ST"]
assert np.allclose([result.sobol_total[name][-1] for name in names], expected)

"""Holds `hotloop stats` to pandas, NumPy and SALib.

    python3 tests/stats/peers.py target/debug/hotloop [--backend gpu]

It takes the office runs of HOTLOOP_DATA if that is set, and else those of examples/.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from SALib.analyze import morris, sobol
from SALib.sample import morris as morris_sample
from SALib.sample import sobol as sobol_sample
from SALib.test_functions import Ishigami

# The standard deviation of 500 resamples is good to about 3%, and that of SALib's to 1%.
RESAMPLES, INTERVAL_TOLERANCE = 5000, 0.15
ISHIGAMI: dict[str, Any] = {
    "num_vars": 3,
    "names": ["x", "y", "z"],
    "bounds": [[-np.pi, np.pi]] * 3,
}
HOURS = {"TimeStep": 0.25, "Hourly": 1.0, "Daily": 24.0}


def stats(folder: Path, *words: Any) -> Path:
    out = folder / "out"
    command = [sys.argv[1], "stats", *words, "-o", out, "--check", *sys.argv[2:]]
    done = subprocess.run(list(map(str, command)), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return out


def read(path: Path) -> Any:
    return pd.read_csv(path).rename(columns=str.strip)


def cells(path: Path) -> Any:
    return read(path).iloc[:, 1:].to_numpy()


def figures_of(table: Any) -> Any:
    """A run's figures. The first two days are sizing days."""
    labels = table["Date/Time"].str.strip()
    day = (labels.str[:5] != labels.str[:5].shift()).cumsum()
    period = labels.str[:2].map({"01": "January", "02": "February"})
    period = period.where(day > 2, "sizing " + labels.str[:5])
    rows = []
    for name in table.columns[1:]:
        frequency = name.rsplit("(", 1)[1].rstrip(")")
        parts = {"run": table[name][day > 2], **dict(list(table[name].groupby(period)))}
        for part, values in parts.items():
            is_month = part in ("January", "February")
            if values.count() and not (is_month and frequency == "RunPeriod"):
                above = (values > 20).sum() * HOURS.get(frequency, np.nan)
                own = values.agg(["count", "sum", "mean", "min", "max"]).to_dict()
                peak = {"peak_label": labels[values.idxmax()], "hours_above.20": above}
                rows.append({"variable": name, "period": part, **own, **peak})
    return pd.DataFrame(rows)


def office(folder: Path) -> None:
    data = os.environ.get("HOTLOOP_DATA")
    examples = Path(__file__).parents[2] / "examples" / "office"
    root = Path(data, "energyplus", "office") if data else examples
    name = "eplusout" if data else "hourly"
    runs = sorted(root.glob("run*"))
    options = ["--params", root / "params.csv", "--threshold", 20, "--ddof", 1]
    out = stats(folder, *runs, *options, "--quantiles", "5,50,97.5") / name
    tables = {run.name: read(run / f"{name}.csv.gz") for run in runs}

    stack = pd.concat(table.iloc[:, 1:] for table in tables.values())
    for percent in (5, 50, 97.5):
        expected = stack.groupby(level=0).quantile(percent / 100).to_numpy()
        assert_allclose(cells(out / f"quantile.{percent}.csv.gz"), expected, rtol=1e-12)

    keys = ["run", "variable", "period"]
    each = (figures_of(table).assign(run=run) for run, table in tables.items())
    expected = pd.concat(each).set_index(keys).sort_index()
    found = read(out / "runs.csv.gz").set_index(keys).sort_index()
    assert found.index.equals(expected.index) and len(found) >= 8 * 8 * 5
    assert found["peak_label"].equals(expected["peak_label"])
    # A sum of either sign is good to the rounding of its terms, not of itself.
    scale = expected[["min", "max"]].abs().max(axis=1) * expected["count"]
    assert ((found["sum"] - expected["sum"]).abs() <= 1e-14 * scale).all()
    assert ((found["mean"] - expected["mean"]).abs() <= 1e-14 * scale).all()
    known = expected["hours_above.20"].notna()
    for figure in ("count", "min", "max", "hours_above.20"):
        assert (found[figure] == expected[figure])[known | (figure[0] != "h")].all()

    keys = ["variable", "period", "figure"]
    long = found[["sum", "mean", "min", "max"]].rename_axis(columns="figure").stack()
    by_figure = long.unstack("run")
    statistics = read(out / "runs.statistics.csv.gz").set_index(keys)
    statistics = statistics.loc[by_figure.index]
    size = by_figure.abs().max(axis=1)
    for statistic, values in {
        "mean": by_figure.mean(axis=1),
        "std": by_figure.std(axis=1),
        "quantile.5": by_figure.quantile(0.05, axis=1),
        "quantile.97.5": by_figure.quantile(0.975, axis=1),
    }.items():
        assert ((statistics[statistic] - values).abs() <= 1e-14 * size).all(), statistic

    x = read(root / "params.csv").set_index("run")
    varying = by_figure[by_figure.std(axis=1) > 1e-6 * size].T
    x, y = ((frame - frame.mean()) / frame.std() for frame in (x, varying))
    sensitivity = read(out / "runs.sensitivity.csv.gz")
    sensitivity = sensitivity.pivot(index=keys, columns=["statistic", "parameter"])
    values = sensitivity["value"].loc[varying.columns]
    assert_allclose(values["pearson"][x.columns].T, x.T @ y / 7, atol=1e-9)
    assert_allclose(values["src"][x.columns].T, np.linalg.lstsq(x, y)[0], atol=1e-9)


def write_study(folder: Path, x: Any, y: Any, seed: int) -> list[Any]:
    """A run for each row, and the parameters in a shuffled order."""
    runs = [folder / f"run{run}.csv" for run in range(len(y))]
    for path, value in zip(runs, y, strict=True):
        path.write_text(f"t,f\n1,{float(value)!r}\n")
    table = pd.DataFrame(x, columns=ISHIGAMI["names"]).assign(area=250)
    table.insert(0, "run", [path.name for path in runs])
    table.sample(frac=1, random_state=seed).to_csv(folder / "p.csv")
    return [*runs, "--params", folder / "p.csv"]


def assert_agrees(out: Path, kind: str, names: Any, values: Any, margins: Any) -> None:
    table = read(out / "runs.sensitivity.csv.gz").query("figure == 'sum'")
    found = table[table["statistic"] == kind].set_index("parameter").loc[names]
    of_cells = [cells(out / f"{kind}.{name}.csv.gz")[0, 0] for name in names]
    assert_allclose([found["value"], of_cells], [values] * 2, rtol=1e-10, atol=1e-12)
    if margins is not None:
        half = (found["high"] - found["low"]) / 2
        assert_allclose(half, margins, rtol=INTERVAL_TOLERANCE, atol=1e-12)


def saltelli(folder: Path) -> None:
    grouped: dict[str, Any] = {**ISHIGAMI, "groups": ["x+z", "y", "x+z"]}
    for problem, second in ((ISHIGAMI, False), (ISHIGAMI, True), (grouped, False)):
        x = sobol_sample.sample(problem, 256, calc_second_order=second, seed=1)
        y = Ishigami.evaluate(x)
        out = stats(folder, *write_study(folder, x, y, 2), "--quantiles", "5,50,95")
        names = list(dict.fromkeys(problem.get("groups", problem["names"])))
        peer = sobol.analyze(problem, y, second, RESAMPLES, seed=3)
        assert_agrees(out, "sobol_first", names, peer["S1"], peer["S1_conf"])
        assert_agrees(out, "sobol_total", names, peer["ST"], peer["ST_conf"])

        half = sobol.analyze(problem, y[: len(y) // 2], second, seed=3)["ST"]
        steps = read(out / "runs.convergence.csv.gz").query("figure == 'sum'")
        steps = steps[
            (steps["runs"] == len(y) // 2) & (steps["statistic"] == "sobol_total")
        ]
        assert_allclose(steps["value"], half, rtol=1e-10)
        for percent in (5, 50, 95):
            rank = (y <= cells(out / f"quantile.{percent}.csv.gz")[0, 0]).mean()
            assert abs(rank - percent / 100) <= 0.01


def elementary_effects(folder: Path) -> None:
    normal = {**ISHIGAMI, "bounds": [[-3, 3, 0, 1]] * 3, "dists": ["truncnorm"] * 3}
    for problem, levels in ((ISHIGAMI, 4), (ISHIGAMI, 8), (normal, 4)):
        x = morris_sample.sample(dict(problem), 40, levels, seed=4)
        y = Ishigami.evaluate(x) + x[:, 0] * x[:, 1]
        out = stats(folder, *write_study(folder, x, y, 5))
        peer = morris.analyze(dict(problem), x, y, RESAMPLES, num_levels=levels, seed=6)
        names = ISHIGAMI["names"]
        assert_agrees(out, "mu_star", names, peer["mu_star"], peer["mu_star_conf"])
        assert_agrees(out, "mu", names, peer["mu"], None)
        assert_agrees(out, "sigma", names, peer["sigma"], None)


def weights(folder: Path) -> None:
    random = np.random.default_rng(7)
    x, homes = random.random((100, 3)), random.integers(0, 50, 100)
    y = Ishigami.evaluate(x)
    words = write_study(folder, x, y, 8)
    table = read(folder / "p.csv").iloc[:, 1:]
    table["homes"] = homes[table["run"].str.extract(r"(\d+)")[0].astype(int)]
    table.to_csv(folder / "p.csv", index=False)
    out = stats(
        folder, *words, "--weights", "homes", "--ddof", 1, "--quantiles", "5,50"
    )
    covariance = np.cov(y, x[:, 0], aweights=homes)
    expected = {
        "mean": np.average(y, weights=homes),
        "variance": covariance[0, 0],
        "pearson.x": covariance[0, 1] / np.sqrt(covariance.diagonal().prod()),
        "quantile.5": np.quantile(y, 0.05, weights=homes, method="inverted_cdf"),
        "quantile.50": np.quantile(y, 0.5, weights=homes, method="inverted_cdf"),
    }
    for name, value in expected.items():
        assert_allclose(cells(out / f"{name}.csv.gz"), value, rtol=1e-12)
    of_runs = read(out / "runs.statistics.csv.gz").iloc[0]
    names = ["mean", "quantile.5", "quantile.50"]
    assert_allclose(of_runs[names].astype(float), [expected[name] for name in names])
    assert_allclose(of_runs["std"] ** 2, expected["variance"])


def main() -> None:
    for comparison in (office, saltelli, elementary_effects, weights):
        with tempfile.TemporaryDirectory() as folder:
            comparison(Path(folder))
        print(f"{comparison.__name__}: agrees")


if __name__ == "__main__":
    main()

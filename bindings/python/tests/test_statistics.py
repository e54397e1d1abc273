import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import hotloop
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from SALib.analyze import morris, sobol
from SALib.sample import morris as trajectories
from SALib.sample import sobol as saltelli
from SALib.test_functions import Ishigami

OFFICE = Path(__file__).parents[3] / "examples/office"
PROBLEM = {"num_vars": 3, "names": ["a", "b", "c"], "bounds": [[-np.pi, np.pi]] * 3}


def test_runs_in_memory_agree_with_numpy_also_in_parts():
    random = np.random.default_rng(0)
    runs, inputs = random.normal(size=(40, 3, 4)).transpose(0, 2, 1), random.random(40)
    runs[3, 0, 0] = np.nan
    parts = [
        hotloop.Accumulator(parameters=["p"], quantiles=[50, 5], thresholds=0.5)
        for _ in range(3)
    ]
    for number, (run, value) in enumerate(zip(runs, inputs)):
        parts[number % 2].push(run, {"p": value} if number % 3 else [value])
    whole = parts[2].merge(parts[0]).merge(pickle.loads(pickle.dumps(parts[1])))
    found = whole.result(ddof=1)
    assert_allclose(found.mean, np.nanmean(runs, 0), strict=True)
    assert_allclose(found["std"], np.nanstd(runs, 0, ddof=1))
    assert_allclose(found.quantile[5], np.nanpercentile(runs, 5, 0))
    assert (
        found.exceedance[0.5][1, 2] == (runs[:, 1, 2] > 0.5).mean()
        and found.count[0, 0] == 39
    )
    assert_allclose(found.pearson["p"][1, 2], np.corrcoef(inputs, runs[:, 1, 2])[0, 1])
    with pytest.raises(AttributeError, match="they are count"):
        _ = found.skewness


def test_labels_weights_and_levels():
    total = hotloop.Accumulator(
        parameters={"glass": np.array(["single", "double"])}, weighted=True
    )
    frame = pd.DataFrame({"heat": [1.0, 2.0], "cool": [3, None]}, ["jan", "jul"])
    total.push(frame, ["single"], weight=3)
    total.push(frame * 5, ["double"])
    for run, glass, cause in [
        (frame[["cool", "heat"]], "single", "other labels"),
        (np.ones(4), "single", "shape"),
        (frame * 1j, "single", "real"),
        (frame.assign(heat=pd.Timestamp(0)), "single", "only numbers"),
        (frame, "triple", "one of its levels"),
        (frame.assign(heat="warm"), "single", "only numbers"),
    ]:
        with pytest.raises(hotloop.InputError, match=cause):
            total.push(run, [glass])
    pd.testing.assert_frame_equal(total.result().mean, frame * 2)
    assert total.result().correlation_ratio["glass"].loc[
        "jan", "heat"
    ] == pytest.approx(1)


def reduced(design, samples):
    total = hotloop.Accumulator(parameters=PROBLEM["names"], design=design)
    for sample, value in zip(samples, Ishigami.evaluate(samples)):
        total.push(value, sample)
    return total.result()


@pytest.mark.parametrize("design", ["sobol", "sobol_first_order"])
def test_sobol_indices_are_salibs(design):
    samples = saltelli.sample(PROBLEM, 64, calc_second_order=design == "sobol", seed=1)
    expected = sobol.analyze(
        PROBLEM, Ishigami.evaluate(samples), calc_second_order=design == "sobol"
    )
    found = reduced(design, samples)
    assert_allclose(list(found.sobol_first.values()), expected["S1"], 1e-9)
    assert_allclose(list(found.sobol_total.values()), expected["ST"], 1e-9)
    with pytest.warns(hotloop.HotloopWarning, match="not counted"):
        reduced(design, samples[:-1])
    with pytest.raises(hotloop.InputError):
        reduced(design, np.random.default_rng(2).permutation(samples))


def test_a_design_goes_on_after_a_missing_run():
    samples = saltelli.sample(PROBLEM, 4, seed=1)
    total, refusals = (
        hotloop.Accumulator(parameters=PROBLEM["names"], design="sobol"),
        0,
    )
    for sample in np.delete(samples, 10, 0):
        try:
            total.push(Ishigami.evaluate(sample[None])[0], sample)
        except hotloop.InputError:
            refusals += 1
    assert refusals == 7
    assert (
        total.result().sobol_total
        == reduced("sobol", np.delete(samples, np.s_[8:16], 0)).sobol_total
    )


def test_morris_effects_are_salibs():
    samples = trajectories.sample(PROBLEM, 12, seed=1)
    expected = morris.analyze(PROBLEM, samples, Ishigami.evaluate(samples))
    assert_allclose(
        list(reduced("morris", samples).mu_star.values()), expected["mu_star"], 1e-9
    )


@pytest.mark.filterwarnings("ignore:.*sizing 01/21")
def test_files_agree_with_pandas_and_with_the_command(tmp_path):
    options = {"params": OFFICE / "params.csv", "quantiles": [50], "files": "daily.csv"}
    study = hotloop.stats(
        f"{OFFICE}/*/", output=tmp_path / "own", html=tmp_path / "page.html", **options
    )
    study = pickle.loads(pickle.dumps(study))
    runs = [
        pd.read_csv(path, index_col=0) for path in sorted(OFFICE.glob("*/daily.csv"))
    ]
    assert (
        study.runs == [f"run0{number}" for number in range(1, 9)] and not study.left_out
    )
    assert_allclose(study["daily"].mean, np.mean(runs, 0), 1e-12)
    assert_allclose(study.quantile[50], np.median(runs, 0), 1e-12)
    assert list(study.mean.columns) == [name.strip() for name in runs[0].columns]

    command = [
        sys.executable,
        "-m",
        "hotloop",
        "stats",
        *OFFICE.glob("*/"),
        "--params",
        options["params"],
        "--file",
        "daily.csv",
        "--quantiles",
        "50",
    ]
    subprocess.run([*command, "-o", tmp_path / "its"], check=True, capture_output=True)
    for key, name in {"runs": "runs", "sensitivity": "runs.sensitivity"}.items():
        own, its = (
            pd.read_csv(tmp_path / folder / f"daily/{name}.csv.gz")
            for folder in ("own", "its")
        )
        pd.testing.assert_frame_equal(own, its)
        numbers = its.select_dtypes("number")
        assert_allclose(study.figures[key][numbers.columns], numbers, 1e-12)
    assert "<svg" in (tmp_path / "page.html").read_text()


@pytest.mark.filterwarnings("ignore:.*(sizing 01/21|runs)")
def test_a_run_that_is_left_out_is_told_of(tmp_path):
    shutil.copytree(OFFICE, tmp_path / "runs")
    cut = tmp_path / "runs/run03/daily.csv"
    cut.write_text("".join(cut.read_text().splitlines(True)[:9]))
    with pytest.warns(hotloop.HotloopWarning, match="run03"):
        study = hotloop.stats((tmp_path / "runs").glob("*/"))
    assert list(study.left_out) == ["run03"] and len(study.runs) == 7
    with pytest.raises(hotloop.FileError, match="nowhere") as raised:
        hotloop.stats(tmp_path / "nowhere")
    assert raised.value.path.name == "nowhere"


def test_scenarios_and_arrays_without_pandas(tmp_path, monkeypatch):
    for number in range(4):
        (tmp_path / f"r{number}.csv").write_text(f"hour;-load\n1;{number},5\n2;7\n")
    (tmp_path / "params.csv").write_text(
        "run,site\nr0,north\nr1,north\nr2,south\nr3,south\n"
    )
    monkeypatch.setitem(sys.modules, "pandas", None)
    study = hotloop.stats(
        tmp_path / "r?.csv", params=tmp_path / "params.csv", by="site"
    )
    assert (study.labels, study.columns) == (["1", "2"], ["-load"])
    assert study.scenarios["south"].mean.tolist() == [[3.0], [7.0]]
    figures = study.scenarios["north"].figures["runs"]
    assert (list(figures["variable"]), list(figures["sum"])) == (
        ["-load"] * 2,
        [7.5, 8.5],
    )

"""Times `hotloop stats` and its peers on the reference ensemble, on a RAM disk.

    python3 benches/ensemble.py target/release/hotloop [gpu] [cpu] [real] [memory] [peers] [OTHER]

OTHER is the path of another build of hotloop, which then takes turns with the first.

Needs numpy and pyarrow; the peers also need polars and CuPy, and are skipped without them.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

RUNS, ROWS, COLUMNS, REPEATS = 64, 35040, 96, 5
PROGRAMS = [word for word in sys.argv[1:] if Path(word).is_file()]
UNQUOTED = pa.csv.WriteOptions(quoting_style="none", include_header=False)


def labels() -> Any:
    days = np.datetime64("2001-01-01") + np.arange(ROWS) // 96
    minutes = (np.arange(ROWS) % 96 + 1) * 15
    return pa.array(
        f" {str(day)[5:].replace('-', '/')}  {minute // 60:02}:{minute % 60:02}:00"
        for day, minute in zip(days, minutes, strict=True)
    )


def write_full(path: Path, run: int, first: Any) -> None:
    """Every cell a full-precision double."""
    random = np.random.default_rng(run)
    columns = [random.random(ROWS) * 10.0 ** (j % 7) for j in range(COLUMNS)]
    names = ["Date/Time", *(f"v{j}" for j in range(COLUMNS))]
    with path.open("wb") as file:
        file.write((",".join(names) + "\n").encode())
        pa.csv.write_csv(pa.table([first, *columns], names), file, UNQUOTED)


def write_real(path: Path, run: int, first: Any) -> None:
    """As ReadVarsESO writes: ragged, padded, with 28% `0.0` and 12% short numbers."""
    shared, random = np.random.default_rng(RUNS), np.random.default_rng(run)
    names, columns = ["Date/Time"], [first]
    for j in range(COLUMNS):
        hourly = j >= 82 or j % 20 == 3
        names.append(f"ZONE {j}:Energy [J]({'Hourly' if hourly else 'TimeStep'})")
        kind = np.repeat(shared.random(ROWS // 8), 8)
        values = (random.random(ROWS) - 0.2) * 10.0 ** (j % 7)
        text = pa.array(np.where(kind < 0.4, values.round(2), values)).cast(pa.string())
        text = pc.if_else(kind < 0.28, "0.0", text)
        blank = pa.scalar(None if j >= 82 else "", pa.string())
        columns.append(
            pc.if_else(np.arange(ROWS) % 4 == 3, text, blank) if hourly else text
        )
    rows = pc.binary_join_element_wise(*columns, ",", null_handling="skip")
    lines = pc.binary_join_element_wise(rows, "", " \n")
    with path.open("wb") as file:
        file.write((",".join(names) + " \n").encode())
        file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def generate(folder: Path, write: Callable[[Path, int, Any], None]) -> list[Path]:
    paths, first = (
        [folder / f"{write.__name__}{run:03}.csv" for run in range(RUNS)],
        labels(),
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, paths, range(RUNS), [first] * RUNS))
    return paths


def start(program: str, paths: list[Path], options: str) -> subprocess.Popen[bytes]:
    out = paths[0].parent / f"out{PROGRAMS.index(program)}"
    words = [program, "stats", *paths, "-o", out, "--json", *options.split()]
    return subprocess.Popen(
        list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def hotloop(program: str, paths: list[Path], options: str) -> dict[str, Any]:
    """The command's report, with its time from start to exit."""
    begun = time.perf_counter()
    report, _ = start(program, paths, options).communicate()
    return {**json.loads(report), "wall": time.perf_counter() - begun}


def peak_megabytes(program: str, paths: list[Path], options: str) -> float:
    """From /proc, since a child's rusage starts from its parent's size."""
    process, kibibytes = start(program, paths, options), 0
    while process.poll() is None:
        peak = re.search(
            r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()
        )
        kibibytes = int(peak[1]) if peak else kibibytes
        time.sleep(0.005)
    assert process.returncode == 0
    return kibibytes * 1024 / 1e6


def emit(what: str, **figures: Any) -> None:
    rounded = {
        name: round(x, 3) if isinstance(x, float) else x for name, x in figures.items()
    }
    print(json.dumps({"what": what, **rounded}), flush=True)


def time_hotloop(what: str, paths: list[Path], backend: str, more: bool) -> None:
    """Medians of whole commands, each a fresh process, after one that fills the driver's cache."""
    commands = [(program, f"--backend {backend}") for program in PROGRAMS]
    commands += [(PROGRAMS[0], f"--backend {backend} --quantiles 5,50,95")] * more
    rounds = [
        [hotloop(program, paths, options) for program, options in commands]
        for _ in range(1 + REPEATS)
    ]
    for (program, options), *reports in zip(commands, *rounds, strict=True):
        summarise(f"{program} {options}{what}", reports[0], reports[1:])


def summarise(what: str, first: dict[str, Any], runs: list[dict[str, Any]]) -> None:
    seconds = {
        name: statistics.median(run["seconds"][name] for run in runs)
        for name in first["seconds"]
    }
    emit(
        what,
        device=first["device"],
        gb=first["input_bytes"] / 1e9,
        gb_s=first["input_bytes"] / 1e9 / (seconds["read"] + seconds["ingest"]),
        wall=statistics.median(run["wall"] for run in runs),
        first_wall=first["wall"],
        **seconds,
        kernels={
            kernel["name"]: round(kernel["seconds"], 4)
            for kernel in runs[-1]["kernels"]
        },
    )


def time_peers(paths: list[Path]) -> None:
    def read_pyarrow(path: Path) -> Any:
        return np.array(
            [column.to_numpy() for column in pa.csv.read_csv(path).columns[1:]]
        )

    def read_polars(path: Path) -> Any:
        import polars

        return polars.read_csv(path).drop("Date/Time").to_numpy()

    def read_all(
        read: Callable[[Path], Any], paths: list[Path], with_cupy: bool
    ) -> None:
        total, mean, m2 = 0, 0, 0
        with ThreadPoolExecutor(8) as pool:
            for count, values in enumerate(pool.map(read, paths), 1):
                if with_cupy:
                    import cupy

                    values = cupy.asarray(values)
                    delta = values - mean
                    total, mean = total + values, mean + delta / count
                    m2 = m2 + delta * (values - mean)
                    cupy.cuda.Device().synchronize()

    gigabytes = sum(path.stat().st_size for path in paths) / 1e9
    for what, read, with_cupy in [
        ("polars, reading alone", read_polars, False),
        ("polars + CuPy", read_polars, True),
        ("pyarrow + CuPy", read_pyarrow, True),
    ]:
        try:
            read_all(read, paths[:16], with_cupy)
        except ImportError as missing:
            emit(what, skipped=str(missing))
            continue
        begun = time.perf_counter()
        read_all(read, paths, with_cupy)
        emit(what, gb_s=gigabytes / (time.perf_counter() - begun))


def main() -> None:
    parts = [word for word in sys.argv[2:] if word not in PROGRAMS]
    parts = parts or ["gpu", "cpu", "real", "memory", "peers"]
    backends = [backend for backend in ("gpu", "cpu") if backend in parts]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        folder = Path(name)
        paths = generate(folder, write_full)
        for backend in backends:
            time_hotloop("", paths, backend, more=True)
        if "memory" in parts:
            links = [folder / f"link{run:03}.csv" for run in range(10 * RUNS)]
            for run, link in enumerate(links):
                link.hardlink_to(paths[run % RUNS])
            for backend, runs, program in product(backends, (paths, links), PROGRAMS):
                peak = peak_megabytes(program, runs, f"--backend {backend}")
                emit(f"{program}, {len(runs)} runs, {backend}", peak_mb=peak)
        if "peers" in parts:
            time_peers(paths)
        if "real" in parts:
            paths = generate(folder, write_real)
            for backend in backends:
                time_hotloop(", real-shaped", paths, backend, more=False)


if __name__ == "__main__":
    main()

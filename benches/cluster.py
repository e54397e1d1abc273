"""Times `hotloop pcg` on four ranks of Open MPI on this machine: each way to split, and a load in mid-run.

Usage: python3 benches/cluster.py HOTLOOP [splits] [load] [pauses] [latency]

HOTLOOP is a release build with the `mpi` feature. `load` crowds the cores of rank 2 with busy processes.
`pauses` stops that rank for half of every 10 ms instead, for sandboxes that ignore core affinity.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none", "--timeout", "25"]
POISSON = "pcg poisson:160 --rhs ones --precond jacobi --tol 1e-10"
LONG_SOLVE = "pcg twophase:160 --rhs ones --precond jacobi --max-iter 1200 --backend cpu --balance dynamic"
SECONDS_BEFORE_LOAD = 4
SPLITS = [
    "--balance equal",
    "--balance dynamic --shares 1,1,1,1",
    "--balance dynamic",
    "--balance static",
    "--shares 994,2,2,2",
    "--shares 97,1,1,1",
]


def start(command: list[str]) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL, text=True
    )


def show(title: str, job: "subprocess.Popen[str]") -> None:
    report: dict[str, Any] = json.loads(job.communicate()[0])
    seconds = ", ".join(
        f"{phase} {value:.3f}" for phase, value in report["seconds"].items()
    )
    print(f"{title}: {report['iterations']} iterations; seconds: {seconds}")
    ranks = report.get("ranks", [])
    print("  " + "; ".join(f"{rank['device']}, halo {rank['halo']}" for rank in ranks))
    for period in report.get("periods", []):
        shares = " ".join(f"{share:.3f}" for share in period["shares"])
        working = " ".join(f"{ms:.3f}" for ms in period["ms_working"])
        moved = (
            f", after a move of {period['seconds_moving']:.2f} s"
            if period["seconds_moving"]
            else ""
        )
        pace = period["ms_per_iteration"]
        print(
            f"  {period['from_iteration']:4}: {pace:.4f} ms, shares {shares}, working {working}{moved}"
        )
    sys.stdout.flush()


def splits(hotloop: list[str]) -> None:
    show("one process", start(hotloop + POISSON.split()))
    for options in SPLITS:
        show(
            options,
            start([*MPIRUN, "-n", "4", *hotloop, *f"{POISSON} {options}".split()]),
        )


def latency(hotloop: list[str]) -> None:
    """On a system this small, the time is that of the messages and the copies to and from the card."""
    small = [
        *hotloop,
        *["pcg", "poisson:8", "--balance", "equal", "--repeat", "20", "--backend"],
    ]
    show("four CPU ranks", start([*MPIRUN, "-n", "4", *small, "cpu"]))
    show(
        "a GPU and a CPU rank",
        start([*MPIRUN, "-n", "1", *small, "gpu", ":", "-n", "1", *small, "cpu"]),
    )


def disturbed(hotloop: list[str], how: str) -> None:
    cores = sorted(os.sched_getaffinity(0))
    each = max(len(cores) // 4, 1)
    quarters = [
        ",".join(str(cores[(rank * each + k) % len(cores)]) for k in range(each))
        for rank in range(4)
    ]
    with tempfile.TemporaryDirectory() as folder:
        command = list(MPIRUN)
        for rank, quarter in enumerate(quarters):
            pinned = [
                "sh",
                "-c",
                f'echo $$ >{folder}/{rank} && exec taskset -c {quarter} "$@"',
                "sh",
            ]
            command += [
                "-n",
                "1",
                "-x",
                f"RAYON_NUM_THREADS={each}",
                *pinned,
                *hotloop,
                *LONG_SOLVE.split(),
                ":",
            ]
        job = start(command[:-1])
        time.sleep(SECONDS_BEFORE_LOAD)
        victim = int(Path(folder, "2").read_text())
    spin = ["taskset", "-c", quarters[2], "sh", "-c", "while :; do :; done"]
    rivals = [subprocess.Popen(spin) for _ in range(each if how == "load" else 0)]
    try:
        while how == "pauses" and job.poll() is None:
            for sent in (signal.SIGSTOP, signal.SIGCONT):
                os.kill(victim, sent)
                time.sleep(0.005)
    except ProcessLookupError:
        pass
    try:
        show(f"{how} on rank 2", job)
    finally:
        for rival in rivals:
            rival.kill()


def main() -> None:
    hotloop = [sys.argv[1], "--json"]
    for part in sys.argv[2:] or ["splits", "load", "latency"]:
        if part in ("load", "pauses"):
            disturbed(hotloop, part)
        else:
            {"splits": splits, "latency": latency}[part](hotloop)


if __name__ == "__main__":
    main()

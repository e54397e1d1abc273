#!/usr/bin/env python3
"""Times `hotloop solve` on ranks beside one process, with each rank's peak memory.

Usage: ranks.py HOTLOOP MATRIX RUN...     HOTLOOP is built with the `mpi` feature.
A run is RANKS, then the backend, then perhaps each rank's --gpu-memory: 1,cpu  4,cpu  2,gpu,6GB
The ranks share the machine's cores equally. Times are medians of three after a warm-up; the peaks are of one more run.
"""

import json
import subprocess
import sys

MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none -n"
PEAK = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, close_fds=False)
sys.stdout.write(f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}\\n")
sys.exit(status)"""


def main() -> None:
    hotloop, matrix, *runs = sys.argv[1:]
    for run in runs:
        ranks, backend, *cap = run.split(",")
        launch = [*MPIRUN.split(), ranks]
        solve = [hotloop, "solve", matrix, "--backend", backend, "--json"]
        solve += ["--gpu-memory", *cap] if cap else []
        report = json.loads(subprocess.check_output([*launch, *solve, "--repeat", "3"]))
        peaks = subprocess.check_output([*launch, sys.executable, "-c", PEAK, *solve])
        times = (
            f"{phase} {report['seconds'][phase]:.3f}"
            for phase in ("analyse", "setup", "factor", "solve")
        )
        print(
            f"{matrix} {run}:",
            *times,
            f"s; streamed {report.get('factors_on_host_gb', 0):.2f} GB",
        )
        print("  peaks, GB:", *(f"{1024e-9 * int(peak):.2f}" for peak in peaks.split()))
        print(
            "  planned on host, card, GB:",
            *(
                f"{r['host_bytes'] / 1e9:.2f},{r['gpu_bytes'] / 1e9:.2f}"
                for r in report.get("ranks", [])
            ),
        )
        print(
            "  levels, s:",
            *(f"{level['seconds']:.3f}" for level in report["levels"]),
            flush=True,
        )


if __name__ == "__main__":
    main()

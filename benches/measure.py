"""How work is timed, and how the figures are kept."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Quick work is repeated until it has taken this long, or has run this often.
ENOUGH_SECONDS, MOST_RUNS = 0.4, 51


def seconds_of(work: Callable[[], Any]) -> float:
    """By the wall clock, with the card drained on both sides if CuPy is in use."""
    cupy = sys.modules.get("cupy")
    drain = cupy.cuda.runtime.deviceSynchronize if cupy else lambda: None
    drain()
    start = time.perf_counter()
    work()
    drain()
    return time.perf_counter() - start


def medians(run: Callable[[], list[float]], runs: int) -> list[float]:
    """Of each time that `run` gives, over at least `runs` runs after a warm-up."""
    run()
    times = list[list[float]]()
    start = time.perf_counter()
    while len(times) < runs or (
        len(times) < MOST_RUNS and time.perf_counter() - start < ENOUGH_SECONDS
    ):
        times.append(run())
    return [statistics.median(column) for column in zip(*times)]


def median_seconds(
    work: Callable[[], Any], runs: int = 5, before: Callable[[], Any] = lambda: None
) -> float:
    def run() -> list[float]:
        before()
        return [seconds_of(work)]

    return medians(run, runs)[0]


class Record:
    """Appends each figure to a file as a line of JSON, if there is a file."""

    def __init__(self, path: Path | None, card: str) -> None:
        self.path, self.card, self.group = path, card, ""

    def add(self, **fields: Any) -> None:
        if self.path:
            line = json.dumps({"card": self.card, "group": self.group} | fields)
            with self.path.open("a") as file:
                print(line, file=file)

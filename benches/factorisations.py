"""Times two direct solvers in the same way, and tabulates them."""

import itertools
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
from measure import Record, median_seconds, medians, seconds_of
from solvers import Failure, Solver, is_on_card

# Seconds, counts and errors by name; and under "failed" the cause, if some are missing.
Figures = dict[str, Any]

BLOCK = 128
MANY = f"{BLOCK} solves"
TIMES = ("analyse", "factor", "refactor", "solve", MANY, "whole")
ERRORS = ("backward error", "componentwise error")


def scaled(a: Any, rows: Any, columns: Any) -> Any:
    """With equal diagonals on both sides, a symmetric matrix stays so to the bit."""
    of_entries = np.repeat(rows, np.diff(a.indptr)) * columns[a.indices]
    return type(a)((a.data * of_entries, a.indices, a.indptr), a.shape)


def with_phases(a: Any) -> Any:
    """A complex matrix whose entries have the same sizes, and so need the same pivots."""
    turns = np.random.default_rng(6).random((2, a.shape[0]))
    return scaled(a, *np.exp(2j * np.pi * turns))


def add_errors(figures: Figures, a: Any, solver: Solver) -> None:
    """Keeps the worst so far. SciPy finds them, for the first and last right-hand side."""
    sizes = abs(a)
    for index in {0, solver.count - 1}:
        b, x = (
            vectors[index].get() if is_on_card(vectors) else vectors[index]
            for vectors in (solver.b, solver.x)
        )
        residual, terms = abs(b - a @ x), sizes @ abs(x) + abs(b)
        norms = sizes.sum(1).max() * abs(x).max() + abs(b).max()
        found = residual.max() / norms, (residual / terms).max()
        for name, error in zip(ERRORS, found):
            error = float(error) if np.isfinite(error) else 1.0
            figures[name] = max(figures.get(name, 0.0), error)


def time_from_nothing(figures: Figures, a: Any, solver: Solver, runs: int) -> None:
    def run() -> list[float]:
        solver.release()
        steps = solver.analyse, solver.factor, solver.solve
        times = [seconds_of(step) for step in steps]
        return [times[0], times[1], sum(times)]

    figures.update(zip(("analyse", "factor", "whole"), medians(run, runs)))
    figures["entries"] = solver.entries()
    figures["solve"] = median_seconds(solver.solve, runs)
    add_errors(figures, a, solver)


def time_refactoring(figures: Figures, a: Any, solver: Solver, runs: int) -> None:
    """The values alternate between two sets, so no run finds those of the last."""
    diagonal = np.random.default_rng(7).uniform(0.98, 1.02, a.shape[0])
    other = scaled(a, diagonal, diagonal)
    sets = [solver.placed(solver.part(matrix).data) for matrix in (other, a)]
    turns = itertools.cycle(sets)

    def load(values: Any) -> None:
        solver.values[...] = values

    for refactor in solver.refactorings():
        seconds = median_seconds(refactor, runs, lambda: load(next(turns)))
        figures["refactor"] = min(seconds, figures.get("refactor", seconds))
    # A solver that had passed over the new values would show in the errors.
    for values in reversed(sets):
        load(values)
        refactor()
    solver.solve()
    add_errors(figures, other, solver)


def time_block(figures: Figures, a: Any, solver: Solver, runs: int) -> None:
    """With an analysis of its own, since a solver may plan for the number of vectors."""
    solver.analyse()
    solver.factor()
    figures[MANY] = median_seconds(solver.solve, runs)
    add_errors(figures, a, solver)


def measure(
    make: Callable[[Any, str, Any, Any], Solver],
    a: Any,
    kind: str,
    arrays: Any,
    runs: int,
    with_block: bool = False,
) -> Figures:
    """`arrays` is CuPy for a solver on the card, and NumPy for one on the CPU."""
    figures: Figures = {}

    def run(b: Any, *steps: Callable[[Figures, Any, Solver, int], None]) -> None:
        solver = make(a, kind, b, arrays.zeros_like(b))
        try:
            for step in steps:
                step(figures, a, solver, runs)
        except Failure as failure:
            figures.setdefault("failed", str(failure))
        finally:
            solver.release()

    run(arrays.ones((1, a.shape[0]), a.dtype), time_from_nothing, time_refactoring)
    if with_block:
        arrays.random.seed(8)
        run(arrays.random.rand(BLOCK, a.shape[0]) - 0.5, time_block)
    if arrays is not np:
        arrays.get_default_memory_pool().free_all_blocks()
    return figures


def shown(work: str, figure: float | None) -> str:
    if figure is None:
        return "-"
    if work in ERRORS:
        return f"{figure:.0e}"
    return f"{figure / 1e6 if work == 'entries' else figure * 1e3:.4g}"


class Table:
    """A line for each problem, and then the means and the worst of the ratios."""

    def __init__(self, record: Record, ours: str, peer: str, works: list[str]) -> None:
        self.record, self.peer, self.works = record, peer, works
        self.ratios: dict[str, dict[str, float]] = {work: {} for work in works}
        self.failures, self.problems = list[str](), 0
        print(f"\nEach cell is {ours}, then {peer}, then the second over the first.")
        print("Times are in ms, and the factors' entries in millions.\n")
        self.line("Problem", works)
        self.line("---", ["---"] * len(works))

    def line(self, head: str, cells: list[str]) -> None:
        print(f"| {head} | {' | '.join(cells)} |", flush=True)

    def add(self, problem: str, ours: Figures, theirs: Figures) -> None:
        self.problems += 1
        cells = []
        for work in self.works:
            own, other = ours.get(work), theirs.get(work)
            ratio = other / own if own and other and work not in ERRORS else None
            cells.append(f"{shown(work, own)}, {shown(work, other)}")
            if ratio:
                self.ratios[work][problem] = ratio
                cells[-1] += f": {ratio:.2f}"
            both = {"ours": own, "peer": self.peer, "theirs": other, "ratio": ratio}
            self.record.add(problem=problem, work=work, **both)
        self.line(problem, cells)
        for side, figures in (("hotloop", ours), (self.peer, theirs)):
            if "failed" in figures:
                self.failures.append(f"{side} failed on {problem}: {figures['failed']}")
                self.record.add(problem=problem, side=side, failed=figures["failed"])

    def finish(self) -> None:
        def mean(ratios: dict[str, float]) -> str:
            is_partial = len(ratios) < self.problems
            count = f" (of {len(ratios)} only)" if is_partial else ""
            return f"{statistics.geometric_mean(ratios.values()):.2f}{count}"

        def worst(ratios: dict[str, float]) -> str:
            problem = min(ratios, key=ratios.__getitem__)
            return f"{ratios[problem]:.2f} {problem}"

        for head, cell in (("Geometric mean", mean), ("Worst", worst)):
            self.line(head, [cell(of) if of else "" for of in self.ratios.values()])
        for failure in self.failures:
            print(f"\n{failure}")

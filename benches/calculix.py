#!/usr/bin/env python3
"""Times CalculiX on a lug that is bent far, with each of the given programs, and compares their results.

Usage: calculix.py CELLS CCX...     (the lug has 6 CELLS x 3 CELLS x CELLS bricks, less its hole; set OMP_NUM_THREADS)
The solver's time runs from CalculiX's line "Factoring" to its line on the stresses.
"""

import itertools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CORNERS = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
CORNERS += [(i, j, 1) for i, j, _ in CORNERS]


def deck(n: int) -> str:
    """Steel, in mm and N: 240 x 120 x 40, clamped at one end, and pushed sideways and down at the other."""
    cells = [
        (i, j, k)
        for i, j, k in itertools.product(range(6 * n), range(3 * n), range(n))
        if (i + 0.5 - 4.5 * n) ** 2 + (j + 0.5 - 1.5 * n) ** 2 > (0.7 * n) ** 2
    ]
    bricks = [[(i + a, j + b, k + c) for a, b, c in CORNERS] for i, j, k in cells]
    points = sorted({point for brick in bricks for point in brick})
    number = {point: at for at, point in enumerate(points, 1)}
    root, tip = ([number[p] for p in points if p[0] == i] for i in (0, 6 * n))
    lines = ["*NODE"]
    lines += [
        f"{number[p]}," + ",".join(f"{40 * x / n:.6f}" for x in p) for p in points
    ]
    lines += ["*ELEMENT,TYPE=C3D8,ELSET=LUG"]
    lines += [
        f"{at}," + ",".join(str(number[point]) for point in brick)
        for at, brick in enumerate(bricks, 1)
    ]
    lines += ["*NSET,NSET=ROOT", *map(str, root), "*NSET,NSET=TIP", *map(str, tip)]
    lines += ["*MATERIAL,NAME=STEEL", "*ELASTIC", "210000,0.3"]
    lines += ["*SOLID SECTION,ELSET=LUG,MATERIAL=STEEL", "*BOUNDARY", "ROOT,1,3"]
    lines += ["*STEP,NLGEOM", "*STATIC", "*CLOAD"]
    lines += [
        f"TIP,{axis},{force / len(tip):.6f}" for axis, force in [(2, 2e5), (3, -4e5)]
    ]
    return "\n".join([*lines, "*NODE PRINT,NSET=TIP", "U", "*END STEP", ""])


def run(ccx: str, folder: Path) -> list[float]:
    """Prints the times, and gives the tip's displacements."""
    command, pipe = ["stdbuf", "-oL", str(Path(ccx).resolve()), "lug"], subprocess.PIPE
    start, began, solves, unknowns = time.perf_counter(), None, [], ""
    with subprocess.Popen(command, cwd=folder, stdout=pipe, text=True) as process:
        assert process.stdout
        for line in process.stdout:
            if "number of equations" in line:
                unknowns = next(process.stdout).strip()
            elif "Factoring" in line:
                began = time.perf_counter()
            elif began and "stress calculation" in line:
                solves.append(time.perf_counter() - began)
                began = None
    if process.returncode or not solves:
        sys.exit(f"{ccx} failed")
    print(
        f"{ccx}: {unknowns} unknowns, run {time.perf_counter() - start:.1f} s, solver {sum(solves):.2f} s:",
        *(f"{seconds:.2f}" for seconds in solves),
        flush=True,
    )
    printed = (folder / "lug.dat").read_text().split("\n\n")[-1]
    return [float(number) for number in re.findall(r"\S+E\S+", printed)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lug.inp").write_text(deck(int(sys.argv[1])))
        first, *others = (run(ccx, Path(folder)) for ccx in sys.argv[2:])
    largest = max(map(abs, first))
    for other in others:
        gap = max(abs(a - b) for a, b in zip(first, other, strict=True))
        print(
            f"the tip moves {largest:.4g} mm; the results differ by {gap / largest:.1e} of that"
        )


if __name__ == "__main__":
    main()

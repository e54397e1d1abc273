"""Redraws the README's picture from the lines that `compare.py --json` wrote.

    python3 benches/ratios.py docs/ratios.svg ROWS.jsonl...

The sparse direct solver's bars come from the group `direct`: for each kind of work the
geometric mean, and the matrix on which hotloop does worst. Other bars that the lines
have no figure for keep the one in the picture. Of repeated lines, the last counts.
"""

import json
import re
import statistics
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

SINGLE = {
    "Multigrid with setup, 3.2M cells": "cells, first solve with its setup",
    "Jacobi PCG, 157k cells": "jacobi pcg poisson:54, an iteration",
    "Jacobi PCG, 4.1M cells": "jacobi pcg poisson:160, an iteration",
    "SpMV, 4.1M cells": "SpMV poisson:160",
    "Dense LU, order 8192": "lu dense:8192",
    "Schur update, k = 512": "schur update n=8192 k=512",
}
DIRECT = {
    "Sparse direct, whole": "whole",
    "Sparse refactor": "refactor",
    "Sparse solve": "solve",
    "Sparse solve, 128 vectors": "128 solves",
}
TITLE = "Times as fast as the peer, on an "
WIDTH, LEFT, LONGEST, PITCH = 800, 268, 340, 26


class Bar(NamedTuple):
    label: str
    ratio: float
    peer: str
    card: str


def drawn(picture: str) -> list[Bar]:
    (card,) = re.findall(f"{TITLE}([^<]+)", picture)
    pattern = r'"end">([^<]+)<.*>([\d.]+)x ([^<(]+?)(?: \((.+)\))?</text>'
    return [
        Bar(label, float(ratio), peer, own_card or card)
        for label, ratio, peer, own_card in re.findall(pattern, picture)
    ]


def direct_bars(label: str, rows: list[Any]) -> list[Bar]:
    if failed := [row["problem"] for row in rows if not row["ratio"]]:
        sys.exit(f"{label}: a mean would leave out {', '.join(failed)}")
    worst = min(rows, key=lambda row: row["ratio"])
    mean = statistics.geometric_mean(row["ratio"] for row in rows)
    rest = worst["peer"], worst["card"]
    return [
        Bar(f"{label}: mean of {len(rows)}", mean, *rest),
        Bar(f"worst: {worst['problem']}", worst["ratio"], *rest),
    ]


def updated(bars: list[Bar], rows: list[Any]) -> list[Bar]:
    timed = [row for row in rows if "work" in row]
    single = {row["work"]: row for row in timed if row["ratio"]}
    for index, bar in enumerate(bars):
        if row := single.get(SINGLE.get(bar.label)):
            bars[index] = Bar(bar.label, row["ratio"], row["peer"], row["card"])
    direct = [row for row in timed if row["group"] == "direct"]
    if direct:
        bars = [bar for bar in bars if bar.peer != "cuDSS"]
        for label, work in DIRECT.items():
            latest = {row["problem"]: row for row in direct if row["work"] == work}
            bars += direct_bars(label, list(latest.values()))
    return bars


def picture_of(bars: list[Bar]) -> str:
    card = Counter(bar.card for bar in bars).most_common(1)[0][0]
    unit, height = LONGEST / max(bar.ratio for bar in bars), 52 + PITCH * len(bars)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
        + ' font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="10" y="22" font-weight="bold">{TITLE}{card}</text>',
    ]
    for index, bar in enumerate(bars):
        y, width = 52 + PITCH * index, bar.ratio * unit
        colour = "#0072b2" if bar.ratio >= 1 else "#e69f00"
        ratio = f"{bar.ratio:.2g}" if bar.ratio < 10 else f"{bar.ratio:.0f}"
        elsewhere = "" if bar.card == card else f" ({bar.card})"
        lines.append(
            f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{bar.label}</text>'
            f'<rect x="{LEFT}" y="{y - 14}" width="{width:.0f}" height="19"'
            f' fill="{colour}"/><text x="{LEFT + max(width, unit) + 6:.0f}" y="{y}">'
            f"{ratio}x {bar.peer}{elsewhere}</text>"
        )
    parity = f"M{LEFT + unit:.0f} 32V{height - 10}"
    lines.append(f'<path d="{parity}" stroke="#000" stroke-dasharray="3"/>')
    return "\n".join([*lines, "</svg>\n"])


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    picture, *files = map(Path, sys.argv[1:])
    lines = [line for file in files for line in file.read_text().splitlines()]
    bars = updated(drawn(picture.read_text()), [json.loads(line) for line in lines])
    picture.write_text(picture_of(bars))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Runs CalculiX's test decks on hotloop and on Debian's `ccx`, which has SPOOLES, and compares with CalculiX's scripts.

Usage: decks.py CCX WORK [DECK...]     (by default all of the package calculix-ccx-test)
Stock results are kept in WORK for the next run.
"""

import gzip
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path("/usr/share/doc/calculix-ccx-test/examples/test")
STOCK = Path("/usr/bin/ccx")
# Their results are not unique. docs/pardiso.md says why.
MAY_DIFFER = {
    "acou2",
    "beamfsh1",
    "boxprofile",
    "couette2",
    "induction2",
    "segment",
    "simplebeampipe3",
    "truss",
}


def run(ccx: Path, deck: str, folder: Path) -> bool:
    """Whether it ends well. The folder gets the results, and `log`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for path in [*TESTS.glob(f"{deck}.inp*"), *TESTS.glob("*.frd.gz")]:
        text = path.read_bytes()
        (folder / path.name.removesuffix(".gz")).write_bytes(
            gzip.decompress(text) if path.suffix == ".gz" else text
        )
    with (folder / "log").open("w") as log:
        ended = subprocess.run(
            [ccx, deck],
            cwd=folder,
            stdout=log,
            stderr=log,
            env={**os.environ, "OMP_NUM_THREADS": "1"},
            check=False,
        )
    return ended.returncode == 0


def differences(deck: str, ours: Path, stock: Path) -> str:
    """The tests of the package's `compare`."""
    found = ""
    for ending in ("dat", "frd"):
        result, reference = ours / f"{deck}.{ending}", stock / f"{deck}.{ending}"
        if not reference.exists():
            continue
        text = result.read_bytes()
        if text.count(b"\n") != reference.read_bytes().count(b"\n"):
            found += f"{result.name} has another length\n"
        elif re.search(rb"\bnan\b", text, re.IGNORECASE):
            found += f"{result.name} holds NaN\n"
        else:
            shutil.copy(reference, f"{result}.ref")
            script = ["perl", str(TESTS / f"{ending}check.pl"), deck]
            found += subprocess.check_output(script, cwd=ours, text=True)
    return found


def judge(ccx: Path, work: Path, deck: str) -> str:
    stock, ours = work / "stock" / deck, work / "hotloop" / deck
    if not (stock / "verdict").exists():
        ended_well = run(STOCK, deck, stock)
        (stock / "verdict").write_text("ran" if ended_well else "failed")
    if (stock / "verdict").read_text() == "failed":
        return "stock fails"
    if not run(ccx, deck, ours):
        return "fail"
    if b"hotloop: " not in (ours / "log").read_bytes():
        return "never call the solver"
    found = differences(deck, ours, stock)
    (ours / "differences").write_text(found)
    return "differ" if found else "agree"


def main() -> None:
    ccx, work = (Path(argument).resolve() for argument in sys.argv[1:3])
    known = sorted({path.name.split(".inp")[0] for path in TESTS.glob("*.inp*")})
    chosen = sys.argv[3:]
    if not known or set(chosen) - set(known):
        sys.exit(f"{TESTS} lacks a deck; install calculix-ccx-test")
    decks, outcomes = chosen or known, defaultdict(list)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for deck, outcome in zip(decks, pool.map(lambda d: judge(ccx, work, d), decks)):
            outcomes[outcome].append(deck)
    for outcome, names in sorted(outcomes.items()):
        print(len(names), outcome, *(names if len(names) < 20 else []))
    is_idle = chosen and (outcomes["stock fails"] or outcomes["never call the solver"])
    if is_idle or outcomes["fail"] or set(outcomes["differ"]) - MAY_DIFFER:
        sys.exit(f"see the logs and the differences in {work / 'hotloop'}")


if __name__ == "__main__":
    main()

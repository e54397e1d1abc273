"""Holds `hotloop solve` and `hotloop schur` to SciPy and NumPy, through their own files.

    python3 tests/direct/references.py target/debug/hotloop [--backend gpu]

It takes young1c from HOTLOOP_DATA, if that is set.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

# What rounding leaves of the references themselves, at conditions of up to 1e4.
TOLERANCE = 1e-11
SIDE = 7
ORDER = SIDE**3
random = np.random.default_rng(1)


def hotloop(line: str, a: Any, **arrays: Any) -> tuple[Any, Any]:
    """The output and the report. Each array goes in a file, to the option of its name."""
    with tempfile.TemporaryDirectory() as name:
        folder, words = Path(name), line.split()
        sp.save_npz(folder / "a.npz", a)
        for option, array in arrays.items():
            np.save(folder / f"{option}.npy", array)
            words += [f"--{option}", f"{option}.npy"]
        words += ["a.npz", "-o", "out.npy", "--check", "--json", *sys.argv[2:]]
        command = [str(Path(sys.argv[1]).resolve()), *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        assert done.returncode == 0, f"{line}: {done.stderr.decode()}"
        report = json.loads(done.stdout)
        assert any(fact.startswith("difference_from") for fact in report), report
        return np.load(folder / "out.npy"), report


def assert_close(found: Any, expected: Any) -> None:
    assert found.dtype == expected.dtype, (found.dtype, expected.dtype)
    error = abs(found.reshape(expected.shape) - expected).max() / abs(expected).max()
    assert error < TOLERANCE, error


def complex_normal(*shape: int) -> Any:
    return random.normal(size=shape) + 1j * random.normal(size=shape)


def stiffness() -> Any:
    line = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (SIDE, SIDE))
    return sp.kronsum(sp.kronsum(line, line), line, "csr")


def unsymmetric(is_complex: bool) -> Any:
    """Its rows are shuffled, so that it needs a matching."""
    a = stiffness()
    noise = complex_normal(a.nnz) if is_complex else random.normal(size=a.nnz)
    a = sp.csr_matrix((a.data * (1 + 0.3 * noise), a.indices, a.indptr))
    return a[random.permutation(ORDER)]


def damped() -> Any:
    """K - w^2 M + i w C, above the first resonances, with Rayleigh's damping."""
    k, m, w = stiffness(), sp.diags(random.uniform(1, 2, ORDER)), 1.2
    return sp.csr_matrix(k - w**2 * m + 1j * w * (0.02 * k + 0.05 * m))


def hermitian(shift: float) -> Any:
    """A particle on a lattice, in a random magnetic field."""
    upper = sp.triu(stiffness(), 1, "csr")
    upper = upper.multiply(np.exp(2j * np.pi * random.random((ORDER, ORDER))))
    return sp.csr_matrix(upper + upper.conj().T + (6 - shift) * sp.identity(ORDER))


def solves(a: Any, line: str = "solve", given: Any = None, **arrays: Any) -> Any:
    """Checks all three orientations and the determinant. The file may hold only `given`."""
    b = complex_normal(a.shape[0], 2)
    b = b if a.dtype == complex else b.real
    sign, log = np.linalg.slogdet(a.toarray())
    options = {"": a, "--transpose": a.T, "--conjugate-transpose": a.conj().T}
    for option, oriented in options.items():
        words = f"{line} {option} --log-determinant"
        x, report = hotloop(words, a if given is None else given, rhs=b, **arrays)
        assert_close(x, spsolve(sp.csc_matrix(oriented), b))
        assert abs(report["log_determinant"] - log) < TOLERANCE * a.shape[0], report
        found = complex(*np.atleast_1d(report["determinant_sign"]))
        assert abs(found - sign) < TOLERANCE * a.shape[0], (found, sign)
    return report


def acoustics() -> None:
    path = Path(os.environ.get("HOTLOOP_DATA", ""), "matrices", "young1c.mtx.gz")
    if not path.exists():
        print("young1c is skipped: HOTLOOP_DATA does not have it")
        return
    solves(sp.csr_matrix(scipy.io.mmread(path)))


def harmonic_response() -> None:
    a = damped()
    for report in (solves(a), solves(a, "solve --symmetric", sp.triu(a, format="csr"))):
        assert (report["kind"], report["symmetry"]) == ("ldlt", "symmetric"), report
        assert "inertia" not in report
    force = random.normal(size=ORDER)
    x, report = hotloop("solve --precision single", a, rhs=force)
    assert_close(x, spsolve(a, force))
    assert report["precision"] == "single", report


def hermitian_inertia() -> None:
    for shift, kind in ((0.0, "cholesky"), (4.5, "ldlt")):
        a = hermitian(shift)
        below = int((np.linalg.eigvalsh(a.toarray()) < 0).sum())
        inertia = {"positive": ORDER - below, "negative": below, "zero": 0}
        lower = sp.tril(a, format="csr")
        for report in (solves(a), solves(a, "solve --hermitian", lower)):
            found = report["kind"], report["symmetry"], report["inertia"]
            assert found == (kind, "hermitian", inertia), found


def transposes() -> None:
    for is_complex in (False, True):
        a = unsymmetric(is_complex)
        assert solves(a)["matching"]
        solves(a, ordering=random.permutation(ORDER) + 1)
    a, b = unsymmetric(False), complex_normal(ORDER, 3)
    x, report = hotloop("solve --conjugate-transpose", a, rhs=b)
    assert_close(x, np.linalg.solve(a.toarray().T, b))
    assert report["right_hand_sides"] == 3


def schur_complements() -> None:
    """The kept unknowns are in no order, and more than a front's window of pivots."""
    kept = random.permutation(ORDER)[:70]
    rest = np.setdiff1d(np.arange(ORDER), kept)
    shifted = stiffness() - 1.5 * sp.identity(ORDER)
    lopsided = stiffness() + 0.5 * sp.triu(stiffness(), 1)
    twisted = damped() + 0.5j * sp.triu(stiffness(), 1)
    for a in (stiffness(), shifted, lopsided, damped(), hermitian(4.5), twisted):
        found, report = hotloop("schur", sp.csr_matrix(a), keep=kept + 1)
        top, bottom = a.toarray()[rest], a.toarray()[kept]
        solved = np.linalg.solve(top[:, rest], top[:, kept])
        assert found.shape == (70, 70) and report["error"] <= 1e-12
        assert_close(found, bottom[:, kept] - bottom[:, rest] @ solved)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    checks = acoustics, harmonic_response, hermitian_inertia, transposes
    for check in (*checks, schur_complements):
        check()
        print(f"{check.__name__}: done", flush=True)


if __name__ == "__main__":
    main()

"""Matrices for the tests."""

import numpy as np
import scipy.sparse as sp


def poisson(side, dimensions=2):
    line = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    a = line
    for _ in range(dimensions - 1):
        a = sp.kronsum(a, line)
    return sp.csr_array(a)


def wind(side):
    return sp.csr_array(poisson(side) + sp.diags([-0.8, 0.8], [-1, 0], (side**2,) * 2))


def harmonic(side):
    return sp.csr_array(wind(side) + 0.4j * sp.identity(side**2))


def hermitian(side):
    turn = sp.diags(np.exp(1j * np.arange(side**2)))
    a = turn @ poisson(side) @ turn.conj()
    return sp.csr_array((a + a.conj().T) / 2)


def free_chain(n):
    a = poisson(n, 1).tolil()
    a[0, 0] = a[-1, -1] = 1
    return sp.csr_array(a)


def waves(n, columns=None):
    b = np.sin(np.arange(n * (1 if columns is None else columns))) + 0.3
    return b if columns is None else b.reshape(n, columns)


def residual(a, x, b):
    return np.linalg.norm(a @ x - b) / np.linalg.norm(b)

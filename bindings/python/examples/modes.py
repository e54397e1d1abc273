"""A membrane's modes near a given frequency, by shift and invert. The inertia tells which they are."""

import hotloop
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh


def rod(nodes: int, length: float) -> tuple[sp.sparray, sp.sparray]:
    """The stiffness and mass of linear elements, held at both ends."""
    h, shape = length / (nodes + 1), (nodes, nodes)
    return (
        sp.diags([-1 / h, 2 / h, -1 / h], [-1, 0, 1], shape),
        sp.diags([h / 6, 2 * h / 3, h / 6], [-1, 0, 1], shape),
    )


(kx, mx), (ky, my) = rod(200, 1.0), rod(280, np.sqrt(2))
stiffness, mass = sp.kron(kx, my) + sp.kron(mx, ky), sp.kron(mx, my)

shift = 200.0
factors = hotloop.factorize(stiffness - shift * mass)
values = np.sort(eigsh(stiffness, 6, mass, sigma=shift, OPinv=factors)[0])

# Each negative pivot is an eigenvalue below the shift.
assert factors.inertia
first = factors.inertia.negative - (values < shift).sum()
i, j = np.indices((20, 20)) + 1
exact = np.sort(np.pi**2 * (i**2 + j**2 / 2), axis=None)[first : first + 6]
for number, (value, expected) in enumerate(zip(values, exact), first + 1):
    print(f"mode {number}: {value:.2f}, and exactly {expected:.2f}")
assert np.allclose(values, exact, rtol=1e-3)

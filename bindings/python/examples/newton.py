"""A minimal surface by Newton's method, with scikit-fem. The analysis is done once."""

from typing import Any

import hotloop
import numpy as np
import skfem
from skfem.helpers import dot, grad


@skfem.LinearForm
def gradient(v: Any, w: Any) -> Any:
    slope = grad(w.height)
    return dot(slope, grad(v)) / np.sqrt(1 + dot(slope, slope))


@skfem.BilinearForm
def hessian(u: Any, v: Any, w: Any) -> Any:
    slope = grad(w.height)
    stretch = 1 + dot(slope, slope)
    along = dot(slope, grad(u)) * dot(slope, grad(v)) / stretch
    return (dot(grad(u), grad(v)) - along) / np.sqrt(stretch)


side = np.linspace(-1, 1, 121)
basis = skfem.Basis(skfem.MeshTri.init_tensor(side, side), skfem.ElementTriP1())
inside = basis.complement_dofs(basis.get_dofs())

# Scherk's surface gives the edge, and the answer to compare with.
x, y = basis.doflocs
scherk = np.log(np.cos(y) / np.cos(x))
height = scherk + 0.1 * (1 - x**2) * (1 - y**2)

factors = None
for step in range(12):
    state = basis.interpolate(height)
    tangent = hessian.assemble(basis, height=state)[inside][:, inside]
    factors = factors.refactor(tangent) if factors else hotloop.factorize(tangent)
    change = factors.solve(gradient.assemble(basis, height=state)[inside])
    height[inside] -= change
    print(f"step {step}: {factors.kind}, largest change {abs(change).max():.1e}")
    if abs(change).max() < 1e-12:
        break

error = abs(height - scherk).max()
print(f"{len(inside)} unknowns, {error:.1e} from the exact surface")
assert step < 8 and error < 1e-4

// SPDX-License-Identifier: GPL-3.0-or-later
// An equation as a file that the hotloop command reads.

#ifndef hotloop_LduFile_H
#define hotloop_LduFile_H

#include "Coupling.H"

namespace Foam::hotloop
{

//- Collective. Writes `hotloop/FIELD.N.ldu` in the case for a time step's Nth solve, over that of the step before.
void writeLduFile
(
    const lduMatrix::solver& equation,
    const Coupling& coupling,
    const scalarField& psi,
    const solveScalarField& residual,
    direction component
);

}

#endif

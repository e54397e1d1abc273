// SPDX-License-Identifier: GPL-3.0-or-later
// What the coupled patches add to a matrix.

#ifndef hotloop_Coupling_H
#define hotloop_Coupling_H

#include "lduMatrix.H"

#include <vector>

namespace Foam::hotloop
{

//- The numbers of the patches that are coupled.
labelList coupledPatches(const lduMatrix::solver& equation);

//- The type of a patch on this rank that cannot be put into the matrix, or nothing.
word unsupportedPatch(const lduMatrix::solver& equation);

//- Whether a patch on this rank interpolates between faces that do not match.
bool hasWeights(const lduMatrix::solver& equation);

//- The entries of all coupled patches. The matrix holds the negatives of the coefficients.
struct Coupling
{
    //- This rank's cells, and the cells across in the numbers of the whole mesh.
    std::vector<uint32_t> rows, columns;
    std::vector<double> coefficients;

    Coupling() = default;

    //- Collective. `cells` has each of this rank's in the numbers of the whole mesh.
    Coupling(const lduMatrix::solver& equation, const labelList& cells, direction component);

    //- Collective. Whether the entries do to a trial vector what the patches themselves do.
    bool matches(const lduMatrix::solver& equation, const labelList& cells, direction component) const;

private:

    void add(label row, label column, double coefficient);
    void addWeighted(const lduMatrix::solver& equation, label patch, const labelList& cells, direction component);
};

}

#endif

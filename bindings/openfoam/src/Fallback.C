// SPDX-License-Identifier: GPL-3.0-or-later

#include "Fallback.H"

#include "Messages.H"
#include "primitiveMesh.H"

#include <iostream>
#include <map>

namespace Foam::hotloop
{

namespace
{

template<class Kind>
bool isKnown(const word& name, const bool symmetric)
{
    return symmetric ? Kind::symMatrixConstructorTable(name) : Kind::asymMatrixConstructorTable(name);
}

template<class Kind>
bool isKnown(const word& name)
{
    return isKnown<Kind>(name, true) || isKnown<Kind>(name, false);
}

//- Collective. Whether most rows barely outweigh their neighbours, so that sweeps alone would stall.
bool isLikePressure(const lduMatrix::solver& equation)
{
    const lduMatrix& matrix = equation.matrix();
    scalarField others(matrix.diag().size(), Zero);
    matrix.sumMagOffDiag(others);
    forAll(equation.interfaces(), patch)
    {
        if (equation.interfaces().set(patch))
        {
            const labelUList& cells = matrix.lduAddr().patchAddr(patch);
            forAll(cells, face)
            {
                others[cells[face]] += mag(equation.interfaceBouCoeffs()[patch][face]);
            }
        }
    }
    return gSum(sign(others - 0.99*mag(matrix.diag()))(), matrix.mesh().comm()) > 0;
}

//- Collective. GAMG's default agglomerator crashes on other faces, such as those that an overset adds.
bool hasMeshFaces(const lduMatrix::solver& equation)
{
    const lduMatrix& matrix = equation.matrix();
    const auto* mesh = dynamic_cast<const primitiveMesh*>(&matrix.mesh());
    return !onAnyRank(!mesh || mesh->nInternalFaces() != matrix.lduAddr().lowerAddr().size(), matrix.mesh().comm());
}

//- OpenFOAM tells a library nothing of a run's end, so this speaks as the process exits.
struct Tally
{
    struct Counts
    {
        size_t solves = 0;
        size_t fallbacks = 0;
    };

    std::map<std::string, Counts> fields;

    ~Tally()
    {
        for (const auto& [field, counts] : fields)
        {
            if (counts.fallbacks > 0)
            {
                std::cout<< "hotloop: " << field << ": a stock solver did " << counts.fallbacks << " of "
                    << counts.solves << " solves" << std::endl;
            }
        }
    }
};

}


void checkFallback(const dictionary& entry, const word& fallback)
{
    const bool isSolver = fallback != "hotloop" && isKnown<lduMatrix::solver>(fallback);
    if (!fallback.empty() && fallback != "none" && !isSolver)
    {
        FatalIOErrorInFunction(entry)
            << "The fallback is " << fallback << ", and must be none or a stock solver, such as GAMG"
            << exit(FatalIOError);
    }
    const word preconditioner(entry.found("preconditioner") ? lduMatrix::preconditioner::getName(entry) : "none");
    if (!isKnown<lduMatrix::preconditioner>(preconditioner))
    {
        FatalIOErrorInFunction(entry)
            << "No stock solver has the preconditioner " << preconditioner
            << ". hotloop's own goes in hotloop { preconditioner amg; }" << exit(FatalIOError);
    }
    if (entry.found("smoother") && !isKnown<lduMatrix::smoother>(lduMatrix::smoother::getName(entry)))
    {
        FatalIOErrorInFunction(entry)
            << "No stock solver has the smoother " << lduMatrix::smoother::getName(entry) << exit(FatalIOError);
    }
}


dictionary stockControls(const dictionary& entry, const word& fallback, const lduMatrix::solver& equation)
{
    const bool symmetric = !onAnyRank(equation.matrix().asymmetric(), equation.matrix().mesh().comm());
    const word krylov(symmetric ? "PCG" : "PBiCGStab");
    const word factorisation(symmetric ? "DIC" : "DILU");

    // The entry's own keys show which solver it had before.
    word name(fallback);
    if (!isKnown<lduMatrix::solver>(name, symmetric))
    {
        name =
            entry.found("preconditioner") ? krylov
          : isLikePressure(equation) ? (entry.found("agglomerator") || hasMeshFaces(equation) ? word("GAMG") : krylov)
          : entry.found("smoother") ? "smoothSolver"
          : krylov;
    }

    dictionary controls(entry);
    controls.set("solver", name);
    using Preconditioner = lduMatrix::preconditioner;
    if (!entry.found("preconditioner") || !isKnown<Preconditioner>(Preconditioner::getName(entry), symmetric))
    {
        controls.set("preconditioner", factorisation);
    }
    if (!entry.found("smoother") || !isKnown<lduMatrix::smoother>(lduMatrix::smoother::getName(entry), symmetric))
    {
        controls.set("smoother", word(factorisation + "GaussSeidel"));
    }
    return controls;
}


void countSolve(const word& field, const bool hasFallenBack)
{
    static Tally tally;
    if (UPstream::master(UPstream::worldComm))
    {
        Tally::Counts& counts = tally.fields[field];
        ++counts.solves;
        counts.fallbacks += hasFallenBack;
    }
}

}

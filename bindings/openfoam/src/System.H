// SPDX-License-Identifier: GPL-3.0-or-later
// What is kept of one field's equation between solves, since OpenFOAM makes a new solver object for each.

#ifndef hotloop_System_H
#define hotloop_System_H

#include "Gathering.H"
#include "hotloop.h"
#include "lduMatrix.H"

#include <memory>

namespace Foam::hotloop
{

//- The rows of all ranks, as one system that the first rank solves. What changes it is collective.
class System
{
    //- This rank's copy of some numbers, as last sent, and the first rank's room for everyone's.
    struct Values
    {
        List<double> mine;
        List<double> all;
    };

    //- On the first rank only.
    std::unique_ptr<hotloop_iterative, void(*)(hotloop_iterative*)> solver_{nullptr, hotloop_iterative_destroy};
    hotloop_iterative_options options_{};
    bool symmetric_ = true;
    bool hasPattern_ = false;
    bool hasValues_ = false;
    label comm_ = 0;
    string obstacle_;

    //- The addresses that the pattern was built from; none before the first solve.
    List<labelList> addresses_;
    Gathering cells_, faces_, coupledFaces_;
    Values diag_, upper_, lower_, coupling_, residual_;
    List<double> correction_;

    bool buildPattern(const lduMatrix::solver& equation);

    //- Shares the first rank's status. A failure leaves its message as the obstacle.
    bool succeeded(hotloop_status status);

public:

    //- The system kept for this field and mesh, and these options: those of `p` and `pFinal` may differ.
    static System& of(const lduMatrix::solver& equation, const hotloop_iterative_options& options);

    //- Why the last call failed.
    const string& obstacle() const
    {
        return obstacle_;
    }

    //- Where the solves run. On the first rank only.
    string description() const;

    //- Builds the pattern anew if the mesh has changed. False if hotloop cannot take it.
    bool takePattern(const lduMatrix::solver& equation, const hotloop_iterative_options& options);

    //- Sends the coefficients, unless they are those of the last solve.
    bool takeValues(const lduMatrix::solver& equation, direction component);

    //- Solves A d = `residual` from d = 0, and adds d to `psi`. On failure `psi` stays as it was.
    bool correct
    (
        scalarField& psi,
        const solveScalarField& residual,
        const hotloop_stopping& stopping,
        hotloop_outcome& outcome
    );
};

}

#endif

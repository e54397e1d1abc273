// SPDX-License-Identifier: GPL-3.0-or-later
// What is kept of one field's equation between solves, since OpenFOAM makes a new solver object for each.

#ifndef hotloop_System_H
#define hotloop_System_H

#include "Coupling.H"
#include "Messages.H"
#include "Settings.H"

#include <memory>

namespace Foam::hotloop
{

//- Collective. Ends the run, with one message from all ranks.
void stop(const std::string& cause, label comm);

//- This rank's rows, and its part in their solver. What changes it is collective.
class System
{
    std::unique_ptr<hotloop_iterative, void(*)(hotloop_iterative*)> solver_{nullptr, hotloop_iterative_destroy};
    hotloop_iterative_options options_{};
    hotloop_ranks ranks_{};
    Messages messages_;
    label comm_ = 0;

    bool symmetric_ = true;
    bool hasWeights_ = false;
    bool hasPattern_ = false;
    bool hasValues_ = false;
    //- What keeps the equation from being one matrix, and what else has failed.
    string patchObstacle_, obstacle_;
    std::string devices_;

    //- Copies of what was last handed over.
    std::vector<std::vector<uint32_t>> addresses_;
    std::vector<double> diag_, upper_, lower_;
    Coupling coupling_;

    //- This rank's cells in the numbers of the whole mesh.
    labelList cells_;
    std::vector<double> residual_, correction_;

    void takeMesh(const lduMatrix::solver& equation);
    bool sendPattern();

    //- A failure leaves its message as the obstacle, or ends the run.
    bool succeeded(hotloop_status status);

public:

    //- The system kept for this field and mesh, and these settings: those of `p` and `pFinal` may differ.
    static System& of(const lduMatrix::solver& equation, const Settings& settings);

    //- Why the last call failed.
    const string& obstacle() const
    {
        return isOneMatrix() ? obstacle_ : patchObstacle_;
    }

    bool isOneMatrix() const
    {
        return patchObstacle_.empty();
    }

    const Coupling& coupling() const
    {
        return coupling_;
    }

    //- Where the solves run, if that has changed since it was last asked.
    std::string newDevices();

    //- Hands over what has changed of the pattern and the coefficients. False if hotloop cannot take them.
    bool take(const lduMatrix::solver& equation, direction component);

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

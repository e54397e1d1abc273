// SPDX-License-Identifier: GPL-3.0-or-later
// The optional `hotloop { ... }` entries of a solver in fvSolution.

#ifndef hotloop_Settings_H
#define hotloop_Settings_H

#include "Enum.H"
#include "Fallback.H"
#include "dictionary.H"
#include "hotloop.h"

namespace Foam::hotloop
{

struct Settings
{
    hotloop_iterative_options options{};

    //- The stock solver for what hotloop cannot take, `none`, or empty to choose one.
    word fallback;

    //- The tolerances are divided by this. A case that was tuned with DIC can rely on its overshooting them:
    //  the wave tutorials get gusts in their air from any solver that stops just there.
    scalar margin = 1000;

    explicit Settings(const dictionary& controls)
    {
        enum Choice : uint32_t {};
        const Enum<Choice> backends
        {
            {Choice(HOTLOOP_BACKEND_AUTO), "auto"},
            {Choice(HOTLOOP_BACKEND_GPU), "gpu"},
            {Choice(HOTLOOP_BACKEND_CPU), "cpu"}
        };
        const Enum<Choice> preconditioners
        {
            {Choice(HOTLOOP_PRECONDITIONER_AUTO), "auto"},
            {Choice(HOTLOOP_PRECONDITIONER_AMG), "amg"},
            {Choice(HOTLOOP_PRECONDITIONER_JACOBI), "jacobi"}
        };
        const wordList keys{"backend", "device", "preconditioner", "fallback", "margin"};

        const dictionary dict(controls.subOrEmptyDict("hotloop"));
        for (const word& key : dict.toc())
        {
            if (!keys.contains(key))
            {
                FatalIOErrorInFunction(dict)
                    << "Unknown key " << key << "; hotloop takes " << flatOutput(keys) << exit(FatalIOError);
            }
        }
        options.placement.backend = backends.getOrDefault("backend", dict, Choice(HOTLOOP_BACKEND_AUTO));
        options.placement.device = dict.getOrDefault<label>("device", 0);
        options.preconditioner =
            preconditioners.getOrDefault("preconditioner", dict, Choice(HOTLOOP_PRECONDITIONER_AUTO));
        fallback = dict.getOrDefault<word>("fallback", word::null);
        margin = dict.getCheckOrDefault<scalar>("margin", margin, [](const scalar value) { return value >= 1; });
        checkFallback(controls, fallback);
    }

    //- The margin takes no tolerance down into round-off.
    scalar tightened(const scalar tolerance) const
    {
        return max(tolerance/margin, min(tolerance, scalar(1e-13)));
    }
};

}

#endif

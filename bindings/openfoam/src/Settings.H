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
    uint32_t groups = 0;
    hotloop_balance balance = HOTLOOP_BALANCE_STATIC;

    //- Whether each system is written to a file.
    bool write = false;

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
        const Enum<Choice> balances
        {
            {Choice(HOTLOOP_BALANCE_STATIC), "static"},
            {Choice(HOTLOOP_BALANCE_EQUAL), "equal"},
            {Choice(HOTLOOP_BALANCE_DYNAMIC), "dynamic"}
        };
        const wordList keys{"backend", "device", "groups", "balance", "preconditioner", "fallback", "margin", "write"};

        const dictionary dict(controls.subOrEmptyDict("hotloop"));
        for (const word& key : dict.toc())
        {
            if (!keys.found(key))
            {
                FatalIOErrorInFunction(dict)
                    << "Unknown key " << key << "; hotloop takes " << flatOutput(keys) << exit(FatalIOError);
            }
        }
        options.placement.backend = backends.getOrDefault("backend", dict, Choice(HOTLOOP_BACKEND_AUTO));
        options.placement.device = dict.getCheckOrDefault<label>("device", 0, [](const label n) { return n >= 0; });
        // To name a device is to ask for that one alone.
        groups = dict.getCheckOrDefault<label>("groups", dict.found("device"), [](const label n) { return n >= 0; });
        balance = balances.getOrDefault("balance", dict, Choice(HOTLOOP_BALANCE_STATIC));
        write = dict.getOrDefault("write", false);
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

// SPDX-License-Identifier: GPL-3.0-or-later
// The stock solver for an equation that hotloop cannot take.

#ifndef hotloop_Fallback_H
#define hotloop_Fallback_H

#include "lduMatrix.H"

namespace Foam::hotloop
{

//- Stops the run if the entry or `fallback` names something that no stock solver knows, whether or not it is ever needed.
void checkFallback(const dictionary& entry, const word& fallback);

//- Collective. The entry as a stock solver is to read it. `fallback` is the user's choice, or empty.
dictionary stockControls(const dictionary& entry, const word& fallback, const lduMatrix::solver& equation);

//- Counts a solve, for the line at the end of the log.
void countSolve(const word& field, bool hasFallenBack);

}

#endif

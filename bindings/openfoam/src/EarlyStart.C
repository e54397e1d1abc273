// SPDX-License-Identifier: GPL-3.0-or-later
// Starts the first rank's GPU while a parallel run reads its mesh, since every rank would wait for that in the first solve.

#include "OSspecific.H"
#include "UPstream.H"
#include "argList.H"
#include "hotloop.h"

#include <fstream>
#include <future>
#include <set>

namespace Foam::hotloop
{

namespace
{

//- A guess from the words of fvSolution, which OpenFOAM has yet to read. A wrong one costs time, and changes no result.
bool willUseFirstGpu()
{
    std::ifstream file(argList::envGlobalPath()/"system/fvSolution");
    std::set<std::string> words;
    for (std::string word; file >> word;)
    {
        words.insert(word.substr(0, word.find(';')));
    }
    return getEnv("FOAM_EXECUTABLE").ends_with("Foam") && words.count("hotloop") && !words.count("cpu")
        && !words.count("device");
}

//- Of the main thread, so that a run that ends early waits for it before the driver is taken down.
thread_local std::future<hotloop_status> start;

const bool hasStarted =
    UPstream::parRun() && UPstream::master() && willUseFirstGpu()
 && (start = std::async(std::launch::async, hotloop_iterative_prepare_gpu, 0)).valid();

}

}

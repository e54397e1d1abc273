// SPDX-License-Identifier: GPL-3.0-or-later

#include "System.H"

#include "objectRegistry.H"
#include "profiling.H"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <numeric>
#include <tuple>

namespace Foam::hotloop
{

namespace
{

//- Makes `kept` a copy of `given`, and says whether that changed it.
template<class Kept, class Given>
bool update(std::vector<Kept>& kept, const UList<Given>& given)
{
    const size_t size = given.size();
    if constexpr (sizeof(Kept) == sizeof(Given))
    {
        if (kept.size() == size && (size == 0 || std::memcmp(kept.data(), given.cdata(), size*sizeof(Kept)) == 0))
        {
            return false;
        }
    }
    else if (std::equal(kept.begin(), kept.end(), given.begin(), given.end(), [](Kept a, Kept b) { return a == b; }))
    {
        return false;
    }
    kept.assign(given.begin(), given.end());
    return true;
}

//- Collective. Every rank's value.
template<class T>
List<T> ofAllRanks(const T& own, const label comm)
{
    List<T> all(UPstream::nProcs(comm));
    all[UPstream::myProcNo(comm)] = own;
    Pstream::allGatherList(all, UPstream::msgType(), comm);
    return all;
}

}


void stop(const std::string& cause, const label comm)
{
    if (UPstream::master(comm))
    {
        FatalErrorInFunction << cause.c_str() << exit(FatalError);
    }
    // The first rank never comes.
    onAnyRank(true, comm);
}


System& System::of(const lduMatrix::solver& equation, const Settings& settings)
{
    using Key = std::tuple<std::string, std::string, label, std::array<uint32_t, 5>>;
    // Never destroyed: at exit the CUDA driver may already be gone.
    static auto& systems = *new std::map<Key, System>;
    const lduMesh& mesh = equation.matrix().mesh();
    const word region(mesh.hasDb() ? mesh.thisDb().name() : word::null);
    const auto [backend, device] = settings.options.placement;
    const std::array choices{backend, device, settings.options.preconditioner, settings.groups, settings.balance};
    const auto [place, isNew] = systems.try_emplace({region, equation.fieldName(), mesh.comm(), choices});
    System& system = place->second;
    if (isNew)
    {
        system.options_ = settings.options;
        system.ranks_.groups = settings.groups;
        system.ranks_.balance = settings.balance;
    }
    return system;
}


std::string System::newDevices()
{
    const std::string now = hotloop_iterative_device(solver_.get());
    return now == devices_ ? "" : devices_ = now;
}


bool System::succeeded(const hotloop_status status)
{
    if (status == HOTLOOP_OK)
    {
        return true;
    }
    obstacle_ = hotloop_last_error();
    if (status == HOTLOOP_STRANDED || (status == HOTLOOP_INTERNAL && ranks_.size > 1))
    {
        FatalErrorInFunction << "hotloop has failed on this rank: " << obstacle_.c_str() << exit(FatalError);
    }
    if (status == HOTLOOP_MACHINE && options_.placement.backend == HOTLOOP_BACKEND_GPU)
    {
        stop("hotloop was told to use the GPU, but " + obstacle_, comm_);
    }
    return false;
}


void System::takeMesh(const lduMatrix::solver& equation)
{
    const lduAddressing& addressing = equation.matrix().lduAddr();
    const labelList patches(coupledPatches(equation));
    const label comm = equation.matrix().mesh().comm();
    const bool symmetric = !onAnyRank(equation.matrix().asymmetric(), comm);

    // Comparing is exact under any change of topology, and costs less than one product with the matrix.
    addresses_.resize(4 + patches.size());
    bool changed = update(addresses_[0], addressing.lowerAddr());
    changed |= update(addresses_[1], addressing.upperAddr());
    changed |= update(addresses_[2], labelList{addressing.size(), symmetric});
    changed |= update(addresses_[3], patches);
    forAll(patches, k)
    {
        changed |= update(addresses_[4 + k], addressing.patchAddr(patches[k]));
    }
    if (!onAnyRank(changed, comm))
    {
        return;
    }

    // The two sides of a patch with weights differ, also in a matrix that OpenFOAM calls symmetric.
    hasWeights_ = onAnyRank(hasWeights(equation), comm);
    const hotloop_method method = symmetric && !hasWeights_ ? HOTLOOP_METHOD_PCG : HOTLOOP_METHOD_BICGSTAB;
    hotloop_ranks ranks = ranks_;
    messages_.connect(ranks, comm);
    const bool hasOtherRanks = ranks.rank != ranks_.rank || ranks.size != ranks_.size;
    if (onAnyRank(hasOtherRanks || symmetric != symmetric_ || method != options_.method, comm))
    {
        solver_.reset();
    }
    ranks_ = ranks;
    comm_ = comm;
    symmetric_ = symmetric;
    options_.method = method;
    hasPattern_ = false;
    obstacle_.clear();

    const wordList types(ofAllRanks(unsupportedPatch(equation), comm));
    const word& type = *std::max_element(types.begin(), types.end());
    patchObstacle_ = type.empty() ? "" : "it does not support " + type + " patches";
    const labelList sizes(ofAllRanks(addressing.size(), comm));
    cells_ = identity(addressing.size(), std::accumulate(sizes.begin(), sizes.begin() + ranks_.rank, label(0)));
}


bool System::sendPattern()
{
    addProfiling(pattern, "hotloop.pattern");
    hotloop_ldu_pattern pattern{};
    pattern.cells = cells_.size();
    pattern.faces = addresses_[0].size();
    pattern.lower_addr = addresses_[0].data();
    pattern.upper_addr = addresses_[1].data();
    pattern.interface_faces = coupling_.rows.size();
    pattern.interface_rows = coupling_.rows.data();
    pattern.interface_columns = coupling_.columns.data();
    if (solver_)
    {
        return succeeded(hotloop_iterative_set_ldu_pattern(solver_.get(), &pattern));
    }
    hotloop_iterative_options options = options_;
    if (symmetric_ && options.preconditioner == HOTLOOP_PRECONDITIONER_AUTO)
    {
        options.preconditioner = HOTLOOP_PRECONDITIONER_AMG;
    }
    hotloop_iterative* created = nullptr;
    const hotloop_status status = hotloop_iterative_create_ldu_on_ranks(&ranks_, &pattern, &options, &created);
    solver_.reset(created);
    return succeeded(status);
}


bool System::take(const lduMatrix::solver& equation, const direction component)
{
    addProfiling(values, "hotloop.values");
    takeMesh(equation);
    if (!isOneMatrix())
    {
        return false;
    }

    // The pressure correctors of one outer iteration share their matrix.
    const lduMatrix& matrix = equation.matrix();
    Coupling coupling(equation, cells_, component);
    bool valuesDiffer = coupling.coefficients != coupling_.coefficients;
    valuesDiffer |= update(diag_, matrix.diag());
    valuesDiffer |= update(upper_, matrix.upper());
    valuesDiffer |= !symmetric_ && update(lower_, matrix.lower());
    const bool hasSlid = coupling.rows != coupling_.rows || coupling.columns != coupling_.columns;
    coupling_ = std::move(coupling);
    enum : label { same, newValues, newPattern };
    const label own = hasSlid || (!hasPattern_ && obstacle_.empty()) ? newPattern : valuesDiffer ? newValues : same;
    const label change = returnReduce(own, maxOp<label>(), UPstream::msgType(), comm_);
    if (change == same)
    {
        return hasPattern_ && hasValues_;
    }

    if (hasWeights_ && !coupling_.matches(equation, cells_, component))
    {
        patchObstacle_ = "a patch does more than to interpolate with its weights";
        return false;
    }
    if (change == newPattern || (hasPattern_ && !hasValues_))
    {
        hasPattern_ = sendPattern();
    }
    const hotloop_ldu_values values
    {
        diag_.data(), upper_.data(), symmetric_ ? nullptr : lower_.data(), coupling_.coefficients.data()
    };
    hasValues_ = hasPattern_ && succeeded(hotloop_iterative_set_ldu_values(solver_.get(), &values));
    return hasValues_;
}


bool System::correct
(
    scalarField& psi,
    const solveScalarField& residual,
    const hotloop_stopping& stopping,
    hotloop_outcome& outcome
)
{
    addProfiling(solve, "hotloop.solve");
    residual_.assign(residual.begin(), residual.end());
    correction_.assign(psi.size(), 0.0);
    const hotloop_status status =
        hotloop_iterative_solve(solver_.get(), residual_.data(), correction_.data(), &stopping, &outcome);
    // OpenFOAM goes on after maxIter, and so do we.
    if (!succeeded(status == HOTLOOP_NOT_CONVERGED ? HOTLOOP_OK : status))
    {
        return false;
    }
    forAll(psi, cell)
    {
        psi[cell] += correction_[cell];
    }
    return true;
}

}

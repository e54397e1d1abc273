// SPDX-License-Identifier: GPL-3.0-or-later

#include "System.H"

#include "OSspecific.H"
#include "cyclicLduInterface.H"
#include "cyclicLduInterfaceField.H"
#include "objectRegistry.H"
#include "processorLduInterfaceField.H"
#include "profiling.H"

#include <algorithm>
#include <map>
#include <tuple>

namespace Foam::hotloop
{

namespace
{

//- Without a GPU, a larger parallel system is better left to the stock solvers, which use every rank.
constexpr int64_t mostCellsForOneRank = 20000;

//- The numbers of the patches that are coupled.
labelList coupledPatches(const lduMatrix::solver& equation)
{
    labelList patches;
    forAll(equation.interfaces(), patch)
    {
        if (equation.interfaces().set(patch))
        {
            patches.push_back(patch);
        }
    }
    return patches;
}

//- Collective. What keeps this equation from being one plain matrix on one machine, or nothing.
string findObstacle(const lduMatrix::solver& equation, const label comm)
{
    List<string> found(UPstream::nProcs(comm));
    string& mine = found[UPstream::myProcNo(comm)];
    for (const label patch : coupledPatches(equation))
    {
        const lduInterfaceField& field = equation.interfaces()[patch];
        const bool isOneToOne = isA<cyclicLduInterfaceField>(field) || isA<processorLduInterfaceField>(field);
        if (!isOneToOne || field.interface().faceCells() != equation.matrix().lduAddr().patchAddr(patch))
        {
            mine = "it does not support " + field.interfaceFieldType() + " patches";
        }
    }
    string firstHost = hostName();
    Pstream::broadcast(firstHost, comm);
    if (hostName() != firstHost)
    {
        mine = "the ranks are on several machines, and it gathers to one GPU";
    }
    Pstream::allGatherList(found, UPstream::msgType(), comm);
    return *std::max_element(found.begin(), found.end());
}

//- Collective. For each coupled face, patch after patch, the global number of the cell on its other side.
List<uint32_t> cellsAcross(const lduMatrix::solver& equation, const labelList& globalCells)
{
    const auto mode = UPstream::commsTypes::nonBlocking;
    const label firstRequest = UPstream::nRequests();
    for (const label patch : coupledPatches(equation))
    {
        equation.interfaces()[patch].interface().initInternalFieldTransfer(mode, globalCells);
    }
    UPstream::waitRequests(firstRequest);

    DynamicList<uint32_t> cells;
    for (const label patch : coupledPatches(equation))
    {
        const lduInterface& interface = equation.interfaces()[patch].interface();
        const labelField across(interface.internalFieldTransfer(mode, globalCells));
        for (const label cell : across)
        {
            cells.push_back(cell);
        }
    }
    return List<uint32_t>(std::move(cells));
}

//- The coupled faces' coefficients, patch after patch, with any rotation of this component folded in.
solveScalarField couplingOf(const lduMatrix::solver& equation, const direction component)
{
    solveScalarField all;
    for (const label patch : coupledPatches(equation))
    {
        const scalarField& given = equation.interfaceBouCoeffs()[patch];
        solveScalarField coefficients(given.size());
        std::copy(given.begin(), given.end(), coefficients.begin());
        const lduInterfaceField& field = equation.interfaces()[patch];
        if (const auto* cyclic = isA<cyclicLduInterfaceField>(field))
        {
            cyclic->transformCoupleField(coefficients, component);
        }
        else
        {
            refCast<const processorLduInterfaceField>(field).transformCoupleField(coefficients, component);
        }
        all.push_back(coefficients);
    }
    return all;
}

List<uint32_t> shifted(const labelUList& cells, const label offset)
{
    List<uint32_t> result(cells.size());
    std::transform(cells.begin(), cells.end(), result.begin(), [=](const label cell) { return cell + offset; });
    return result;
}

//- Makes `kept` a copy of `given`, and says whether that changed it.
template<class Kept, class Given>
bool update(List<Kept>& kept, const UList<Given>& given)
{
    if (std::equal(kept.begin(), kept.end(), given.begin(), given.end()))
    {
        return false;
    }
    kept.resize_nocopy(given.size());
    std::copy(given.begin(), given.end(), kept.begin());
    return true;
}

}


System& System::of(const lduMatrix::solver& equation, const hotloop_iterative_options& options)
{
    // Never destroyed: at exit the CUDA driver may already be gone.
    static auto& systems = *new std::map<std::tuple<std::string, std::string, uint32_t, uint32_t, uint32_t>, System>;
    const lduMesh& mesh = equation.matrix().mesh();
    const word region(mesh.hasDb() ? mesh.thisDb().name() : word::null);
    const auto [backend, device] = options.placement;
    return systems[{region, equation.fieldName(), backend, device, options.preconditioner}];
}


string System::description() const
{
    return std::string("solves on ") + hotloop_iterative_device(solver_.get());
}


bool System::succeeded(hotloop_status status)
{
    sleepUntilAllArrive(comm_);
    UPstream::broadcast(reinterpret_cast<char*>(&status), sizeof status, comm_);
    if (status == HOTLOOP_OK)
    {
        return true;
    }
    obstacle_ = hotloop_last_error();
    if (status == HOTLOOP_MACHINE && options_.placement.backend == HOTLOOP_BACKEND_GPU && UPstream::master(comm_))
    {
        FatalErrorInFunction << "hotloop was told to use the GPU, but " << obstacle_.c_str() << exit(FatalError);
    }
    return false;
}


bool System::takePattern(const lduMatrix::solver& equation, const hotloop_iterative_options& options)
{
    addProfiling(pattern, "hotloop.pattern");
    const lduAddressing& addressing = equation.matrix().lduAddr();
    const labelList patches(coupledPatches(equation));
    comm_ = equation.matrix().mesh().comm();

    symmetric_ = !returnReduceOr(equation.matrix().asymmetric(), comm_);

    labelList layout{addressing.size(), comm_, symmetric_};
    for (const label patch : patches)
    {
        const auto* cyclic = isA<cyclicLduInterface>(equation.interfaces()[patch].interface());
        layout.push_back(labelList{patch, cyclic ? cyclic->neighbPatchID() : -1});
    }

    // Comparing is exact under any change of topology, and costs less than one product with the matrix.
    addresses_.resize(3 + patches.size());
    bool changed = update(addresses_[0], layout);
    changed |= update(addresses_[1], addressing.lowerAddr());
    changed |= update(addresses_[2], addressing.upperAddr());
    forAll(patches, k)
    {
        changed |= update(addresses_[3 + k], addressing.patchAddr(patches[k]));
    }
    if (returnReduceOr(changed, comm_))
    {
        options_ = options;
        options_.method = symmetric_ ? HOTLOOP_METHOD_PCG : HOTLOOP_METHOD_BICGSTAB;
        hasValues_ = false;
        hasPattern_ = buildPattern(equation);
    }
    return hasPattern_;
}


bool System::buildPattern(const lduMatrix::solver& equation)
{
    solver_.reset();
    obstacle_ = findObstacle(equation, comm_);
    if (!obstacle_.empty())
    {
        return false;
    }

    const lduAddressing& addressing = equation.matrix().lduAddr();
    labelList coupledCells;
    for (const label patch : coupledPatches(equation))
    {
        coupledCells.push_back(addressing.patchAddr(patch));
    }
    cells_ = Gathering(addressing.size(), comm_);
    faces_ = Gathering(addressing.lowerAddr().size(), comm_);
    coupledFaces_ = Gathering(coupledCells.size(), comm_);
    if (cells_.total() + 2*faces_.total() + coupledFaces_.total() > INT32_MAX)
    {
        obstacle_ = "the matrix has more entries than 32-bit indices can count";
        return false;
    }

    const label offset = cells_.offset();
    const List<uint32_t> lowerAddr(shifted(addressing.lowerAddr(), offset));
    const List<uint32_t> upperAddr(shifted(addressing.upperAddr(), offset));
    const List<uint32_t> rows(shifted(coupledCells, offset));
    const List<uint32_t> columns(cellsAcross(equation, identity(addressing.size(), offset)));

    List<uint32_t> room[4];
    hotloop_ldu_pattern pattern{};
    pattern.cells = cells_.total();
    pattern.faces = faces_.total();
    pattern.lower_addr = faces_.gather(lowerAddr, room[0]);
    pattern.upper_addr = faces_.gather(upperAddr, room[1]);
    pattern.interface_faces = coupledFaces_.total();
    pattern.interface_rows = coupledFaces_.gather(rows, room[2]);
    pattern.interface_columns = coupledFaces_.gather(columns, room[3]);

    hotloop_iterative* created = nullptr;
    const hotloop_status status =
        UPstream::master(comm_) ? hotloop_iterative_create_ldu(&pattern, &options_, &created) : HOTLOOP_OK;
    solver_.reset(created);
    if (!succeeded(status))
    {
        return false;
    }

    const string device(hotloop_iterative_device(created));
    const bool isUnhelped = options_.placement.backend == HOTLOOP_BACKEND_AUTO && device.starts_with("cpu");
    if (returnReduceOr(isUnhelped, comm_) && UPstream::nProcs(comm_) > 1 && cells_.total() > mostCellsForOneRank)
    {
        solver_.reset();
        obstacle_ = "one rank would do the work of all, on " + device;
        return false;
    }
    return true;
}


bool System::takeValues(const lduMatrix::solver& equation, const direction component)
{
    addProfiling(values, "hotloop.values");

    // The pressure correctors of one outer iteration share their matrix.
    const lduMatrix& matrix = equation.matrix();
    bool changed = !hasValues_;
    changed |= update(diag_.mine, matrix.diag());
    changed |= update(upper_.mine, matrix.upper());
    changed |= !symmetric_ && update(lower_.mine, matrix.lower());
    changed |= update(coupling_.mine, couplingOf(equation, component));
    if (!returnReduceOr(changed, comm_))
    {
        return true;
    }

    hotloop_ldu_values values{};
    values.diag = cells_.gather(diag_.mine, diag_.all);
    values.upper = faces_.gather(upper_.mine, upper_.all);
    values.lower = symmetric_ ? nullptr : faces_.gather(lower_.mine, lower_.all);
    values.interface_coefficients = coupledFaces_.gather(coupling_.mine, coupling_.all);
    hasValues_ =
        succeeded(UPstream::master(comm_) ? hotloop_iterative_set_ldu_values(solver_.get(), &values) : HOTLOOP_OK);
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
    update(residual_.mine, residual);
    const double* rhs = cells_.gather(residual_.mine, residual_.all);
    hotloop_status status = HOTLOOP_OK;
    if (UPstream::master(comm_))
    {
        correction_.resize_nocopy(cells_.total());
        correction_ = 0.0;
        status = hotloop_iterative_solve(solver_.get(), rhs, correction_.data(), &stopping, &outcome);
    }
    // OpenFOAM goes on after maxIter, and so do we.
    if (!succeeded(status == HOTLOOP_NOT_CONVERGED ? HOTLOOP_OK : status))
    {
        return false;
    }
    UPstream::broadcast(reinterpret_cast<char*>(&outcome), sizeof outcome, comm_);
    List<double>& mine = residual_.mine;
    cells_.scatter(correction_, mine);
    forAll(psi, cell)
    {
        psi[cell] += mine[cell];
    }
    return true;
}

}

// SPDX-License-Identifier: GPL-3.0-or-later

#include "Coupling.H"

#include "Messages.H"
#include "cyclicAMILduInterface.H"
#include "cyclicAMILduInterfaceField.H"
#include "cyclicLduInterfaceField.H"
#include "processorLduInterfaceField.H"

#include <algorithm>
#include <cmath>
#include <limits>

namespace Foam::hotloop
{

namespace
{

bool isWeighted(const lduInterfaceField& field)
{
    return isA<cyclicAMILduInterfaceField>(field) && isA<cyclicAMILduInterface>(field.interface());
}

//- A patch's coefficients, with any rotation of this component folded in.
template<class Kind>
solveScalarField rotated(const lduMatrix::solver& equation, const label patch, const direction component)
{
    const scalarField& given = equation.interfaceBouCoeffs()[patch];
    solveScalarField coefficients(given.size());
    std::copy(given.begin(), given.end(), coefficients.begin());
    dynamic_cast<const Kind&>(equation.interfaces()[patch]).transformCoupleField(coefficients, component);
    return coefficients;
}

//- Between 1 and 2, and unlike those of the cells nearby.
double trialValue(const label cell)
{
    return 1 + (uint32_t(cell)*2654435769u)/4294967296.0;
}

}


labelList coupledPatches(const lduMatrix::solver& equation)
{
    labelList patches;
    forAll(equation.interfaces(), patch)
    {
        if (equation.interfaces().set(patch))
        {
            patches.append(patch);
        }
    }
    return patches;
}


word unsupportedPatch(const lduMatrix::solver& equation)
{
    for (const label patch : coupledPatches(equation))
    {
        const lduInterfaceField& field = equation.interfaces()[patch];
        const bool isKnown =
            isA<cyclicLduInterfaceField>(field) || isA<processorLduInterfaceField>(field) || isWeighted(field);
        if (!isKnown || field.interface().faceCells() != equation.matrix().lduAddr().patchAddr(patch))
        {
            return field.interfaceFieldType();
        }
    }
    return word::null;
}


bool hasWeights(const lduMatrix::solver& equation)
{
    const labelList patches(coupledPatches(equation));
    const auto hasThem = [&](const label patch) { return isWeighted(equation.interfaces()[patch]); };
    return std::any_of(patches.begin(), patches.end(), hasThem);
}


Coupling::Coupling(const lduMatrix::solver& equation, const labelList& cells, const direction component)
{
    const auto mode = UPstream::commsTypes::nonBlocking;
    const labelList patches(coupledPatches(equation));
    const label firstRequest = UPstream::nRequests();
    for (const label patch : patches)
    {
        equation.interfaces()[patch].interface().initInternalFieldTransfer(mode, cells);
    }
    UPstream::waitRequests(firstRequest);

    for (const label patch : patches)
    {
        const lduInterfaceField& field = equation.interfaces()[patch];
        if (isWeighted(field))
        {
            addWeighted(equation, patch, cells, component);
            continue;
        }
        const labelField across(field.interface().internalFieldTransfer(mode, cells));
        const auto read =
            isA<cyclicLduInterfaceField>(field) ? rotated<cyclicLduInterfaceField> : rotated<processorLduInterfaceField>;
        const solveScalarField own(read(equation, patch, component));
        forAll(across, face)
        {
            add(field.interface().faceCells()[face], across[face], own[face]);
        }
    }
}


void Coupling::add(const label row, const label column, const double coefficient)
{
    rows.push_back(row);
    columns.push_back(column);
    coefficients.push_back(coefficient);
}


void Coupling::addWeighted
(
    const lduMatrix::solver& equation,
    const label patch,
    const labelList& cells,
    const direction component
)
{
    // The owner is the interpolation's source, and its neighbour the target.
    const lduInterface& interface = equation.interfaces()[patch].interface();
    const auto& side = dynamic_cast<const cyclicAMILduInterface&>(interface);
    const bool isSource = side.owner();
    const auto& interpolation = isSource ? side.AMI() : side.neighbPatch().AMI();
    const labelListList& overlaps = isSource ? interpolation.srcAddress() : interpolation.tgtAddress();
    const scalarListList& weights = isSource ? interpolation.srcWeights() : interpolation.tgtWeights();
    const scalarField& covered = isSource ? interpolation.srcWeightsSum() : interpolation.tgtWeightsSum();

    labelList across(labelUIndList(cells, equation.matrix().lduAddr().patchAddr(side.neighbPatchID()))());
    if (interpolation.distributed())
    {
        (isSource ? interpolation.tgtMap() : interpolation.srcMap()).distribute(across);
    }

    const solveScalarField own(rotated<cyclicAMILduInterfaceField>(equation, patch, component));
    forAll(own, face)
    {
        const label cell = interface.faceCells()[face];
        // A face that is hardly covered sees its own cell.
        if (interpolation.applyLowWeightCorrection() && covered[face] < interpolation.lowWeightCorrection())
        {
            add(cell, cells[cell], equation.interfaceBouCoeffs()[patch][face]);
            continue;
        }
        forAll(overlaps[face], k)
        {
            add(cell, across[overlaps[face][k]], own[face]*weights[face][k]);
        }
    }
}


bool Coupling::matches(const lduMatrix::solver& equation, const labelList& cells, const direction component) const
{
    const lduMatrix& matrix = equation.matrix();
    solveScalarField trial(cells.size()), left(cells.size(), Zero), size(cells.size(), Zero);
    std::transform(cells.begin(), cells.end(), trial.begin(), trialValue);
    const auto& given = equation.interfaceBouCoeffs();
    const label firstRequest = UPstream::nRequests();
    matrix.initMatrixInterfaces(true, given, equation.interfaces(), trial, left, component);
    matrix.updateMatrixInterfaces(true, given, equation.interfaces(), trial, left, component, firstRequest);

    for (size_t k = 0; k < rows.size(); ++k)
    {
        left[rows[k]] += coefficients[k]*trialValue(columns[k]);
        size[rows[k]] += std::abs(coefficients[k]);
    }
    const double roundOff = 1000*std::numeric_limits<scalar>::epsilon();
    const auto isRoundOff = [=](const double sum, const double terms) { return std::abs(sum) <= roundOff*terms; };
    return !onAnyRank(!std::equal(left.begin(), left.end(), size.begin(), isRoundOff), matrix.mesh().comm());
}

}

// SPDX-License-Identifier: GPL-3.0-or-later

#include "LduFile.H"

#include "OSspecific.H"
#include "Time.H"
#include "argList.H"

#include <fstream>
#include <map>

namespace Foam::hotloop
{

namespace
{

template<class Items>
void writeList(std::ostream& file, const char* key, const Items& items)
{
    file << key << ' ' << items.size() << "\n(\n";
    for (const auto item : items)
    {
        file << item << '\n';
    }
    file << ");\n\n";
}

//- The file's name, up to its rank.
std::string nextName(const lduMatrix::solver& equation)
{
    const lduMesh& mesh = equation.matrix().mesh();
    const word region(mesh.hasDb() ? mesh.thisDb().name() : word::null);
    const std::string name = (region.empty() || region == "region0" ? "" : region + ".") + equation.fieldName();

    static std::map<std::string, std::pair<label, label>> stepAndSolves;
    auto& [step, solves] = stepAndSolves[name];
    const label now = mesh.hasDb() ? mesh.thisDb().time().timeIndex() : step;
    solves = now == step && mesh.hasDb() ? solves + 1 : 1;
    step = now;
    return name + "." + std::to_string(solves);
}

}


void writeLduFile
(
    const lduMatrix::solver& equation,
    const Coupling& coupling,
    const scalarField& psi,
    const solveScalarField& residual,
    const direction component
)
{
    // A copy of the field crosses a patch without its jump, so the source takes that in.
    const lduMatrix& matrix = equation.matrix();
    solveScalarField guess(psi.size()), source(psi.size());
    std::copy(psi.begin(), psi.end(), guess.begin());
    matrix.Amul(source, guess, equation.interfaceBouCoeffs(), equation.interfaces(), component);
    source += residual;

    const label rank = UPstream::myProcNo(matrix.mesh().comm()), ranks = UPstream::nProcs(matrix.mesh().comm());
    const fileName folder(argList::envGlobalPath()/"hotloop");
    const fileName path(folder/(nextName(equation) + (ranks > 1 ? ".rank" + std::to_string(rank) : "") + ".ldu"));
    // A plain stream, since the ranks must not wait for each other as OpenFOAM's file handlers make them.
    mkDir(folder);
    std::ofstream file(path);
    file.precision(17);
    file << "field " << equation.fieldName() << ";\nmyProcNo " << rank << ";\nnProcs " << ranks << ";\nnCells "
        << psi.size() << ";\n\n";
    writeList(file, "lowerAddr", matrix.lduAddr().lowerAddr());
    writeList(file, "upperAddr", matrix.lduAddr().upperAddr());
    writeList(file, "diag", matrix.diag());
    writeList(file, "upper", matrix.upper());
    if (matrix.asymmetric())
    {
        writeList(file, "lower", matrix.lower());
    }
    writeList(file, "source", source);
    writeList(file, "psi", guess);
    file << "interfaces\n{\nall\n{\ntype cells;\n";
    writeList(file, "faceCells", coupling.rows);
    writeList(file, "neighbourCells", coupling.columns);
    writeList(file, "bouCoeffs", coupling.coefficients);
    if (!(file << "}\n}\n").flush())
    {
        FatalErrorInFunction << "Cannot write " << path << exit(FatalError);
    }
}

}

// SPDX-License-Identifier: GPL-3.0-or-later
// `solver hotloop;` for symmetric and asymmetric matrices.

#include "Fallback.H"
#include "IOobject.H"
#include "LduFile.H"
#include "PrecisionAdaptor.H"
#include "Settings.H"
#include "System.H"
#include "objectRegistry.H"
#include "profiling.H"

#include <set>

namespace Foam::hotloop
{

class Solver : public lduMatrix::solver
{
    //- Writes `news` to the log, the first time that it comes up for this field.
    void sayOnce(const std::string& news, const std::string& detail) const
    {
        static std::set<std::string> said;
        if (said.insert(fieldName_ + news).second)
        {
            say(news + detail);
        }
    }

    void say(const std::string& news) const
    {
        Info<< "hotloop: " << fieldName_ << ": " << news.c_str() << endl;
    }

    solverPerformance fallBack
    (
        const word& fallback,
        const string& reason,
        scalarField& psi,
        const scalarField& source,
        const direction component
    ) const
    {
        if (fallback == "none")
        {
            stop("hotloop cannot solve for " + fieldName_ + ", and has no fallback: " + reason, matrix_.mesh().comm());
        }
        const dictionary controls(stockControls(controlDict_, fallback, *this));
        sayOnce("falls back to " + controls.get<word>("solver"), ", because " + reason);
        return New(fieldName_, matrix_, interfaceBouCoeffs_, interfaceIntCoeffs_, interfaces_, controls)
            ->solve(psi, source, component);
    }

    solveScalarField product(const scalarField& psi, const direction component) const
    {
        solveScalarField result(psi.size());
        // Jump cyclics know the field by its address, so this must be `psi` itself.
        matrix_.Amul
        (
            result, ConstPrecisionAdaptor<solveScalar, scalar>(psi)(), interfaceBouCoeffs_, interfaces_, component
        );
        return result;
    }

    solveScalarField residual(const scalarField& source, const solveScalarField& product) const
    {
        return solveScalarField(ConstPrecisionAdaptor<solveScalar, scalar>(source)() - product);
    }

    void publish(const solveScalarField& residual, const bool initial) const
    {
        matrix_.setResidualField(ConstPrecisionAdaptor<scalar, solveScalar>(residual)(), fieldName_, initial);
    }

public:

    TypeName("hotloop");

    using lduMatrix::solver::solver;

    //- OpenFOAM finds the first residual and its scale, and hotloop the correction that removes it.
    solverPerformance solve(scalarField& psi, const scalarField& source, const direction component) const override
    {
        addProfiling(start, "hotloop.residual");
        const Settings settings(controlDict_);
        const solveScalarField Apsi(product(psi, component));
        const solveScalarField first(residual(source, Apsi));
        publish(first, true);
        solveScalarField scratch(psi.size());
        const solveScalar scale = normFactor
        (
            ConstPrecisionAdaptor<solveScalar, scalar>(psi)(),
            ConstPrecisionAdaptor<solveScalar, scalar>(source)(),
            Apsi,
            scratch
        );
        const double size = gSumMag(first, matrix_.mesh().comm());
        solverPerformance performance(typeName, fieldName_, size/scale, size/scale);
        endProfiling(start);

        const scalar tolerance = settings.tightened(tolerance_);
        if (minIter_ > 0 || !performance.checkConvergence(tolerance, relTol_, log_))
        {
            hotloop_stopping stopping{};
            stopping.norm = HOTLOOP_NORM_SUM;
            stopping.norm_factor = scale;
            stopping.tolerance = tolerance;
            stopping.relative_tolerance = settings.tightened(relTol_);
            stopping.min_iterations = max(minIter_, label(0));
            stopping.max_iterations = max(maxIter_, label(1));

            hotloop_outcome outcome{};
            System& system = System::of(*this, settings);
            const bool isTaken = system.take(*this, component);
            if (settings.write && system.isOneMatrix())
            {
                writeLduFile(*this, system.coupling(), psi, first, component);
            }
            const bool isSolved = isTaken && system.correct(psi, first, stopping, outcome);
            countSolve(fieldName_, !isSolved);
            if (!isSolved)
            {
                return fallBack(settings.fallback, system.obstacle(), psi, source, component);
            }
            if (const std::string devices = system.newDevices(); !devices.empty())
            {
                say("solves on " + devices);
            }
            if (log_ >= 2)
            {
                Info<< "hotloop: seconds in setup " << outcome.setup_seconds << ", refresh "
                    << outcome.refresh_seconds << ", solve " << outcome.solve_seconds << endl;
            }
            performance.nIterations() = outcome.iterations;
            performance.finalResidual() = outcome.residual;
            performance.checkConvergence(tolerance_, relTol_, log_);
        }

        const lduMesh& mesh = matrix_.mesh();
        if (mesh.hasDb() && mesh.thisDb().found(IOobject::scopedName("residual", fieldName_)))
        {
            publish(residual(source, product(psi, component)), false);
        }
        return performance;
    }
};

defineTypeNameAndDebug(Solver, 0);

static lduMatrix::solver::addsymMatrixConstructorToTable<Solver> addSymmetric;
static lduMatrix::solver::addasymMatrixConstructorToTable<Solver> addAsymmetric;

}

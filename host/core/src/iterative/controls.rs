//! What a caller asks of a solve, and what comes back.

use crate::matrix::LduValues;
use crate::report::Phases;
use crate::{Error, Remedy, Result};

/// The two sides of a coupled patch, or of an assembled element, may differ by round-off.
pub const SYMMETRY_TOLERANCE: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Conjugate gradients, for symmetric matrices that are positive or negative definite.
    Pcg,
    /// For any square matrix with no zero on its diagonal.
    BiCgStab,
}

impl Method {
    pub(crate) fn needs_symmetric_definite(self) -> bool {
        self == Self::Pcg
    }

    pub(crate) fn check_ldu(self, values: &LduValues) -> Result<()> {
        if self.needs_symmetric_definite() && values.lower.is_some_and(|lower| lower != values.upper) {
            let cause = "lower differs from upper, and PCG needs a symmetric matrix";
            return Err(Error::Numerical(Remedy::advise(cause, &[Remedy::BiCgStab])));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preconditioner {
    /// Jacobi, until a solve would take over a hundred iterations. From then on multigrid, unless that fails.
    Auto,
    Jacobi,
    /// One V-cycle of smoothed-aggregation multigrid.
    Amg,
}

/// How the residual `r = b - A x` is measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// `|r| / |b|` in the Euclidean norm. The same with each row divided by its diagonal must meet the target too, so
    /// that no large row hides the others.
    L2,
    /// `sum |r|` over OpenFOAM's `normFactor`, which is worked out from the starting guess.
    OpenFoam,
    /// `sum |r|` over the caller's factor. 1 gives OpenFOAM's `norm none`.
    Sum { factor: f64 },
}

/// When to stop. The rule is OpenFOAM's, whichever the norm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Controls {
    pub norm: Norm,
    /// The solve has converged when the residual is below this,
    pub tolerance: f64,
    /// or below this times the initial residual. Up to 1e-20 it has no effect.
    pub relative_tolerance: f64,
    /// Wins over both convergence and `max_iterations`.
    pub min_iterations: u32,
    /// A solve that needs any iteration makes one, even if this is 0.
    pub max_iterations: u32,
}

impl Default for Controls {
    fn default() -> Self {
        Self {
            norm: Norm::L2,
            tolerance: 1e-8,
            relative_tolerance: 0.0,
            min_iterations: 0,
            max_iterations: 10_000,
        }
    }
}

impl Controls {
    pub(crate) fn check(&self) -> Result<()> {
        let is_size = |value: f64| value.is_finite() && value >= 0.0;
        if !is_size(self.tolerance) || !is_size(self.relative_tolerance) {
            return Err(Error::Input("a tolerance must be a number from 0 up".into()));
        }
        if matches!(self.norm, Norm::Sum { factor } if !is_size(factor) || factor < f64::MIN_POSITIVE) {
            return Err(Error::Input("the norm's factor must be a number above 0".into()));
        }
        Ok(())
    }

    /// What the residual must fall below.
    pub fn target(&self, initial_residual: f64) -> f64 {
        let relative = if self.relative_tolerance > 1e-20 { self.relative_tolerance } else { 0.0 };
        self.tolerance.max(relative * initial_residual)
    }
}

pub(super) const ZERO_DIAGONAL: &str =
    "the matrix has a zero on its diagonal, which the preconditioners divide by";

/// Why a solve ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The residual, recomputed from the matrix, has met the target.
    Converged,
    MaxIterations,
    /// Multigrid gains so slowly that the iterations left would not do.
    TooSlow,
    /// The updated residual met the target, but round-off keeps the recomputed one above it, even after restarts.
    Stalled,
    /// The method broke down or diverged, even after restarts.
    Breakdown,
    /// PCG found that the matrix is neither positive nor negative definite.
    Indefinite,
    /// A diagonal entry is zero, and both preconditioners divide by it.
    ZeroDiagonal,
}

/// The end of a solve. `x` holds the last iterate, whatever the [`Stop`].
#[derive(Clone, Debug)]
pub struct Outcome {
    pub stop: Stop,
    pub iterations: u32,
    pub initial_residual: f64,
    /// Recomputed from the matrix and the final `x`.
    pub residual: f64,
    /// For [`Norm::L2`], the same with each row divided by its diagonal.
    pub scaled_residual: Option<f64>,
    /// The larger of those, as the method's recurrence has it. OpenFOAM's solvers print this one.
    pub updated_residual: f64,
    /// What the norm of `b - A x` was divided by.
    pub norm_factor: f64,
    /// How many times this solve set up a multigrid hierarchy.
    pub setups: u32,
    /// `Setup`, `Refresh` and `Solve`, as far as they took place in this call.
    pub seconds: Phases,
    /// The part of `Solve` that the iterations took: no transfers, and no first or final residual.
    pub seconds_iterating: f64,
}

impl Outcome {
    /// The larger of the residual and the scaled one.
    pub fn worst_residual(&self) -> f64 {
        self.residual.max(self.scaled_residual.unwrap_or(0.0))
    }

    /// Unless the solve converged: why not, and what to try.
    pub fn failure(&self) -> Option<String> {
        let (iterations, residual) = (self.iterations, self.worst_residual());
        let after = format!("the residual is {residual:.3e} after {iterations} iterations");
        let (cause, remedies): (_, &[_]) = match self.stop {
            Stop::Converged => return None,
            Stop::MaxIterations => (
                format!("not converged: {after}"),
                &[Remedy::MoreIterations, Remedy::OtherPreconditioner, Remedy::DirectSolver],
            ),
            Stop::TooSlow => (
                format!("multigrid makes too little headway, as on thin shells and slender beams: {after}"),
                &[Remedy::DirectSolver, Remedy::MoreIterations],
            ),
            Stop::Stalled => {
                let cause =
                    format!("not converged: {after}, and round-off or a singular matrix keeps it there");
                (cause, &[Remedy::LargerTolerance, Remedy::DirectSolver])
            }
            Stop::Breakdown => (
                format!("the method broke down, perhaps on a singular matrix: {after}"),
                &[Remedy::DirectSolver],
            ),
            Stop::Indefinite => (
                "the matrix is indefinite or singular, and PCG needs a definite one".into(),
                &[Remedy::DirectSolver],
            ),
            Stop::ZeroDiagonal => (ZERO_DIAGONAL.into(), &[Remedy::DirectSolver]),
        };
        Some(Remedy::advise(cause, remedies))
    }
}

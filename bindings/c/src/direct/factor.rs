//! Factoring, and what the factors tell.

use hotloop::Result;
use hotloop::direct::{Kind, OnSingular, Precision, Solver, Summary};
use hotloop::matrix::{CsrMap, Scalar};

use super::{HOTLOOP_KIND_CHOLESKY, HOTLOOP_KIND_LDLT, HOTLOOP_KIND_LU, hotloop_direct, hotloop_kind};
use crate::boundary::{chosen, guarded, hotloop_status, input, output, required, write};

pub type hotloop_on_singular = u32;
/// A factorisation ends with `HOTLOOP_SINGULAR`, whose message names the free unknowns, counted from 1.
pub const HOTLOOP_SINGULAR_REFUSE: hotloop_on_singular = 0;
/// Null pivots are set aside. A solve holds their unknowns at zero, or is `HOTLOOP_NUMERICAL` if there is no solution.
pub const HOTLOOP_SINGULAR_ALLOW: hotloop_on_singular = 1;
/// Every pivot that is not zero is kept, as for a Newton step. A solution may have no correct digit.
pub const HOTLOOP_SINGULAR_PROCEED: hotloop_on_singular = 2;

/// The precision of the factors. Solutions are refined to the same errors in either.
pub type hotloop_precision = u32;
/// Single, for a problem that is bound by arithmetic on a card that is slow in double precision.
pub const HOTLOOP_PRECISION_AUTO: hotloop_precision = 0;
/// Half the memory. The solver goes on to double by itself if refinement does not converge.
pub const HOTLOOP_PRECISION_SINGLE: hotloop_precision = 1;
pub const HOTLOOP_PRECISION_DOUBLE: hotloop_precision = 2;

/// What a factorisation found.
#[repr(C)]
pub struct hotloop_factors {
    /// The kind that was used.
    pub kind: hotloop_kind,
    /// The entries of L, or of L and U.
    pub entries: usize,
    /// An estimate for the scaled matrix.
    pub condition: f64,
    /// The numbers of positive and of negative eigenvalues; both 0 for LU, and for a complex matrix that is not
    /// Hermitian. The other eigenvalues are zero.
    pub positive: usize,
    pub negative: usize,
}

/// Fills `factors`, if the caller gave any.
pub(super) fn describe(summary: &Summary, factors: Option<&mut hotloop_factors>) {
    let Some(factors) = factors else { return };
    let kind = match summary.kind {
        Kind::Cholesky => HOTLOOP_KIND_CHOLESKY,
        Kind::Ldlt => HOTLOOP_KIND_LDLT,
        Kind::Lu => HOTLOOP_KIND_LU,
    };
    let (positive, negative) = summary.inertia.map_or((0, 0), |signs| (signs.positive, signs.negative));
    *factors = hotloop_factors {
        kind,
        entries: summary.factor_nnz,
        condition: summary.condition,
        positive,
        negative,
    };
}

/// Says what the next factorisations do with a singular matrix, and drops any factors. By default it is refused.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_direct_on_singular(
    solver: Option<&mut hotloop_direct>,
    choice: hotloop_on_singular,
) -> hotloop_status {
    guarded(|| {
        let choices = [
            (HOTLOOP_SINGULAR_REFUSE, OnSingular::Refuse),
            (HOTLOOP_SINGULAR_ALLOW, OnSingular::Allow),
            (HOTLOOP_SINGULAR_PROCEED, OnSingular::Proceed),
        ];
        let (handle, choice) = (required(solver, "solver")?, chosen(choice, "a singular matrix", &choices)?);
        either!(&mut handle.solver, solver => solver.on_singular(choice));
        Ok(())
    })
}

/// Sets the precision of the next factors, and drops any that there are.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_direct_set_precision(
    solver: Option<&mut hotloop_direct>,
    choice: hotloop_precision,
) -> hotloop_status {
    guarded(|| {
        let choices = [
            (HOTLOOP_PRECISION_AUTO, Precision::Auto),
            (HOTLOOP_PRECISION_SINGLE, Precision::Single),
            (HOTLOOP_PRECISION_DOUBLE, Precision::Double),
        ];
        let (handle, choice) = (required(solver, "solver")?, chosen(choice, "the precision", &choices)?);
        either!(&mut handle.solver, solver => solver.precision(choice));
        Ok(())
    })
}

/// Writes the precision that the factors have now: `HOTLOOP_PRECISION_SINGLE` or `HOTLOOP_PRECISION_DOUBLE`.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_direct_precision(
    solver: Option<&hotloop_direct>,
    precision: Option<&mut hotloop_precision>,
) -> hotloop_status {
    guarded(|| {
        let is_single = required(solver, "solver")?.summary()?.is_single;
        *required(precision, "precision")? =
            if is_single { HOTLOOP_PRECISION_SINGLE } else { HOTLOOP_PRECISION_DOUBLE };
        Ok(())
    })
}

/// Factors the matrix: with new `values`, one for each entry and in the order of those that were analysed, or with
/// those it holds if that is NULL.
///
/// `factors` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_factor(
    solver: Option<&mut hotloop_direct>,
    values: *const f64,
    factors: Option<&mut hotloop_factors>,
) -> hotloop_status {
    guarded(|| {
        let hotloop_direct { solver, map, .. } = required(solver, "solver")?;
        // SAFETY: the header's contract.
        describe(either!(solver, solver => unsafe { factor(solver, map.as_ref(), values.cast()) })?, factors);
        Ok(())
    })
}

/// # Safety
/// `values` is null, or has an element for each entry that the caller analysed.
unsafe fn factor<'a, T: Scalar>(
    solver: &'a mut Solver<T>,
    map: Option<&CsrMap>,
    values: *const T,
) -> Result<&'a Summary> {
    if values.is_null() {
        return solver.factor();
    }
    // SAFETY: the caller's duty.
    let values = unsafe { input(values, map.map_or(solver.matrix().nnz(), CsrMap::len), "values") }?;
    match map {
        Some(map) => solver.refactor(&map.values(values)?),
        None => solver.refactor(values),
    }
}

/// Writes the rank of the factored matrix and, unless that is NULL, its `rows - rank` free unknowns, ascending. They
/// count from 0, or from the `first_index` of a `hotloop_sparse`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_rank(
    solver: Option<&hotloop_direct>,
    rank: Option<&mut usize>,
    free_unknowns: *mut u32,
) -> hotloop_status {
    guarded(|| {
        let handle = required(solver, "solver")?;
        let summary = handle.summary()?;
        *required(rank, "rank")? = summary.rank;
        if !free_unknowns.is_null() {
            // SAFETY: the header's contract.
            let to = unsafe { output(free_unknowns, summary.free_unknowns.len(), "free_unknowns") }?;
            for (to, &unknown) in to.iter_mut().zip(&summary.free_unknowns) {
                *to = unknown as u32 + handle.first_index;
            }
        }
        Ok(())
    })
}

/// Writes a basis of the null space, one vector after another: for each free unknown, the one that moves it by 1 and
/// no other of them. The factors must have been made under `HOTLOOP_SINGULAR_ALLOW`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_null_space(
    solver: Option<&mut hotloop_direct>,
    basis: *mut f64,
) -> hotloop_status {
    guarded(|| {
        either!(&mut required(solver, "solver")?.solver, solver => {
            let found = solver.null_space()?;
            // SAFETY: the header's contract.
            Ok(unsafe { write(basis.cast(), found.values(), "basis") }?)
        })
    })
}

/// Writes the determinant of the factored matrix, as `sign` times the exponential of `logarithm`. `sign` is one
/// element, of size 1. A singular matrix has 0 and minus infinity.
///
/// Factors in single precision are first replaced by double ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_log_determinant(
    solver: Option<&mut hotloop_direct>,
    sign: *mut f64,
    logarithm: Option<&mut f64>,
) -> hotloop_status {
    guarded(|| {
        let (handle, logarithm) = (required(solver, "solver")?, required(logarithm, "logarithm")?);
        *logarithm = either!(&mut handle.solver, solver => {
            let found = solver.log_determinant()?;
            // SAFETY: the header's contract.
            unsafe { write(sign.cast(), &[found.sign], "sign") }?;
            found.log
        });
        Ok(())
    })
}

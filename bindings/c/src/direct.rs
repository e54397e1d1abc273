//! The multifrontal solver: analyse once, then factor and solve many times.

use std::ffi::{CString, c_char};

use hotloop::direct::{Kind, OnSingular, Options, Solver};
use hotloop::gpu::Workload;
use hotloop::matrix::Dense;
use hotloop::{Backend, Error};

use crate::boundary::{chosen, copied, create, destroy, guarded, hotloop_status, input, output, required};
use crate::matrix::hotloop_csr;
use crate::placement::hotloop_placement;

pub type hotloop_kind = u32;
/// The cheapest kind that suits the values.
pub const HOTLOOP_KIND_AUTO: hotloop_kind = 0;
pub const HOTLOOP_KIND_CHOLESKY: hotloop_kind = 1;
pub const HOTLOOP_KIND_LDLT: hotloop_kind = 2;
pub const HOTLOOP_KIND_LU: hotloop_kind = 3;

pub type hotloop_on_singular = u32;
/// A factorisation ends with `HOTLOOP_SINGULAR`, whose message names the free unknowns, counted from 1.
pub const HOTLOOP_SINGULAR_REFUSE: hotloop_on_singular = 0;
/// Null pivots are set aside. A solve holds their unknowns at zero, or is `HOTLOOP_NUMERICAL` if there is no solution.
pub const HOTLOOP_SINGULAR_ALLOW: hotloop_on_singular = 1;
/// Every pivot that is not zero is kept, as for a Newton step. A solution may have no correct digit.
pub const HOTLOOP_SINGULAR_PROCEED: hotloop_on_singular = 2;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct hotloop_direct_options {
    pub placement: hotloop_placement,
    pub kind: hotloop_kind,
    /// The most bytes to take on the card, or 0 for what is free. Factors beyond it are kept on the host.
    pub gpu_memory: usize,
}

/// What a factorisation found.
#[repr(C)]
pub struct hotloop_factors {
    /// The kind that was used.
    pub kind: hotloop_kind,
    /// The entries of L, or of L and U.
    pub entries: usize,
    /// An estimate for the scaled matrix.
    pub condition: f64,
    /// The numbers of positive and of negative eigenvalues; both 0 for LU. The other eigenvalues are zero.
    pub positive: usize,
    pub negative: usize,
}

/// The errors of a solve, each the largest among its right-hand sides.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hotloop_errors {
    /// `|b - A x| / (|A| |x| + |b|)` in the infinity norm, and the same row by row.
    pub backward: f64,
    pub componentwise: f64,
    /// An estimate of the error in `x`, over its largest element.
    pub forward: f64,
}

/// A sparse matrix with its analysis and its factors.
pub struct hotloop_direct {
    solver: Solver,
    device: CString,
    errors: Option<hotloop_errors>,
}

/// Copies and orders `matrix`. Its values guide the pivots, so they should be typical ones; stored zeros belong to the
/// pattern. Values that are not known yet may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_analyse(
    matrix: Option<&hotloop_csr>,
    options: Option<&hotloop_direct_options>,
    solver: Option<&mut *mut hotloop_direct>,
) -> hotloop_status {
    create(solver, || {
        let hotloop_direct_options { placement, kind, gpu_memory } = options.copied().unwrap_or_default();
        let kinds = [
            (HOTLOOP_KIND_AUTO, None),
            (HOTLOOP_KIND_CHOLESKY, Some(Kind::Cholesky)),
            (HOTLOOP_KIND_LDLT, Some(Kind::Ldlt)),
            (HOTLOOP_KIND_LU, Some(Kind::Lu)),
        ];
        let options = Options {
            kind: chosen(kind, "the kind", &kinds)?,
            gpu_memory: (gpu_memory > 0).then_some(gpu_memory),
        };
        // SAFETY: the header's contract.
        let a = unsafe { required(matrix, "matrix")?.copy(true) }?;
        let mut solver = Solver::analyse(&Backend::Cpu, a, options)?;
        let (backend, device) = placement.open(Workload::Direct, solver.repays_gpu())?;
        solver.move_to(&backend);
        Ok(hotloop_direct { solver, device, errors: None })
    })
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
        required(solver, "solver")?.solver.on_singular(chosen(choice, "a singular matrix", &choices)?);
        Ok(())
    })
}

/// Factors the matrix: with new `values`, one for each entry, or with those it holds if that is NULL.
///
/// `factors` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_factor(
    solver: Option<&mut hotloop_direct>,
    values: *const f64,
    factors: Option<&mut hotloop_factors>,
) -> hotloop_status {
    guarded(|| {
        let solver = &mut required(solver, "solver")?.solver;
        let summary = if values.is_null() {
            solver.factor()?
        } else {
            // SAFETY: the header's contract.
            solver.refactor(unsafe { input(values, solver.matrix().nnz(), "values") }?)?
        };
        if let Some(factors) = factors {
            let kind = match summary.kind {
                Kind::Cholesky => HOTLOOP_KIND_CHOLESKY,
                Kind::Ldlt => HOTLOOP_KIND_LDLT,
                Kind::Lu => HOTLOOP_KIND_LU,
            };
            let (positive, negative) =
                summary.inertia.map_or((0, 0), |signs| (signs.positive, signs.negative));
            *factors = hotloop_factors {
                kind,
                entries: summary.factor_nnz,
                condition: summary.condition,
                positive,
                negative,
            };
        }
        Ok(())
    })
}

/// Solves `A x = b` for `count` right-hand sides, stored one after another, and checks the result.
///
/// `x` may be `b`, and is written only on success. `backward_error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_solve(
    solver: Option<&mut hotloop_direct>,
    count: usize,
    b: *const f64,
    x: *mut f64,
    backward_error: Option<&mut f64>,
) -> hotloop_status {
    guarded(|| {
        let hotloop_direct { solver, errors, .. } = required(solver, "solver")?;
        *errors = None;
        let rows = solver.matrix().rows();
        let length = rows.saturating_mul(count);
        // SAFETY: the header's contract. `b` is copied before `x` is borrowed.
        let (b, x) = unsafe { (copied(input(b, length, "b")?)?, output(x, length, "x")?) };
        let solution = solver.solve(&Dense::new(rows, count, b)?)?;
        x.copy_from_slice(solution.x.values());
        *errors = Some(hotloop_errors {
            backward: solution.backward_error,
            componentwise: solution.componentwise_error,
            forward: solution.forward_error,
        });
        if let Some(backward_error) = backward_error {
            *backward_error = solution.backward_error;
        }
        Ok(())
    })
}

/// Writes the errors of the latest solve, which must have succeeded.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_direct_errors(
    solver: Option<&hotloop_direct>,
    errors: Option<&mut hotloop_errors>,
) -> hotloop_status {
    guarded(|| {
        let latest = required(solver, "solver")?.errors;
        *required(errors, "errors")? =
            latest.ok_or_else(|| Error::Input("there is no solution: solve first".into()))?;
        Ok(())
    })
}

/// Writes the rank of the factored matrix and, unless that is NULL, its `rows - rank` free unknowns, ascending.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_rank(
    solver: Option<&hotloop_direct>,
    rank: Option<&mut usize>,
    free_unknowns: *mut u32,
) -> hotloop_status {
    guarded(|| {
        let summary = required(solver, "solver")?.solver.summary()?;
        *required(rank, "rank")? = summary.rank;
        if !free_unknowns.is_null() {
            // SAFETY: the header's contract.
            let to = unsafe { output(free_unknowns, summary.free_unknowns.len(), "free_unknowns") }?;
            to.iter_mut().zip(&summary.free_unknowns).for_each(|(to, &unknown)| *to = unknown as u32);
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
        let found = required(solver, "solver")?.solver.null_space()?;
        // SAFETY: the header's contract.
        unsafe { output(basis, found.values().len(), "basis") }?.copy_from_slice(found.values());
        Ok(())
    })
}

/// Where the solver runs. Valid as long as the solver.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_direct_device(solver: Option<&hotloop_direct>) -> *const c_char {
    solver.map_or(c"", |solver| &solver.device).as_ptr()
}

/// Frees a solver. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_destroy(solver: *mut hotloop_direct) {
    // SAFETY: the header's contract.
    unsafe { destroy(solver) }
}

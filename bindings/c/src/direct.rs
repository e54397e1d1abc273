//! The multifrontal solver: analyse once, then factor and solve many times.

use std::ffi::{CString, c_char};

use hotloop::Backend;
use hotloop::direct::{Kind, Options, Solver};
use hotloop::matrix::Dense;

use crate::boundary::{chosen, create, destroy, guarded, hotloop_status, input, output, required};
use crate::matrix::hotloop_csr;
use crate::placement::hotloop_placement;

pub type hotloop_kind = u32;
/// The cheapest kind that suits the values.
pub const HOTLOOP_KIND_AUTO: hotloop_kind = 0;
pub const HOTLOOP_KIND_CHOLESKY: hotloop_kind = 1;
pub const HOTLOOP_KIND_LDLT: hotloop_kind = 2;
pub const HOTLOOP_KIND_LU: hotloop_kind = 3;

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
    /// The numbers of positive and of negative eigenvalues; both 0 for LU.
    pub positive: usize,
    pub negative: usize,
}

/// A sparse matrix with its analysis and its factors.
pub struct hotloop_direct {
    solver: Solver,
    device: CString,
}

/// Copies and orders `matrix`. Its values guide the pivots, so they should be typical ones.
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
        let a = unsafe { required(matrix, "matrix")?.copy() }?;
        let mut solver = Solver::analyse(&Backend::Cpu, a, options)?;
        let (backend, device) = placement.open(solver.repays_gpu())?;
        solver.move_to(&backend);
        Ok(hotloop_direct { solver, device })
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
        let solver = &mut required(solver, "solver")?.solver;
        let rows = solver.matrix().rows();
        let length = rows.saturating_mul(count);
        // SAFETY: the header's contract. `b` is copied before `x` is borrowed.
        let (b, x) = unsafe { (input(b, length, "b")?.to_vec(), output(x, length, "x")?) };
        let solution = solver.solve(&Dense::new(rows, count, b)?)?;
        x.copy_from_slice(solution.x.values());
        if let Some(backward_error) = backward_error {
            *backward_error = solution.backward_error;
        }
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

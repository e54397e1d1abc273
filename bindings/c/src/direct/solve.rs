//! Solves with vectors on the host, and their errors.

use hotloop::direct::{Solver, Transpose};
use hotloop::matrix::{Dense, Scalar};
use hotloop::{Error, Result};

use super::hotloop_direct;
use crate::boundary::{chosen, copied, guarded, hotloop_status, input, output, required};

pub type hotloop_transpose = u32;
/// `A x = b`.
pub const HOTLOOP_TRANSPOSE_NO: hotloop_transpose = 0;
/// `A^T x = b`.
pub const HOTLOOP_TRANSPOSE_YES: hotloop_transpose = 1;
/// `A^H x = b`. For a real matrix that is the same.
pub const HOTLOOP_TRANSPOSE_CONJUGATE: hotloop_transpose = 2;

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

/// The body of a solve's entry point: runs `solve`, and keeps its errors.
pub(super) fn solving(
    solver: Option<&mut hotloop_direct>,
    transpose: hotloop_transpose,
    backward_error: Option<&mut f64>,
    solve: impl FnOnce(&mut hotloop_direct, Transpose) -> Result<hotloop_errors>,
) -> hotloop_status {
    guarded(|| {
        let choices = [
            (HOTLOOP_TRANSPOSE_NO, Transpose::No),
            (HOTLOOP_TRANSPOSE_YES, Transpose::Yes),
            (HOTLOOP_TRANSPOSE_CONJUGATE, Transpose::Conjugate),
        ];
        let handle = required(solver, "solver")?;
        handle.errors = None;
        let errors = solve(handle, chosen(transpose, "the transpose", &choices)?)?;
        handle.errors = Some(errors);
        if let Some(backward_error) = backward_error {
            *backward_error = errors.backward;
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
    // SAFETY: the contract is the same.
    unsafe { hotloop_direct_solve_transposed(solver, HOTLOOP_TRANSPOSE_NO, count, b, x, backward_error) }
}

/// As `hotloop_direct_solve`, with the same factors, for the matrix that `transpose` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_solve_transposed(
    solver: Option<&mut hotloop_direct>,
    transpose: hotloop_transpose,
    count: usize,
    b: *const f64,
    x: *mut f64,
    backward_error: Option<&mut f64>,
) -> hotloop_status {
    solving(solver, transpose, backward_error, |handle, transpose| {
        // SAFETY: the header's contract.
        either!(&mut handle.solver, solver => unsafe { solve(solver, transpose, count, b.cast(), x.cast()) })
    })
}

/// # Safety
/// `b` and `x` have `count` vectors each. They may be the same.
unsafe fn solve<T: Scalar>(
    solver: &mut Solver<T>,
    transpose: Transpose,
    count: usize,
    b: *const T,
    x: *mut T,
) -> Result<hotloop_errors> {
    let rows = solver.matrix().rows();
    let length = rows.saturating_mul(count);
    // SAFETY: the caller's duty. `b` is copied before `x` is borrowed.
    let (b, x) = unsafe { (copied(input(b, length, "b")?)?, output(x, length, "x")?) };
    let solution = solver.solve_transposed(&Dense::new(rows, count, b)?, transpose)?;
    x.copy_from_slice(solution.x.values());
    Ok(hotloop_errors {
        backward: solution.backward_error,
        componentwise: solution.componentwise_error,
        forward: solution.forward_error,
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

//! Factoring and solving with the caller's arrays on the card.

use std::ffi::c_void;
use std::ops::Range;

use hotloop::direct::{Solver, Summary, Transpose};
use hotloop::gpu::{CallerStream, DeviceSlice, DeviceSliceMut};
use hotloop::matrix::Scalar;
use hotloop::{Backend, Error, Gpu, Result};

use super::factor::{describe, hotloop_factors};
use super::hotloop_direct;
use super::solve::{hotloop_errors, hotloop_transpose, solving};
use crate::boundary::{check_array, guarded, hotloop_status, required};

/// As `hotloop_direct_factor`, for `values` in the memory of the solver's card, in its primary context.
///
/// The matrix must have the plain layout: the whole of it, with ascending columns and none repeated. Complex values
/// must be aligned to 16 bytes. The work starts after all that is queued on `stream`, a `cudaStream_t` or `CUstream`
/// that is not capturing a graph; NULL is the default stream. `values` are free again on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_factor_on_device(
    solver: Option<&mut hotloop_direct>,
    values: *const f64,
    stream: *mut c_void,
    factors: Option<&mut hotloop_factors>,
) -> hotloop_status {
    guarded(|| {
        let hotloop_direct { solver, map, backend, .. } = required(solver, "solver")?;
        if map.is_some() {
            let cause = "values on the card need the plain layout: HOTLOOP_STORAGE_WHOLE, with ascending columns \
                         in each row and none repeated";
            return Err(Error::Input(cause.into()).into());
        }
        // SAFETY: the header's contract.
        let summary = either!(solver, solver => unsafe { factor(solver, backend, values.cast(), stream) })?;
        describe(summary, factors);
        Ok(())
    })
}

/// As `hotloop_direct_solve_transposed`, for `b` and `x` on the card. Any layout of the matrix will do.
///
/// The arrays and `stream` are as for `hotloop_direct_factor_on_device`, and the arrays must not overlap. On return `x`
/// is complete for every stream. After a failure it may hold anything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_solve_on_device(
    solver: Option<&mut hotloop_direct>,
    transpose: hotloop_transpose,
    count: usize,
    b: *const f64,
    x: *mut f64,
    stream: *mut c_void,
    backward_error: Option<&mut f64>,
) -> hotloop_status {
    solving(solver, transpose, backward_error, |hotloop_direct { solver, backend, .. }, transpose| {
        // SAFETY: the header's contract.
        either!(solver, solver => unsafe { solve(solver, backend, transpose, count, (b.cast(), x.cast()), stream) })
    })
}

/// # Safety
/// `values` has an element for each entry, on the backend's card, and `stream` is one of that card.
unsafe fn factor<'a, T: Scalar>(
    solver: &'a mut Solver<T>,
    backend: &Backend,
    values: *const T,
    stream: *mut c_void,
) -> Result<&'a Summary> {
    let length = solver.matrix().nnz();
    addresses(values, length, "values")?;
    // SAFETY: the alignment is checked, and the rest is the caller's duty. The values are only read.
    let (values, stream) = unsafe {
        (
            DeviceSlice::from_raw_parts(card(backend)?, values.cast_mut(), length),
            CallerStream::from_raw(stream),
        )
    };
    solver.refactor_on_device(values, stream)
}

/// # Safety
/// `b` and `x` have `count` vectors each, on the backend's card, and `stream` is one of that card.
unsafe fn solve<T: Scalar>(
    solver: &mut Solver<T>,
    backend: &Backend,
    transpose: Transpose,
    count: usize,
    (b, x): (*const T, *mut T),
    stream: *mut c_void,
) -> Result<hotloop_errors> {
    let length = solver.matrix().rows().saturating_mul(count);
    let (of_b, of_x) = (addresses(b, length, "b")?, addresses(x, length, "x")?);
    if of_b.start < of_x.end && of_x.start < of_b.end {
        return Err(Error::Input("b and x overlap, but on the card they must be different arrays".into()));
    }
    let gpu = card(backend)?;
    // SAFETY: the arrays are aligned and apart, and the rest is the caller's duty. `b` is only read.
    let (b, x, stream) = unsafe {
        (
            DeviceSlice::from_raw_parts(gpu, b.cast_mut(), length),
            DeviceSliceMut::from_raw_parts(gpu, x, length),
            CallerStream::from_raw(stream),
        )
    };
    let found = solver.solve_transposed_on_device(b, x, transpose, stream)?;
    Ok(hotloop_errors {
        backward: found.backward_error,
        componentwise: found.componentwise_error,
        forward: found.forward_error,
    })
}

/// The bytes that an array takes on the card, where kernels load each element in one piece.
fn addresses<T>(start: *const T, length: usize, name: &str) -> Result<Range<usize>> {
    if length == 0 {
        return Ok(0..0);
    }
    let (first, size) = (start.addr(), size_of::<T>());
    if !first.is_multiple_of(size) {
        return Err(Error::Input(format!(
            "{name} is at {start:p}, but on the card it must be aligned to {size} bytes"
        )));
    }
    check_array(start, length, name).map(|()| first..first.saturating_add(length * size))
}

fn card(backend: &Backend) -> Result<&Gpu> {
    match backend {
        Backend::Gpu(gpu) => Ok(gpu),
        Backend::Cpu => Err(Error::Input(
            "the arrays are on a card, but the solver runs on the CPU; analyse with HOTLOOP_BACKEND_GPU"
                .into(),
        )),
    }
}

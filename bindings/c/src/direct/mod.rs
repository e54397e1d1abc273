//! The multifrontal solver: analyse once, then factor and solve many times. Here are its handle and its analysis.

/// Evaluates `$body` with `$solver` bound to the real or the complex solver of an [`AnySolver`].
macro_rules! either {
    ($any:expr, $solver:ident => $body:expr) => {
        match $any {
            $crate::direct::AnySolver::Real($solver) => $body,
            $crate::direct::AnySolver::Complex($solver) => $body,
        }
    };
}

mod factor;
mod on_device;
mod schur;
mod solve;

use std::ffi::{CString, c_char, c_void};

use hotloop::direct::{Kind, Options, Solver, Summary};
use hotloop::gpu::Workload;
use hotloop::matrix::{Complex, Csr, CsrMap, Scalar};
use hotloop::{Backend, Result};

use self::solve::hotloop_errors;
use crate::boundary::{chosen, create, destroy, guarded, hotloop_status, required};
use crate::matrix::hotloop_csr;
use crate::placement::hotloop_placement;
use crate::sparse::hotloop_sparse;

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

impl hotloop_direct_options {
    fn of_solver(self) -> Result<Options> {
        let kinds = [
            (HOTLOOP_KIND_AUTO, None),
            (HOTLOOP_KIND_CHOLESKY, Some(Kind::Cholesky)),
            (HOTLOOP_KIND_LDLT, Some(Kind::Ldlt)),
            (HOTLOOP_KIND_LU, Some(Kind::Lu)),
        ];
        Ok(Options {
            kind: chosen(self.kind, "the kind", &kinds)?,
            gpu_memory: (self.gpu_memory > 0).then_some(self.gpu_memory),
        })
    }
}

/// What a factorisation in double precision takes, if no pivot is delayed.
#[repr(C)]
pub struct hotloop_needs {
    /// The entries of L, or of L and U.
    pub entries: usize,
    pub operations: f64,
    /// Of host memory for the CPU backend, beside the matrix and its analysis.
    pub cpu_bytes: usize,
    /// Of a card's memory, for the fastest plan.
    pub gpu_bytes: usize,
    /// The least `gpu_memory` that will do, with the factors kept on the host.
    pub least_gpu_bytes: usize,
}

enum AnySolver {
    Real(Solver),
    Complex(Solver<Complex>),
}

/// A sparse matrix with its analysis and its factors.
///
/// If the matrix is complex, so are the elements of its values, vectors and determinant: each is two doubles.
pub struct hotloop_direct {
    solver: AnySolver,
    /// Absent if the caller's values are the solver's as they stand.
    map: Option<CsrMap>,
    first_index: u32,
    backend: Backend,
    device: CString,
    errors: Option<hotloop_errors>,
}

impl hotloop_direct {
    fn new(mut solver: AnySolver, placement: hotloop_placement) -> Result<Self> {
        let (backend, device) =
            placement.open(Workload::Direct, either!(&solver, solver => solver.repays_gpu()))?;
        either!(&mut solver, solver => solver.move_to(&backend));
        Ok(Self { solver, map: None, first_index: 0, backend, device, errors: None })
    }

    fn summary(&self) -> Result<&Summary> {
        either!(&self.solver, solver => solver.summary())
    }
}

fn analyse<T: Scalar>(a: Csr<T>, ordering: Option<&[u32]>, options: Options) -> Result<Solver<T>> {
    match ordering {
        Some(ordering) => Solver::analyse_in_order(&Backend::Cpu, a, options, ordering),
        None => Solver::analyse(&Backend::Cpu, a, options),
    }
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
        let options = options.copied().unwrap_or_default();
        let of_solver = options.of_solver()?;
        // SAFETY: the header's contract.
        let a = unsafe { required(matrix, "matrix")?.copy(true) }?;
        hotloop_direct::new(AnySolver::Real(analyse(a, None, of_solver)?), options.placement)
    })
}

/// As `hotloop_direct_analyse`, for a real or complex matrix in the caller's own layout.
///
/// `ordering` is NULL, or lists every unknown in the order of elimination, with the type and base of the columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_direct_analyse_sparse(
    matrix: Option<&hotloop_sparse>,
    ordering: *const c_void,
    options: Option<&hotloop_direct_options>,
    solver: Option<&mut *mut hotloop_direct>,
) -> hotloop_status {
    create(solver, || {
        let (matrix, options) = (required(matrix, "matrix")?, options.copied().unwrap_or_default());
        let (is_complex, of_solver) = (matrix.is_complex()?, options.of_solver()?);
        // SAFETY: the header's contract. The values are read as the scalar that the matrix states.
        let (solver, map) = unsafe {
            let map = matrix.map()?;
            let read = || matrix.unknowns(ordering, matrix.rows, "ordering");
            let ordering = (!ordering.is_null()).then(read).transpose()?;
            let solver = if is_complex {
                AnySolver::Complex(analyse(matrix.copy(&map, true)?, ordering.as_deref(), of_solver)?)
            } else {
                AnySolver::Real(analyse(matrix.copy(&map, true)?, ordering.as_deref(), of_solver)?)
            };
            (solver, map)
        };
        Ok(hotloop_direct {
            map: (!map.is_identity()).then_some(map),
            first_index: matrix.first_index,
            ..hotloop_direct::new(solver, options.placement)?
        })
    })
}

/// Writes what factoring will take. It is known after the analysis, on any backend.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_direct_needs(
    solver: Option<&hotloop_direct>,
    needs: Option<&mut hotloop_needs>,
) -> hotloop_status {
    guarded(|| {
        let found = either!(&required(solver, "solver")?.solver, solver => solver.needs());
        *required(needs, "needs")? = hotloop_needs {
            entries: found.factor_nnz,
            operations: found.operations,
            cpu_bytes: found.cpu_bytes,
            gpu_bytes: found.gpu_bytes,
            least_gpu_bytes: found.least_gpu_bytes,
        };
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

//! PCG and BiCGStab: a pattern once, then values and right-hand sides many times.

mod handle;

use std::ffi::c_char;

use hotloop::iterative::{Controls, Method, Norm, Preconditioner, Stop, rigid_body_modes};
use hotloop::matrix::{Csr, Dense};
use hotloop::report::Phase;
use hotloop::{Error, Result};

use self::handle::{Matrix, Storage, hotloop_iterative};
use crate::boundary::hotloop_status::{self, HOTLOOP_NOT_CONVERGED, HOTLOOP_NUMERICAL};
use crate::boundary::{Failure, chosen, destroy, fill, guarded, input, output, required, sheltered};
use crate::matrix::{hotloop_csr, hotloop_ldu_pattern, hotloop_ldu_values};
use crate::placement::hotloop_placement;
use crate::ranks::hotloop_ranks;

pub type hotloop_method = u32;
/// Conjugate gradients, for symmetric matrices that are positive or negative definite.
pub const HOTLOOP_METHOD_PCG: hotloop_method = 0;
pub const HOTLOOP_METHOD_BICGSTAB: hotloop_method = 1;

pub type hotloop_preconditioner = u32;
/// Multigrid for PCG. For BiCGStab, Jacobi until a solve would take over a hundred iterations, and then multigrid.
pub const HOTLOOP_PRECONDITIONER_AUTO: hotloop_preconditioner = 0;
pub const HOTLOOP_PRECONDITIONER_AMG: hotloop_preconditioner = 1;
pub const HOTLOOP_PRECONDITIONER_JACOBI: hotloop_preconditioner = 2;

pub type hotloop_norm = u32;
/// `|b - A x| / |b|` in the Euclidean norm. It must also be met with each row divided by its diagonal.
pub const HOTLOOP_NORM_L2: hotloop_norm = 0;
/// `sum |b - A x|` over OpenFOAM's `normFactor`.
pub const HOTLOOP_NORM_OPENFOAM: hotloop_norm = 1;
/// `sum |b - A x|` over the caller's `norm_factor`.
pub const HOTLOOP_NORM_SUM: hotloop_norm = 2;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct hotloop_iterative_options {
    pub placement: hotloop_placement,
    pub method: hotloop_method,
    pub preconditioner: hotloop_preconditioner,
}

/// When a solve stops. Start from `hotloop_default_stopping`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hotloop_stopping {
    pub norm: hotloop_norm,
    /// For `HOTLOOP_NORM_SUM`.
    pub norm_factor: f64,
    /// The solve has converged when the residual is below this,
    pub tolerance: f64,
    /// or below this times the initial residual.
    pub relative_tolerance: f64,
    /// Wins over both convergence and `max_iterations`.
    pub min_iterations: u32,
    /// A solve that needs any iteration makes one, even if this is 0.
    pub max_iterations: u32,
}

#[repr(C)]
pub struct hotloop_outcome {
    pub iterations: u32,
    pub initial_residual: f64,
    /// Recomputed from the matrix and the final `x`.
    pub residual: f64,
    /// Spent on setting up a multigrid hierarchy, on fitting it to new values, and on the rest.
    pub setup_seconds: f64,
    pub refresh_seconds: f64,
    pub solve_seconds: f64,
}

impl hotloop_iterative_options {
    fn choices(&self) -> Result<(Method, Preconditioner)> {
        use Preconditioner::{Amg, Auto, Jacobi};
        let methods =
            [(HOTLOOP_METHOD_PCG, (Method::Pcg, Amg)), (HOTLOOP_METHOD_BICGSTAB, (Method::BiCgStab, Auto))];
        let (method, usual) = chosen(self.method, "the method", &methods)?;
        let choices = [
            (HOTLOOP_PRECONDITIONER_AUTO, usual),
            (HOTLOOP_PRECONDITIONER_AMG, Amg),
            (HOTLOOP_PRECONDITIONER_JACOBI, Jacobi),
        ];
        Ok((method, chosen(self.preconditioner, "the preconditioner", &choices)?))
    }
}

impl hotloop_stopping {
    fn controls(self) -> Result<Controls> {
        let Self { norm, norm_factor, tolerance, relative_tolerance, min_iterations, max_iterations } = self;
        let norms = [
            (HOTLOOP_NORM_L2, Norm::L2),
            (HOTLOOP_NORM_OPENFOAM, Norm::OpenFoam),
            (HOTLOOP_NORM_SUM, Norm::Sum { factor: norm_factor }),
        ];
        let norm = chosen(norm, "the norm", &norms)?;
        Ok(Controls { norm, tolerance, relative_tolerance, min_iterations, max_iterations })
    }
}

impl hotloop_iterative {
    /// # Safety
    /// The header's contract.
    unsafe fn take_csr(&mut self, matrix: Option<&hotloop_csr>) -> Result<(), Failure> {
        let cols = |a: &hotloop_csr| if self.is_on_ranks() { Csr::LIMIT } else { a.rows };
        // SAFETY: the caller's duty.
        let a = required(matrix, "matrix").and_then(|a| unsafe { a.copy_rows(cols(a), false) });
        self.set_matrix(a.map(Matrix::Csr))
    }

    /// # Safety
    /// The header's contract.
    unsafe fn take_ldu(&mut self, pattern: Option<&hotloop_ldu_pattern>) -> Result<(), Failure> {
        // SAFETY: the caller's duty.
        self.set_matrix(required(pattern, "pattern").and_then(|mesh| unsafe { mesh.view() }).map(Matrix::Ldu))
    }
}

/// The Euclidean norm, a tolerance of 1e-8, and at most 10,000 iterations.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_default_stopping() -> hotloop_stopping {
    let Controls { tolerance, relative_tolerance, min_iterations, max_iterations, .. } = Controls::default();
    hotloop_stopping {
        norm: HOTLOOP_NORM_L2,
        norm_factor: 1.0,
        tolerance,
        relative_tolerance,
        min_iterations,
        max_iterations,
    }
}

/// Makes a solver for the pattern of `matrix`, holding its values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_create_csr(
    matrix: Option<&hotloop_csr>,
    options: Option<&hotloop_iterative_options>,
    solver: Option<&mut *mut hotloop_iterative>,
) -> hotloop_status {
    let mut new = hotloop_iterative::in_process(options);
    // SAFETY: the header's contract.
    guarded(|| fill(solver, || unsafe { new.take_csr(matrix) }.map(|()| new)))
}

/// Makes a solver for a mesh. It holds zeros until `hotloop_iterative_set_ldu_values`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_create_ldu(
    pattern: Option<&hotloop_ldu_pattern>,
    options: Option<&hotloop_iterative_options>,
    solver: Option<&mut *mut hotloop_iterative>,
) -> hotloop_status {
    let mut new = hotloop_iterative::in_process(options);
    // SAFETY: the header's contract.
    guarded(|| fill(solver, || unsafe { new.take_ldu(pattern) }.map(|()| new)))
}

/// Makes a solver for a matrix that is spread over ranks. Rank 0 gives the first rows, rank 1 the next, and so on, with
/// their columns numbered as in the whole.
///
/// All ranks then make the same calls of `hotloop_iterative_set_*` and `hotloop_iterative_solve`, each with its own rows. All
/// get the same status, but for `HOTLOOP_STRANDED` and `HOTLOOP_INTERNAL`, and for a fault in `ranks` or `solver` themselves.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_create_csr_on_ranks(
    ranks: Option<&hotloop_ranks>,
    matrix: Option<&hotloop_csr>,
    options: Option<&hotloop_iterative_options>,
    solver: Option<&mut *mut hotloop_iterative>,
) -> hotloop_status {
    // SAFETY: the header's contract.
    let make = || unsafe {
        let mut new =
            hotloop_iterative::on_ranks(required(ranks, "ranks")?, options, matrix.map_or(0, |a| a.rows))?;
        new.take_csr(matrix).map(|()| new)
    };
    sheltered(|| fill(solver, make))
}

/// The same for a mesh. Only `interface_columns` are numbered as in the whole. `hotloop_iterative_set_ldu_values` must follow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_create_ldu_on_ranks(
    ranks: Option<&hotloop_ranks>,
    pattern: Option<&hotloop_ldu_pattern>,
    options: Option<&hotloop_iterative_options>,
    solver: Option<&mut *mut hotloop_iterative>,
) -> hotloop_status {
    // SAFETY: the header's contract.
    let make = || unsafe {
        let cells = pattern.map_or(0, |mesh| mesh.cells);
        let mut new = hotloop_iterative::on_ranks(required(ranks, "ranks")?, options, cells)?;
        new.take_ldu(pattern).map(|()| new)
    };
    sheltered(|| fill(solver, make))
}

/// Starts again with another matrix, of any size. A solver on ranks keeps its groups, and what it has learnt of their speeds.
///
/// After a failure, the next call must give a matrix.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_set_csr_matrix(
    solver: Option<&mut hotloop_iterative>,
    matrix: Option<&hotloop_csr>,
) -> hotloop_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe { required(solver, "solver")?.take_csr(matrix) })
}

/// The same with another mesh. `hotloop_iterative_set_ldu_values` must follow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_set_ldu_pattern(
    solver: Option<&mut hotloop_iterative>,
    pattern: Option<&hotloop_ldu_pattern>,
) -> hotloop_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe { required(solver, "solver")?.take_ldu(pattern) })
}

/// Replaces the values of a solver made from CSR, one for each entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_set_csr_values(
    solver: Option<&mut hotloop_iterative>,
    values: *const f64,
) -> hotloop_status {
    guarded(|| {
        let solver = required(solver, "solver")?;
        solver.set_values(match solver.storage {
            // SAFETY: the header's contract.
            Storage::Csr { entries } => unsafe { input(values, entries, "values") },
            _ => Err(Error::Input("this solver was made for LDU values".into())),
        })
    })
}

/// Replaces the values of a solver made for a mesh.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_set_ldu_values(
    solver: Option<&mut hotloop_iterative>,
    values: Option<&hotloop_ldu_values>,
) -> hotloop_status {
    guarded(|| {
        let solver = required(solver, "solver")?;
        solver.set_ldu_values(match solver.storage {
            Storage::Ldu { faces, interface_faces } => required(values, "values")
                // SAFETY: the header's contract.
                .and_then(|values| unsafe { values.view(solver.rows, faces, interface_faces) }),
            _ => Err(Error::Input("this solver was made for CSR values".into())),
        })
    })
}

/// Gives multigrid `count` vectors, one after another, that the matrix nearly annihilates. There may be up to 12.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_set_near_null_space(
    solver: Option<&mut hotloop_iterative>,
    count: usize,
    vectors: *const f64,
) -> hotloop_status {
    guarded(|| {
        let solver = required(solver, "solver")?;
        // SAFETY: the header's contract.
        let given = unsafe { input(vectors, solver.rows.saturating_mul(count), "vectors") };
        solver.set_near_null_space(given.and_then(|given| {
            let mut vectors = Dense::try_zeros(solver.rows, count)?;
            vectors.values_mut().copy_from_slice(given);
            Ok(vectors)
        }))
    })
}

/// Gives multigrid a structure's rigid-body modes, from the `axes` coordinates (2 or 3) of each node in turn.
///
/// The unknowns go node by node: a displacement along each axis, and then any rotations. A solver on ranks takes
/// the modes themselves, as a near-null space.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_set_coordinates(
    solver: Option<&mut hotloop_iterative>,
    nodes: usize,
    axes: usize,
    coordinates: *const f64,
) -> hotloop_status {
    guarded(|| {
        let solver = required(solver, "solver")?;
        if solver.is_on_ranks() {
            return Err(
                Error::Input("a solver on ranks takes a near-null space, and no coordinates".into()).into()
            );
        }
        // SAFETY: the header's contract.
        let given = unsafe { input(coordinates, nodes.saturating_mul(axes), "coordinates") }?;
        let mut table = Dense::try_zeros(nodes, axes)?;
        given.iter().enumerate().for_each(|(at, &value)| table[(at / axes, at % axes)] = value);
        solver.set_near_null_space(rigid_body_modes(&table, solver.rows))
    })
}

/// Improves `x`, which holds a starting guess, toward the solution of `A x = b`.
///
/// `stopping` and `outcome` may be NULL. After `HOTLOOP_NUMERICAL`, `x` holds neither guess nor solution.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_solve(
    solver: Option<&mut hotloop_iterative>,
    b: *const f64,
    x: *mut f64,
    stopping: Option<&hotloop_stopping>,
    outcome: Option<&mut hotloop_outcome>,
) -> hotloop_status {
    guarded(|| {
        let solver = required(solver, "solver")?;
        let (controls, rows) =
            (stopping.copied().unwrap_or_else(|| hotloop_default_stopping()).controls(), solver.rows);
        let end = solver.solve(controls.and_then(|controls| {
            if b == x && rows > 0 && !b.is_null() {
                return Err(Error::Input("b and x must be different arrays".into()));
            }
            // SAFETY: the header's contract.
            unsafe { Ok((input(b, rows, "b")?, output(x, rows, "x")?, controls)) }
        }))?;
        if let Some(outcome) = outcome {
            let seconds = |phase| end.seconds.get(phase).unwrap_or(0.0);
            *outcome = hotloop_outcome {
                iterations: end.iterations,
                initial_residual: end.initial_residual,
                residual: end.residual,
                setup_seconds: seconds(Phase::Setup),
                refresh_seconds: seconds(Phase::Refresh),
                solve_seconds: seconds(Phase::Solve),
            };
        }
        let (status, cause) = match end.stop {
            Stop::Converged => return Ok(()),
            Stop::MaxIterations => (HOTLOOP_NOT_CONVERGED, "the limit on iterations was reached"),
            Stop::TooSlow => {
                (HOTLOOP_NOT_CONVERGED, "multigrid makes too little headway; use the direct solver")
            }
            Stop::Stalled => (HOTLOOP_NOT_CONVERGED, "round-off keeps the residual above the tolerance"),
            Stop::Breakdown => (HOTLOOP_NUMERICAL, "the method broke down, perhaps on a singular matrix"),
            Stop::Indefinite => (HOTLOOP_NUMERICAL, "the matrix is not definite, as PCG needs"),
            Stop::ZeroDiagonal => (HOTLOOP_NUMERICAL, "the matrix has a zero on its diagonal"),
        };
        Err(Failure(
            status,
            format!(
                "{cause}: the residual is {:.3e} after {} iterations",
                end.worst_residual(),
                end.iterations
            ),
        ))
    })
}

/// Where the solver runs, such as "gpu (NVIDIA H200)". Valid until the solver gets another matrix or is destroyed.
///
/// On ranks it lists the groups with their shares, and is valid until the next call.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_iterative_device(solver: Option<&hotloop_iterative>) -> *const c_char {
    solver.map_or(c"", |solver| &solver.device).as_ptr()
}

/// Frees a solver. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotloop_iterative_destroy(solver: *mut hotloop_iterative) {
    // SAFETY: the header's contract.
    unsafe { destroy(solver) }
}

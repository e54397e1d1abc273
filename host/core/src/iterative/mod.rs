//! Sparse products, and the iterative solvers: PCG and BiCGStab, with Jacobi or multigrid.
//!
//! Each module imports only from those above it in this table.
//!
//! | Module | Holds |
//! | --- | --- |
//! | `kernels`, then `cpu` and `gpu` | What a backend does, and the two that do it |
//! | `near_null_space`, `operator`, `preconditioner` | What a method is written over |
//! | `krylov`, `multigrid` | The methods, and a preconditioner. Neither knows the other |
//! | `automatic` | The choice between preconditioners |
//! | `norm`, `outer` | Residuals, restarts and the verdict |
//! | `ordering`, `callers`, `serial` | A better order of the rows, the vectors' way, and a solver on one processor |
//! | `solver`, `spmv`, `placement` | What callers hold, and where that pays |

mod automatic;
mod callers;
mod controls;
pub(crate) mod cpu;
pub(crate) mod gpu;
pub(crate) mod kernels;
mod krylov;
pub(crate) mod multigrid;
pub(crate) mod near_null_space;
mod norm;
pub(crate) mod operator;
mod ordering;
pub(crate) mod outer;
pub(crate) mod pattern;
mod placement;
mod preconditioner;
mod residual;
mod serial;
pub(crate) mod solver;
mod spmv;

pub(crate) use controls::SYMMETRY_TOLERANCE;
pub use controls::{Controls, Method, Norm, Outcome, Preconditioner, Stop};
pub use multigrid::{GalerkinStep, galerkin_step};
pub use near_null_space::rigid_body_modes;
pub use placement::{many_solves_repay_gpu, one_solve_repays_gpu};
pub use residual::Residual;
pub use solver::Solver;
pub use spmv::Spmv;

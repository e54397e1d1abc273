//! Sparse products, and the iterative solvers: PCG and BiCGStab, with Jacobi or multigrid.

mod controls;
mod cpu;
mod engine;
mod gpu;
mod kernels;
mod krylov;
mod multigrid;
mod pattern;
mod solver;
mod spmv;

pub use controls::{Controls, Method, Norm, Outcome, Preconditioner, Stop};
pub use solver::Solver;
pub use spmv::Spmv;

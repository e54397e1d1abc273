//! Holds every kernel to a plain reference that shares no arithmetic with it, on awkward sizes.
//!
//! `hotloop check` runs these suites on a GPU, and `cargo test` on the CPU backend and the emulator.

mod dense;
mod direct;
mod halo;
mod multigrid;
mod primitives;
mod reference;
mod refinement;
mod sparse;
mod stats;

pub use reference::{direct_reference, iterative_reference};
use serde::Serialize;
pub use sparse::product_error;

use hotloop_core::gpu::Stream;
use hotloop_core::matrix::Scalar;
use hotloop_core::{Backend, Error, Result};

/// The checks of one workload.
pub enum Suite {
    AnyBackend(fn(&Backend) -> Result<Vec<Check>>),
    /// For kernels that the CPU backend has no twin of.
    GpuOnly(fn(&Stream) -> Result<Vec<Check>>),
}

impl Suite {
    /// `None` if the suite cannot run on this backend. One that runs and checks nothing fails.
    pub fn run(&self, backend: &Backend) -> Result<Option<Vec<Check>>> {
        let checks = match (self, backend) {
            (Self::AnyBackend(suite), _) => suite(backend)?,
            (Self::GpuOnly(suite), Backend::Gpu(gpu)) => suite(Stream::of(gpu))?,
            (Self::GpuOnly(_), Backend::Cpu) => return Ok(None),
        };
        if checks.is_empty() {
            return Err(Error::Numerical("a suite ran no checks".into()));
        }
        Ok(Some(checks))
    }
}

/// Each workload's name and suite.
pub const SUITES: &[(&str, Suite)] = &[
    ("primitives", Suite::GpuOnly(primitives::suite)),
    ("stats", Suite::AnyBackend(stats::suite)),
    ("spmv", Suite::AnyBackend(sparse::products)),
    ("pcg", Suite::AnyBackend(sparse::solvers)),
    ("halo", Suite::GpuOnly(halo::suite)),
    ("lu", Suite::AnyBackend(dense::suite)),
    ("solve", Suite::AnyBackend(direct::suite)),
];

/// One comparison with a reference.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub error: f64,
    pub limit: f64,
    pub passed: bool,
}

impl Check {
    /// Passes if `error` is at most `limit`, and so never if it is NaN.
    pub fn new(name: impl Into<String>, error: f64, limit: f64) -> Self {
        Self { name: name.into(), error, limit, passed: error <= limit }
    }
}

/// The largest difference between two arrays, relative to the largest size in `expected`. Infinite if
/// their lengths differ or either holds a NaN.
pub fn relative_difference<T: Scalar>(found: &[T], expected: &[T]) -> f64 {
    let differences = || found.iter().zip(expected).map(|(&a, &b)| (a - b).abs());
    if found.len() != expected.len() || differences().any(f64::is_nan) {
        return f64::INFINITY;
    }
    differences().fold(0.0, f64::max) / expected.iter().fold(f64::MIN_POSITIVE, |size, x| size.max(x.abs()))
}

//! Sparse and dense matrices.

mod csr;
mod dense;

pub use csr::Csr;
pub use dense::Dense;

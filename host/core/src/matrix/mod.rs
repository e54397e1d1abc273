//! Sparse and dense matrices.

mod csr;
mod csr_map;
mod cursors;
mod dense;
mod generators;
mod ldu;
mod norms;
mod scalar;
mod sort;
mod system;
mod transpose;

pub use csr::Csr;
pub(crate) use csr::check_limit;
pub use csr_map::{CsrMap, CsrPattern, Storage};
pub(crate) use cursors::Cursors;
pub use dense::Dense;
pub use generators::Generator;
pub use ldu::{LduMap, LduPattern, LduValues};
pub use norms::{LinearMap, backward_error, norm_2, norm_inf, residual};
pub(crate) use norms::{backward_error_of, norm_inf_of, norms_inf_of, with_fma, with_widest_vectors};
pub use scalar::{Complex, FactorScalar, Scalar};
pub(crate) use sort::{Entry, PART_ENTRIES, fresh, parts_of_rows};
pub use system::{AnyBlock, AnySystem, Matrix, System};
pub(crate) use transpose::transpose_pattern;

use crate::{Error, Result};

/// Zeros, or an error where `vec!` would abort.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(length: usize) -> Result<Vec<T>> {
    let bytes = length.saturating_mul(size_of::<T>());
    crate::memory::ensure(bytes, "an array")?;
    bytemuck::try_zeroed_vec(length)
        .map_err(|()| Error::Machine(format!("out of memory: {bytes} bytes were refused")))
}

fn to_complex(values: Vec<f64>) -> Result<Vec<Complex>> {
    crate::memory::ensure(size_of::<Complex>() * values.len(), "the complex values")?;
    Ok(values.into_iter().map(Complex::from).collect())
}

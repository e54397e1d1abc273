//! Sparse and dense matrices.

mod csr;
mod dense;
mod generators;
mod ldu;
mod norms;
mod scalar;

pub use csr::Csr;
pub(crate) use csr::{check_limit, transpose_pattern};
pub use dense::Dense;
pub use generators::Generator;
pub use ldu::{LduMap, LduPattern, LduValues};
pub use norms::{LinearMap, backward_error, norm_2, norm_inf, residual};
pub(crate) use norms::{backward_error_of, norm_inf_of, norms_inf_of};
pub use scalar::{Complex, FactorScalar, Scalar};

use crate::{Error, Result};

/// A matrix in the storage that its source had.
#[derive(Clone, Debug, PartialEq)]
pub enum Matrix {
    Sparse(Csr),
    Dense(Dense),
}

impl Matrix {
    /// Rows, then columns.
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Sparse(a) => (a.rows(), a.cols()),
            Self::Dense(a) => (a.rows(), a.cols()),
        }
    }

    /// A dense matrix loses its zeros.
    pub fn into_sparse(self) -> Result<Csr> {
        match self {
            Self::Sparse(a) => Ok(a),
            Self::Dense(a) => a.to_sparse(),
        }
    }

    pub fn into_dense(self) -> Result<Dense> {
        match self {
            Self::Dense(a) => Ok(a),
            Self::Sparse(a) => {
                let mut dense = Dense::try_zeros(a.rows(), a.cols())?;
                for i in 0..a.rows() {
                    a.entries(i).for_each(|(j, value)| dense[(i, j)] = value);
                }
                Ok(dense)
            }
        }
    }
}

/// A matrix, with the right-hand side and starting guess that came with it.
#[derive(Clone, Debug, PartialEq)]
pub struct System {
    pub matrix: Matrix,
    pub rhs: Option<Vec<f64>>,
    pub x0: Option<Vec<f64>>,
}

impl From<Matrix> for System {
    fn from(matrix: Matrix) -> Self {
        Self { matrix, rhs: None, x0: None }
    }
}

/// Zeros, or an error where `vec!` would abort.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(length: usize) -> Result<Vec<T>> {
    let bytes = length.saturating_mul(size_of::<T>());
    crate::memory::ensure(bytes, "an array")?;
    bytemuck::try_zeroed_vec(length)
        .map_err(|()| Error::Machine(format!("out of memory: {bytes} bytes were refused")))
}

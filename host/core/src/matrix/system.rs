//! Matrices, systems and blocks of vectors, in whichever storage and kind of number their source had.

use super::{Complex, Csr, Dense, Scalar, to_complex};
use crate::Result;

/// A matrix in the storage that its source had.
#[derive(Clone, Debug, PartialEq)]
pub enum Matrix<T = f64> {
    Sparse(Csr<T>),
    Dense(Dense<T>),
}

impl<T: Scalar> Matrix<T> {
    /// Rows, then columns.
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Sparse(a) => (a.rows(), a.cols()),
            Self::Dense(a) => (a.rows(), a.cols()),
        }
    }

    /// A dense matrix loses its zeros.
    pub fn into_sparse(self) -> Result<Csr<T>> {
        match self {
            Self::Sparse(a) => Ok(a),
            Self::Dense(a) => a.to_sparse(),
        }
    }

    pub fn into_dense(self) -> Result<Dense<T>> {
        match self {
            Self::Dense(a) => Ok(a),
            Self::Sparse(a) => {
                let mut dense = Dense::try_filled_with_zeros(a.rows(), a.cols())?;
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
pub struct System<T = f64> {
    pub matrix: Matrix<T>,
    pub rhs: Option<Vec<T>>,
    pub x0: Option<Vec<T>>,
}

impl<T> From<Matrix<T>> for System<T> {
    fn from(matrix: Matrix<T>) -> Self {
        Self { matrix, rhs: None, x0: None }
    }
}

impl System {
    /// The same system, with imaginary parts of zero.
    pub fn into_complex(self) -> Result<System<Complex>> {
        let matrix = match self.matrix {
            Matrix::Sparse(a) => Matrix::Sparse(a.into_complex()?),
            Matrix::Dense(a) => Matrix::Dense(a.into_complex()?),
        };
        Ok(System {
            matrix,
            rhs: self.rhs.map(to_complex).transpose()?,
            x0: self.x0.map(to_complex).transpose()?,
        })
    }
}

/// A system in the kind of number that its source had.
#[derive(Clone, Debug, PartialEq)]
pub enum AnySystem {
    Real(System),
    Complex(System<Complex>),
}

impl AnySystem {
    /// Rows, then columns.
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Real(system) => system.matrix.shape(),
            Self::Complex(system) => system.matrix.shape(),
        }
    }

    pub fn into_complex(self) -> Result<System<Complex>> {
        match self {
            Self::Real(system) => system.into_complex(),
            Self::Complex(system) => Ok(system),
        }
    }
}

impl From<Matrix> for AnySystem {
    fn from(matrix: Matrix) -> Self {
        Self::Real(matrix.into())
    }
}

impl From<Matrix<Complex>> for AnySystem {
    fn from(matrix: Matrix<Complex>) -> Self {
        Self::Complex(matrix.into())
    }
}

/// Vectors, a column each, in the kind of number that their source had.
#[derive(Clone, Debug, PartialEq)]
pub enum AnyBlock {
    Real(Dense),
    Complex(Dense<Complex>),
}

impl AnyBlock {
    pub fn into_complex(self) -> Result<Dense<Complex>> {
        match self {
            Self::Real(block) => block.into_complex(),
            Self::Complex(block) => Ok(block),
        }
    }
}

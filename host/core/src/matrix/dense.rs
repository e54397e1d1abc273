//! Dense matrices, and blocks of vectors.

use std::ops::{Index, IndexMut};

use rayon::prelude::*;

use super::{Complex, Csr, Scalar, to_complex, zeroed};
use crate::{Error, Result};

/// A matrix stored column by column, with no padding.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense<T = f64> {
    rows: usize,
    cols: usize,
    values: Vec<T>,
}

// Nothing would tell the compiler these methods' scalar.
impl Dense {
    /// The most entries that a dense matrix may have: 131,072 squared, which takes 128 GiB.
    pub const LIMIT: usize = 1 << 34;

    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self::filled(rows, cols, 0.0)
    }

    /// As [`Dense::zeros`], for sizes that come from the user.
    pub fn try_zeros(rows: usize, cols: usize) -> Result<Self> {
        Self::try_filled_with_zeros(rows, cols)
    }

    pub(super) fn into_complex(self) -> Result<Dense<Complex>> {
        Ok(Dense { rows: self.rows, cols: self.cols, values: to_complex(self.values)? })
    }
}

impl<T: Scalar> Dense<T> {
    pub(crate) fn try_filled_with_zeros(rows: usize, cols: usize) -> Result<Self> {
        if rows.saturating_mul(cols) > Dense::LIMIT {
            let limit = Dense::LIMIT;
            return Err(Error::Input(format!(
                "a dense matrix may have at most {limit} entries, not {rows} x {cols}"
            )));
        }
        Ok(Self { rows, cols, values: zeroed(rows * cols)? })
    }

    /// Takes `values` as the rows, one after another.
    pub(crate) fn from_row_major(rows: usize, cols: usize, values: Vec<T>) -> Result<Self> {
        /// Enough to use the whole of each cache line that is read.
        const COLUMNS_PER_TASK: usize = 16;
        let given = Self::new(rows, cols, values)?;
        if rows.min(cols) <= 1 {
            return Ok(given);
        }
        let mut a = Self::try_filled_with_zeros(rows, cols)?;
        a.values.par_chunks_mut(COLUMNS_PER_TASK * rows).enumerate().for_each(|(task, columns)| {
            for (i, row) in given.values.chunks_exact(cols).enumerate() {
                for (column, &value) in columns.chunks_exact_mut(rows).zip(&row[task * COLUMNS_PER_TASK..]) {
                    column[i] = value;
                }
            }
        });
        Ok(a)
    }

    /// The entries that are not zero.
    pub fn to_sparse(&self) -> Result<Csr<T>> {
        Csr::from_rows(self.rows, self.cols, |i, entries| {
            entries
                .extend((0..self.cols).map(|j| (j as u32, self[(i, j)])).filter(|entry| entry.1 != T::ZERO));
        })
    }
}

impl<T: Copy> Dense<T> {
    /// Takes `values` as the columns, one after another.
    pub fn new(rows: usize, cols: usize, values: Vec<T>) -> Result<Self> {
        if rows.checked_mul(cols) != Some(values.len()) {
            let given = values.len();
            return Err(Error::Input(format!("{given} values do not fill a {rows} x {cols} matrix")));
        }
        Ok(Self { rows, cols, values })
    }

    /// A matrix of one column.
    pub fn from_column(values: Vec<T>) -> Self {
        Self { rows: values.len(), cols: 1, values }
    }

    /// Calls `entry(row, column)` for every entry, in storage order.
    pub fn from_fn(rows: usize, cols: usize, mut entry: impl FnMut(usize, usize) -> T) -> Self {
        let mut values = Vec::with_capacity(rows * cols);
        for j in 0..cols {
            values.extend((0..rows).map(|i| entry(i, j)));
        }
        Self { rows, cols, values }
    }

    pub(crate) fn filled(rows: usize, cols: usize, value: T) -> Self {
        Self { rows, cols, values: vec![value; rows * cols] }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    pub fn column(&self, j: usize) -> &[T] {
        &self.values[j * self.rows..][..self.rows]
    }

    pub fn column_mut(&mut self, j: usize) -> &mut [T] {
        &mut self.values[j * self.rows..][..self.rows]
    }
}

impl<T: Copy> Index<(usize, usize)> for Dense<T> {
    type Output = T;

    fn index(&self, (i, j): (usize, usize)) -> &T {
        &self.column(j)[i]
    }
}

impl<T: Copy> IndexMut<(usize, usize)> for Dense<T> {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut T {
        &mut self.column_mut(j)[i]
    }
}

//! The matrix on the card, with its permutations and scales. Assembly and refinement read the same copy.

use hotloop_device::direct::{Permutation, Side};
use hotloop_device::refinement::CsrRows;
use rayon::prelude::*;

use crate::Result;
use crate::accuracy::MatrixOnCard;
use crate::direct::problem::Problem;
use crate::gpu::{Buffer, Stream};
use crate::matrix::{Csr, Scalar};

/// [`Problem::matrix`]: the user's values as they are, with zeros added and perhaps the rows moved.
pub(super) struct MatrixBuffers<T> {
    pub offsets: Buffer<u32>,
    pub columns: Buffer<u32>,
    pub values: Buffer<T>,
    /// For each variable, the user's column and the user's row.
    pub order: Buffer<u32>,
    variable_rows: Buffer<u32>,
    pub column_variables: Buffer<u32>,
    pub variable_scales: Buffer<[f64; 2]>,
    /// In the user's numbering.
    row_scales: Buffer<f64>,
    column_scales: Buffer<f64>,
    pub row_sums: Buffer<[f64; 2]>,
    /// As in [`CsrRows`].
    positions: Buffer<u32>,
    long_rows: Buffer<u32>,
    lanes_log2: u32,
}

impl<T: Scalar> MatrixBuffers<T> {
    /// The most that they take.
    pub fn bytes(matrix: &Csr<T>) -> usize {
        (size_of::<T>() + 4) * matrix.nnz() + 72 * matrix.rows() + 4
    }

    /// Uploads the pattern and the permutations.
    pub fn new(gpu: &Stream, problem: &Problem<T>, matrix: &Csr<T>) -> Result<Self> {
        let (order, positions) = (matrix.rows(), problem.row_positions());
        // A lane takes about four entries of an average row.
        let lanes_log2 = (matrix.nnz() / order.max(1) / 3).clamp(1, 32).ilog2();
        let is_long = |&i: &u32| {
            let stored = positions.get(i as usize).unwrap_or(&i);
            matrix.span(*stored as usize).len() > CsrRows::<T>::longest_short(lanes_log2) as usize
        };
        let long_rows: Vec<u32> =
            (0..order as u32).into_par_iter().with_min_len(1 << 14).filter(is_long).collect();
        Ok(Self {
            offsets: gpu.upload(matrix.offsets())?,
            columns: gpu.upload(matrix.columns())?,
            values: gpu.allocate(matrix.nnz())?,
            order: gpu.upload(&problem.tree.order)?,
            variable_rows: gpu.upload(&problem.variable_rows)?,
            column_variables: gpu.upload(&problem.column_variables)?,
            variable_scales: gpu.allocate(order)?,
            row_scales: gpu.allocate(order)?,
            column_scales: gpu.allocate(order)?,
            row_sums: gpu.allocate(order)?,
            positions: gpu.upload(positions)?,
            long_rows: gpu.upload(&long_rows)?,
            lanes_log2,
        })
    }

    /// Uploads the values and the scales.
    pub fn load(&mut self, gpu: &Stream, problem: &Problem<T>, matrix: &Csr<T>) -> Result<()> {
        gpu.send(self.values.output(), matrix.values())?;
        gpu.send(self.row_scales.output(), &problem.scaling.rows)?;
        gpu.send(self.column_scales.output(), &problem.scaling.columns)?;
        gpu.write(self.variable_scales.output(), &problem.variable_scales())
    }

    pub fn permutation(&self, side: Side, width: usize) -> Permutation<'_> {
        let (indices, scales) = match side {
            Side::Row => (&self.variable_rows, &self.row_scales),
            Side::Column => (&self.order, &self.column_scales),
        };
        Permutation { indices: indices.input(), scales: scales.input(), width_log2: width.ilog2() }
    }

    pub fn for_refinement(&self) -> MatrixOnCard<'_, T> {
        MatrixOnCard {
            rows: CsrRows {
                offsets: self.offsets.input(),
                columns: self.columns.input(),
                values: self.values.input(),
                positions: self.positions.input(),
                long: self.long_rows.input(),
                lanes_log2: self.lanes_log2,
            },
            row_sums: self.row_sums.input(),
            row_scales: self.row_scales.input(),
            column_scales: self.column_scales.input(),
        }
    }
}

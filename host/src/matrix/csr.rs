//! Compressed sparse rows.

use std::ops::Range;

use rayon::prelude::*;

use crate::{Error, Result};

/// A sparse matrix by rows. Columns ascend within a row and none repeats; stored zeros are kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr {
    cols: usize,
    offsets: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Csr {
    /// The most rows, columns or entries that a matrix may have.
    pub const LIMIT: usize = i32::MAX as usize;

    /// Checks the three arrays, since kernels index with them unchecked.
    pub fn new(cols: usize, offsets: Vec<u32>, columns: Vec<u32>, values: Vec<f64>) -> Result<Self> {
        check_limit(offsets.len().saturating_sub(1).max(cols).max(columns.len()))?;
        let spans_entries = offsets.first() == Some(&0) && offsets.last() == Some(&(columns.len() as u32));
        if !spans_entries || !offsets.is_sorted() || columns.len() != values.len() {
            return Err(Error::Input(
                "row offsets must ascend from 0 to the number of columns and values given".into(),
            ));
        }
        let matrix = Self { cols, offsets, columns, values };
        let faulty = (0..matrix.rows()).into_par_iter().find_first(|&i| {
            let (columns, _) = matrix.row(i);
            !columns.is_sorted_by(|a, b| a < b) || columns.last().is_some_and(|&j| j as usize >= cols)
        });
        match faulty {
            Some(i) => Err(Error::Input(format!(
                "the columns of row {i} must ascend, without repeats, and stay below {cols}"
            ))),
            None => Ok(matrix),
        }
    }

    /// Builds from `(row, column, value)` in any order. Repeated positions are summed in the order given.
    pub fn from_entries(rows: usize, cols: usize, mut entries: Vec<(u32, u32, f64)>) -> Result<Self> {
        check_limit(rows.max(cols).max(entries.len()))?;
        entries.par_sort_by_key(|&(i, j, _)| (i, j));
        let mut offsets = vec![0; rows + 1];
        let mut columns = Vec::with_capacity(entries.len());
        let mut values = Vec::with_capacity(entries.len());
        for repeats in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (i, j, _) = repeats[0];
            if i as usize >= rows || j as usize >= cols {
                return Err(Error::Input(format!("entry ({i}, {j}) lies outside a {rows} x {cols} matrix")));
            }
            offsets[i as usize + 1] += 1;
            columns.push(j);
            values.push(repeats.iter().map(|entry| entry.2).sum());
        }
        for i in 0..rows {
            offsets[i + 1] += offsets[i];
        }
        Ok(Self { cols, offsets, columns, values })
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> usize {
        self.columns.len()
    }

    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.values
    }

    /// Where row `i` lies in [`Csr::columns`] and [`Csr::values`].
    pub fn span(&self, i: usize) -> Range<usize> {
        self.offsets[i] as usize..self.offsets[i + 1] as usize
    }

    /// The columns and values of row `i`.
    pub fn row(&self, i: usize) -> (&[u32], &[f64]) {
        (&self.columns[self.span(i)], &self.values[self.span(i)])
    }

    /// The `(column, value)` pairs of row `i`.
    pub fn entries(&self, i: usize) -> impl Iterator<Item = (usize, f64)> + '_ {
        let (columns, values) = self.row(i);
        columns.iter().zip(values).map(|(&j, &value)| (j as usize, value))
    }

    /// Entry `(i, j)`, or zero where none is stored.
    pub fn get(&self, i: usize, j: usize) -> f64 {
        let (columns, values) = self.row(i);
        columns.binary_search(&(j as u32)).map_or(0.0, |at| values[at])
    }
}

fn check_limit(size: usize) -> Result<()> {
    if size > Csr::LIMIT {
        return Err(Error::Input(format!(
            "a sparse matrix may have at most {} rows, columns and entries, not {size}",
            Csr::LIMIT
        )));
    }
    Ok(())
}

//! Compressed sparse rows.

use std::ops::Range;

use rayon::prelude::*;

use super::sort::{Entry, PART_ENTRIES, Rows};
use super::{Complex, Scalar, to_complex, transpose_pattern, zeroed};
use crate::process::with_threads;
use crate::{Error, Result, memory};

/// A sparse matrix by rows. Columns ascend within a row and none repeats; stored zeros are kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr<T = f64> {
    cols: usize,
    offsets: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl Csr {
    /// The most rows, columns or entries that a matrix may have.
    pub const LIMIT: usize = i32::MAX as usize;

    pub(super) fn into_complex(self) -> Result<Csr<Complex>> {
        let Self { cols, offsets, columns, values } = self;
        Ok(Csr { cols, offsets, columns, values: to_complex(values)? })
    }
}

impl<T: Scalar> Csr<T> {
    /// Checks the three arrays, since kernels index with them unchecked.
    pub fn new(cols: usize, offsets: Vec<u32>, columns: Vec<u32>, values: Vec<T>) -> Result<Self> {
        check_limit(offsets.len().saturating_sub(1).max(cols).max(columns.len()))?;
        let spans_entries = offsets.first() == Some(&0) && offsets.last() == Some(&(columns.len() as u32));
        if !spans_entries || !offsets.is_sorted() || columns.len() != values.len() {
            return Err(Error::Input(
                "row offsets must ascend from 0 to the number of columns and values given".into(),
            ));
        }
        let matrix = Self { cols, offsets, columns, values };
        let is_faulty = |&i: &usize| {
            let (columns, _) = matrix.row(i);
            !columns.is_sorted_by(|a, b| a < b) || columns.last().is_some_and(|&j| j as usize >= cols)
        };
        match with_threads(|| Ok((0..matrix.rows()).into_par_iter().find_first(is_faulty)))? {
            Some(i) => Err(Error::Input(format!(
                "the columns of row {i} must ascend, without repeats, and stay below {cols}"
            ))),
            None => Ok(matrix),
        }
    }

    /// Builds from `(row, column, value)` in any order. Repeated positions are summed in the order given.
    pub fn from_entries(rows: usize, cols: usize, entries: Vec<(u32, u32, T)>) -> Result<Self> {
        with_threads(|| {
            let is_outside = |entry: &&Entry<T>| entry.0 as usize >= rows || entry.1 as usize >= cols;
            if let Some((i, j, _)) = entries.par_iter().with_min_len(PART_ENTRIES).find_first(is_outside) {
                return Err(Error::Input(format!("entry ({i}, {j}) lies outside a {rows} x {cols} matrix")));
            }
            let parts = entries.par_chunks(PART_ENTRIES).map(<[_]>::to_vec);
            Self::from_parts(rows, cols, entries.len(), parts)
        })
    }

    /// As [`Csr::from_entries`], for `count` entries that are known to lie inside the matrix.
    pub(crate) fn from_parts(
        rows: usize,
        cols: usize,
        count: usize,
        parts: impl IndexedParallelIterator<Item = Vec<Entry<T>>>,
    ) -> Result<Self> {
        Self::from_mirrored_parts(rows, cols, count, parts, None::<fn(T) -> T>)
    }

    /// With a `mirror`, an entry off the diagonal also puts `mirror(value)` opposite itself, which `count` includes.
    pub(crate) fn from_mirrored_parts(
        rows: usize,
        cols: usize,
        count: usize,
        parts: impl IndexedParallelIterator<Item = Vec<Entry<T>>>,
        mirror: Option<impl Fn(T) -> T + Copy + Sync>,
    ) -> Result<Self> {
        check_limit(rows.max(cols).max(count))?;
        memory::ensure(Rows::<T>::bytes(rows, count), "the matrix")?;
        let Rows { offsets, columns, values, has_repeats } = Rows::sort(rows, count, parts, mirror);
        let listed = Self { cols, offsets, columns, values };
        if !has_repeats {
            return Ok(listed);
        }
        Self::build(rows, cols, &|i, sums| {
            for (j, value) in listed.entries(i) {
                match sums.last_mut() {
                    Some((last, sum)) if *last as usize == j => *sum += value,
                    _ => sums.push((j as u32, value)),
                }
            }
        })
    }

    /// For arrays that are known to pass the checks of [`Csr::new`].
    pub(super) fn from_sorted(cols: usize, offsets: Vec<u32>, columns: Vec<u32>, values: Vec<T>) -> Self {
        Self { cols, offsets, columns, values }
    }

    /// Builds in parallel. `row(i, entries)` pushes row `i` by ascending column, and is called twice for
    /// each row: once to count, once to fill.
    pub fn from_rows(
        rows: usize,
        cols: usize,
        row: impl Fn(usize, &mut Vec<(u32, T)>) + Sync,
    ) -> Result<Self> {
        with_threads(|| Self::build(rows, cols, &row))
    }

    fn build(rows: usize, cols: usize, row: &(impl Fn(usize, &mut Vec<(u32, T)>) + Sync)) -> Result<Self> {
        const ROWS_PER_TASK: usize = 4096;
        check_limit(rows.max(cols))?;
        let refill = |i, entries: &mut Vec<_>| {
            entries.clear();
            row(i, entries);
            entries.len() as u32
        };
        let mut offsets: Vec<u32> = zeroed(rows + 1)?;
        offsets[1..]
            .par_iter_mut()
            .enumerate()
            .for_each_init(Vec::new, |entries, (i, length)| *length = refill(i, entries));
        let mut nnz = 0;
        for offset in &mut offsets {
            nnz += *offset as usize;
            *offset = nnz as u32;
        }
        check_limit(nnz)?;

        let (mut columns, mut values) = (zeroed(nnz)?, zeroed(nnz)?);
        let (mut columns_left, mut values_left) = (&mut columns[..], &mut values[..]);
        let mut tasks = Vec::new();
        for first in (0..rows).step_by(ROWS_PER_TASK) {
            let end = rows.min(first + ROWS_PER_TASK);
            let length = (offsets[end] - offsets[first]) as usize;
            let shares = columns_left.split_off_mut(..length).zip(values_left.split_off_mut(..length));
            tasks.extend(shares.map(|shares| (first..end, shares)));
        }
        tasks.into_par_iter().for_each_init(Vec::new, |entries, (rows, (columns, values))| {
            let mut slots = columns.iter_mut().zip(values);
            for i in rows {
                refill(i, entries);
                for (&entry, (column, value)) in entries.iter().zip(&mut slots) {
                    (*column, *value) = entry;
                }
            }
        });
        Self::new(cols, offsets, columns, values)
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

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// Where row `i` lies in [`Csr::columns`] and [`Csr::values`].
    pub fn span(&self, i: usize) -> Range<usize> {
        self.offsets[i] as usize..self.offsets[i + 1] as usize
    }

    /// The columns and values of row `i`.
    pub fn row(&self, i: usize) -> (&[u32], &[T]) {
        (&self.columns[self.span(i)], &self.values[self.span(i)])
    }

    /// The `(column, value)` pairs of row `i`.
    pub fn entries(&self, i: usize) -> impl Iterator<Item = (usize, T)> + '_ {
        let (columns, values) = self.row(i);
        columns.iter().zip(values).map(|(&j, &value)| (j as usize, value))
    }

    /// Entry `(i, j)`, or zero where none is stored.
    pub fn get(&self, i: usize, j: usize) -> T {
        let (columns, values) = self.row(i);
        columns.binary_search(&(j as u32)).map_or(T::ZERO, |at| values[at])
    }

    pub fn diagonal(&self) -> Vec<T> {
        (0..self.rows().min(self.cols)).into_par_iter().map(|i| self.get(i, i)).collect()
    }

    pub fn transpose(&self) -> Self {
        let [offsets, columns, sources] = transpose_pattern(self.cols, &self.offsets, &self.columns);
        let values = sources.par_iter().map(|&source| self.values[source as usize]).collect();
        Self { cols: self.rows(), offsets, columns, values }
    }

    /// The first position of a square matrix where `a[i][j]` and `a[j][i]` differ by more than `tolerance`
    /// times the larger of themselves and `sqrt |a[i][i] a[j][j]|`. A tolerance of 0 asks for equality.
    pub fn asymmetry(&self, tolerance: f64) -> Option<(usize, usize)> {
        let differs = |i, j, value: T| {
            let mirror = self.get(j, i);
            let diagonal = || self.get(i, i).abs().sqrt() * self.get(j, j).abs().sqrt();
            value != mirror
                && (value - mirror).abs() > tolerance * value.abs().max(mirror.abs()).max(diagonal())
        };
        (0..self.rows())
            .into_par_iter()
            .find_map_first(|i| self.entries(i).find(|&(j, value)| differs(i, j, value)).map(|(j, _)| (i, j)))
    }

    /// Whether the matrix is square and has no [`Csr::asymmetry`].
    pub fn is_symmetric(&self, tolerance: f64) -> bool {
        self.rows() == self.cols && self.asymmetry(tolerance).is_none()
    }
}

pub(crate) fn check_limit(size: usize) -> Result<()> {
    if size > Csr::LIMIT {
        return Err(Error::Input(format!(
            "a sparse matrix may have at most {} rows, columns and entries, not {size}",
            Csr::LIMIT
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transposing_swaps_positions() {
        let a = Csr::from_entries(2, 3, vec![(1, 0, 4.0), (0, 2, 1.0), (0, 0, 2.0), (0, 2, 0.5)]).unwrap();
        let expected = Csr::from_entries(3, 2, vec![(0, 1, 4.0), (2, 0, 1.5), (0, 0, 2.0)]).unwrap();
        assert_eq!(a.transpose(), expected);
    }

    #[test]
    fn symmetry_forgives_round_off_only() {
        let with = |upper, lower| {
            Csr::from_entries(2, 2, vec![(0, 0, 1e6), (1, 1, 1e6), (0, 1, upper), (1, 0, lower)]).unwrap()
        };
        assert!(with(1e-10, -1e-10).is_symmetric(1e-12));
        assert!(!with(1e-10, -1e-10).is_symmetric(0.0));
        assert_eq!(with(1.0, 1.001).asymmetry(1e-12), Some((0, 1)));
        assert_eq!(Csr::from_entries(2, 2, vec![(1, 0, 1.0)]).unwrap().asymmetry(1e-12), Some((1, 0)));
    }

    #[test]
    fn malformed_arrays_are_refused() {
        assert!(Csr::new(2, vec![0, 2], vec![1, 0], vec![1.0; 2]).is_err());
        assert!(Csr::new(2, vec![0, 1], vec![2], vec![1.0]).is_err());
        assert!(Csr::new(2, vec![0, 2, 1], vec![0], vec![1.0]).is_err());
        assert!(Csr::<f64>::new(2, vec![], vec![], vec![]).is_err());
    }
}

//! Where a sparse matrix has entries: all that plans depend on.

use std::ops::Range;

use rayon::prelude::*;

use crate::Result;
use crate::matrix::{Csr, check_limit, transpose_pattern};

/// The entries that repay handing a task to another thread.
pub const TASK_ENTRIES: usize = 1 << 15;

/// The offsets and columns of a CSR matrix. Columns ascend in a row, and lie below `cols`.
#[derive(Clone)]
pub struct Pattern {
    pub cols: usize,
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
}

/// A row in the making, which takes each column once.
pub struct Row {
    columns: Vec<u32>,
    first: usize,
    is_taken: Vec<bool>,
}

impl Row {
    pub fn insert(&mut self, column: u32) {
        if !std::mem::replace(&mut self.is_taken[column as usize], true) {
            self.columns.push(column);
        }
    }

    pub fn count(&self) -> usize {
        self.columns.len() - self.first
    }

    fn finish(&mut self) -> u32 {
        let columns = &mut self.columns[self.first..];
        columns.sort_unstable();
        columns.iter().for_each(|&column| self.is_taken[column as usize] = false);
        let count = self.count();
        self.first = self.columns.len();
        count as u32
    }
}

impl Pattern {
    pub fn of(a: &Csr) -> Self {
        Self { cols: a.cols(), offsets: a.offsets().to_vec(), columns: a.columns().to_vec() }
    }

    /// Builds in parallel: `fill(i, row)` inserts the columns of row `i`, in any order.
    pub fn from_rows(rows: usize, cols: usize, fill: impl Fn(usize, &mut Row) + Sync) -> Result<Self> {
        let band = rows.div_ceil(8 * rayon::current_num_threads()).max(16);
        let mut offsets = vec![0; rows + 1];
        let build = |(task, lengths): (usize, &mut [u32])| {
            let mut row = Row { columns: Vec::new(), first: 0, is_taken: vec![false; cols] };
            for (i, length) in (task * band..).zip(lengths) {
                fill(i, &mut row);
                *length = row.finish();
            }
            row.columns
        };
        let bands: Vec<_> = offsets[1..].par_chunks_mut(band).enumerate().map(build).collect();
        check_limit(bands.iter().map(Vec::len).sum())?;
        for i in 0..rows {
            offsets[i + 1] += offsets[i];
        }
        Ok(Self { cols, offsets, columns: join(&bands) })
    }

    pub fn full(rows: usize, cols: usize) -> Result<Self> {
        Self::from_rows(rows, cols, |_, row| (0..cols as u32).for_each(|j| row.insert(j)))
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn nnz(&self) -> usize {
        self.columns.len()
    }

    pub fn span(&self, i: usize) -> Range<usize> {
        self.offsets[i] as usize..self.offsets[i + 1] as usize
    }

    pub fn row(&self, i: usize) -> &[u32] {
        &self.columns[self.span(i)]
    }

    /// Whether row `i` has a column from `width` on.
    pub fn reaches(&self, i: usize, width: usize) -> bool {
        self.row(i).last().is_some_and(|&j| j as usize >= width)
    }

    /// All such rows, in ascending order.
    pub fn rows_reaching(&self, width: usize) -> Vec<usize> {
        let candidates = if width < self.cols { self.rows() } else { 0 };
        (0..candidates).into_par_iter().filter(|&i| self.reaches(i, width)).collect()
    }

    /// Where entry `(i, j)` lies, if it is stored.
    pub fn find(&self, i: usize, j: usize) -> Option<usize> {
        self.row(i).binary_search(&(j as u32)).ok().map(|at| self.offsets[i] as usize + at)
    }

    /// The pattern of the product. The rows that are empty in `wanted` are left empty.
    pub fn times(&self, other: &Self, wanted: Option<&Self>) -> Result<Self> {
        Self::from_rows(self.rows(), other.cols, |i, row| {
            if wanted.is_none_or(|wanted| !wanted.row(i).is_empty()) {
                self.row(i).iter().flat_map(|&k| other.row(k as usize)).for_each(|&j| row.insert(j));
            }
        })
    }

    /// The transpose, and where each of its entries lies here.
    pub fn transpose(&self) -> (Self, Vec<u32>) {
        let [offsets, columns, sources] = transpose_pattern(self.cols, &self.offsets, &self.columns);
        (Self { cols: self.rows(), offsets, columns }, sources)
    }

    /// The number of rows that make one task. It depends on the pattern alone, and so do sums by task.
    pub fn band(&self) -> usize {
        (TASK_ENTRIES * self.rows() / self.nnz().max(1)).clamp(1, TASK_ENTRIES / 4)
    }

    /// Calls `fill(scratch, i, items)` for every row in parallel, with the row's share of an item for each entry.
    pub fn fill_rows<T: Send, S>(
        &self,
        mut items: &mut [T],
        scratch: impl Fn() -> S + Send + Sync,
        fill: impl Fn(&mut S, usize, &mut [T]) + Send + Sync,
    ) {
        let mut tasks = Vec::new();
        for first in (0..self.rows()).step_by(self.band()) {
            let rows = first..self.rows().min(first + self.band());
            let share = items.split_off_mut(..(self.offsets[rows.end] - self.offsets[first]) as usize);
            tasks.push((rows, share.expect("an item for each entry")));
        }
        tasks.into_par_iter().for_each_init(scratch, |scratch, (rows, items)| {
            let start = self.offsets[rows.start] as usize;
            for i in rows {
                let span = self.span(i);
                fill(scratch, i, &mut items[span.start - start..span.end - start]);
            }
        });
    }
}

/// `concat` on all threads, since touching fresh memory is most of its cost.
fn join<T: Copy + Default + Send + Sync>(parts: &[Vec<T>]) -> Vec<T> {
    let mut whole = vec![T::default(); parts.iter().map(Vec::len).sum()];
    let mut rest = &mut whole[..];
    let shares: Vec<_> = parts.iter().filter_map(|part| rest.split_off_mut(..part.len())).collect();
    shares.into_par_iter().zip(parts).for_each(|(share, part)| share.copy_from_slice(part));
    whole
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transpose_is_that_of_the_serial_loop() {
        let mut random = fastrand::Rng::with_seed(1);
        for (rows, cols, entries, reach) in
            [(0, 0, 0, 1), (3, 1, 2, 1), (5, 700, 0, 1), (900, 31, 4000, 31), (40_000, 9001, 200_000, 50)]
        {
            let entry = |k: u32| {
                let i = random.usize(..rows);
                (i as u32, ((i * cols / rows + random.usize(..reach)) % cols) as u32, f64::from(k))
            };
            let a = Csr::from_entries(rows, cols, (0..entries).map(entry).collect()).unwrap();
            let (Pattern { cols, offsets, columns }, sources) = Pattern::of(&a).transpose();
            let values = sources.iter().map(|&k| a.values()[k as usize]).collect();
            let swapped = (0..rows).flat_map(|i| a.entries(i).map(move |(j, value)| (j, i, value)));
            let mut swapped = Vec::from_iter(swapped);
            swapped.sort_by_key(|entry| entry.0);
            let found = Csr::new(cols, offsets, columns, values).unwrap();
            let found = (0..found.rows()).flat_map(|j| found.entries(j).map(move |(i, value)| (j, i, value)));
            assert!(found.eq(swapped));
        }
    }
}

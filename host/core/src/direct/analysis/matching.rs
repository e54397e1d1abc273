//! The matching of rows to columns with about the largest product, and the scales that it gives.
//!
//! The logarithms of the entries are rounded, so that near ties are ties: telling them apart takes paths as long as the
//! matrix, and gains nothing.
//!
//! Olschowka and Neumaier (1996), "A new pivoting strategy for Gaussian elimination", Linear Algebra Appl. 240.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use rayon::prelude::*;

use super::assignment::{Assignment, assign};
use super::compress::Pattern;
use super::graph::pieces;
use super::path_search::{Costs, FORBIDDEN, UNMATCHED};
use super::scaling::equilibrate;
use crate::matrix::{Csr, Scalar};

/// Logarithms are whole numbers, with so many to a factor of two. Costs count whole factors of two.
const BINADE: i32 = 1 << 16;
/// In place of the logarithm of zero.
const ZERO: i32 = i32::MIN;
/// The rows that a thread takes at a time.
const ROWS_AT_ONCE: usize = 2048;

/// A column for each row, and scales that make those entries 1 in size and no other entry above 2.
#[derive(Clone, Debug, PartialEq)]
pub struct Matching {
    pub column_of_row: Vec<u32>,
    pub row_scale: Vec<f64>,
    pub column_scale: Vec<f64>,
    /// The columns that a largest matching of nonzero entries leaves over, ascending.
    pub unmatched: Vec<usize>,
}

/// Finds the entries, one in each row and column, whose product is largest in size, to within a factor of 2 for each row.
/// Where every such product is zero, as many of them as possible are not.
///
/// Where the scales would pass the range of doubles, those of [`equilibrate`] take their place.
pub fn match_rows<T: Scalar>(matrix: &Csr<T>) -> Matching {
    match_rows_telling(matrix, &|_| ())
}

/// As [`match_rows`]. If no row is left over, `on_perfect` sees their columns before the scales are worked out.
pub fn match_rows_telling<T: Scalar>(matrix: &Csr<T>, on_perfect: &dyn Fn(&[u32])) -> Matching {
    match_part(matrix, false, on_perfect)
}

/// With `is_symmetric`, the rows and the columns that stay unmatched are the same (Duff and Pralet).
pub(super) fn match_part<T: Scalar>(
    matrix: &Csr<T>,
    is_symmetric: bool,
    on_perfect: &dyn Fn(&[u32]),
) -> Matching {
    let n = matrix.rows();
    assert_eq!(n, matrix.cols(), "the matrix must be square");
    let logarithm = |value: &T| match value.abs() {
        0.0 => ZERO,
        size => (size.min(f64::MAX).log2() * f64::from(BINADE)).round() as i32,
    };
    let logarithms: Vec<i32> = matrix.values().par_iter().with_min_len(ROWS_AT_ONCE).map(logarithm).collect();
    let pattern = Pattern { offsets: matrix.offsets(), columns: matrix.columns() };
    let sizes = Sizes { pattern, logarithms: &logarithms };
    let matching =
        |sizes: Sizes| if is_symmetric { sizes.symmetric_matching() } else { sizes.matching(on_perfect) };
    let (mut assignment, mut column_exponents) = matching(sizes);
    let left_over = |partners: &[u32]| Vec::from_iter((0..n).filter(|&k| partners[k] == UNMATCHED));
    let unmatched = left_over(&assignment.row_of_column);
    if !unmatched.is_empty() {
        // Prices bound the scales only in a perfect matching, so the part that can be matched is matched again.
        let (rows, columns) = (&assignment.column_of_row, &assignment.row_of_column);
        let columns = if is_symmetric { rows } else { columns };
        let part =
            sizes.map(|i, j, size| if rows[i] == UNMATCHED || columns[j] == UNMATCHED { ZERO } else { size });
        (assignment, column_exponents) = matching(Sizes { pattern, logarithms: &part });
    }
    let row_exponents = complete_exponents(matrix, &assignment, &mut column_exponents);
    let (rows, columns) = (left_over(&assignment.column_of_row), left_over(&assignment.row_of_column));
    let mut column_of_row = assignment.column_of_row;
    rows.into_iter().zip(columns).for_each(|(i, j)| column_of_row[i] = j as u32);

    // Rows may gain any factor that columns lose. This one leaves both furthest from overflow.
    let exponents = row_exponents.iter().copied().chain(column_exponents.iter().map(|exponent| -exponent));
    let (least, most) = exponents.fold((f64::MAX, f64::MIN), |(least, most), x| (least.min(x), most.max(x)));
    let scales = |exponents: Vec<f64>, shift: f64| -> Vec<f64> {
        exponents.par_iter().with_min_len(ROWS_AT_ONCE).map(|exponent| (exponent + shift).exp2()).collect()
    };
    let shift = least.midpoint(most);
    let (row_scale, column_scale) = (scales(row_exponents, -shift), scales(column_exponents, shift));
    let is_in_range = row_scale.iter().chain(&column_scale).all(|scale| scale.is_normal());
    let (row_scale, column_scale) = if is_in_range { (row_scale, column_scale) } else { equilibrate(matrix) };
    Matching { column_of_row, row_scale, column_scale, unmatched }
}

/// The logarithms of the sizes of a matrix's entries.
#[derive(Clone, Copy)]
struct Sizes<'a> {
    pattern: Pattern<'a>,
    logarithms: &'a [i32],
}

impl Sizes<'_> {
    fn row(&self, i: usize) -> impl Iterator<Item = (usize, i32)> {
        let logarithms = &self.logarithms[self.pattern.offsets[i] as usize..];
        self.pattern.row(i).iter().map(|&j| j as usize).zip(logarithms.iter().copied())
    }

    /// A value for each entry, from its row, its column and its logarithm.
    fn map<V: Copy + Default + Send>(&self, value: impl Fn(usize, usize, i32) -> V + Sync) -> Vec<V> {
        let (n, offsets) = (self.pattern.rows(), self.pattern.offsets);
        let blocks =
            Vec::from_iter((0..n).step_by(ROWS_AT_ONCE).map(|start| start..n.min(start + ROWS_AT_ONCE)));
        let mut values = vec![V::default(); self.logarithms.len()];
        let rooms =
            pieces(&mut values, blocks.iter().map(|rows| (offsets[rows.end] - offsets[rows.start]) as usize));
        blocks.into_par_iter().zip(rooms).for_each(|(rows, room)| {
            let mut room = room.iter_mut();
            rows.for_each(|i| {
                self.row(i).zip(&mut room).for_each(|((j, size), slot)| *slot = value(i, j, size))
            });
        });
        values
    }

    fn nonzeros(&self, i: usize) -> impl Iterator<Item = (usize, i32)> {
        self.row(i).filter(|entry| entry.1 != ZERO)
    }

    fn rows(&self) -> impl IndexedParallelIterator<Item = usize> {
        (0..self.pattern.rows()).into_par_iter().with_min_len(ROWS_AT_ONCE)
    }

    fn row_peak(&self, i: usize) -> i32 {
        self.nonzeros(i).map(|entry| entry.1).max().unwrap_or(0)
    }

    /// The matching, and the exponents of its columns' scales.
    fn matching(&self, on_perfect: &dyn Fn(&[u32])) -> (Assignment, Vec<f64>) {
        let rows: Vec<i32> = self.rows().map(|i| self.row_peak(i)).collect();
        let columns = Vec::from_iter(rows.iter().map(|_| AtomicI32::new(ZERO)));
        self.rows().for_each(|i| {
            for (j, size) in self.nonzeros(i).filter(|&(j, size)| size - rows[i] > columns[j].load(Relaxed)) {
                columns[j].fetch_max(size - rows[i], Relaxed);
            }
        });
        let columns = Vec::from_iter(columns.into_iter().map(AtomicI32::into_inner));
        let costs = self.map(|i, j, size| match size {
            ZERO => FORBIDDEN,
            _ => ((rows[i] + columns[j] - size) / BINADE) as u16,
        });
        let assignment = assign(Costs { pattern: self.pattern, values: &costs }, on_perfect);
        let exponent = |(&peak, &price): (&i32, &u64)| -f64::from(peak) / f64::from(BINADE) - price as f64;
        let exponents = columns.iter().zip(&assignment.prices).map(exponent).collect();
        (assignment, exponents)
    }

    /// Rounds an entry and its mirror image alike first, so that the mirror image of the matching is as good.
    fn symmetric_matching(&self) -> (Assignment, Vec<f64>) {
        let halves: Vec<i32> = self.rows().map(|i| (self.row_peak(i) + 1) >> 1).collect();
        let rounded = self.map(|i, j, size| match size {
            ZERO => ZERO,
            _ => (size - halves[i] - halves[j]) / BINADE * BINADE,
        });
        let (assignment, mut exponents) = Sizes { logarithms: &rounded, ..*self }.matching(&|_| ());
        exponents.iter_mut().zip(halves).for_each(|(x, half)| *x -= f64::from(half) / f64::from(BINADE));
        (assignment, exponents)
    }
}

/// The exponents of the rows' scales, which make matched entries 1. Each unmatched row, and then each such column, gets
/// the one that makes its largest entry 1.
fn complete_exponents<T: Scalar>(matrix: &Csr<T>, assignment: &Assignment, columns: &mut [f64]) -> Vec<f64> {
    let is_matched = |j: usize| assignment.row_of_column[j] != UNMATCHED;
    let nonzeros = |i: usize| matrix.entries(i).filter(|entry| entry.1 != T::ZERO);
    let to_one = |value: T, other: f64| -value.abs().log2() - other;
    let of_row = |(i, &j): (usize, &u32)| match j {
        UNMATCHED => {
            let bounds =
                nonzeros(i).filter(|&(j, _)| is_matched(j)).map(|(j, value)| to_one(value, columns[j]));
            bounds.reduce(f64::min).unwrap_or(0.0)
        }
        _ => to_one(matrix.get(i, j as usize), columns[j as usize]),
    };
    let rows: Vec<f64> =
        assignment.column_of_row.par_iter().with_min_len(ROWS_AT_ONCE).enumerate().map(of_row).collect();
    if assignment.row_of_column.contains(&UNMATCHED) {
        let mut bounds = vec![f64::INFINITY; columns.len()];
        for (i, &row) in rows.iter().enumerate() {
            for (j, value) in nonzeros(i).filter(|&(j, _)| !is_matched(j)) {
                bounds[j] = bounds[j].min(to_one(value, row));
            }
        }
        for j in (0..columns.len()).filter(|&j| !is_matched(j)) {
            columns[j] = if bounds[j].is_finite() { bounds[j] } else { 0.0 };
        }
    }
    rows
}

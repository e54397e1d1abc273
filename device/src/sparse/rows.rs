//! Matrices in compressed rows, and the groups of lanes that share a row.

use core::ops::Range;

use crate::In;
use crate::intrinsics::thread::{index_1d, thread_idx_x};
use crate::intrinsics::warp::warp_shuffle_xor;

/// Where a matrix has entries. Its columns ascend in each row, and are in range.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Structure<'a> {
    pub offsets: In<'a, u32>,
    pub columns: In<'a, u32>,
}

impl Structure<'_> {
    #[inline(always)]
    pub(super) fn rows(self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    pub(super) fn span(self, row: usize) -> Range<usize> {
        self.offsets.get(row) as usize..self.offsets.get(row + 1) as usize
    }

    /// The last entry of a row that is not past `column`, or else the row's start.
    #[inline(always)]
    pub(super) fn seek(self, row: usize, column: u32) -> usize {
        let span = self.span(row);
        last_at_most(span.start as u32, span.len() as u32, column, |at| self.columns.get(at)) as usize
    }
}

/// The row that holds an entry.
#[inline(always)]
pub(super) fn row_of(offsets: In<u32>, entry: usize) -> usize {
    last_at_most(0, offsets.len() as u32 - 1, entry as u32, |row| offsets.get(row)) as usize
}

/// A matrix.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub pattern: Structure<'a>,
    pub values: In<'a, f64>,
}

impl Rows<'_> {
    /// The entry at a position, or zero.
    #[inline(always)]
    pub(super) fn get(self, row: usize, column: u32) -> f64 {
        let at = self.pattern.seek(row, column);
        let is_stored = at < self.pattern.span(row).end && self.pattern.columns.get(at) == column;
        if is_stored { self.values.get(at) } else { 0.0 }
    }

    #[inline(always)]
    pub(super) fn entry(self, at: usize) -> (usize, f64) {
        (self.pattern.columns.get(at) as usize, self.values.get(at))
    }
}

/// In place of a column, and greater than any.
pub(super) const NO_COLUMN: u32 = u32::MAX;

/// Of `length` ascending items from `first` on, the last that is at most `wanted`, or else the first.
#[inline(always)]
fn last_at_most(mut first: u32, mut length: u32, wanted: u32, item: impl Fn(usize) -> u32) -> u32 {
    while length > 1 {
        let half = length / 2;
        first += if item((first + half) as usize) <= wanted { half } else { 0 };
        length -= half;
    }
    first
}

/// Lanes in aligned groups of a power of two, up to a warp. Group `i` of the grid has row `i`.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub row: usize,
    pub lanes: u32,
    /// This lane's place in the group.
    pub part: u32,
}

impl Group {
    #[inline(always)]
    pub fn new(lane_bits: u32) -> Self {
        let lanes = 1 << lane_bits;
        Self { row: index_1d() >> lane_bits, lanes, part: thread_idx_x() as u32 & (lanes - 1) }
    }

    /// The ends of the row, or of nothing if the group lies past the last.
    #[inline(always)]
    pub fn span(self, offsets: In<u32>) -> (u32, u32) {
        if self.row + 1 < offsets.len() { (offsets.get(self.row), offsets.get(self.row + 1)) } else { (0, 0) }
    }

    /// This lane's share of `first..end`.
    #[inline(always)]
    pub fn share(self, (first, end): (u32, u32)) -> impl Iterator<Item = usize> {
        let mut next = first + self.part;
        core::iter::from_fn(move || {
            next += self.lanes;
            (next - self.lanes < end).then_some((next - self.lanes) as usize)
        })
    }

    /// Merges the values of the group's lanes. The whole warp must call.
    #[inline(always)]
    pub fn reduce<T: crate::Plain>(self, mut value: T, merge: impl Fn(T, T) -> T) -> T {
        let mut mask = 1;
        while mask < self.lanes {
            value = merge(value, warp_shuffle_xor(value, mask as usize));
            mask *= 2;
        }
        value
    }
}

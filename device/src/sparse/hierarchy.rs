//! Gives a multigrid hierarchy new values on its old patterns. The reference is the CPU backend.

use core::ops::Range;

use super::reduction::{self, Reduction};
use super::scalars::quotient;
use crate::intrinsics::math::{fma, sqrt};
use crate::intrinsics::thread::{block_dim_x, count_1d, index_1d, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{warp_ballot, warp_shuffle_xor};
use crate::{In, Out, SharedMemory};

/// A CSR matrix whose columns ascend in each row. The host has checked its indices.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub offsets: In<'a, u32>,
    pub columns: In<'a, u32>,
    pub values: In<'a, f64>,
}

impl Rows<'_> {
    #[inline(always)]
    fn span(self, row: usize) -> Range<usize> {
        self.offsets.get(row) as usize..self.offsets.get(row + 1) as usize
    }

    /// The entry at a position, or zero.
    #[inline(always)]
    fn get(self, row: usize, column: u32) -> f64 {
        let mut low = self.offsets.get(row);
        let mut length = self.offsets.get(row + 1) - low;
        while length > 1 {
            let half = length / 2;
            low += if self.columns.get((low + half) as usize) <= column { half } else { 0 };
            length -= half;
        }
        if length == 1 && self.columns.get(low as usize) == column {
            self.values.get(low as usize)
        } else {
            0.0
        }
    }
}

/// `inverses[i] = 1 / a[i][i]`, or 0 where that cannot be formed. The sums count the positive and the
/// negative ones. Any grid; its threads take the rows in turn.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct InvertDiagonal<'a> {
    pub a: Rows<'a>,
    pub inverses: Out<'a, f64>,
    pub sums: Reduction<'a>,
}
kernel!(invert_diagonal(InvertDiagonal<'_>), threads = 512, shared = reduction::SHARED_BYTES, resident = 4);

impl InvertDiagonal<'_> {
    fn run(self) {
        let (mut counts, mut i) = ([0.0; 2], index_1d());
        while i < self.inverses.len() {
            let inverse = quotient(1.0, self.a.get(i, i as u32)).unwrap_or(0.0);
            self.inverses.set(i, inverse);
            counts = [counts[0] + f64::from(inverse > 0.0), counts[1] + f64::from(inverse < 0.0)];
            i += count_1d();
        }
        self.sums.finish(counts, &mut SharedMemory::of_block());
    }
}

/// A row's smoothing weight, from its inverse diagonal and, for each entry, the value and the inverse
/// diagonal of its column. It is the inverse diagonal over Gershgorin's bound for the symmetrically scaled
/// matrix, so the weighted matrix has no eigenvalue above 1, and none has to be estimated.
#[inline(always)]
pub fn smoothing_weight(inverse: f64, entries: impl Iterator<Item = (f64, f64)>) -> f64 {
    let sum = entries.fold(0.0, |sum, (value, inverse)| sum + value.abs() * sqrt(inverse.abs()));
    quotient(inverse, sum * sqrt(inverse.abs())).unwrap_or(0.0)
}

/// Thread `i` writes the [`smoothing_weight`] of row `i`. 12 bytes an entry and 20 a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Weigh<'a> {
    pub a: Rows<'a>,
    pub inverses: In<'a, f64>,
    pub weights: Out<'a, f64>,
}
kernel!(weigh(Weigh<'_>), threads = 128);

impl Weigh<'_> {
    fn run(self) {
        let i = index_1d();
        if i < self.weights.len() {
            let entry = |k| (self.a.values.get(k), self.inverses.get(self.a.columns.get(k) as usize));
            self.weights.set(i, smoothing_weight(self.inverses.get(i), self.a.span(i).map(entry)));
        }
    }
}

/// The slot of an entry that counts with the diagonal: the diagonal itself, and the weak couplings.
pub const LUMPED: u8 = u8::MAX;

/// A row of the prolongator: the indicator of the row's aggregate, after one Jacobi step of size `damping`
/// on the strong couplings.
///
/// `entries` has each value of the matrix's row with its slot, which is the place in the prolongator's row of
/// its column's aggregate. `own` is the slot of the row's own. `store` is called for each of `slots` places.
#[inline(always)]
pub fn interpolation_row(
    entries: impl Iterator<Item = (f64, u8)> + Clone,
    inverse_diagonal: f64,
    damping: f64,
    (own, slots): (u8, usize),
    mut store: impl FnMut(usize, f64),
) {
    let (lumped, strong) = entries.clone().fold((0.0, 0.0), |(lumped, strong), (value, slot)| {
        if slot == LUMPED { (lumped + value, strong) } else { (lumped, strong + value.abs()) }
    });
    // The floor matters once new values have made weak the couplings that were strong.
    let bound = ((lumped.abs() + strong) * inverse_diagonal.abs()).max(0.2);
    let step = damping * inverse_diagonal / bound;
    for place in 0..slots {
        let is_own = place == own as usize;
        let coupled = |sum, (value, slot): (f64, u8)| if slot as usize == place { sum + value } else { sum };
        store(
            place,
            f64::from(is_own) - step * entries.clone().fold(if is_own { lumped } else { 0.0 }, coupled),
        );
    }
}

/// Thread `i` writes the [`interpolation_row`] `i` of the prolongator, whose row offsets are `offsets`.
/// `slots` has an element for each entry of `a`, and `own` for each row. 9 bytes an entry read, 8 written.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Interpolate<'a> {
    pub a: Rows<'a>,
    pub inverses: In<'a, f64>,
    pub slots: In<'a, u8>,
    pub own: In<'a, u8>,
    pub offsets: In<'a, u32>,
    pub values: Out<'a, f64>,
    pub damping: f64,
}
kernel!(interpolate(Interpolate<'_>), threads = 128);

impl Interpolate<'_> {
    fn run(self) {
        let i = index_1d();
        if i < self.own.len() {
            let (first, end) = (self.offsets.get(i) as usize, self.offsets.get(i + 1) as usize);
            let entries = self.a.span(i).map(|k| (self.a.values.get(k), self.slots.get(k)));
            let store = |place, value| self.values.set(first + place, value);
            interpolation_row(
                entries,
                self.inverses.get(i),
                self.damping,
                (self.own.get(i), end - first),
                store,
            );
        }
    }
}

/// The values of `C = A B` on a known pattern.
///
/// A row of `C` has `width` groups of `2^lane_bits` lanes, up to 32. The groups take its entries in turn; the
/// lanes of one take the terms in turn, looking each up in `B`, and the first of them writes the sum.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MultiplyMatrices<'a> {
    pub a: Rows<'a>,
    pub b: Rows<'a>,
    pub offsets: In<'a, u32>,
    pub columns: In<'a, u32>,
    pub values: Out<'a, f64>,
    pub width: u32,
    pub lane_bits: u32,
}
kernel!(multiply_matrices(MultiplyMatrices<'_>), threads = 128);

impl MultiplyMatrices<'_> {
    fn run(self) {
        let lanes = 1u32 << self.lane_bits;
        let (group, part) = (index_1d() >> self.lane_bits, index_1d() as u32 & (lanes - 1));
        let (row, place) = (group / self.width as usize, (group % self.width as usize) as u32);
        let span = |offsets: In<u32>| {
            if row + 1 < offsets.len() { (offsets.get(row), offsets.get(row + 1)) } else { (0, 0) }
        };
        let ((first, end), (first_term, end_of_terms)) = (span(self.offsets), span(self.a.offsets));
        let mut entry = first + place;
        while warp_ballot(entry < end) != 0 {
            let mut sum = 0.0;
            if entry < end {
                let (column, mut term) = (self.columns.get(entry as usize), first_term + part);
                while term < end_of_terms {
                    let factor = self.b.get(self.a.columns.get(term as usize) as usize, column);
                    sum = fma(self.a.values.get(term as usize), factor, sum);
                    term += lanes;
                }
            }
            for bit in 0..self.lane_bits {
                sum += warp_shuffle_xor(sum, 1 << bit);
            }
            if entry < end && part == 0 {
                self.values.set(entry as usize, sum);
            }
            entry += self.width;
        }
    }
}

/// The largest order that [`Invert`] takes.
pub const DENSE_ORDER: usize = 80;

/// The inverse of a pivot. One that has cancelled to round-off, as the last of a singular Neumann system
/// does, gives way to its row's first diagonal, which pins the constant and keeps the inverse definite.
#[inline(always)]
pub fn pivot_inverse(pivot: f64, diagonal: f64) -> f64 {
    quotient(1.0, if pivot.abs() > 1e-10 * diagonal.abs() { pivot } else { diagonal }).unwrap_or(0.0)
}

/// Entry `(i, j)` after step `k` of Gauss-Jordan inversion in place. `row` is entry `(k, j)` and `column`
/// entry `(i, k)` before that step.
#[inline(always)]
pub fn eliminated(value: f64, (i, j, k): (usize, usize, usize), row: f64, column: f64, inverse: f64) -> f64 {
    let scaled = if j == k { inverse } else { row * inverse };
    if i == k { scaled } else { (if j == k { 0.0 } else { value }) - column * scaled }
}

/// The inverse of `a`, of order at most [`DENSE_ORDER`], row by row and without exchanges. One block, whose
/// warps take the rows in turn in shared memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Invert<'a> {
    pub a: Rows<'a>,
    pub inverse: Out<'a, f64>,
}
kernel!(invert(Invert<'_>), threads = 512, shared = (DENSE_ORDER + 3) * DENSE_ORDER * 8);

impl Invert<'_> {
    fn run(self) {
        let (n, thread) = (self.a.offsets.len() - 1, thread_idx_x());
        let mut shared = SharedMemory::of_block();
        let matrix = shared.take::<f64>(DENSE_ORDER * DENSE_ORDER);
        let [diagonal, row, column] = core::array::from_fn(|_| shared.take::<f64>(DENSE_ORDER));
        for_each_position(n, |i, j| matrix.set(i * n + j, self.a.get(i, j as u32)));
        sync_threads();
        if thread < n {
            diagonal.set(thread, matrix.get(thread * n + thread));
        }
        for k in 0..n {
            if thread < n {
                row.set(thread, matrix.get(k * n + thread));
                column.set(thread, matrix.get(thread * n + k));
            }
            sync_threads();
            let inverse = pivot_inverse(row.get(k), diagonal.get(k));
            for_each_position(n, |i, j| {
                matrix.set(
                    i * n + j,
                    eliminated(matrix.get(i * n + j), (i, j, k), row.get(j), column.get(i), inverse),
                );
            });
            sync_threads();
        }
        for_each_position(n, |i, j| self.inverse.set(i * n + j, matrix.get(i * n + j)));
    }
}

#[inline(always)]
fn for_each_position(n: usize, visit: impl Fn(usize, usize)) {
    let mut i = thread_idx_x() / 32;
    while i < n {
        for turn in 0..DENSE_ORDER.div_ceil(32) {
            let j = thread_idx_x() % 32 + 32 * turn;
            if j < n {
                visit(i, j);
            }
        }
        i += block_dim_x() / 32;
    }
}

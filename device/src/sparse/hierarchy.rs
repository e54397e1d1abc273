//! Gives a multigrid hierarchy new values on its old patterns. The reference is a dense triple product.

use super::reduction::{self, Reduction};
use super::rows::{Group, NO_COLUMN, Rows, row_of};
use super::scalars::quotient;
use crate::intrinsics::math::{fma, sqrt};
use crate::intrinsics::thread::{block_dim_x, count_1d, index_1d, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{sync_warp, warp_ballot, warp_shuffle_idx};
use crate::{In, Out, Shared, SharedMemory};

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
        let Some(start) = self.sums.begin() else { return };
        let (mut counts, mut i) = ([0.0; 2], index_1d());
        while i < self.inverses.len() {
            let inverse = quotient(1.0, self.a.get(i, i as u32)).unwrap_or(0.0);
            self.inverses.set(i, inverse);
            counts = [counts[0] + f64::from(inverse > 0.0), counts[1] + f64::from(inverse < 0.0)];
            i += count_1d();
        }
        self.sums.kept().finish(start, counts, &mut SharedMemory::of_block());
    }
}

/// What an entry adds to Gershgorin's bound for its row, given the inverse diagonal of its column.
#[inline(always)]
pub fn bound_term(value: f64, inverse: f64) -> f64 {
    value.abs() * sqrt(inverse.abs())
}

/// A row's smoothing weight, from its inverse diagonal and the sum of its [`bound_term`]s. It is the inverse
/// diagonal over Gershgorin's bound for the symmetrically scaled matrix, so the weighted matrix has no
/// eigenvalue above 1, and none has to be estimated.
#[inline(always)]
pub fn smoothing_weight(inverse: f64, sum: f64) -> f64 {
    quotient(inverse, sum * sqrt(inverse.abs())).unwrap_or(0.0)
}

/// Each row's [`smoothing_weight`]. A group of `2^lane_bits` lanes has a row, and its first lane writes.
/// 12 bytes an entry and 20 a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Weigh<'a> {
    pub a: Rows<'a>,
    pub inverses: In<'a, f64>,
    pub weights: Out<'a, f64>,
    pub lane_bits: u32,
}
kernel!(weigh(Weigh<'_>), threads = 128);

impl Weigh<'_> {
    fn run(self) {
        let group = Group::new(self.lane_bits);
        let term =
            |k| bound_term(self.a.values.get(k), self.inverses.get(self.a.pattern.columns.get(k) as usize));
        let sum = group
            .reduce(group.share(group.span(self.a.pattern.offsets)).map(term).sum::<f64>(), |a, b| a + b);
        if group.row < self.weights.len() && group.part == 0 {
            self.weights.set(group.row, smoothing_weight(self.inverses.get(group.row), sum));
        }
    }
}

/// The slot of an entry that counts with the diagonal: the diagonal itself, and the weak couplings.
pub const LUMPED: u8 = u8::MAX;

/// A row of the prolongator: the indicator of the row's aggregate, after one Jacobi step of size `damping`
/// on the strong couplings.
///
/// `entries` has each value of the matrix's row with its slot, which is the place in the prolongator's row of
/// its column's aggregate. `own` is the slot of the row's own. `store` is called for each of `places`.
#[inline(always)]
pub fn interpolation_row(
    entries: impl Iterator<Item = (f64, u8)> + Clone,
    inverse_diagonal: f64,
    damping: f64,
    own: u8,
    places: impl Iterator<Item = usize>,
    mut store: impl FnMut(usize, f64),
) {
    let (lumped, strong) = entries.clone().fold((0.0, 0.0), |(lumped, strong), (value, slot)| {
        if slot == LUMPED { (lumped + value, strong) } else { (lumped, strong + value.abs()) }
    });
    // The floor matters once new values have made weak the couplings that were strong.
    let bound = ((lumped.abs() + strong) * inverse_diagonal.abs()).max(0.2);
    let step = damping * inverse_diagonal / bound;
    for place in places {
        let is_own = place == own as usize;
        let coupled = |sum, (value, slot): (f64, u8)| if slot as usize == place { sum + value } else { sum };
        store(
            place,
            f64::from(is_own) - step * entries.clone().fold(if is_own { lumped } else { 0.0 }, coupled),
        );
    }
}

/// Each [`interpolation_row`] of the prolongator, whose row offsets are `offsets`. A group of `2^lane_bits`
/// lanes has a row, and its lanes take the places in turn.
///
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
    pub lane_bits: u32,
}
kernel!(interpolate(Interpolate<'_>), threads = 128);

impl Interpolate<'_> {
    fn run(self) {
        let group = Group::new(self.lane_bits);
        let (i, (first, end)) = (group.row, group.span(self.offsets));
        if first + group.part < end {
            let entries = self.a.pattern.span(i).map(|k| (self.a.values.get(k), self.slots.get(k)));
            let (places, store) = (group.share((0, end - first)), |place, value| {
                self.values.set(first as usize + place, value)
            });
            interpolation_row(entries, self.inverses.get(i), self.damping, self.own.get(i), places, store);
        }
    }
}

/// An entry of `I - damping W A`, where `W` has the smoother's weights. It smooths a tentative prolongator.
#[inline(always)]
pub fn jacobi_entry(value: f64, is_diagonal: bool, weight: f64, damping: f64) -> f64 {
    f64::from(is_diagonal) - damping * (weight * value)
}

/// Each [`jacobi_entry`], beside those of `a`. A group of `2^lane_bits` lanes has a row. 20 bytes an entry.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct JacobiMatrix<'a> {
    pub a: Rows<'a>,
    pub weights: In<'a, f64>,
    pub values: Out<'a, f64>,
    pub damping: f64,
    pub lane_bits: u32,
}
kernel!(jacobi_matrix(JacobiMatrix<'_>), threads = 128);

impl JacobiMatrix<'_> {
    fn run(self) {
        let group = Group::new(self.lane_bits);
        for k in group.share(group.span(self.a.pattern.offsets)) {
            let (j, value) = self.a.entry(k);
            self.values
                .set(k, jacobi_entry(value, j == group.row, self.weights.get(group.row), self.damping));
        }
    }
}

const MULTIPLY_THREADS: usize = 128;
/// A group holds this many entries of its row for each of its lanes, and makes another pass if there are more.
pub const HELD_ENTRIES: usize = 6;
/// A row that would take more passes is shared among groups.
pub const MOST_PASSES: usize = 2;

/// A group fetches and looks up so many slices of `B` at once, since it would otherwise wait for each.
const SLICES: usize = 4;

/// The values of `C = A B` on a known pattern, each summed in the order of `A`'s columns.
///
/// A group of `2^lane_bits` lanes has a row of `C`, and keeps its columns and sums in shared memory. For one
/// entry of `A` after another, the lanes share out the row of `B` in slices, and look up where each product belongs.
///
/// A row of over [`MOST_PASSES`] is cut wherever the entries of `C` pass a multiple of what a group holds. If there is such a row,
/// the grid goes on with a group for each of those multiples.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MultiplyMatrices<'a> {
    pub a: Rows<'a>,
    pub b: Rows<'a>,
    pub offsets: In<'a, u32>,
    pub columns: In<'a, u32>,
    pub values: Out<'a, f64>,
    pub lane_bits: u32,
}
kernel!(
    multiply_matrices(MultiplyMatrices<'_>),
    threads = MULTIPLY_THREADS,
    shared = MULTIPLY_THREADS * (HELD_ENTRIES + 1) * 12
);

impl MultiplyMatrices<'_> {
    fn run(self) {
        let (group, (mut first, end)) = self.task();
        let mut shared = SharedMemory::of_block();
        // The spare element of each lane sets the groups of a warp on different banks.
        let (room, start) = (
            MULTIPLY_THREADS * (HELD_ENTRIES + 1),
            (thread_idx_x() - group.part as usize) * (HELD_ENTRIES + 1),
        );
        let (sums, columns) = (shared.take::<f64>(room).skip(start), shared.take::<u32>(room).skip(start));
        while warp_ballot(first < end) != 0 {
            let held = (end - first).min(group.lanes * HELD_ENTRIES as u32);
            for k in group.share((0, held)) {
                columns.set(k, self.columns.get(first as usize + k));
                sums.set(k, 0.0);
            }
            sync_warp();
            self.add_products(group, held, columns, sums);
            group.share((0, held)).for_each(|k| self.values.set(first as usize + k, sums.get(k)));
            first += held;
        }
    }

    /// This lane's group with its row, and the entries of `C` that it computes.
    #[inline(always)]
    fn task(self) -> (Group, (u32, u32)) {
        let mut group = Group::new(self.lane_bits);
        let held = group.lanes * HELD_ENTRIES as u32;
        let cut = group.row.checked_sub(self.offsets.len() - 1).map(|further| further * held as usize);
        if let Some(cut) = cut.filter(|&cut| cut < self.values.len()) {
            group.row = row_of(self.offsets, cut);
        }
        let (first, end) = group.span(self.offsets);
        let span = match (cut, end - first > MOST_PASSES as u32 * held) {
            (None, false) => (first, end),
            (None, true) => (first, first.next_multiple_of(held)),
            (Some(cut), true) => (cut as u32, end.min(cut as u32 + held)),
            (Some(_), false) => (0, 0),
        };
        (group, span)
    }

    #[inline(always)]
    fn add_products(self, group: Group, held: u32, columns: Shared<u32>, sums: Shared<f64>) {
        let (mut term, end) = if held > 0 { group.span(self.a.pattern.offsets) } else { (0, 0) };
        let first_lane = thread_idx_x() - group.part as usize;
        while warp_ballot(term < end) != 0 {
            // Each lane fetches one entry of `A`, so that their waits overlap.
            let (mut value, mut span) = (0.0, [0; 2]);
            if term + group.part < end {
                let (at, offsets) = ((term + group.part) as usize, self.b.pattern.offsets);
                let row = self.a.pattern.columns.get(at) as usize;
                (value, span) = (self.a.values.get(at), [offsets.get(row), offsets.get(row + 1)]);
            }
            let (terms, mut which, mut done) = (end.saturating_sub(term).min(group.lanes), 0, 0);
            while warp_ballot(which < terms) != 0 {
                let mut products = [(0.0, NO_COLUMN, 0.0); SLICES];
                for product in &mut products {
                    let lane = first_lane + which as usize;
                    let (factor, [from, to]) = (warp_shuffle_idx(value, lane), warp_shuffle_idx(span, lane));
                    let k = (from + done + group.part) as usize;
                    if which < terms && k < to as usize {
                        *product = (factor, self.b.pattern.columns.get(k), self.b.values.get(k));
                    }
                    done += group.lanes;
                    if from + done >= to {
                        (which, done) = (which + 1, 0);
                    }
                }
                let (mut places, mut length) = ([0; SLICES], held);
                while length > 1 {
                    let half = length / 2;
                    for slice in 0..SLICES {
                        let is_beyond = columns.get((places[slice] + half) as usize) <= products[slice].1;
                        places[slice] += if is_beyond { half } else { 0 };
                    }
                    length -= half;
                }
                for slice in 0..SLICES {
                    let (at, (factor, column, other)) = (places[slice] as usize, products[slice]);
                    if column != NO_COLUMN && columns.get(at) == column {
                        sums.set(at, fma(factor, other, sums.get(at)));
                    }
                    sync_warp();
                }
            }
            term += group.lanes;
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
        let (n, thread) = (self.a.pattern.offsets.len() - 1, thread_idx_x());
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

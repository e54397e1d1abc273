//! Substitution through a large front, by a block for each row tile on the way up and for each window on the way down.
//!
//! Each of a block's eight warps takes eight columns of a 64 x 64 tile, and each lane two rows.

use core::array::from_fn;

use super::narrow::{Block, PANEL_BYTES, THREADS, WARPS};
use super::row_tile;
use crate::direct::{FrontLayout, NO_VARIABLE, WINDOW};
use crate::intrinsics::pipeline::{commit_copies, wait_for_copies};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_id, warp_shuffle_idx, warp_shuffle_xor};
use crate::{In, Scalar, Shared};

const COLUMNS: usize = WINDOW / WARPS;

/// A lane's two rows of its warp's columns.
type Strip<T> = [[T; 2]; COLUMNS];

/// A rectangle of a panel, at most 64 x 64.
#[derive(Clone, Copy)]
struct Rectangle<'a, T> {
    panel: In<'a, T>,
    height: u32,
    top: u32,
    rows: u32,
    left: u32,
    columns: u32,
}

impl<'a, T: Scalar> Rectangle<'a, T> {
    const FITS_SHARED_MEMORY: bool = size_of::<T>() * WINDOW * WINDOW <= PANEL_BYTES;

    /// Row tile `i` of window `j`.
    #[inline(always)]
    fn new(front: FrontLayout, panel: In<'a, T>, i: u32, j: u32) -> Self {
        let ((top, rows), left) = (row_tile(front, i), j * WINDOW as u32);
        Self {
            panel,
            height: front.height(),
            top,
            rows,
            left,
            columns: front.pivots.saturating_sub(left).min(WINDOW as u32),
        }
    }

    /// Where this lane's pair in its warp's column `k` lies in the panel, and whether it is inside the tile.
    #[inline(always)]
    fn pair(self, k: usize) -> (usize, bool) {
        let (i, j) = (2 * lane_id() as u32, (COLUMNS * warp_id() + k) as u32);
        (
            (self.top + i) as usize + (self.left + j) as usize * self.height as usize,
            i < self.rows && j < self.columns,
        )
    }

    #[inline(always)]
    fn load(self) -> Strip<T> {
        from_fn(|k| match self.pair(k) {
            (at, true) => self.panel.cast().stream(at / 2),
            _ => [T::ZERO; 2],
        })
    }

    /// Starts to copy each lane's strip to shared memory, where it costs no registers while the block waits.
    #[inline(always)]
    fn start_copy(self, to: Shared<T>) {
        for k in 0..if Self::FITS_SHARED_MEMORY { COLUMNS } else { 0 } {
            let (at, inside) = self.pair(k);
            to.fetch_pair(2 * (k * THREADS + thread_idx_x()), self.panel, at, inside);
        }
        commit_copies();
    }

    #[inline(always)]
    fn finish_copy(self, from: Shared<T>) -> Strip<T> {
        wait_for_copies::<0>();
        if Self::FITS_SHARED_MEMORY {
            from_fn(|k| from.cast().get(k * THREADS + thread_idx_x()))
        } else {
            self.load()
        }
    }
}

/// Adds up each column's sums over the lanes, halving what a lane carries at each exchange. The lanes
/// numbered `4 k` to `4 k + 3` get those of column `k`.
#[inline(always)]
fn sum_over_lanes<T: Scalar, const R: usize>(mut sums: [[T; R]; COLUMNS]) -> [T; R] {
    for level in (0..WARP_SIZE.ilog2()).rev() {
        let (distance, kept) = (1 << level, (1 << level) * COLUMNS / WARP_SIZE);
        let is_high = lane_id() & distance != 0;
        for k in 0..kept.max(1) {
            let (low, high) = (sums[k], sums[k + kept]);
            let (mine, theirs) = if is_high { (high, low) } else { (low, high) };
            let received = warp_shuffle_xor(theirs, distance);
            sums[k] = from_fn(|r| mine[r] + received[r]);
        }
    }
    sums[0]
}

impl<T: Scalar, const R: usize> Block<'_, T, R> {
    /// Gathers the tile's right-hand sides, and solves for its pivots or passes it on. Thread `t` owns row `t`. The warps'
    /// sums are added in order.
    #[inline(always)]
    pub fn forward_tile(self, front: FrontLayout, i: u32) {
        let (panel, t) = (self.arrays.panel(front, self.arrays.side), thread_idx_x());
        let (own, has_pivots) = (Rectangle::new(front, panel, i, i), i < front.windows());
        if has_pivots {
            own.start_copy(self.panel);
        }
        let (slot, owns_row) = (own.top + t as u32, t < own.rows as usize);
        if t < WINDOW {
            self.remainder.set(t, self.gather(front, if owns_row { slot } else { front.slots }));
        }

        let add_product = |sums: &mut [[T; R]; 2], strip: Strip<T>, x: &dyn Fn(usize) -> [T; R]| {
            for k in 0..COLUMNS {
                let x = x(k);
                *sums = from_fn(|half| from_fn(|r| T::fma(strip[k][half], x[r], sums[half][r])));
            }
        };
        let sum_over_warps = |sums: [[T; R]; 2]| {
            self.parts.cast().set(t, sums);
            sync_threads();
            let add = |sum: [T; R], warp: usize| {
                let part = self.parts.get(warp * WINDOW + t);
                from_fn(|r| sum[r] + part[r])
            };
            if owns_row { (0..WARPS).fold([T::ZERO; R], add) } else { [T::ZERO; R] }
        };
        let mut sums = [[T::ZERO; R]; 2];
        for j in 0..i.min(front.windows()) {
            let tile = Rectangle::new(front, panel, i, j);
            let (strip, column) = (tile.load(), (warp_id() * COLUMNS + lane_id()) as u32);
            let is_wanted = lane_id() < COLUMNS && column < tile.columns;
            let [y] = self.wait_for_reduced(front, [is_wanted.then_some(tile.left + column)]);
            add_product(&mut sums, strip, &|k| warp_shuffle_idx(y, k));
        }
        let taken = sum_over_warps(sums);
        if owns_row {
            let given = self.remainder.get(t);
            let rest = from_fn(|r| given[r] - taken[r]);
            if has_pivots { self.remainder.set(t, rest) } else { self.publish_reduced(front, slot, rest) }
        }
        if !has_pivots {
            return;
        }
        let strip = own.finish_copy(self.panel);
        sync_threads();
        let mut sums = [[T::ZERO; R]; 2];
        add_product(&mut sums, strip, &|k| self.remainder.get(warp_id() * COLUMNS + k));
        let y = sum_over_warps(sums);
        if owns_row {
            self.publish_reduced(front, slot, y);
        }
    }

    /// Solves for a window's pivots from the solutions of the slots after it, summing its row tiles from the bottom up.
    #[inline(always)]
    pub fn backward_window(self, front: FrontLayout, from_last: u32) {
        let (table, side, j) = (self.arrays.table, self.arrays.side.other(), front.windows() - 1 - from_last);
        let panel = self.arrays.panel(front, side);
        let own = Rectangle::new(front, panel, j, j);
        own.start_copy(self.panel);
        let variables_of = |i: u32| -> [u32; 2] {
            let ((top, rows), row) = (row_tile(front, i), 2 * lane_id() as u32);
            from_fn(|half| {
                if row < rows { table.variable(front, top + row + half as u32, side) } else { NO_VARIABLE }
            })
        };
        let mut variables = variables_of(front.row_tiles() - 1);
        let k = warp_id() * COLUMNS + lane_id() / 4;
        let owns_row = (k as u32) < own.columns && lane_id().is_multiple_of(4);
        let variable = if owns_row { table.variable(front, own.top + k as u32, side) } else { NO_VARIABLE };
        if lane_id().is_multiple_of(4) {
            self.remainder
                .set(k, if owns_row { self.divided(front, own.top + k as u32) } else { [T::ZERO; R] });
        }

        let add_product = |sums: &mut [[T; R]; COLUMNS], strip: Strip<T>, x: [[T; R]; 2]| {
            for k in 0..COLUMNS {
                sums[k] = from_fn(|r| T::fma(strip[k][1], x[1][r], T::fma(strip[k][0], x[0][r], sums[k][r])));
            }
        };
        let mut sums = [[T::ZERO; R]; COLUMNS];
        if ((warp_id() * COLUMNS) as u32) < own.columns {
            for i in (j + 1..front.row_tiles()).rev() {
                let (strip, next) = (Rectangle::new(front, panel, i, j).load(), variables_of(i - 1));
                add_product(&mut sums, strip, self.wait_for_solutions(variables));
                variables = next;
            }
        }
        let taken = sum_over_lanes(sums);
        if lane_id().is_multiple_of(4) {
            let z = self.remainder.get(k);
            self.remainder.set(k, from_fn(|r| z[r] - taken[r]));
        }
        let strip = own.finish_copy(self.panel);
        sync_threads();

        let mut sums = [[T::ZERO; R]; COLUMNS];
        add_product(&mut sums, strip, self.remainder.cast().get(lane_id()));
        self.publish_solution(variable, sum_over_lanes(sums));
    }
}

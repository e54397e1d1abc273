//! Row exchanges outside a panel, fused with the triangular solve that follows them.

use crate::intrinsics::math::fma;
use crate::intrinsics::thread::{block_idx_x, grid_dim_x, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_id, warp_shuffle_idx};
use crate::{In, Out, Shared, SharedMemory};

/// The most pivots that one launch applies, and so the depth of the large Schur updates.
pub const BLOCK: usize = 512;
/// The rows of the smaller blocks, of which several share a multiprocessor.
pub const SLICE: usize = 128;

/// In columns `left..left + columns`, exchanges each row `j` of `p = first..first + count` with row
/// `pivots[j]`, in order, unless `pivots` is empty. With `solve`, it then multiplies rows `p` by the inverse of the unit lower
/// triangle of `A[p, p]`, by forward substitution. The columns lie outside `p`.
///
/// A block takes `GROUP` columns at a time, and thread `t` holds their row `first + t`. So `count` is at
/// most `ROWS`, and any number of blocks will do.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Exchange<'a, const ROWS: usize, const GROUP: usize> {
    pub matrix: Out<'a, f64>,
    pub pivots: In<'a, u32>,
    pub order: u32,
    pub first: u32,
    pub count: u32,
    pub left: u32,
    pub columns: u32,
    pub solve: u32,
}
kernel!(exchange_tall_2(Exchange<'_, BLOCK, 2>), threads = BLOCK, shared = BLOCK * (4 + 8 * 2), resident = 1);
kernel!(exchange_tall_8(Exchange<'_, BLOCK, 8>), threads = BLOCK, shared = BLOCK * (4 + 8 * 8), resident = 1);
kernel!(exchange_short_2(Exchange<'_, SLICE, 2>), threads = SLICE, shared = SLICE * (4 + 8 * 2));
kernel!(
    exchange_short_8(Exchange<'_, SLICE, 8>),
    threads = SLICE,
    shared = SLICE * (4 + 8 * 8),
    resident = 4
);

impl<const ROWS: usize, const GROUP: usize> Exchange<'_, ROWS, GROUP> {
    #[inline(always)]
    fn run(self) {
        let mut memory = SharedMemory::of_block();
        let (pivots, solved) = (memory.take::<u32>(ROWS), memory.take::<[f64; GROUP]>(ROWS));
        let (t, order) = (thread_idx_x(), self.order as usize);
        let (row, active) = (self.first + t as u32, t < self.count as usize);
        let exchanges = active && !self.pivots.is_empty();
        let partner = if exchanges { self.pivots.get(row as usize) } else { row };
        pivots.set(t, partner);
        sync_threads();

        // Undoing the exchanges tells where this thread's row, and its partner, get their values from.
        let mut sources = [row, partner];
        if exchanges {
            for four in (0..self.count.div_ceil(4)).rev() {
                let others = pivots.cast::<[u32; 4]>().get(four as usize);
                for k in (0..4).rev() {
                    let (this, other) = (self.first + 4 * four + k as u32, others[k]);
                    let undo = |at: u32| {
                        if at == this {
                            other
                        } else if at == other {
                            this
                        } else {
                            at
                        }
                    };
                    sources = [undo(sources[0]), undo(sources[1])];
                }
            }
        }
        // Threads with the same partner write it the same values.
        let displaces = active && partner >= self.first + self.count;

        for left in (block_idx_x() * GROUP..self.columns as usize).step_by(grid_dim_x() * GROUP) {
            let columns = self.matrix.skip((self.left as usize + left) * order);
            let present = |c: usize| left + c < self.columns as usize;
            let read = |wanted: bool, row: u32| {
                core::array::from_fn::<f64, GROUP, _>(|c| {
                    if wanted && present(c) { columns.get(row as usize + c * order) } else { 0.0 }
                })
            };
            let write = |wanted: bool, row: u32, values: [f64; GROUP]| {
                for c in 0..GROUP {
                    if wanted && present(c) {
                        columns.set(row as usize + c * order, values[c]);
                    }
                }
            };
            let (mut own, displaced) = (read(active, sources[0]), read(displaces, sources[1]));
            sync_threads();
            write(displaces, partner, displaced);
            if self.solve != 0 {
                self.substitute(&mut own, solved);
            }
            write(active, row, own);
        }
    }

    /// Warp after warp solves its own 32 rows, and the warps below subtract them.
    #[inline(always)]
    fn substitute(self, own: &mut [f64; GROUP], solved: Shared<[f64; GROUP]>) {
        let (t, count, order) = (thread_idx_x(), self.count as usize, self.order as usize);
        let triangle = self.matrix.skip(self.first as usize * (order + 1)).as_input();
        let subtract = |own: &mut [f64; GROUP], multiplier: f64, row: [f64; GROUP]| {
            (0..GROUP).for_each(|c| own[c] = fma(-multiplier, row[c], own[c]));
        };
        for turn in 0..count.div_ceil(WARP_SIZE) {
            let mut multipliers = [0.0; WARP_SIZE];
            for (k, multiplier) in multipliers.iter_mut().enumerate() {
                if turn * WARP_SIZE + k < t && t < count {
                    *multiplier = triangle.get(t + (turn * WARP_SIZE + k) * order);
                }
            }
            if warp_id() == turn {
                for k in 0..WARP_SIZE - 1 {
                    subtract(own, multipliers[k], warp_shuffle_idx(*own, k));
                }
                solved.set(turn * WARP_SIZE + lane_id(), *own);
            }
            sync_threads();
            if warp_id() > turn && t < count {
                for k in 0..WARP_SIZE {
                    subtract(own, multipliers[k], solved.get(turn * WARP_SIZE + k));
                }
            }
        }
    }
}

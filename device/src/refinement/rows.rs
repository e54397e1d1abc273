//! Sums over each row of a sparse matrix, in an order that only the matrix decides.

use super::THREADS;
use crate::intrinsics::thread::{block_idx_x, grid_dim_x, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, warp_shuffle_xor};
use crate::{In, Plain, Shared};

/// A square matrix in compressed rows, and how threads share it.
///
/// `1 << lanes_log2` lanes of a warp share a row, and a whole block shares a long one. Each takes every so many entries
/// from left to right, and their sums are merged pairwise. Any number of blocks will do.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CsrRows<'a, T> {
    pub offsets: In<'a, u32>,
    pub columns: In<'a, u32>,
    pub values: In<'a, T>,
    /// Where each of the user's rows is stored. Empty if they are in order.
    pub positions: In<'a, u32>,
    /// All the user's rows with more than [`CsrRows::longest_short`] entries.
    pub long: In<'a, u32>,
    pub lanes_log2: u32,
}

impl<T: Plain> CsrRows<'_, T> {
    #[inline(always)]
    pub fn longest_short(lanes_log2: u32) -> u32 {
        64 << lanes_log2
    }

    #[inline(always)]
    pub fn order(self) -> usize {
        self.offsets.len() - 1
    }

    /// The most blocks that have work.
    #[inline(always)]
    pub fn tasks(self) -> usize {
        self.long.len() + (self.order() << self.lanes_log2).div_ceil(THREADS)
    }

    /// Folds `step(sum, column, value)` over the block's rows. One thread then calls `finish(row, sum)` for each.
    /// The whole block takes part, and `scratch` holds a sum for each thread.
    #[inline(always)]
    pub(super) fn fold<S: Plain>(
        self,
        (zero, scratch): (S, Shared<S>),
        step: impl Fn(S, usize, T) -> S,
        merge: impl Fn(S, S) -> S,
        mut finish: impl FnMut(usize, S),
    ) {
        let (t, mut task) = (thread_idx_x(), block_idx_x());
        while task < self.tasks() {
            let is_long = task < self.long.len();
            let (i, threads) = if is_long {
                (self.long.get(task) as usize, THREADS as u32)
            } else {
                (((task - self.long.len()) * THREADS + t) >> self.lanes_log2, 1 << self.lanes_log2)
            };
            let (mut start, mut end) = (0, 0);
            if i < self.order() {
                let stored = if self.positions.is_empty() { i } else { self.positions.get(i) as usize };
                (start, end) = (self.offsets.get(stored), self.offsets.get(stored + 1));
            }
            let is_own = i < self.order() && is_long == (end - start > Self::longest_short(self.lanes_log2));
            let (member, mut sum) = (t as u32 & (threads - 1), zero);
            let mut at = if is_own { start + member } else { end };
            while at < end {
                sum = step(sum, self.columns.stream(at as usize) as usize, self.values.stream(at as usize));
                at += threads;
            }
            let mut distance = threads as usize / 2;
            while distance > 0 {
                let other = if distance < WARP_SIZE {
                    warp_shuffle_xor(sum, distance)
                } else {
                    exchange_across_warps(sum, distance, scratch)
                };
                sum = merge(sum, other);
                distance /= 2;
            }
            if is_own && member == 0 {
                finish(i, sum);
            }
            task += grid_dim_x();
        }
    }
}

/// The value of the thread whose number differs in the bits of `mask`.
#[inline(always)]
fn exchange_across_warps<S: Plain>(value: S, mask: usize, scratch: Shared<S>) -> S {
    scratch.set(thread_idx_x(), value);
    sync_threads();
    let other = scratch.get(thread_idx_x() ^ mask);
    sync_threads();
    other
}

//! Sums over each row of a sparse matrix, in an order that only the matrix decides.

use super::{Columns, THREADS};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, warp_shuffle_xor};
use crate::{In, Plain, Shared};

/// The most entries that a thread loads together.
const AT_ONCE: usize = 8;

/// A square matrix in compressed rows, and how threads share it.
///
/// `1 << lanes_log2` lanes of a warp share a row, and a whole block shares a long one. Each takes every so many entries
/// from left to right, and their sums are merged pairwise. Any number of blocks will do. Where there are several
/// [`Columns`], they take the place of lanes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CsrRows<'a, T> {
    pub offsets: In<'a, u32>,
    pub columns: In<'a, u32>,
    pub values: In<'a, T>,
    /// Where each entry's value is. Empty if they are in order.
    pub sources: In<'a, u32>,
    /// All the rows with more than [`CsrRows::longest_short`] entries.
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

    #[inline(always)]
    fn value(self, at: u32) -> T {
        self.values.get(if self.sources.is_empty() { at } else { self.sources.get(at as usize) } as usize)
    }

    /// Entry `(i, j)`, if it is stored. The values must be in order.
    #[inline(always)]
    pub(super) fn find(self, i: usize, j: u32) -> Option<T> {
        let (mut low, mut high) = (self.offsets.get(i), self.offsets.get(i + 1));
        while low < high {
            let middle = (low + high) / 2;
            match self.columns.get(middle as usize) {
                found if found == j => return Some(self.values.get(middle as usize)),
                found if found < j => low = middle + 1,
                _ => high = middle,
            }
        }
        None
    }

    /// Two to this power of a column's lanes share a short row.
    #[inline(always)]
    fn team_log2(self, columns: Columns) -> u32 {
        self.lanes_log2.saturating_sub(columns.span_log2())
    }

    /// The most blocks that have work in one tile of the columns.
    #[inline(always)]
    pub fn tasks(self, columns: Columns) -> usize {
        self.long.len() + (self.order() << (self.team_log2(columns) + columns.span_log2())).div_ceil(THREADS)
    }

    /// Folds `step(sum, row, column, value)` over the block's rows. For each of those and each chosen one of the `columns`,
    /// one thread then calls `finish(row, sum)`. The whole block takes part, and `scratch` holds a sum for each thread.
    #[inline(always)]
    pub(super) fn fold<S: Plain>(
        self,
        columns: Columns,
        (zero, scratch): (S, Shared<S>),
        step: impl Fn(S, usize, usize, T) -> S,
        merge: impl Fn(S, S) -> S,
        mut finish: impl FnMut(usize, S),
    ) {
        let ((mut task, blocks), span_log2, team_log2) =
            (columns.block(), columns.span_log2(), self.team_log2(columns));
        let (t, of_column) = (thread_idx_x() >> span_log2, THREADS >> span_log2);
        while task < self.tasks(columns) {
            let is_long = task < self.long.len();
            let (i, threads) = if is_long {
                (self.long.get(task) as usize, of_column as u32)
            } else {
                (((task - self.long.len()) * of_column + t) >> team_log2, 1 << team_log2)
            };
            let (mut start, mut end) = (0, 0);
            if i < self.order() {
                (start, end) = (self.offsets.get(i), self.offsets.get(i + 1));
            }
            let is_own = i < self.order()
                && columns.is_chosen()
                && is_long == (end - start > Self::longest_short(self.lanes_log2));
            let (member, mut sum) = (t as u32 & (threads - 1), zero);
            let mut at = if is_own { start + member } else { end };
            let entry = |at: u32| (self.columns.get(at as usize) as usize, self.value(at));
            // Several at a time, so that their loads overlap.
            let mut take = |count: u32, at: &mut u32| {
                let entries: [_; AT_ONCE] =
                    core::array::from_fn(|k| entry(*at + (k as u32).min(count - 1) * threads));
                (0..count as usize).for_each(|k| sum = step(sum, i, entries[k].0, entries[k].1));
                *at += count * threads;
            };
            while at + (AT_ONCE as u32 - 1) * threads < end {
                take(AT_ONCE as u32, &mut at);
            }
            if at + 3 * threads < end {
                take(4, &mut at);
            }
            if at + threads < end {
                take(2, &mut at);
            }
            if at < end {
                take(1, &mut at);
            }
            let mut distance = (threads as usize) << span_log2 >> 1;
            while distance >> span_log2 > 0 {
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
            task += blocks;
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

//! Substitution through a front with few pivots, for many right-hand sides. A thread owns one of them, and holds its
//! values for the pivots in registers.

use core::array::from_fn;

use super::wide::Progress;
use super::{SolveArrays, publish, wait_for};
use crate::direct::{FrontLayout, MOST_CHILDREN, NO_VARIABLE, Side, WINDOW};
use crate::intrinsics::pipeline::{commit_copies, wait_for_copies};
use crate::intrinsics::thread::{block_dim_x, sync_threads, thread_idx_x};
use crate::{Scalar, Shared, SharedMemory};

/// The slots whose values a thread loads at once.
const AT_ONCE: usize = 8;
/// Room for the pivots of any scalar.
const PIVOTS: usize = 16;
/// What is left of [`NO_VARIABLE`] in a byte.
const ABSENT: u8 = u8::MAX;

/// A block at work on a thin front.
#[derive(Clone, Copy)]
pub(super) struct Thin<'a, T: Scalar> {
    arrays: SolveArrays<'a, T>,
    front: FrontLayout,
    panel: Shared<T>,
    variables: Shared<u32>,
    places: Shared<u8>,
    /// Each child's first passed slot.
    passed: Shared<usize>,
}

impl<'a, T: Scalar> Thin<'a, T> {
    const MOST_PIVOTS: usize = if size_of::<T>() > 8 { PIVOTS / 2 } else { PIVOTS };

    pub fn fits(front: FrontLayout) -> bool {
        front.pivots as usize <= Self::MOST_PIVOTS && front.height() as usize <= WINDOW
    }

    /// Starts to bring this side's panel and variables to shared memory.
    #[inline(always)]
    pub fn new(arrays: SolveArrays<'a, T>, front: FrontLayout, side: Side) -> Self {
        let (mut memory, t) = (SharedMemory::of_block(), thread_idx_x());
        let (panel, variables) = (memory.take(Self::MOST_PIVOTS * WINDOW), memory.take(WINDOW));
        (2 * t..front.at(0, front.pivots))
            .step_by(2 * block_dim_x())
            .for_each(|at| panel.fetch_pair(at, arrays.panel(front, side), at, true));
        commit_copies();
        if t < WINDOW {
            variables.set(t, arrays.table.variable(front, t as u32, side));
        }
        Self {
            arrays,
            front,
            panel,
            variables,
            places: memory.take(MOST_CHILDREN * WINDOW),
            passed: memory.take(MOST_CHILDREN),
        }
    }

    #[inline(always)]
    fn at(self, index: usize) -> usize {
        index * self.arrays.width as usize + thread_idx_x()
    }

    /// Ends the copies, and says whether this thread has a right-hand side.
    #[inline(always)]
    fn is_ready(self) -> bool {
        wait_for_copies::<0>();
        sync_threads();
        thread_idx_x() < self.arrays.width as usize
    }

    /// Shows `visit` each pair of pivots.
    #[inline(always)]
    fn each_pair(self, mut visit: impl FnMut(usize)) {
        for pair in 0..Self::MOST_PIVOTS / 2 {
            if 2 * pair < self.front.pivots as usize {
                visit(2 * pair);
            }
        }
    }

    /// The panel's entries in rows `i` and `i + 1` of column `j`.
    #[inline(always)]
    fn entries(self, i: usize, j: usize) -> [T; 2] {
        self.panel.cast().get((i + j * self.front.height() as usize) / 2)
    }

    /// The right-hand sides of the slots from `first` on, which is a multiple of [`AT_ONCE`].
    #[inline(always)]
    fn gather(self, first: usize) -> [T; AT_ONCE] {
        let SolveArrays { loads, reduced, couplings, .. } = self.arrays;
        let variables: [u32; AT_ONCE] = self.variables.cast().get(first / AT_ONCE);
        let mut sums =
            variables.map(|v| if self.front.owns(v) { loads.get(self.at(v as usize)) } else { T::ZERO });
        for c in 0..self.front.children as usize {
            let places: [u8; AT_ONCE] = self.places.cast().get((c * WINDOW + first) / AT_ONCE);
            let passed = reduced.skip(self.at(self.passed.get(c)));
            let value = |place: u8| {
                if place == ABSENT {
                    T::ZERO
                } else {
                    passed.get((u32::from(place) * self.arrays.width) as usize)
                }
            };
            let values = places.map(value);
            sums = from_fn(|k| sums[k] + values[k]);
        }
        if !couplings.starts.is_empty() {
            for slot in first..(first + AT_ONCE).min(self.front.slots as usize) {
                let coupled = self.arrays.coupled(self.front, self.variables.get(slot), thread_idx_x());
                sums = from_fn(|k| if first + k == slot { sums[k] - coupled } else { sums[k] });
            }
        }
        sums
    }

    #[inline(always)]
    pub fn forward(self, progress: Progress) {
        let (Self { front, arrays: SolveArrays { table, side, reduced, .. }, .. }, t) =
            (self, thread_idx_x());
        for at in (t..front.children as usize * WINDOW).step_by(block_dim_x()) {
            self.places.set(at, table.place(front, (at / WINDOW) as u32, (at % WINDOW) as u32, side) as u8);
        }
        let (c, group) = (t as u32 / progress.groups, t as u32 % progress.groups);
        if c < front.children {
            let child = table.child(front, c);
            if group == 0 {
                self.passed.set(c as usize, child.first_slot + child.pivots as usize);
            }
            progress.poll(table.child_number(front, c), group, child.row_tiles());
        }
        if !self.is_ready() {
            return;
        }
        let (pivots, height) = (front.pivots as usize, front.height() as usize);
        let (mut y, values) = ([T::ZERO; PIVOTS], reduced.skip(self.at(front.first_slot)));
        for first in (0..height).step_by(AT_ONCE) {
            let given = self.gather(first);
            // The pivots' slots come first, so `y` is whole before a passed slot needs it.
            for pair in 0..AT_ONCE / 2 {
                let (slot, mut sums) = (first + 2 * pair, [given[2 * pair], given[2 * pair + 1]]);
                if slot < pivots {
                    self.each_pair(|k| {
                        let (left, right) = (self.entries(k, slot), self.entries(k, slot + 1));
                        (0..2).for_each(|r| {
                            y[k + r] = T::fma(right[r], sums[1], T::fma(left[r], sums[0], y[k + r]))
                        });
                    });
                } else if slot < height {
                    self.each_pair(|k| {
                        let (left, right) = (self.entries(slot, k), self.entries(slot, k + 1));
                        sums = from_fn(|r| T::fma(-right[r], y[k + 1], T::fma(-left[r], y[k], sums[r])));
                    });
                    (0..2).for_each(|r| values.set((slot + r) * self.arrays.width as usize, sums[r]));
                }
            }
        }
        self.each_pair(|k| (0..2).for_each(|r| values.set((k + r) * self.arrays.width as usize, y[k + r])));
    }

    #[inline(always)]
    pub fn backward(self, progress: Progress, number: u32) {
        let (Self { front, arrays: SolveArrays { table, reduced, solved, .. }, .. }, t) =
            (self, thread_idx_x() as u32);
        if t < progress.groups {
            progress.poll(number, t, front.row_tiles());
        }
        if !self.is_ready() {
            return;
        }
        let (pivots, height) = (front.pivots as usize, front.height() as usize);
        let (mut z, y) =
            ([T::ZERO; PIVOTS], |slot: u32| reduced.get(self.at(front.first_slot + slot as usize)));
        self.each_pair(|k| {
            for k in k..k + 2 {
                let (diagonal, pair) = self.arrays.inverse_row(front, k as u32);
                let coupled = pair.map_or(T::ZERO, |(partner, coupling)| coupling * y(partner));
                z[k] = T::fma(diagonal, y(k as u32), coupled).mirror(table.is_hermitian());
            }
        });
        for first in (pivots..height).step_by(AT_ONCE) {
            let place = |slot: usize| {
                (slot < front.slots as usize).then(|| self.at(self.variables.get(slot) as usize))
            };
            let x: [[T; 1]; AT_ONCE] = wait_for(solved.cast(), from_fn(|k| place(first + k)));
            for pair in 0..AT_ONCE / 2 {
                if first + 2 * pair < height {
                    self.each_pair(|k| {
                        for k in k..k + 2 {
                            let entries = self.entries(first + 2 * pair, k);
                            z[k] = T::fma(
                                -entries[1],
                                x[2 * pair + 1][0],
                                T::fma(-entries[0], x[2 * pair][0], z[k]),
                            );
                        }
                    });
                }
            }
        }
        for slot in 0..pivots {
            let (variable, mut x) = (self.variables.get(slot), T::ZERO);
            self.each_pair(|k| {
                let entries = self.entries(k, slot);
                x = T::fma(entries[1], z[k + 1], T::fma(entries[0], z[k], x));
            });
            if variable != NO_VARIABLE {
                publish(solved.cast(), self.at(variable as usize), [x]);
            }
        }
    }
}

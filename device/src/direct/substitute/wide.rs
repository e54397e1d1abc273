//! Substitution for up to 128 right-hand sides, as products of tiles.
//!
//! A front's part of `reduced` is a matrix with a row for each right-hand side and a column for each slot. On the way down
//! the solutions replace it.

use core::array::from_fn;

use super::thin::Thin;
use super::{Action, SolveArrays, publish, row_tile, wait_for};
use crate::direct::{FrontLayout, Kind, NO_VARIABLE, WINDOW};
use crate::grid::ticket;
use crate::intrinsics::thread::{block_dim_x, device_fence, spin, sync_threads, thread_idx_x};
use crate::product::{Product, TileProduct, Tiling};
use crate::{Out, Scalar, Shared, SharedMemory};

/// The slots whose values a thread loads at once.
const AT_ONCE: usize = 8;

/// Runs the tasks for an even width of at most 128, each once for every *group* of 64 columns. For small fronts a block takes
/// all the columns, and every so many of the task's fronts.
///
/// A thread moves the values of one right-hand side, and sums are in order of the slots. One read and `2 width` operations for
/// each entry of a panel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubstituteWide<'a, T: Scalar> {
    pub arrays: SolveArrays<'a, T>,
    /// For each front and group, how many of its tiles and windows are done, on the way up and down. Zero at first.
    pub progress: Out<'a, u32>,
}
kernel!(
    for<T: Scalar> substitute_wide(SubstituteWide<'_, T>),
    threads = <T as Scalar>::Tile::<true>::THREADS,
    shared = <T as Scalar>::Tile::<true>::SHARED_BYTES + 32,
    resident = if T::IS_COMPLEX { 2 } else { 3 }
);

impl<T: Scalar> SubstituteWide<'_, T> {
    /// The most groups, which is also the most small fronts in a task.
    pub const GROUPS: usize = 2;
    pub const WIDEST: usize = Self::GROUPS * WINDOW;

    #[inline(always)]
    pub fn groups(width: usize) -> usize {
        width.div_ceil(WINDOW)
    }

    pub fn is_small(front: FrontLayout) -> bool {
        Thin::<T>::fits(front)
    }

    #[inline(always)]
    fn run(self) {
        let (arrays, mut memory) = (self.arrays, SharedMemory::of_block());
        memory.take::<u8>(T::Tile::<true>::SHARED_BYTES);
        let (width, drawn) = (arrays.width as usize, ticket(arrays.tickets, memory.take(1)));
        let progress = Progress { counts: self.progress, groups: Self::groups(width) as u32 };
        let (task, group) = (arrays.tasks.get((drawn / progress.groups) as usize), drawn % progress.groups);
        match task.action {
            Action::HOLD => {
                for at in (thread_idx_x()..if group == 0 { task.count as usize * width } else { 0 })
                    .step_by(block_dim_x())
                {
                    publish(
                        arrays.solved.cast(),
                        arrays.held(task, at / width) * width + at % width,
                        [T::ZERO],
                    );
                }
            }
            Action::FORWARD_SMALL | Action::BACKWARD_SMALL => {
                for member in (group..task.count).step_by(progress.groups as usize) {
                    let number = arrays.members.get((task.subject + member) as usize);
                    let (front, is_forward) =
                        (arrays.table.fronts.get(number as usize), task.action == Action::FORWARD_SMALL);
                    let thin =
                        Thin::new(arrays, front, if is_forward { arrays.side } else { arrays.side.other() });
                    if is_forward {
                        thin.forward(progress)
                    } else {
                        thin.backward(progress, number)
                    }
                    sync_threads();
                    if is_forward && (thread_idx_x() as u32) < progress.groups {
                        progress.add(number, thread_idx_x() as u32, front.row_tiles());
                    }
                }
            }
            _ => {
                let (front, seen) = (arrays.table.fronts.get(task.subject as usize), memory.take(1));
                let block = Block { arrays, progress, number: task.subject, group, front, seen };
                for step in task.first..task.first + task.count {
                    if task.action == Action::FORWARD {
                        block.forward(step);
                    } else if step + front.windows() < front.row_tiles() {
                        block.spread(step + front.windows());
                    } else {
                        block.backward(front.row_tiles() - 1 - step);
                    }
                    sync_threads();
                    if thread_idx_x() == 0 {
                        progress.add(task.subject, group, 1);
                    }
                }
            }
        }
    }
}

/// How far each front has come in each group.
#[derive(Clone, Copy)]
pub(super) struct Progress<'a> {
    counts: Out<'a, u32>,
    pub groups: u32,
}

impl Progress<'_> {
    /// Has one thread wait until a front has come so far, and gives how far that is.
    #[inline(always)]
    pub fn poll(self, number: u32, group: u32, least: u32) -> u32 {
        loop {
            let done = self.counts.observe((number * self.groups + group) as usize);
            if done >= least {
                device_fence();
                return done;
            }
            spin();
        }
    }

    /// Has one thread announce what its block wrote before a barrier.
    #[inline(always)]
    fn add(self, number: u32, group: u32, steps: u32) {
        device_fence();
        self.counts.atomic_add((number * self.groups + group) as usize, steps);
    }
}

/// A block at work on one group of a large front.
#[derive(Clone, Copy)]
struct Block<'a, T: Scalar> {
    arrays: SolveArrays<'a, T>,
    progress: Progress<'a>,
    number: u32,
    group: u32,
    front: FrontLayout,
    seen: Shared<u32>,
}

impl<'a, T: Scalar> Block<'a, T> {
    /// Waits until the front has come so far, and gives how far that is. Two calls need a barrier between them.
    #[inline(always)]
    fn wait(self, least: u32) -> u32 {
        if thread_idx_x() == 0 {
            self.seen.set(0, self.progress.poll(self.number, self.group, least));
        }
        sync_threads();
        self.seen.get(0)
    }

    /// This thread's right-hand side.
    #[inline(always)]
    fn column(self) -> usize {
        self.group as usize * WINDOW + thread_idx_x() % WINDOW
    }

    #[inline(always)]
    fn at(self, index: usize) -> usize {
        index * self.arrays.width as usize + self.column()
    }

    /// The front's part of `reduced`.
    #[inline(always)]
    fn values(self) -> Out<'a, T> {
        self.arrays.reduced.skip(self.front.first_slot * self.arrays.width as usize)
    }

    /// Shows `visit` this thread's slots of row tile `i`, several at a time. Those past the tile are `None`.
    #[inline(always)]
    fn each_share(self, i: u32, mut visit: impl FnMut([Option<u32>; AT_ONCE])) {
        let ((top, rows), teams) = (row_tile(self.front, i), T::Tile::<true>::THREADS / WINDOW);
        if self.column() < self.arrays.width as usize {
            for first in (thread_idx_x() / WINDOW..rows as usize).step_by(teams * AT_ONCE) {
                visit(from_fn(|k| {
                    (first + k * teams < rows as usize).then_some(top + (first + k * teams) as u32)
                }));
            }
        }
    }

    /// The values of the slots `to`, less those of the slots `from` times a part of a panel. Each is a first slot and a count.
    #[inline(always)]
    fn product(self, to: (u32, u32), from: (u32, u32), is_forward: bool) -> Product<'a, T> {
        let (width, first, side) =
            (self.arrays.width as usize, self.group as usize * WINDOW, self.arrays.side);
        let (side, corner) = if is_forward {
            (side, self.front.at(to.0, from.0))
        } else {
            (side.other(), self.front.at(from.0, to.0))
        };
        Product {
            a: self.values().skip(from.0 as usize * width + first).as_input(),
            a_stride: width,
            b: self.arrays.panel(self.front, side).skip(corner),
            b_stride: self.front.height() as usize,
            c: self.values().skip(to.0 as usize * width + first),
            c_stride: width,
            rows: (width - first).min(WINDOW) as u32,
            columns: to.1,
            depth: from.1,
            conjugates_b: false,
        }
    }

    #[inline(always)]
    fn forward(self, i: u32) {
        let (Self { front, arrays: SolveArrays { table, side, loads, reduced, .. }, .. }, t) =
            (self, thread_idx_x() as u32);
        if t < front.children {
            self.progress.poll(table.child_number(front, t), self.group, table.child(front, t).row_tiles());
        }
        sync_threads();
        self.each_share(i, |slots| {
            let variables = slots.map(|slot| table.variable(front, slot.unwrap_or(front.slots), side));
            let mut sums =
                variables.map(|v| if front.owns(v) { loads.get(self.at(v as usize)) } else { T::ZERO });
            for c in 0..front.children {
                let child = table.child(front, c);
                let places = slots.map(|slot| table.place(front, c, slot.unwrap_or(front.slots), side));
                let source = |place: u32| self.at(child.first_slot + (child.pivots + place) as usize);
                let values = places
                    .map(|place| if place == NO_VARIABLE { T::ZERO } else { reduced.get(source(place)) });
                sums = from_fn(|k| sums[k] + values[k]);
            }
            (0..AT_ONCE).for_each(|k| {
                slots[k].into_iter().for_each(|slot| self.values().set(self.at(slot as usize), sums[k]))
            });
        });
        if !self.arrays.couplings.starts.is_empty() {
            sync_threads();
            for slot in self.slots(i) {
                let (at, coupled) = (
                    self.at(slot as usize),
                    self.arrays.coupled(front, table.variable(front, slot, side), self.column()),
                );
                self.values().set(at, self.values().get(at) - coupled);
            }
        }
        sync_threads();

        let (own, before, mut done) = (row_tile(front, i), i.min(front.windows()), 0);
        while done < before {
            // However the windows are grouped, each sum takes them in order.
            let ready = self.wait(done + 1).min(before);
            let from =
                (done * WINDOW as u32, (ready * WINDOW as u32).min(front.pivots) - done * WINDOW as u32);
            T::Tile::<true>::subtract(self.product(own, from, true), Tiling::new(1, 1, WINDOW, false), 0, 1);
            done = ready;
        }
        if i < front.windows() {
            sync_threads();
            T::Tile::<true>::assign(self.product(own, own, true), (0, 0), |_, _| ());
        }
    }

    /// This thread's slots of row tile `i`, one at a time.
    #[inline(always)]
    fn slots(self, i: u32) -> impl Iterator<Item = u32> {
        let (top, rows) = row_tile(self.front, i);
        let end = if self.column() < self.arrays.width as usize { top + rows } else { 0 };
        (top + (thread_idx_x() / WINDOW) as u32..end).step_by(T::Tile::<true>::THREADS / WINDOW)
    }

    /// Brings the solutions of a tile of passed slots.
    #[inline(always)]
    fn spread(self, i: u32) {
        let (front, SolveArrays { table, side, solved, .. }) = (self.front, self.arrays);
        self.wait(front.row_tiles());
        self.each_share(i, |slots| {
            let variables =
                slots.map(|slot| table.variable(front, slot.unwrap_or(front.slots), side.other()));
            let x: [[T; 1]; AT_ONCE] =
                wait_for(solved.cast(), variables.map(|v| (v != NO_VARIABLE).then(|| self.at(v as usize))));
            (0..AT_ONCE).for_each(|k| {
                slots[k].into_iter().for_each(|slot| self.values().set(self.at(slot as usize), x[k][0]))
            });
        });
    }

    /// `y` becomes `D^-1 y`, conjugated for a Hermitian matrix. The thread of a pair's first pivot does both.
    #[inline(always)]
    fn divide(self, j: u32) {
        let is_hermitian = self.arrays.table.is_hermitian();
        for slot in self.slots(j) {
            let (at, (diagonal, pair)) = (self.at(slot as usize), self.arrays.inverse_row(self.front, slot));
            match pair {
                None => self.values().set(at, (diagonal * self.values().get(at)).mirror(is_hermitian)),
                Some((partner, coupling)) if partner > slot => {
                    let (next, second) =
                        (self.at(partner as usize), self.arrays.inverse_row(self.front, partner).0);
                    let (y, other) = (self.values().get(at), self.values().get(next));
                    self.values().set(at, T::fma(diagonal, y, coupling * other).mirror(is_hermitian));
                    self.values().set(
                        next,
                        T::fma(second, other, coupling.mirror(is_hermitian) * y).mirror(is_hermitian),
                    );
                }
                Some(_) => {}
            }
        }
    }

    #[inline(always)]
    fn backward(self, j: u32) {
        let (front, SolveArrays { table, side, solved, .. }) = (self.front, self.arrays);
        let (own, tiles) = (row_tile(front, j), front.row_tiles());
        self.wait(tiles);
        if table.kind == Kind::Ldlt || table.is_hermitian() {
            self.divide(j);
        }
        sync_threads();
        // The passed slots at once, then the later windows in runs that shorten toward this one.
        let mut end = tiles;
        while end > j + 1 {
            let first = if end > front.windows() { front.windows() } else { end - ((end - j) / 4).max(1) };
            self.wait(2 * tiles - first);
            let (top, (last, rows)) = (row_tile(front, first).0, row_tile(front, end - 1));
            let product = self.product(own, (top, last + rows - top), false);
            T::Tile::<false>::subtract(product, Tiling::new(1, 1, WINDOW, false), 0, 1);
            end = first;
        }
        sync_threads();
        T::Tile::<false>::assign(self.product(own, own, false), (0, 0), |_, _| ());
        sync_threads();
        self.each_share(j, |slots| {
            let variables =
                slots.map(|slot| table.variable(front, slot.unwrap_or(front.slots), side.other()));
            let x = slots.map(|slot| slot.map_or(T::ZERO, |slot| self.values().get(self.at(slot as usize))));
            for k in 0..AT_ONCE {
                if variables[k] != NO_VARIABLE {
                    publish(solved.cast(), self.at(variables[k] as usize), [x[k]]);
                }
            }
        });
    }
}

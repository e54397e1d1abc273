//! Assembly: the children's update matrices, then the matrix's own entries.

use core::marker::PhantomData;

use super::{
    BatchLayout, Entries, FrontLayout, FrontTable, Kind, MOST_CHILDREN, NO_VARIABLE, Panels, Side, WINDOW,
};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::product::Tiling;
use crate::{Out, Scalar, SharedMemory};

/// Fills [`FrontTable::places`], by a binary search for each child and slot. A thread owns a slot.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PlaceChildren<'a, T> {
    pub batch: BatchLayout<'a>,
    pub places: Out<'a, u32>,
    /// Says which build of the module runs it.
    pub scalar: PhantomData<T>,
}
kernel!(for<T: Scalar> place_children(PlaceChildren<'_, T>), threads = WINDOW);

impl<T> PlaceChildren<'_, T> {
    pub fn blocks(front: FrontLayout) -> u32 {
        if front.children == 0 { 0 } else { front.slots.div_ceil(WINDOW as u32) }
    }

    fn run(self) {
        let (table, Some((front, index))) = (self.batch.table, self.batch.task()) else { return };
        let slot = index * WINDOW as u32 + thread_idx_x() as u32;
        let sides = if slot >= front.slots { 0 } else { 1 + u32::from(front.places[0] != front.places[1]) };
        for k in 0..sides * front.children {
            let (c, side) =
                if k < front.children { (k, Side::Row) } else { (k - front.children, Side::Column) };
            let child = table.child(front, c);
            let found = table.passed_slot(child, table.variable(front, slot, side), side);
            self.places.set(
                FrontTable::place_index(front, c, slot, side),
                found.map_or(NO_VARIABLE, |slot| slot - child.pivots),
            );
        }
    }
}

const THREADS: usize = 256;
const PER_THREAD: usize = WINDOW * WINDOW / THREADS;
const SHARED_BYTES: usize = (8 * WINDOW + 16) * MOST_CHILDREN;

/// Extend-add: sets each entry of a front to the sum, in order, of its children's entries for the same variables.
///
/// A block owns a 64 x 64 tile of a panel or of the update matrix, and gathers it, so every entry is
/// written once and nothing is cleared. 8 bytes for each entry of a front and of a child.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Assemble<'a, T: Scalar> {
    pub batch: BatchLayout<'a>,
    pub panels: Panels<'a, T>,
}
kernel!(for<T: Scalar> assemble(Assemble<'_, T>), threads = THREADS, shared = SHARED_BYTES, resident = 2);

impl<T: Scalar> Assemble<'_, T> {
    /// The tiles of a panel, and of the update matrix.
    #[inline(always)]
    fn tilings(front: FrontLayout, kind: Kind) -> (Tiling, Tiling) {
        let order = front.update_order();
        (
            Tiling::new(front.height(), front.pivots, WINDOW, true),
            Tiling::new(order, order, WINDOW, kind != Kind::Lu),
        )
    }

    pub fn blocks(front: FrontLayout, kind: Kind) -> u32 {
        let (panel, update) = Self::tilings(front, kind);
        panel.count() * if kind == Kind::Lu { 2 } else { 1 } + update.count()
    }

    fn run(self) {
        let mut memory = SharedMemory::of_block();
        let (places, updates) =
            (memory.take::<u32>(2 * WINDOW * MOST_CHILDREN), memory.take::<[usize; 2]>(MOST_CHILDREN));
        let (table, t) = (self.batch.table, thread_idx_x());
        let Some((front, index)) = self.batch.task() else { return };
        let (panel, update) = Self::tilings(front, table.kind);
        let (lower, upper) = self.panels.of(front);
        let transposed = index >= update.count() + panel.count();
        // The target, the slot of its first row and column, its height and width, and the tile.
        let (target, first, rows, columns, tile) = if index < update.count() {
            let order = front.update_order();
            (self.panels.updates.skip(front.update), front.pivots, order, order, update.tile(index))
        } else {
            let index = index - update.count() - if transposed { panel.count() } else { 0 };
            (if transposed { upper } else { lower }, 0, front.height(), front.pivots, panel.tile(index))
        };
        let (top, left) = (tile.0 * WINDOW as u32, tile.1 * WINDOW as u32);

        let (i, j) = (t % WINDOW, t / WINDOW * PER_THREAD);
        let seeks_row = (t / WINDOW).is_multiple_of(2);
        let side = if seeks_row != transposed { Side::Row } else { Side::Column };
        let slot = first + if seeks_row { top } else { left } + i as u32;
        for c in (t / (2 * WINDOW)..front.children as usize).step_by(THREADS / (2 * WINDOW)) {
            places.set(2 * WINDOW * c + t % (2 * WINDOW), table.place(front, c as u32, slot, side));
        }
        if t < front.children as usize {
            let child = table.child(front, t as u32);
            updates.set(t, [child.update, child.update_order() as usize]);
        }
        sync_threads();
        let mut sums = [T::ZERO; PER_THREAD];
        for c in 0..front.children as usize {
            let row = places.get(2 * WINDOW * c + i);
            if row == NO_VARIABLE {
                continue;
            }
            let [start, order] = updates.get(c);
            let source = self.panels.updates.skip(start).as_input();
            let mut values = [T::ZERO; PER_THREAD];
            for k in 0..PER_THREAD {
                let column = places.get(2 * WINDOW * c + WINDOW + j + k);
                let swaps = if table.kind == Kind::Lu { transposed } else { row < column };
                let (row, other) = if swaps { (column, row) } else { (row, column) };
                if column != NO_VARIABLE {
                    values[k] = source
                        .stream(row as usize + other as usize * order)
                        .mirror(swaps && table.is_hermitian());
                }
            }
            (0..PER_THREAD).for_each(|k| sums[k] += values[k]);
        }
        let (row, column) = (top + i as u32, left + j as u32);
        for k in 0..PER_THREAD {
            if row < rows && column + (k as u32) < columns {
                target.set(row as usize + (column as usize + k) * rows as usize, sums[k]);
            }
        }
    }
}

/// The lanes that share a variable, and the variables of a block.
const LANES: usize = 8;
const VARIABLES: usize = 16;

/// Adds the matrix's [`Entries`] to the fronts. Eight lanes share an own variable.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AddEntries<'a, T: Scalar> {
    pub batch: BatchLayout<'a>,
    pub panels: Panels<'a, T>,
    pub entries: Entries<'a, T>,
}
kernel!(for<T: Scalar> add_entries(AddEntries<'_, T>), threads = LANES * VARIABLES);

impl<T: Scalar> AddEntries<'_, T> {
    pub fn blocks(front: FrontLayout) -> u32 {
        front.own.div_ceil(VARIABLES as u32)
    }

    fn run(self) {
        let Some((front, index)) = self.batch.task() else { return };
        let own = index * VARIABLES as u32 + (thread_idx_x() / LANES) as u32;
        let (lower, upper) = self.panels.of(front);
        self.entries.visit(self.batch.table, front, own, LANES, |i, j, value| {
            let (target, at) = if i.min(j) >= front.pivots {
                let (i, j) = ((i - front.pivots) as usize, (j - front.pivots) as usize);
                (self.panels.updates, front.update + i + j * front.update_order() as usize)
            } else if j < front.pivots && i / WINDOW as u32 >= j / WINDOW as u32 {
                (lower, front.at(i, j))
            } else {
                (upper, front.at(j, i))
            };
            target.set(at, target.get(at) + value);
        });
    }
}

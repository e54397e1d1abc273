//! Assembly: the children's update matrices, then the matrix's own entries.

use super::{BatchLayout, FrontLayout, Kind, NO_VARIABLE, Panels, Side, WINDOW};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::product::Tiling;
use crate::{In, Scalar, SharedMemory};

const THREADS: usize = 256;
const PER_THREAD: usize = WINDOW * WINDOW / THREADS;
/// The children whose variables are looked up at once.
const AT_ONCE: usize = THREADS / (2 * WINDOW);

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
kernel!(for<T: Scalar> assemble(Assemble<'_, T>), threads = THREADS, shared = 4 * THREADS, resident = 2);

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
        let places = SharedMemory::of_block().take::<u32>(THREADS);
        let (batch, t) = (self.batch, thread_idx_x());
        let (front, index) = batch.task();
        let (panel, update) = Self::tilings(front, batch.kind);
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
        let variable = batch.variable(front, first + if seeks_row { top } else { left } + i as u32, side);
        let child = |c: usize| batch.fronts.get(front.first_child as usize + c);
        let mut sums = [T::ZERO; PER_THREAD];
        for round in (0..front.children as usize).step_by(AT_ONCE) {
            let c = round + t / (2 * WINDOW);
            let place =
                if c < front.children as usize { batch.passed_slot(child(c), variable, side) } else { None };
            sync_threads();
            places.set(t, place.unwrap_or(NO_VARIABLE));
            sync_threads();
            for c in 0..AT_ONCE {
                let row = places.get(2 * WINDOW * c + i);
                if row == NO_VARIABLE {
                    continue;
                }
                let child = child(round + c);
                let source = self.panels.updates.skip(child.update).as_input();
                let mut values = [T::ZERO; PER_THREAD];
                for k in 0..PER_THREAD {
                    let column = places.get(2 * WINDOW * c + WINDOW + j + k);
                    let swaps = if batch.kind == Kind::Lu { transposed } else { row < column };
                    if column != NO_VARIABLE {
                        values[k] =
                            source.stream(if swaps { child.at(column, row) } else { child.at(row, column) });
                    }
                }
                (0..PER_THREAD).for_each(|k| sums[k] += values[k]);
            }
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

/// Adds the scaled matrix's entries to the front that owns the earlier of their two variables.
///
/// The matrix is CSR with a symmetric pattern; variable `v` is its row and column `order[v]`, and `variables`
/// is the inverse of that. Eight lanes share an own variable. No two entries have the same place.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AddEntries<'a, T: Scalar> {
    pub batch: BatchLayout<'a>,
    pub panels: Panels<'a, T>,
    pub offsets: In<'a, u32>,
    pub columns: In<'a, u32>,
    pub values: In<'a, T::Double>,
    pub order: In<'a, u32>,
    pub variables: In<'a, u32>,
    /// For each variable, the scales of its row and of its column.
    pub scales: In<'a, [f64; 2]>,
}
kernel!(for<T: Scalar> add_entries(AddEntries<'_, T>), threads = LANES * VARIABLES);

impl<T: Scalar> AddEntries<'_, T> {
    pub fn blocks(front: FrontLayout) -> u32 {
        front.own.div_ceil(VARIABLES as u32)
    }

    fn run(self) {
        let (front, index) = self.batch.task();
        let v = front.first_own + index * VARIABLES as u32 + (thread_idx_x() / LANES) as u32;
        if !front.owns(v) {
            return;
        }
        let row = self.order.get(v as usize) as usize;
        let (start, end) = (self.offsets.get(row) as usize, self.offsets.get(row + 1) as usize);
        for at in (start + thread_idx_x() % LANES..end).step_by(LANES) {
            let column = self.columns.get(at);
            let w = self.variables.get(column as usize);
            if w >= v {
                self.add(front, v, w, self.values.get(at));
            }
            if w > v && self.batch.kind == Kind::Lu {
                self.add(front, w, v, self.values.get(self.position(column as usize, row as u32)));
            }
        }
    }

    /// Where an entry that the pattern has is stored.
    #[inline(always)]
    fn position(self, row: usize, column: u32) -> usize {
        let (mut low, mut high) = (self.offsets.get(row), self.offsets.get(row + 1));
        while high - low > 1 {
            let middle = (low + high) / 2;
            (low, high) =
                if self.columns.get(middle as usize) <= column { (middle, high) } else { (low, middle) };
        }
        low as usize
    }

    #[inline(always)]
    fn add(self, front: FrontLayout, v: u32, w: u32, value: T::Double) {
        let slot = |variable: u32, side| {
            let home = variable.wrapping_sub(front.first_own);
            let stayed = front.owns(variable) && self.batch.variable(front, home, side) == variable;
            if stayed { home } else { self.batch.passed_slot(front, variable, side).unwrap_or(NO_VARIABLE) }
        };
        let (i, j) = (slot(v, Side::Row), slot(w, Side::Column));
        let (i, j) = if self.batch.kind == Kind::Lu { (i, j) } else { (i.max(j), i.min(j)) };
        let (lower, upper) = self.panels.of(front);
        let (target, at) = if i.min(j) >= front.pivots {
            let (i, j) = ((i - front.pivots) as usize, (j - front.pivots) as usize);
            (self.panels.updates, front.update + i + j * front.update_order() as usize)
        } else if j < front.pivots && i / WINDOW as u32 >= j / WINDOW as u32 {
            (lower, front.at(i, j))
        } else {
            (upper, front.at(j, i))
        };
        let scaled = value * self.scales.get(v as usize)[0] * self.scales.get(w as usize)[1];
        target.set(at, target.get(at) + T::from_double(scaled));
    }
}

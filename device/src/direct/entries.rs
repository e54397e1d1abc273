//! The matrix's entries, listed by the variable that takes them.

use super::{FrontLayout, FrontTable, Kind, NO_VARIABLE, Side};
use crate::intrinsics::thread::thread_idx_x;
use crate::{In, Plain, Scalar};

/// An entry in the row of a variable, or in its column.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// Where its value is.
    pub source: u32,
    other: u32,
}

// SAFETY: integers, with no padding.
unsafe impl Plain for Entry {}

impl Entry {
    #[inline(always)]
    pub fn new(source: u32, other: u32, side: Side) -> Self {
        Self { source, other: other << 1 | side as u32 }
    }

    /// Its other index. In a front that counts the own variables and then the border; elsewhere it is a variable.
    #[inline(always)]
    pub fn other(self) -> u32 {
        self.other >> 1
    }

    /// Whether it lies in the variable's row or in its column.
    #[inline(always)]
    pub fn side(self) -> Side {
        if self.other & 1 == 0 { Side::Row } else { Side::Column }
    }
}

/// Each variable's entries. No two have the same place, and a symmetric kind has one of each mirrored pair.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Entries<'a, T: Scalar> {
    pub starts: In<'a, u32>,
    pub entries: In<'a, Entry>,
    pub values: In<'a, T::Double>,
    /// For each variable, the scales of its row and of its column.
    pub scales: In<'a, [f64; 2]>,
}

impl<T: Scalar> Entries<'_, T> {
    /// The scaled value of an entry between these variables.
    #[inline(always)]
    pub(super) fn value(self, entry: Entry, own: u32, other: u32) -> T {
        let (row, column) = if entry.side() == Side::Row { (own, other) } else { (other, own) };
        let [rows, columns] = [self.scales.get(row as usize)[0], self.scales.get(column as usize)[1]];
        T::from_double(self.values.get(entry.source as usize) * rows * columns)
    }

    /// Shows `visit` this thread's share of the entries of a front's variable number `own`, if it has so many, each with
    /// its row slot and column slot. For a symmetric kind they are on or below the diagonal.
    #[inline(always)]
    pub(super) fn visit(
        self,
        table: FrontTable,
        front: FrontLayout,
        own: u32,
        lanes: usize,
        mut visit: impl FnMut(u32, u32, T),
    ) {
        if own >= front.own {
            return;
        }
        let slot = |index: u32, side: Side| {
            let variable = front.first_own + index;
            if index >= front.own {
                front.pivots + front.delayed + (index - front.own)
            } else if front.delayed == 0 || table.variable(front, index, side) == variable {
                index
            } else {
                table.passed_slot(front, variable, side).unwrap_or(NO_VARIABLE)
            }
        };
        let v = front.first_own + own;
        let (mut at, end) = (
            self.starts.get(v as usize) as usize + thread_idx_x() % lanes,
            self.starts.get(v as usize + 1) as usize,
        );
        while at < end {
            let entry = self.entries.get(at);
            let w = match entry.other().checked_sub(front.own) {
                Some(beyond) => table.borders.get(front.border + beyond as usize),
                None => front.first_own + entry.other(),
            };
            let value = self.value(entry, v, w);
            let (i, j) = if entry.side() == Side::Row { (own, entry.other()) } else { (entry.other(), own) };
            let (i, j) = (slot(i, Side::Row), slot(j, Side::Column));
            let swaps = table.kind != Kind::Lu && i < j;
            let (i, j) = if swaps { (j, i) } else { (i, j) };
            visit(i, j, value.mirror(swaps && table.is_hermitian()));
            at += lanes;
        }
    }
}

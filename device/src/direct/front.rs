//! How a batch of fronts is described to the kernels.

use super::WINDOW;
use crate::intrinsics::thread::block_idx_x;
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_ballot, warp_shuffle_idx};
use crate::{In, Out, Plain};

/// Marks a slot that holds no variable. Its row and column are zero.
pub const NO_VARIABLE: u32 = u32::MAX;

/// The form of the factors.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `L L^T`, for a definite matrix.
    Cholesky,
    /// `L D L^T` with 1 x 1 and 2 x 2 pivots, for any symmetric matrix.
    Ldlt,
    /// `L U`, for any matrix.
    Lu,
}

impl Kind {
    /// By their numbers, which kernels take as parameters.
    pub(super) const ALL: [Self; 3] = [Self::Cholesky, Self::Ldlt, Self::Lu];
}

/// In LU, a slot's row and its column can belong to different variables.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Row,
    Column,
}

impl Side {
    #[inline(always)]
    pub fn other(self) -> Self {
        if self == Self::Row { Self::Column } else { Self::Row }
    }
}

/// A front's sizes, and its offsets in the arrays of [`FrontTable`], [`Panels`] and `SolveArrays`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FrontLayout {
    pub pivots: u32,
    pub slots: u32,
    /// Slots whose pivots failed here. They and the border are in ascending order of variable.
    pub delayed: u32,
    pub children: u32,
    /// The variables whose matrix entries are assembled here.
    pub first_own: u32,
    pub own: u32,
    pub first_window: usize,
    /// For LDLt, the panel is followed by `D^-1`: for each pivot, its diagonal entry and the one below.
    pub lower: usize,
    pub upper: usize,
    pub update: usize,
    /// Its first slot among those of all fronts.
    pub first_slot: usize,
    /// In `words`: the row and column variables of the pivots and of the delayed slots, then the children's numbers.
    pub head: usize,
    /// The variables of the slots after the delayed ones.
    pub border: usize,
    /// For each [`Side`]. They are the same unless LU has delayed pivots.
    pub places: [usize; 2],
}

// SAFETY: integers, with no padding.
unsafe impl Plain for FrontLayout {}

impl FrontLayout {
    /// The leading dimension of the panels.
    #[inline(always)]
    pub fn height(self) -> u32 {
        self.slots.next_multiple_of(2)
    }

    /// The order and leading dimension of the update matrix.
    #[inline(always)]
    pub fn update_order(self) -> u32 {
        self.height() - self.pivots
    }

    /// Where entry `(i, j)` lies in either panel.
    #[inline(always)]
    pub fn at(self, i: u32, j: u32) -> usize {
        i as usize + j as usize * self.height() as usize
    }

    #[inline(always)]
    pub fn windows(self) -> u32 {
        self.pivots.div_ceil(WINDOW as u32)
    }

    /// The windows, and then the passed slots in as many tiles as they fill.
    #[inline(always)]
    pub fn row_tiles(self) -> u32 {
        self.windows() + self.update_order().div_ceil(WINDOW as u32)
    }

    #[inline(always)]
    pub fn owns(self, variable: u32) -> bool {
        variable.wrapping_sub(self.first_own) < self.own
    }
}

/// Some fronts, with their children.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FrontTable<'a> {
    pub fronts: In<'a, FrontLayout>,
    pub words: In<'a, u32>,
    pub borders: In<'a, u32>,
    /// For each child of a front, and each slot: where its variable is among those that the child passes, or
    /// [`NO_VARIABLE`].
    pub places: In<'a, u32>,
    pub kind: Kind,
    /// Not 0 if mirrored entries are conjugates.
    pub is_hermitian: u32,
}

impl FrontTable<'_> {
    #[inline(always)]
    pub fn is_hermitian(self) -> bool {
        self.is_hermitian != 0
    }

    /// The number in this table of a front's child `c`.
    #[inline(always)]
    pub fn child_number(self, front: FrontLayout, c: u32) -> u32 {
        self.words.get(front.head + (2 * (front.pivots + front.delayed) + c) as usize)
    }

    #[inline(always)]
    pub fn child(self, front: FrontLayout, c: u32) -> FrontLayout {
        self.fronts.get(self.child_number(front, c) as usize)
    }

    /// Where [`FrontTable::places`] has this child and slot.
    #[inline(always)]
    pub fn place_index(front: FrontLayout, c: u32, slot: u32, side: Side) -> usize {
        let first = if side == Side::Row { front.places[0] } else { front.places[1] };
        first + c as usize * front.slots as usize + slot as usize
    }

    /// Any child and slot may be asked for.
    #[inline(always)]
    pub fn place(self, front: FrontLayout, c: u32, slot: u32, side: Side) -> u32 {
        let exists = c < front.children && slot < front.slots;
        if exists { self.places.get(Self::place_index(front, c, slot, side)) } else { NO_VARIABLE }
    }

    #[inline(always)]
    pub fn variable(self, front: FrontLayout, slot: u32, side: Side) -> u32 {
        let head = front.pivots + front.delayed;
        if slot < head {
            self.words.get(front.head + 2 * slot as usize + side as usize)
        } else if slot < front.slots {
            self.borders.get(front.border + (slot - head) as usize)
        } else {
            NO_VARIABLE
        }
    }

    /// The slot of a variable that the front passes to its parent.
    #[inline(always)]
    pub fn passed_slot(self, front: FrontLayout, variable: u32, side: Side) -> Option<u32> {
        let (mut low, mut high) = (front.pivots, front.slots);
        while low < high {
            let middle = (low + high) / 2;
            let found = self.variable(front, middle, side);
            if found == variable {
                return Some(middle);
            }
            (low, high) = if found < variable { (middle + 1, high) } else { (low, middle) };
        }
        None
    }
}

/// What a factorisation tells the host. All bits are set at its start.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tally {
    /// The first batch in which a pivot did not stand. Later batches do nothing.
    pub failed_batch: u32,
    /// The negative eigenvalues of `D`, less one.
    pub negative: u32,
}

// SAFETY: integers, with no padding.
unsafe impl Plain for Tally {}

/// The fronts of a launch, which are consecutive in their table, and its blocks' shares of them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BatchLayout<'a> {
    pub table: FrontTable<'a>,
    /// The first block of each front, ascending from zero. Empty if each has one block.
    pub starts: In<'a, u32>,
    pub tally: Out<'a, Tally>,
    pub first: u32,
    pub number: u32,
}

impl BatchLayout<'_> {
    /// This block's front, and its number among that front's blocks. Whole warps take part.
    #[inline(always)]
    pub fn task(self) -> Option<(FrontLayout, u32)> {
        let (is_in_vain, block) = (self.is_in_vain(), block_idx_x() as u32);
        let (mut front, mut count, mut start) = (0, self.starts.len() as u32, 0);
        if count == 0 {
            (front, start) = (block, block);
        }
        while count > 1 {
            let step = count.div_ceil(WARP_SIZE as u32);
            let probe = lane_id() as u32 * step;
            let found = if probe < count { self.starts.get((front + probe) as usize) } else { u32::MAX };
            let last = warp_ballot(found <= block).count_ones() - 1;
            (front, count) = (front + last * step, step.min(count - last * step));
            start = warp_shuffle_idx(found, last as usize);
        }
        let front = self.table.fronts.get((self.first + front) as usize);
        (!is_in_vain).then_some((front, block - start))
    }

    /// Whether an earlier batch has failed. All blocks of a launch agree.
    #[inline(always)]
    pub fn is_in_vain(self) -> bool {
        self.tally.cast::<u32>().observe(0) < self.number
    }

    #[inline(always)]
    pub fn report_failure(self) {
        self.tally.cast().atomic_min(0, self.number);
    }

    #[inline(always)]
    pub fn report_negative(self, eigenvalues: u32) {
        self.tally.cast().atomic_add(1, eigenvalues);
    }
}

/// The arrays that hold the batch's numbers. They may be the same array, but no two fronts overlap.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Panels<'a, T> {
    pub lower: Out<'a, T>,
    pub upper: Out<'a, T>,
    pub updates: Out<'a, T>,
}

impl<'a, T: Plain> Panels<'a, T> {
    /// The front's lower and upper panels.
    #[inline(always)]
    pub fn of(self, front: FrontLayout) -> (Out<'a, T>, Out<'a, T>) {
        (self.lower.skip(front.lower), self.upper.skip(front.upper))
    }
}

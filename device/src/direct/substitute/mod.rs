//! Forward and backward substitution through many fronts in one launch.
//!
//! Blocks take [`Task`]s in the order of their tickets, and wait for the values that earlier tasks publish: Hogg (2013), "A
//! fast dense triangular solve in CUDA", SIAM J. Sci. Comput. 35. A value is published by replacing [`Scalar::PENDING`],
//! so it needs no fence.
//!
//! For a Hermitian matrix the way down works on conjugates, and leaves the conjugate of the solution.

mod narrow;
mod thin;
mod tile;
mod warp;
mod wide;

use core::array::from_fn;

pub use self::narrow::Substitute;
pub use self::wide::SubstituteWide;
use super::{Entries, FrontLayout, FrontTable, Kind, Side, WINDOW};
use crate::intrinsics::thread::spin;
use crate::{In, Out, Plain, Scalar};

/// What a [`Task`] does.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Action(u32);

impl Action {
    /// On the way up, `count` row tiles of front `subject`, from number `first` on.
    pub const FORWARD: Self = Self(0);
    /// On the way down, its windows, counted from the last. For [`SubstituteWide`] its passed tiles come before them.
    pub const BACKWARD: Self = Self(1);
    /// The whole of `count` small fronts, whose numbers start at `members[subject]`.
    pub const FORWARD_SMALL: Self = Self(2);
    pub const BACKWARD_SMALL: Self = Self(3);
    /// Makes `count` unknowns zero that no front solves for. Their row and column variables start at `members[subject]`.
    pub const HOLD: Self = Self(4);
}

/// One block's work.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Task {
    pub action: Action,
    pub subject: u32,
    pub first: u32,
    pub count: u32,
}

// SAFETY: integers, with no padding.
unsafe impl Plain for Task {}

/// What a solve works on. Each vector has `width` neighbouring values for an index.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SolveArrays<'a, T: Scalar> {
    pub table: FrontTable<'a>,
    pub tasks: In<'a, Task>,
    pub members: In<'a, u32>,
    /// The panels of these tasks' fronts.
    pub factors: In<'a, T>,
    /// The entries outside the diagonal blocks of a block triangular form. Empty if there are none.
    pub couplings: Entries<'a, T>,
    /// By variable: the right-hand sides.
    pub loads: In<'a, T>,
    /// By slot: the pivots' solutions on the way up, and what each front adds to its parent's right-hand sides.
    pub reduced: Out<'a, T>,
    /// By variable: the solutions. All are pending at first.
    pub solved: Out<'a, T>,
    pub tickets: Out<'a, u32>,
    pub width: u32,
    /// `Row` solves with the matrix, and `Column` with its transpose.
    pub side: Side,
}

impl<'a, T: Scalar> SolveArrays<'a, T> {
    /// The panel whose rows are this side's slots.
    #[inline(always)]
    fn panel(self, front: FrontLayout, side: Side) -> In<'a, T> {
        self.factors.skip(if self.table.kind == Kind::Lu && side == Side::Column {
            front.upper
        } else {
            front.lower
        })
    }

    /// A pivot's row of `D^-1`: the diagonal entry and, in a pair, the other pivot with its entry.
    #[inline(always)]
    fn inverse_row(self, front: FrontLayout, slot: u32) -> (T, Option<(u32, T)>) {
        if self.table.kind != Kind::Ldlt {
            return (T::ONE, None);
        }
        let inverses = self.factors.skip(front.lower + front.at(0, front.pivots)).cast::<[T; 2]>();
        let [diagonal, below] = inverses.get(slot as usize);
        let above = if slot > 0 { inverses.get(slot as usize - 1)[1] } else { T::ZERO };
        let (partner, coupling) = if above != T::ZERO {
            (slot - 1, above)
        } else {
            (slot + 1, below.mirror(self.table.is_hermitian()))
        };
        (diagonal, (coupling != T::ZERO).then_some((partner, coupling)))
    }

    /// For one column, what earlier blocks' unknowns add to the equation of a variable, if the front owns that.
    #[inline(always)]
    fn coupled(self, front: FrontLayout, variable: u32, column: usize) -> T {
        let span =
            |v: u32| (self.couplings.starts.get(v as usize), self.couplings.starts.get(v as usize + 1));
        let (first, end) = if front.owns(variable) { span(variable) } else { (0, 0) };
        self.sum_couplings::<1, 8>(variable, (first, end, 1), |other| other * self.width as usize + column)[0]
    }

    /// The sum over every so many of a variable's couplings, taken `N` at a time. `place` finds another variable's solutions.
    #[inline(always)]
    fn sum_couplings<const R: usize, const N: usize>(
        self,
        variable: u32,
        (mut at, end, stride): (u32, u32, u32),
        place: impl Fn(usize) -> usize,
    ) -> [T; R] {
        let mut sum = [T::ZERO; R];
        while at < end {
            let exists = |k: usize| at + k as u32 * stride < end;
            let entries: [_; N] = from_fn(|k| {
                self.couplings.entries.get(if exists(k) { at + k as u32 * stride } else { at } as usize)
            });
            let values = entries.map(|entry| self.couplings.value(entry, variable, entry.other()));
            let x: [[T; R]; N] = wait_for(
                self.solved.cast(),
                from_fn(|k| exists(k).then(|| place(entries[k].other() as usize))),
            );
            (0..N).for_each(|k| sum = from_fn(|r| T::fma(values[k], x[k][r], sum[r])));
            at += N as u32 * stride;
        }
        sum
    }

    /// The variable of an [`Action::HOLD`]'s unknown number `k`.
    #[inline(always)]
    fn held(self, task: Task, k: usize) -> usize {
        self.members.get(task.subject as usize + 2 * k + self.side.other() as usize) as usize
    }
}

/// The slots of a front's row tile `i`: the first, and how many. The passed slots start a new tile.
#[inline(always)]
fn row_tile(front: FrontLayout, i: u32) -> (u32, u32) {
    let (top, end) = match i.checked_sub(front.windows()) {
        None => (i * WINDOW as u32, front.pivots),
        Some(passed) => (front.pivots + passed * WINDOW as u32, front.height()),
    };
    (top, (end - top).min(WINDOW as u32))
}

#[inline(always)]
fn publish<T: Scalar, const R: usize>(to: Out<[T; R]>, i: usize, values: [T; R]) {
    let other_nan = T::from_real(T::Real::from_double(f64::NAN));
    to.publish(i, values.map(|value| if value.is_pending() { other_nan } else { value }));
}

/// Waits for the values at the given places, all at once. `None` gives zeros.
#[inline(always)]
fn wait_for<T: Scalar, const R: usize, const N: usize>(
    from: Out<[T; R]>,
    places: [Option<usize>; N],
) -> [[T; R]; N] {
    loop {
        let found: [[T; R]; N] = from_fn(|k| places[k].map_or([T::ZERO; R], |i| from.observe(i)));
        if !(0..N * R).fold(false, |any, k| any | found[k / R][k % R].is_pending()) {
            return found;
        }
        spin();
    }
}

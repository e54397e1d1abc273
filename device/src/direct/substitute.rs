//! Forward and backward substitution through a batch of fronts, for `R` right-hand sides at once.
//!
//! A window's block waits for the windows before it to publish their solutions, so a whole batch is one launch:
//! Hogg (2013), "A fast dense triangular solve in CUDA", SIAM J. Sci. Comput. 35. Blocks take their tasks in the order of
//! their tickets. Each of a block's eight warps takes eight columns of a 64 x 64 tile, and each lane two rows. One read
//! and `2 R` operations for each entry of a panel.

use core::array::from_fn;

use super::{BatchLayout, FrontLayout, Kind, NO_VARIABLE, Side, WINDOW};
use crate::flagged::{Flagged, publish, wait_for};
use crate::grid::ticket;
use crate::intrinsics::pipeline::{commit_copies, wait_for_copies};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_id, warp_shuffle_idx, warp_shuffle_xor};
use crate::{In, Out, Scalar, Shared, SharedMemory};

const WARPS: usize = 8;
const THREADS: usize = WARPS * WARP_SIZE;
const COLUMNS: usize = WINDOW / WARPS;
const FORWARD_FLAG: u32 = 1;
const BACKWARD_FLAG: u32 = 2;

const fn shared_bytes<T>(count: usize) -> usize {
    size_of::<T>() * (WINDOW * WINDOW + (WARPS + 1) * WINDOW * count) + 16
}

/// What a solve works on. Each array has `R` neighbouring values for an index.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SolveArrays<'a, T: Scalar> {
    /// The batch's panels.
    pub factors: In<'a, T>,
    /// By variable: the right-hand sides on the way up, and the solutions on the way down.
    pub values: Out<'a, T>,
    /// By passed slot: what each front adds to its parent's right-hand sides.
    pub passed: Out<'a, T>,
    /// By pivot slot. Zeroed before each solve.
    pub published: Out<'a, Flagged<T>>,
    pub tickets: Out<'a, u32>,
    /// `Row` solves with the matrix, and `Column` with its transpose.
    pub side: Side,
}

impl<'a, T: Scalar> SolveArrays<'a, T> {
    /// The panel whose rows are this side's slots.
    #[inline(always)]
    fn panel(self, kind: Kind, front: FrontLayout, side: Side) -> In<'a, T> {
        self.factors.skip(if kind == Kind::Lu && side == Side::Column { front.upper } else { front.lower })
    }
}

/// A lane's two rows of its warp's columns.
type Strip<T> = [[T; 2]; COLUMNS];

/// A rectangle of a panel, at most 64 x 64.
#[derive(Clone, Copy)]
struct Rectangle {
    top: u32,
    rows: u32,
    left: u32,
    columns: u32,
}

impl Rectangle {
    /// Row tile `i` of window `j`. The passed slots start a new tile.
    #[inline(always)]
    fn new(front: FrontLayout, i: u32, j: u32) -> Self {
        let (side, windows) = (WINDOW as u32, windows(front));
        let (top, end) = if i < windows {
            (i * side, front.pivots)
        } else {
            (front.pivots + (i - windows) * side, front.height())
        };
        Self {
            top,
            rows: (end - top).min(side),
            left: j * side,
            columns: front.pivots.saturating_sub(j * side).min(side),
        }
    }

    /// Where this lane's pair in its warp's column `k` lies in the panel, and whether it is inside the tile.
    #[inline(always)]
    fn pair(self, front: FrontLayout, k: usize) -> (usize, bool) {
        let (i, j) = (2 * lane_id() as u32, (COLUMNS * warp_id() + k) as u32);
        (front.at(self.top + i, self.left + j), i < self.rows && j < self.columns)
    }

    #[inline(always)]
    fn load<T: Scalar>(self, front: FrontLayout, panel: In<T>) -> Strip<T> {
        from_fn(|k| match self.pair(front, k) {
            (at, true) => panel.cast().stream(at / 2),
            _ => [T::ZERO; 2],
        })
    }

    /// Starts to copy each lane's strip to shared memory, where it costs no registers while the block waits.
    #[inline(always)]
    fn start_copy<T: Scalar>(self, front: FrontLayout, panel: In<T>, to: Shared<T>) {
        for k in 0..COLUMNS {
            let (at, inside) = self.pair(front, k);
            to.fetch_pair(2 * (k * THREADS + thread_idx_x()), panel, at, inside);
        }
        commit_copies();
    }
}

#[inline(always)]
fn finish_copy<T: Scalar>(from: Shared<T>) -> Strip<T> {
    wait_for_copies::<0>();
    from_fn(|k| from.cast().get(k * THREADS + thread_idx_x()))
}

#[inline(always)]
fn windows(front: FrontLayout) -> u32 {
    front.pivots.div_ceil(WINDOW as u32)
}

#[inline(always)]
fn row_tiles(front: FrontLayout) -> u32 {
    windows(front) + front.update_order().div_ceil(WINDOW as u32)
}

/// Gathers each front's right-hand sides, solves for its pivots, and passes the rest on. A block owns a
/// row tile. Children are added in order, then the warps' sums in order.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Forward<'a, T: Scalar, const R: usize> {
    pub batch: BatchLayout<'a>,
    pub vectors: SolveArrays<'a, T>,
}
kernel!(
    for<T: Scalar> forward_1(Forward<'_, T, 1>),
    threads = THREADS,
    shared = shared_bytes::<T>(1),
    resident = 4
);
kernel!(
    for<T: Scalar> forward_4(Forward<'_, T, 4>),
    threads = THREADS,
    shared = shared_bytes::<T>(4),
    resident = 2
);

impl<T: Scalar, const R: usize> Forward<'_, T, R> {
    pub fn blocks(front: FrontLayout) -> u32 {
        row_tiles(front)
    }

    #[inline(always)]
    fn run(self) {
        let mut memory = SharedMemory::of_block();
        let (diagonal_block, parts) =
            (memory.take::<T>(WINDOW * WINDOW), memory.take::<T>(WARPS * WINDOW * R));
        let remainder = memory.take::<T>(WINDOW * R);
        let (Self { batch, vectors }, t) = (self, thread_idx_x());
        let (front, i) = batch.task_of(ticket(vectors.tickets, memory.take(1)));
        let (panel, own) = (vectors.panel(batch.kind, front, vectors.side), Rectangle::new(front, i, i));
        let published = vectors.published.skip(front.first_pivot as usize * R);
        let has_pivots = i < windows(front);
        if has_pivots {
            own.start_copy(front, panel, diagonal_block);
        }

        // From here on, thread `t` owns row `t / R` of right-hand side `t % R`.
        let owns_row = t / R < own.rows as usize;
        let mut gathered = T::ZERO;
        if owns_row {
            let variable = batch.variable(front, own.top + (t / R) as u32, vectors.side);
            if front.owns(variable) {
                gathered = vectors.values.get(variable as usize * R + t % R);
            }
            for c in 0..front.children {
                let child = batch.fronts.get((front.first_child + c) as usize);
                if let Some(slot) = batch.passed_slot(child, variable, vectors.side) {
                    gathered += vectors.passed.get((child.vector + slot as usize) * R + t % R);
                }
            }
        }

        let add_product = |sums: &mut [[T; R]; 2], strip: Strip<T>, x: &dyn Fn(usize) -> T| {
            for k in 0..COLUMNS * R {
                let x = x(k);
                (0..2).for_each(|half| sums[half][k % R] = T::fma(strip[k / R][half], x, sums[half][k % R]));
            }
        };
        let sum_over_warps = |sums: [[T; R]; 2]| {
            parts.cast().set(t, sums);
            sync_threads();
            if owns_row { (0..WARPS).map(|warp| parts.get(warp * WINDOW * R + t)).sum() } else { T::ZERO }
        };
        let mut sums = [[T::ZERO; R]; 2];
        for j in 0..i.min(windows(front)) {
            let tile = Rectangle::new(front, i, j);
            let strip = tile.load(front, panel);
            let element = warp_id() * COLUMNS * R + lane_id();
            let wanted = lane_id() < COLUMNS * R && element < tile.columns as usize * R;
            let [y]: [T; 1] =
                wait_for(published, [wanted.then_some(tile.left as usize * R + element)], FORWARD_FLAG);
            add_product(&mut sums, strip, &|k| warp_shuffle_idx(y, k));
        }
        let rest = gathered - sum_over_warps(sums);
        if !has_pivots {
            if owns_row {
                vectors.passed.set((front.vector + (own.top - front.pivots) as usize) * R + t, rest);
            }
            return;
        }
        if t < WINDOW * R {
            remainder.set(t, rest);
        }
        sync_threads();
        let mut sums = [[T::ZERO; R]; 2];
        add_product(&mut sums, finish_copy(diagonal_block), &|k| remainder.get(warp_id() * COLUMNS * R + k));
        let y = sum_over_warps(sums);
        if owns_row {
            publish(published, own.top as usize * R + t, FORWARD_FLAG, y);
        }
    }
}

/// Solves for each front's pivots from the solutions of the slots after them. A block owns a window, the
/// last first, and sums its row tiles from the bottom up.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Backward<'a, T: Scalar, const R: usize> {
    pub batch: BatchLayout<'a>,
    pub vectors: SolveArrays<'a, T>,
}
kernel!(
    for<T: Scalar> backward_1(Backward<'_, T, 1>),
    threads = THREADS,
    shared = shared_bytes::<T>(1),
    resident = 3
);
kernel!(
    for<T: Scalar> backward_4(Backward<'_, T, 4>),
    threads = THREADS,
    shared = shared_bytes::<T>(4),
    resident = 1
);

/// Adds up each column's sums over the lanes, halving what a lane carries at each exchange. The lanes
/// numbered `4 k` to `4 k + 3` get those of column `k`.
#[inline(always)]
fn sum_over_lanes<T: Scalar, const R: usize>(mut sums: [[T; R]; COLUMNS]) -> [T; R] {
    for level in (0..WARP_SIZE.ilog2()).rev() {
        let (distance, kept) = (1 << level, (1 << level) * COLUMNS / WARP_SIZE);
        let is_high = lane_id() & distance != 0;
        for k in 0..kept.max(1) {
            let (low, high) = (sums[k], sums[k + kept]);
            let (mine, theirs) = if is_high { (high, low) } else { (low, high) };
            let received = warp_shuffle_xor(theirs, distance);
            sums[k] = from_fn(|r| mine[r] + received[r]);
        }
    }
    sums[0]
}

impl<T: Scalar, const R: usize> Backward<'_, T, R> {
    pub fn blocks(front: FrontLayout) -> u32 {
        windows(front)
    }

    #[inline(always)]
    fn run(self) {
        let mut memory = SharedMemory::of_block();
        let (diagonal_block, remainder) = (memory.take::<T>(WINDOW * WINDOW), memory.take::<[T; R]>(WINDOW));
        let (Self { batch, vectors }, side) = (self, self.vectors.side.other());
        let (front, index) = batch.task_of(ticket(vectors.tickets, memory.take(1)));
        let j = windows(front) - 1 - index;
        let (panel, own) = (vectors.panel(batch.kind, front, side), Rectangle::new(front, j, j));
        let (published, values) =
            (vectors.published.skip(front.first_pivot as usize * R), vectors.values.cast::<[T; R]>());
        own.start_copy(front, panel, diagonal_block);
        let solved = |slot: u32, wanted: bool, flag| {
            wait_for::<T, R>(published, from_fn(|r| wanted.then_some(slot as usize * R + r)), flag)
        };

        let k = (warp_id() * COLUMNS + lane_id() / 4) as u32;
        let (slot, owns_row) = (own.top + k, k < own.columns && lane_id().is_multiple_of(4));
        let mut y = solved(slot, owns_row, FORWARD_FLAG);
        if batch.kind == Kind::Ldlt && owns_row {
            let inverses = panel.skip(front.at(0, front.pivots)).cast::<[T; 2]>();
            let [diagonal, below] = inverses.get(slot as usize);
            let above = if k > 0 { inverses.get(slot as usize - 1)[1] } else { T::ZERO };
            let (partner, coupling) = if above != T::ZERO { (slot - 1, above) } else { (slot + 1, below) };
            let other = solved(partner, coupling != T::ZERO, FORWARD_FLAG);
            y = from_fn(|r| T::fma(diagonal, y[r], coupling * other[r]));
        }

        let add_product = |sums: &mut [[T; R]; COLUMNS], strip: Strip<T>, x: [[T; R]; 2]| {
            for k in 0..COLUMNS {
                sums[k] = from_fn(|r| T::fma(strip[k][1], x[1][r], T::fma(strip[k][0], x[0][r], sums[k][r])));
            }
        };
        let mut sums = [[T::ZERO; R]; COLUMNS];
        for i in (windows(front)..row_tiles(front)).rev() {
            let tile = Rectangle::new(front, i, j);
            let variables: [_; 2] =
                from_fn(|half| batch.variable(front, tile.top + (2 * lane_id() + half) as u32, side));
            let strip = tile.load(front, panel);
            let solution = |variable: u32| {
                if variable == NO_VARIABLE { [T::ZERO; R] } else { values.as_input().get(variable as usize) }
            };
            add_product(&mut sums, strip, variables.map(solution));
        }
        for i in (j + 1..windows(front)).rev() {
            let (tile, row) = (Rectangle::new(front, i, j), 2 * lane_id() as u32);
            let strip = tile.load(front, panel);
            add_product(
                &mut sums,
                strip,
                from_fn(|half| solved(tile.top + row + half as u32, row < tile.rows, BACKWARD_FLAG)),
            );
        }
        let sum = sum_over_lanes(sums);
        if lane_id().is_multiple_of(4) {
            remainder.set(k as usize, from_fn(|r| y[r] - sum[r]));
        }
        sync_threads();

        let mut sums = [[T::ZERO; R]; COLUMNS];
        add_product(&mut sums, finish_copy(diagonal_block), remainder.cast().get(lane_id()));
        let x = sum_over_lanes(sums);
        if owns_row {
            (0..R).for_each(|r| publish(published, slot as usize * R + r, BACKWARD_FLAG, x[r]));
            let variable = batch.variable(front, slot, side);
            if variable != NO_VARIABLE {
                values.set(variable as usize, x);
            }
        }
    }
}

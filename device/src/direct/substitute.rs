//! Forward and backward substitution through a batch of fronts, for `R` right-hand sides at once.
//!
//! A window's block waits for the windows before it by mail, so a whole batch is one launch; blocks
//! take their tasks in the order of their tickets. Each of a
//! block's eight warps takes eight columns of a 64 x 64 tile, and each lane two rows. 8 bytes and `2 R`
//! operations for each entry of a panel.

use core::array::from_fn;

use super::{Batch, Front, Kind, NO_VARIABLE, Side, WINDOW};
use crate::grid::{Letter, collect, post, ticket};
use crate::intrinsics::math::fma;
use crate::intrinsics::pipeline::{commit_copies, wait_for_copies};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_id, warp_shuffle_idx, warp_shuffle_xor};
use crate::{In, Out, Shared, SharedMemory};

const WARPS: usize = 8;
const THREADS: usize = WARPS * WARP_SIZE;
const COLUMNS: usize = WINDOW / WARPS;
const FORWARD_STAMP: u32 = 1;
const BACKWARD_STAMP: u32 = 2;

const fn shared_bytes(count: usize) -> usize {
    8 * (WINDOW * WINDOW + (WARPS + 1) * WINDOW * count) + 16
}

/// What a solve works on. Each array has `R` neighbouring values for an index.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Vectors<'a> {
    /// The batch's panels.
    pub factors: In<'a, f64>,
    /// By variable: the right-hand sides on the way up, and the solutions on the way down.
    pub values: Out<'a, f64>,
    /// By passed slot: what each front adds to its parent's right-hand sides.
    pub passed: Out<'a, f64>,
    /// By pivot slot. Zeroed before each solve.
    pub mail: Out<'a, Letter>,
    pub tickets: Out<'a, u32>,
    /// `Row` solves with the matrix, and `Column` with its transpose.
    pub side: Side,
}

impl<'a> Vectors<'a> {
    /// The panel whose rows are this side's slots.
    #[inline(always)]
    fn panel(self, kind: Kind, front: Front, side: Side) -> In<'a, f64> {
        self.factors.skip(if kind == Kind::Lu && side == Side::Column { front.upper } else { front.lower })
    }
}

/// A lane's two rows of its warp's columns.
type Strip = [[f64; 2]; COLUMNS];

/// A rectangle of a panel, at most 64 x 64.
#[derive(Clone, Copy)]
struct Tile {
    top: u32,
    rows: u32,
    left: u32,
    columns: u32,
}

impl Tile {
    /// Row tile `i` of window `j`. The passed slots start a new tile.
    #[inline(always)]
    fn new(front: Front, i: u32, j: u32) -> Self {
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
    fn pair(self, front: Front, k: usize) -> (usize, bool) {
        let (i, j) = (2 * lane_id() as u32, (COLUMNS * warp_id() + k) as u32);
        (front.at(self.top + i, self.left + j), i < self.rows && j < self.columns)
    }

    #[inline(always)]
    fn load(self, front: Front, panel: In<f64>) -> Strip {
        from_fn(|k| match self.pair(front, k) {
            (at, true) => panel.cast().stream(at / 2),
            _ => [0.0; 2],
        })
    }

    /// Starts to copy each lane's strip to shared memory, where it costs no registers while the block waits.
    #[inline(always)]
    fn set_aside(self, front: Front, panel: In<f64>, to: Shared<f64>) {
        for k in 0..COLUMNS {
            let (at, inside) = self.pair(front, k);
            to.fetch_pair(2 * (k * THREADS + thread_idx_x()), panel, at, inside);
        }
        commit_copies();
    }
}

#[inline(always)]
fn take_back(from: Shared<f64>) -> Strip {
    wait_for_copies::<0>();
    from_fn(|k| from.cast().get(k * THREADS + thread_idx_x()))
}

#[inline(always)]
fn windows(front: Front) -> u32 {
    front.pivots.div_ceil(WINDOW as u32)
}

#[inline(always)]
fn row_tiles(front: Front) -> u32 {
    windows(front) + front.update_order().div_ceil(WINDOW as u32)
}

/// Gathers each front's right-hand sides, solves for its pivots, and passes the rest on. A block owns a
/// row tile. Children are added in order, then the warps' sums in order.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Forward<'a, const R: usize> {
    pub batch: Batch<'a>,
    pub vectors: Vectors<'a>,
}
kernel!(forward_1(Forward<'_, 1>), threads = THREADS, shared = shared_bytes(1), resident = 4);
kernel!(forward_4(Forward<'_, 4>), threads = THREADS, shared = shared_bytes(4), resident = 2);

impl<const R: usize> Forward<'_, R> {
    pub fn blocks(front: Front) -> u32 {
        row_tiles(front)
    }

    #[inline(always)]
    fn run(self) {
        let mut memory = SharedMemory::of_block();
        let (aside, parts) = (memory.take::<f64>(WINDOW * WINDOW), memory.take::<f64>(WARPS * WINDOW * R));
        let remainder = memory.take::<f64>(WINDOW * R);
        let (Self { batch, vectors }, t) = (self, thread_idx_x());
        let (front, i) = batch.task_of(ticket(vectors.tickets, memory.take(1)));
        let (panel, own) = (vectors.panel(batch.kind, front, vectors.side), Tile::new(front, i, i));
        let mail = vectors.mail.skip(front.first_letter as usize * R);
        let has_pivots = i < windows(front);
        if has_pivots {
            own.set_aside(front, panel, aside);
        }

        // From here on, thread `t` speaks for row `t / R` of right-hand side `t % R`.
        let speaks = t / R < own.rows as usize;
        let mut gathered = 0.0;
        if speaks {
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

        let add_product = |sums: &mut [[f64; R]; 2], strip: Strip, x: &dyn Fn(usize) -> f64| {
            for k in 0..COLUMNS * R {
                let x = x(k);
                (0..2).for_each(|half| sums[half][k % R] = fma(strip[k / R][half], x, sums[half][k % R]));
            }
        };
        let sum_over_warps = |sums: [[f64; R]; 2]| {
            parts.cast().set(t, sums);
            sync_threads();
            if speaks { (0..WARPS).map(|warp| parts.get(warp * WINDOW * R + t)).sum() } else { 0.0 }
        };
        let mut sums = [[0.0; R]; 2];
        for j in 0..i.min(windows(front)) {
            let tile = Tile::new(front, i, j);
            let strip = tile.load(front, panel);
            let letter = warp_id() * COLUMNS * R + lane_id();
            let wanted = lane_id() < COLUMNS * R && letter < tile.columns as usize * R;
            let [y] = collect(mail, [wanted.then_some(tile.left as usize * R + letter)], FORWARD_STAMP);
            add_product(&mut sums, strip, &|k| warp_shuffle_idx(y, k));
        }
        let rest = gathered - sum_over_warps(sums);
        if !has_pivots {
            if speaks {
                vectors.passed.set((front.vector + (own.top - front.pivots) as usize) * R + t, rest);
            }
            return;
        }
        if t < WINDOW * R {
            remainder.set(t, rest);
        }
        sync_threads();
        let mut sums = [[0.0; R]; 2];
        add_product(&mut sums, take_back(aside), &|k| remainder.get(warp_id() * COLUMNS * R + k));
        let y = sum_over_warps(sums);
        if speaks {
            post(mail, own.top as usize * R + t, FORWARD_STAMP, y);
        }
    }
}

/// Solves for each front's pivots from the solutions of the slots after them. A block owns a window, the
/// last first, and sums its row tiles from the bottom up.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Backward<'a, const R: usize> {
    pub batch: Batch<'a>,
    pub vectors: Vectors<'a>,
}
kernel!(backward_1(Backward<'_, 1>), threads = THREADS, shared = shared_bytes(1), resident = 3);
kernel!(backward_4(Backward<'_, 4>), threads = THREADS, shared = shared_bytes(4), resident = 1);

/// Adds up each column's sums over the lanes, halving what a lane carries at each exchange. The lanes
/// numbered `4 k` to `4 k + 3` get those of column `k`.
#[inline(always)]
fn sum_over_lanes<const R: usize>(mut sums: [[f64; R]; COLUMNS]) -> [f64; R] {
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

impl<const R: usize> Backward<'_, R> {
    pub fn blocks(front: Front) -> u32 {
        windows(front)
    }

    #[inline(always)]
    fn run(self) {
        let mut memory = SharedMemory::of_block();
        let (aside, remainder) = (memory.take::<f64>(WINDOW * WINDOW), memory.take::<[f64; R]>(WINDOW));
        let (Self { batch, vectors }, side) = (self, self.vectors.side.other());
        let (front, index) = batch.task_of(ticket(vectors.tickets, memory.take(1)));
        let j = windows(front) - 1 - index;
        let (panel, own) = (vectors.panel(batch.kind, front, side), Tile::new(front, j, j));
        let (mail, values) =
            (vectors.mail.skip(front.first_letter as usize * R), vectors.values.cast::<[f64; R]>());
        own.set_aside(front, panel, aside);
        let letters = |slot: u32, wanted: bool, stamp| {
            collect::<R>(mail, from_fn(|r| wanted.then_some(slot as usize * R + r)), stamp)
        };

        let k = (warp_id() * COLUMNS + lane_id() / 4) as u32;
        let (slot, speaks) = (own.top + k, k < own.columns && lane_id().is_multiple_of(4));
        let mut y = letters(slot, speaks, FORWARD_STAMP);
        if batch.kind == Kind::Ldlt && speaks {
            let inverses = panel.skip(front.at(0, front.pivots)).cast::<[f64; 2]>();
            let [diagonal, below] = inverses.get(slot as usize);
            let above = if k > 0 { inverses.get(slot as usize - 1)[1] } else { 0.0 };
            let (partner, coupling) = if above != 0.0 { (slot - 1, above) } else { (slot + 1, below) };
            let other = letters(partner, coupling != 0.0, FORWARD_STAMP);
            y = from_fn(|r| fma(diagonal, y[r], coupling * other[r]));
        }

        let add_product = |sums: &mut [[f64; R]; COLUMNS], strip: Strip, x: [[f64; R]; 2]| {
            for k in 0..COLUMNS {
                sums[k] = from_fn(|r| fma(strip[k][1], x[1][r], fma(strip[k][0], x[0][r], sums[k][r])));
            }
        };
        let mut sums = [[0.0; R]; COLUMNS];
        for i in (windows(front)..row_tiles(front)).rev() {
            let tile = Tile::new(front, i, j);
            let variables: [_; 2] =
                from_fn(|half| batch.variable(front, tile.top + (2 * lane_id() + half) as u32, side));
            let strip = tile.load(front, panel);
            let solution = |variable: u32| {
                if variable == NO_VARIABLE { [0.0; R] } else { values.as_input().get(variable as usize) }
            };
            add_product(&mut sums, strip, variables.map(solution));
        }
        for i in (j + 1..windows(front)).rev() {
            let (tile, row) = (Tile::new(front, i, j), 2 * lane_id() as u32);
            let strip = tile.load(front, panel);
            add_product(
                &mut sums,
                strip,
                from_fn(|half| letters(tile.top + row + half as u32, row < tile.rows, BACKWARD_STAMP)),
            );
        }
        let sum = sum_over_lanes(sums);
        if lane_id().is_multiple_of(4) {
            remainder.set(k as usize, from_fn(|r| y[r] - sum[r]));
        }
        sync_threads();

        let mut sums = [[0.0; R]; COLUMNS];
        add_product(&mut sums, take_back(aside), remainder.cast().get(lane_id()));
        let x = sum_over_lanes(sums);
        if speaks {
            (0..R).for_each(|r| post(mail, slot as usize * R + r, BACKWARD_STAMP, x[r]));
            let variable = batch.variable(front, slot, side);
            if variable != NO_VARIABLE {
                values.set(variable as usize, x);
            }
        }
    }
}

//! One block's tile of `C - A B`, on the FP64 tensor cores: the core of every Schur update.
//!
//! All matrices are stored by columns. Their starts, leading dimensions and row counts are even, so that
//! every access moves 16 bytes. Each entry is summed in order of `k`, starting from `C`.

mod order;

pub use order::Tiling;

use crate::intrinsics::math::fma;
use crate::intrinsics::pipeline::{commit_copies, wait_for_copies};
use crate::intrinsics::thread::{arch, opaque, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{lane_id, mma_16x8x8, warp_id};
use crate::{Arch, In, Out, Shared, SharedMemory};

/// The values of `k` in one stage of the pipeline.
const DEPTH: usize = 16;
const STAGES: usize = 3;
/// The columns of `C` that a warp owns. Its rows are half the tile's.
const WARP_COLUMNS: usize = 32;

/// The threads that work on a tile of `side` x `side`, which is 64 or 128.
pub const fn threads(side: usize) -> usize {
    2 * side
}

pub const fn shared_bytes(side: usize) -> usize {
    STAGES * 2 * side * DEPTH * size_of::<f64>()
}

/// `C -= A B`, where `C` is `rows` x `columns` and `A` is `rows` x `depth`.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub a: In<'a, f64>,
    pub a_stride: usize,
    /// `B`, or its transpose.
    pub b: In<'a, f64>,
    pub b_stride: usize,
    pub c: Out<'a, f64>,
    pub c_stride: usize,
    pub rows: u32,
    pub columns: u32,
    /// Even, unless `B` is given transposed.
    pub depth: u32,
}

/// A lane's sums: `[row group of 16][column group of 8]`, each laid out as `mma_16x8x8` has it, except
/// that the lane's two rows are neighbours.
type Sums = [[[f64; 4]; WARP_COLUMNS / 8]; 4];

impl Product<'_> {
    /// Updates the tile in row `tile.0` and column `tile.1` of tiles. The whole block takes part.
    #[inline(always)]
    pub fn subtract_tile<const SIDE: usize, const B_TRANSPOSED: bool>(self, tile: (u32, u32)) {
        self.compute_tile::<SIDE, B_TRANSPOSED>(tile, true, |_, pair| pair)
    }

    /// Sets a tile to that of `A B`, and shows `inspect` each value with its column. Where `C` is one tile
    /// wide, it may be `A` itself.
    #[inline(always)]
    pub fn assign_tile<const SIDE: usize, const B_TRANSPOSED: bool>(
        self,
        tile: (u32, u32),
        mut inspect: impl FnMut(u32, f64),
    ) {
        self.compute_tile::<SIDE, B_TRANSPOSED>(tile, false, |column, pair| {
            inspect(column, pair[0]);
            inspect(column, pair[1]);
            [-pair[0], -pair[1]]
        })
    }

    #[inline(always)]
    fn compute_tile<const SIDE: usize, const B_TRANSPOSED: bool>(
        self,
        tile: (u32, u32),
        reads_c: bool,
        mut finish: impl FnMut(u32, [f64; 2]) -> [f64; 2],
    ) {
        let stages = SharedMemory::of_block().take::<f64>(shared_bytes(SIDE) / size_of::<f64>());
        let stage = |slot: u32| stages.skip(slot as usize * 2 * SIDE * DEPTH);
        let (top, left) = (tile.0 * SIDE as u32, tile.1 * SIDE as u32);
        let fetch = |step: u32, slot: u32| {
            let (to, k) = (stage(slot), step * DEPTH as u32);
            if k < self.depth {
                fetch_by_rows::<SIDE>(to, self.a, self.a_stride, top..self.rows, k..self.depth);
                let to = to.skip(SIDE * DEPTH);
                if B_TRANSPOSED {
                    fetch_by_rows::<SIDE>(to, self.b, self.b_stride, left..self.columns, k..self.depth);
                } else {
                    fetch_by_depth::<SIDE>(to, self.b, self.b_stride, left..self.columns, k..self.depth);
                }
            }
            commit_copies();
        };
        (0..STAGES as u32).for_each(|step| fetch(step, step));

        // Where the warp starts in the tile, and the lane in `C`.
        let corner = (warp_id() % 2 * (SIDE / 2), warp_id() / 2 * WARP_COLUMNS);
        let has_work = top + (corner.0 as u32) < self.rows && left + (corner.1 as u32) < self.columns;
        let row = top + (corner.0 + lane_id() / 4 * 2) as u32;
        let column = left + (corner.1 + lane_id() % 4 * 2) as u32;
        let pairs = self.c.cast::<[f64; 2]>();

        // The sums start from `C`, so its loads overlap the first copies and its stores wait for nothing.
        let mut sums: Sums = Default::default();
        if reads_c {
            self.each_pair::<SIDE>(row, column, |i, j, at| {
                [sums[i][j / 2][j % 2], sums[i][j / 2][j % 2 + 2]] = pairs.get(at)
            });
        }
        wait_for_copies::<{ STAGES - 1 }>();
        sync_threads();
        let mut slot = 0;
        for step in 0..self.depth.div_ceil(DEPTH as u32) {
            let operands = Operands::<SIDE, B_TRANSPOSED> { stage: stage(slot), corner };
            let release_stage = || {
                wait_for_copies::<{ STAGES - 2 }>();
                sync_threads();
            };
            if arch() >= Arch::Sm80 {
                if has_work {
                    operands.fragments(0).subtract_from::<SIDE>(&mut sums);
                }
                // Loaded before the barrier, so that the tensor cores have work straight after it.
                let second = operands.fragments(8);
                release_stage();
                if has_work {
                    second.subtract_from::<SIDE>(&mut sums);
                }
            } else {
                if has_work {
                    operands.subtract_without_tensor_cores(&mut sums);
                }
                release_stage();
            }
            fetch(step + STAGES as u32, slot);
            slot = if slot == STAGES as u32 - 1 { 0 } else { slot + 1 };
        }
        self.each_pair::<SIDE>(opaque(row), opaque(column), |i, j, at| {
            pairs.set(
                at,
                finish(
                    column + (j / 2 * 8 + j % 2) as u32,
                    [sums[i][j / 2][j % 2], sums[i][j / 2][j % 2 + 2]],
                ),
            )
        });
    }

    /// Visits the pairs of `C` that the lane starting at `(row, column)` owns: its row group, which of the
    /// lane's columns it is in, and its place.
    #[inline(always)]
    fn each_pair<const SIDE: usize>(self, row: u32, column: u32, mut visit: impl FnMut(usize, usize, usize)) {
        let stride = self.c_stride / 2;
        let first = row as usize / 2 + column as usize * stride;
        for j in 0..WARP_COLUMNS / 4 {
            let across = j / 2 * 8 + j % 2;
            for i in 0..SIDE / 32 {
                if row + 16 * (i as u32) < self.rows && column + (across as u32) < self.columns {
                    visit(i, j, first + across * stride + 8 * i);
                }
            }
        }
    }
}

/// Where entry `(i, k)` lies in a stage whose `i` runs fastest. The swizzle spreads a warp's reads over the banks.
#[inline(always)]
fn by_rows<const SIDE: usize>(i: usize, k: usize) -> usize {
    k * SIDE + (i ^ ((k & 6) * 2))
}

/// As [`by_rows`], where `k` runs fastest.
#[inline(always)]
fn by_depth(j: usize, k: usize) -> usize {
    j * DEPTH + (k ^ (j % 2 * 8))
}

/// Starts to copy a stage of a matrix whose columns are indexed by `k`. Zeros fill what lies past the ranges' ends.
#[inline(always)]
fn fetch_by_rows<const SIDE: usize>(
    to: Shared<f64>,
    from: In<f64>,
    stride: usize,
    rows: core::ops::Range<u32>,
    depth: core::ops::Range<u32>,
) {
    let (i, k) = (thread_idx_x() % (SIDE / 2) * 2, thread_idx_x() / (SIDE / 2));
    let inside = rows.start + (i as u32) < rows.end;
    let first = rows.start as usize + i + (depth.start as usize + k) * stride;
    for turn in 0..DEPTH / 4 {
        let present = inside && depth.start + ((k + 4 * turn) as u32) < depth.end;
        to.fetch_pair(by_rows::<SIDE>(i, k + 4 * turn), from, first + 4 * turn * stride, present);
    }
}

/// As [`fetch_by_rows`], for a matrix whose rows are indexed by `k`.
#[inline(always)]
fn fetch_by_depth<const SIDE: usize>(
    to: Shared<f64>,
    from: In<f64>,
    stride: usize,
    columns: core::ops::Range<u32>,
    depth: core::ops::Range<u32>,
) {
    let (k, j) = (thread_idx_x() % (DEPTH / 2) * 2, thread_idx_x() / (DEPTH / 2));
    let inside = depth.start + (k as u32) < depth.end;
    let first = depth.start as usize + k + (columns.start as usize + j) * stride;
    for turn in 0..4 {
        let across = SIDE / 4 * turn;
        let present = inside && columns.start + ((j + across) as u32) < columns.end;
        to.fetch_pair(by_depth(j, k) + across * DEPTH, from, first + across * stride, present);
    }
}

/// A warp's part of one stage.
#[derive(Clone, Copy)]
struct Operands<const SIDE: usize, const B_TRANSPOSED: bool> {
    stage: Shared<f64>,
    corner: (usize, usize),
}

/// A lane's operands for eight values of `k`, of which it holds two neighbours.
#[derive(Default)]
struct Fragments {
    a: [[f64; 4]; 4],
    minus_b: [[f64; 2]; WARP_COLUMNS / 8],
}

// Offsets that the swizzles leave alone are added last, so that they fold into the instructions.
impl<const SIDE: usize, const B_TRANSPOSED: bool> Operands<SIDE, B_TRANSPOSED> {
    /// The lane's two rows in row group `i`, at `from + k`. `from` is 0 or 8.
    #[inline(always)]
    fn a_pair(self, i: usize, from: usize, k: usize) -> [f64; 2] {
        self.stage
            .skip(by_rows::<SIDE>(self.corner.0 + lane_id() / 4 * 2, k) + from * SIDE + 16 * i)
            .cast()
            .get(0)
    }

    /// Where column `offset` of column group `j` lies, at `from + k`.
    #[inline(always)]
    fn b_at(self, j: usize, offset: usize, from: usize, k: usize) -> Shared<f64> {
        let at = if B_TRANSPOSED {
            by_rows::<SIDE>(self.corner.1 + offset + j % 2 * 8, k) + from * SIDE + j / 2 * 16
        } else {
            by_depth(self.corner.1 + offset, from + k) + 8 * j * DEPTH
        };
        self.stage.skip(SIDE * DEPTH + at)
    }

    #[inline(always)]
    fn fragments(self, from: usize) -> Fragments {
        let (g, k) = (lane_id() / 4, lane_id() % 4 * 2);
        let mut fragments = Fragments::default();
        for j in 0..WARP_COLUMNS / 8 {
            let b = self.b_at(j, g, from, k);
            let b = if B_TRANSPOSED { [b.get(0), b.get(SIDE)] } else { b.cast().get(0) };
            fragments.minus_b[j] = [-b[0], -b[1]];
        }
        for i in 0..SIDE / 32 {
            let (even, odd) = (self.a_pair(i, from, k), self.a_pair(i, from, k + 1));
            fragments.a[i] = [even[0], even[1], odd[0], odd[1]];
        }
        fragments
    }

    #[inline(always)]
    fn subtract_without_tensor_cores(self, sums: &mut Sums) {
        for k in 0..DEPTH {
            let a: [_; 4] = core::array::from_fn(|i| self.a_pair(i % (SIDE / 32), k / 8 * 8, k % 8));
            for j in 0..WARP_COLUMNS / 4 {
                let b = self.b_at(j / 2, lane_id() % 4 * 2 + j % 2, k / 8 * 8, k % 8).get(0);
                for i in 0..SIDE / 16 {
                    let sum = &mut sums[i / 2][j / 2][i % 2 * 2 + j % 2];
                    *sum = fma(a[i / 2][i % 2], -b, *sum);
                }
            }
        }
    }
}

impl Fragments {
    #[inline(always)]
    fn subtract_from<const SIDE: usize>(self, sums: &mut Sums) {
        for i in 0..SIDE / 32 {
            for j in 0..WARP_COLUMNS / 8 {
                sums[i][j] = mma_16x8x8(self.a[i], self.minus_b[j], sums[i][j]);
            }
        }
    }
}

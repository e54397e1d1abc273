//! One block's tile of `C - A B`, on the FP64 tensor cores: the core of every Schur update.
//!
//! All matrices are stored by columns. Their starts, leading dimensions and row counts are even, so that
//! every access moves 16 bytes. Each entry is summed in order of `k`, starting from `C`.

mod complex;
mod order;
mod scalar;
mod stage;

pub use complex::ComplexTile;
pub use order::Tiling;
pub use scalar::ScalarTile;

use self::stage::{DEPTH, Stage, Sums, WARP_COLUMNS};
use crate::intrinsics::pipeline::{commit_copies, wait_for_copies};
use crate::intrinsics::thread::{arch, opaque, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{lane_id, warp_id};
use crate::{Arch, In, Out, SharedMemory};

const STAGES: usize = 3;
/// Shallower products keep memory busy already, and prefetching slows them.
const PREFETCH_DEPTH: u32 = 384;

/// `C -= A B`, where `C` is `rows` x `columns` and `A` is `rows` x `depth`.
#[derive(Clone, Copy)]
pub struct Product<'a, T = f64> {
    pub a: In<'a, T>,
    pub a_stride: usize,
    /// `B`, or its transpose.
    pub b: In<'a, T>,
    pub b_stride: usize,
    pub c: Out<'a, T>,
    pub c_stride: usize,
    pub rows: u32,
    pub columns: u32,
    /// Even, unless `B` is given transposed.
    pub depth: u32,
    pub conjugates_b: bool,
}

/// How one block computes a square tile of a product. The whole block takes part in every method.
pub trait TileProduct<T> {
    const THREADS: usize;
    const SHARED_BYTES: usize;
    /// The blocks that share a multiprocessor.
    const RESIDENT: usize;

    /// Subtracts `A B` from tile `index` of `C`, on a card with these `multiprocessors`.
    fn subtract(product: Product<T>, tiling: Tiling, index: u32, multiprocessors: u32);

    /// Sets a tile of `C` to that of `A B`, and shows `inspect` each value with its column. Where `C` is one tile
    /// wide, it may be `A` itself.
    fn assign(product: Product<T>, tile: (u32, u32), inspect: impl FnMut(u32, T));
}

/// A block's share of a product of doubles: a square of side 64 or 128. A warp owns half its rows in 32 columns.
///
/// Four small tiles share a multiprocessor, and hide each other's loads and stores; they are the faster at
/// every depth. A large one has a multiprocessor to itself.
#[derive(Clone, Copy)]
pub struct Tile<const SIDE: usize, const B_TRANSPOSED: bool> {
    top: u32,
    left: u32,
}

impl<const SIDE: usize, const B_TRANSPOSED: bool> TileProduct<f64> for Tile<SIDE, B_TRANSPOSED> {
    const THREADS: usize = 2 * SIDE;
    const SHARED_BYTES: usize = STAGES * Self::STAGE_LEN * size_of::<f64>();
    const RESIDENT: usize = (128 / SIDE).pow(2);

    /// If that takes long, the tile of `C` for the block that will take this one's place comes to L2 meanwhile.
    #[inline(always)]
    fn subtract(product: Product, tiling: Tiling, index: u32, multiprocessors: u32) {
        let next = index + Self::RESIDENT as u32 * multiprocessors;
        let prefetch = || {
            if product.depth >= PREFETCH_DEPTH && next < tiling.count() {
                Self::at(tiling.tile(next)).prefetch(product);
            }
        };
        Self::at(tiling.tile(index)).compute(product, true, prefetch, |_, pair| pair)
    }

    #[inline(always)]
    fn assign(product: Product, tile: (u32, u32), mut inspect: impl FnMut(u32, f64)) {
        let negate = |column, pair: [f64; 2]| {
            inspect(column, pair[0]);
            inspect(column, pair[1]);
            [-pair[0], -pair[1]]
        };
        Self::at(tile).compute(product, false, || (), negate)
    }
}

impl<const SIDE: usize, const B_TRANSPOSED: bool> Tile<SIDE, B_TRANSPOSED> {
    const STAGE_LEN: usize = 2 * SIDE * DEPTH;

    #[inline(always)]
    fn at((row, column): (u32, u32)) -> Self {
        Self { top: row * SIDE as u32, left: column * SIDE as u32 }
    }

    #[inline(always)]
    fn prefetch(self, product: Product) {
        const LINE: usize = 16;
        let column = self.left + thread_idx_x() as u32 / 2;
        for line in 0..SIDE / LINE / 2 {
            let row = self.top + (LINE * (2 * line + thread_idx_x() % 2)) as u32;
            if row < product.rows && column < product.columns {
                product.c.prefetch(row as usize + column as usize * product.c_stride);
            }
        }
    }

    #[inline(always)]
    fn compute(
        self,
        product: Product,
        reads_c: bool,
        while_waiting: impl Fn(),
        mut finish: impl FnMut(u32, [f64; 2]) -> [f64; 2],
    ) {
        let stages = SharedMemory::of_block().take::<f64>(STAGES * Self::STAGE_LEN);
        // Where the warp starts in the tile, and the lane in `C`.
        let corner = (warp_id() % 2 * (SIDE / 2), warp_id() / 2 * WARP_COLUMNS);
        let row = self.top + (corner.0 + lane_id() % 4 * 2) as u32;
        let column = self.left + (corner.1 + lane_id() / 4 * 2) as u32;
        let has_work =
            self.top + (corner.0 as u32) < product.rows && self.left + (corner.1 as u32) < product.columns;
        let stage = |start: u32| Stage::<SIDE, B_TRANSPOSED> { all: stages, start: start as usize, corner };
        let fetch = |k: u32, start: u32| {
            if k < product.depth {
                stage(start).fetch(product, self.top, self.left, k);
            }
            commit_copies();
        };
        (0..STAGES).for_each(|slot| fetch((slot * DEPTH) as u32, (slot * Self::STAGE_LEN) as u32));

        // The sums start from `C`, so its loads overlap the first copies and its stores wait for nothing.
        let pairs = product.c.cast::<[f64; 2]>();
        let mut sums = Sums::default();
        if reads_c {
            Self::each_pair(product, row, column, |i, j, _, at| sums[i][j] = pairs.get(at));
        }
        while_waiting();
        wait_for_copies::<{ STAGES - 1 }>();
        sync_threads();
        let (mut k, mut start) = (0, 0);
        while k < product.depth {
            let release_stage = || {
                wait_for_copies::<{ STAGES - 2 }>();
                sync_threads();
            };
            if arch() >= Arch::Sm80 {
                if has_work {
                    stage(start).fragments(0).subtract_from::<SIDE>(&mut sums);
                }
                // Loaded before the barrier, so that the tensor cores have work straight after it.
                let second = stage(start).fragments(8);
                release_stage();
                if has_work {
                    second.subtract_from::<SIDE>(&mut sums);
                }
            } else {
                if has_work {
                    stage(start).subtract_without_tensor_cores(&mut sums);
                }
                release_stage();
            }
            fetch(k + (STAGES * DEPTH) as u32, start);
            k += DEPTH as u32;
            start = if start as usize == (STAGES - 1) * Self::STAGE_LEN {
                0
            } else {
                start + Self::STAGE_LEN as u32
            };
        }
        Self::each_pair(product, opaque(row), opaque(column), |i, j, column, at| {
            pairs.set(at, finish(column, sums[i][j]))
        });
    }

    /// Visits the pairs of `C` that the lane starting at `(row, column)` owns: their indices in [`Sums`],
    /// their column, and their place among the pairs.
    #[inline(always)]
    fn each_pair(product: Product, row: u32, column: u32, mut visit: impl FnMut(usize, usize, u32, usize)) {
        let stride = product.c_stride / 2;
        let first = row as usize / 2 + column as usize * stride;
        for j in 0..WARP_COLUMNS / 8 {
            let across = j / 2 * 16 + j % 2;
            for i in 0..SIDE / 16 {
                if row + 8 * (i as u32) < product.rows && column + (across as u32) < product.columns {
                    visit(i, j, column + across as u32, first + across * stride + 4 * i);
                }
            }
        }
    }
}

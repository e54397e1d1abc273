//! A tile of a product of complex doubles, on the tensor cores.
//!
//! It is a real product of twice the depth and twice the columns: `[Ar Ai] [Br Bi; -Bi Br]`. An entry of `A` is then a
//! lane's operand just as it lies in memory.

use core::array::from_fn;

use super::{Product, ScalarTile, TileProduct, Tiling};
use crate::intrinsics::pipeline::{commit_copies, wait_for_copies};
use crate::intrinsics::thread::{arch, opaque, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{lane_id, mma_16x8x8, warp_id};
use crate::{Arch, In, Shared, SharedMemory};

type Complex = crate::Complex<f64>;

const SIDE: usize = 64;
const THREADS: usize = 256;
const STAGES: usize = 3;
const DEPTH: usize = 8;
/// `A`, then `B`.
const STAGE_LEN: usize = 2 * SIDE * DEPTH;

/// A warp has 32 rows of 16 columns. With `g = lane / 4` and `t = lane % 4`, `sums[i][j]` is rows `8 i + 2 t` and the
/// next of its column `8 j + g`: their real parts, and then their imaginary ones.
type Sums = [[[f64; 4]; 2]; 4];

/// Where row or column `i` lies in an operand's stage, for this `k`. The swizzle spreads a warp's reads over the banks.
#[inline(always)]
fn at(i: usize, k: usize) -> usize {
    k * SIDE + (i ^ (k % 4 * 2))
}

/// A block's square of 64 x 64. A build with no tensor cores takes the [`ScalarTile`].
#[derive(Clone, Copy)]
pub struct ComplexTile<const B_TRANSPOSED: bool>;

impl<const B_TRANSPOSED: bool> TileProduct<Complex> for ComplexTile<B_TRANSPOSED> {
    const THREADS: usize = THREADS;
    const SHARED_BYTES: usize = STAGES * STAGE_LEN * size_of::<Complex>();
    const RESIDENT: usize = 2;

    #[inline(always)]
    fn subtract(product: Product<Complex>, tiling: Tiling, index: u32, multiprocessors: u32) {
        if arch() < Arch::Sm80 {
            return ScalarTile::<_, B_TRANSPOSED>::subtract(product, tiling, index, multiprocessors);
        }
        Self::compute(product, tiling.tile(index), true, |_, sum| sum)
    }

    #[inline(always)]
    fn assign(product: Product<Complex>, tile: (u32, u32), mut inspect: impl FnMut(u32, Complex)) {
        if arch() < Arch::Sm80 {
            return ScalarTile::<_, B_TRANSPOSED>::assign(product, tile, inspect);
        }
        Self::compute(product, tile, false, |column, sum| {
            inspect(column, sum);
            -sum
        })
    }
}

impl<const B_TRANSPOSED: bool> ComplexTile<B_TRANSPOSED> {
    #[inline(always)]
    fn compute(
        product: Product<Complex>,
        tile: (u32, u32),
        reads_c: bool,
        mut finish: impl FnMut(u32, Complex) -> Complex,
    ) {
        let (top, left) = (tile.0 * SIDE as u32, tile.1 * SIDE as u32);
        let stages = SharedMemory::of_block().take::<Complex>(STAGES * STAGE_LEN);
        let stage = |k: u32| stages.skip((k / DEPTH as u32 % STAGES as u32) as usize * STAGE_LEN);
        let fetch = |k: u32| {
            if k < product.depth {
                Self::fetch(stage(k), product, (top, left), k);
            }
            commit_copies();
        };
        (0..STAGES - 1).for_each(|slot| fetch((slot * DEPTH) as u32));

        let corner = (warp_id() % 2 * 32, warp_id() / 2 * 16);
        let (row, column) =
            (top + (corner.0 + lane_id() % 4 * 2) as u32, left + (corner.1 + lane_id() / 4) as u32);
        let has_work = top + (corner.0 as u32) < product.rows && left + (corner.1 as u32) < product.columns;
        let (mut sums, mut k) = (Sums::default(), 0);
        if reads_c {
            Self::each_entry(product, row, column, |i, j, half, _, at| {
                Complex { re: sums[i][j][half], im: sums[i][j][2 + half] } = product.c.get(at)
            });
        }
        while k < product.depth {
            wait_for_copies::<{ STAGES - 2 }>();
            sync_threads();
            fetch(k + ((STAGES - 1) * DEPTH) as u32);
            if has_work {
                subtract_stage(&mut sums, stage(k), corner, product.conjugates_b);
            }
            k += DEPTH as u32;
        }
        // The stages are free again after this.
        sync_threads();
        Self::each_entry(product, opaque(row), opaque(column), |i, j, half, column, at| {
            product.c.set(at, finish(column, Complex { re: sums[i][j][half], im: sums[i][j][2 + half] }))
        });
    }

    /// Starts the block's copies from `k = first` on. Zeros fill what lies outside.
    #[inline(always)]
    fn fetch(stage: Shared<Complex>, product: Product<Complex>, (top, left): (u32, u32), first: u32) {
        let copy = |to: usize, from: In<Complex>, at: usize, present: bool| {
            stage.cast::<f64>().fetch_pair(2 * to, from.cast(), 2 * at, present)
        };
        for round in 0..SIDE * DEPTH / THREADS {
            let (i, k) = (thread_idx_x() % SIDE, thread_idx_x() / SIDE + round * (THREADS / SIDE));
            let (row, depth) = (top + i as u32, first + k as u32);
            let in_a = row as usize + depth as usize * product.a_stride;
            copy(at(i, k), product.a, in_a, row < product.rows && depth < product.depth);

            let by_depth = (thread_idx_x() / DEPTH + round * (THREADS / DEPTH), thread_idx_x() % DEPTH);
            let (j, k) = if B_TRANSPOSED { (i, k) } else { by_depth };
            let (column, depth) = (left + j as u32, first + k as u32);
            let (fast, slow) = if B_TRANSPOSED { (column, depth) } else { (depth, column) };
            let in_b = fast as usize + slow as usize * product.b_stride;
            copy(SIDE * DEPTH + at(j, k), product.b, in_b, column < product.columns && depth < product.depth);
        }
    }

    /// Visits the entries of `C` that the lane starting at `(row, column)` owns: their indices in [`Sums`], their column,
    /// and their place.
    #[inline(always)]
    fn each_entry(
        product: Product<Complex>,
        row: u32,
        column: u32,
        mut visit: impl FnMut(usize, usize, usize, u32, usize),
    ) {
        for j in 0..2 {
            let column = column + 8 * j as u32;
            let first = row as usize + column as usize * product.c_stride;
            for e in 0..8 {
                let below = e / 2 * 8 + e % 2;
                if row + (below as u32) < product.rows && column < product.columns {
                    visit(e / 2, j, e % 2, column, first + below);
                }
            }
        }
    }
}

/// The tensor cores compute the transpose, as for real tiles.
#[inline(always)]
fn subtract_stage(sums: &mut Sums, stage: Shared<Complex>, corner: (usize, usize), conjugates_b: bool) {
    let (g, t) = (lane_id() / 4, lane_id() % 4);
    // By their sign bits, since the FP64 units are busy.
    let negated_if = |x: f64, does: bool| f64::from_bits(x.to_bits() ^ u64::from(does) << 63);
    let (a, b) = (stage.skip(at(corner.0 + g, t)), stage.skip(SIDE * DEPTH + at(corner.1 + g, t)));
    for half in 0..DEPTH / 4 {
        let a: [Complex; 4] = from_fn(|i| a.get(8 * i + 4 * half * SIDE));
        for j in 0..2 {
            let b = b.get(8 * j + 4 * half * SIDE);
            let (re, im) = (negated_if(b.re, true), negated_if(b.im, !conjugates_b));
            for i in 0..4 {
                sums[i][j] = mma_16x8x8([re, im, negated_if(im, true), re], [a[i].re, a[i].im], sums[i][j]);
            }
        }
    }
}

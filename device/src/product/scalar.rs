//! A tile of a product by fused multiply-adds: in single precision, and of complex doubles without tensor cores.
//!
//! Operands pass through registers to two stages of shared memory, so no alignment is needed.

use core::array::from_fn;
use core::marker::PhantomData;

use super::{Product, TileProduct, Tiling};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::{Scalar, SharedMemory};

const SIDE: usize = 64;
const THREADS: usize = 256;
const DEPTH: usize = 8;
/// The entries of `C` that a thread holds, and those of each operand that it brings to a stage.
const SUMS: usize = SIDE * SIDE / THREADS;
const FETCHED: usize = SIDE * DEPTH / THREADS;

/// Of one `k` in a stage. The padding spreads a warp's reads over the banks.
const fn stride<T>() -> usize {
    SIDE + 32 / size_of::<T>()
}

/// The row and column in the tile of a thread's sum number `e`.
#[inline(always)]
fn place(e: usize) -> (usize, usize) {
    (thread_idx_x() % 16 * 4 + e % 4, thread_idx_x() / 16 * 4 + e / 4)
}

/// A block's square of 64 x 64.
#[derive(Clone, Copy)]
pub struct ScalarTile<T, const B_TRANSPOSED: bool>(PhantomData<T>);

impl<T: Scalar, const B_TRANSPOSED: bool> TileProduct<T> for ScalarTile<T, B_TRANSPOSED> {
    const THREADS: usize = THREADS;
    const SHARED_BYTES: usize = 4 * DEPTH * stride::<T>() * size_of::<T>();
    const RESIDENT: usize = if size_of::<T>() == 4 { 3 } else { 2 };

    #[inline(always)]
    fn subtract(product: Product<T>, tiling: Tiling, index: u32, _: u32) {
        Self::compute(product, tiling.tile(index), true, |_, sum| sum)
    }

    #[inline(always)]
    fn assign(product: Product<T>, tile: (u32, u32), mut inspect: impl FnMut(u32, T)) {
        Self::compute(product, tile, false, |column, sum| {
            inspect(column, sum);
            -sum
        })
    }
}

impl<T: Scalar, const B_TRANSPOSED: bool> ScalarTile<T, B_TRANSPOSED> {
    #[inline(always)]
    fn compute(product: Product<T>, tile: (u32, u32), reads_c: bool, mut finish: impl FnMut(u32, T) -> T) {
        let (top, left) = (tile.0 as usize * SIDE, tile.1 as usize * SIDE);
        let (rows, columns, depth) =
            (product.rows as usize - top, product.columns as usize - left, product.depth as usize);
        let stages = SharedMemory::of_block().take::<T>(4 * DEPTH * stride::<T>());
        // The row or column, and the `k`, of what this thread brings.
        let of_a = |round: usize| (thread_idx_x() % SIDE, thread_idx_x() / SIDE + round * (THREADS / SIDE));
        let of_b = |round: usize| {
            if B_TRANSPOSED {
                of_a(round)
            } else {
                (thread_idx_x() / DEPTH + round * (THREADS / DEPTH), thread_idx_x() % DEPTH)
            }
        };
        let fetch = |first: usize| -> [[T; 2]; FETCHED] {
            from_fn(|round| {
                let ((i, k), (j, m)) = (of_a(round), of_b(round));
                let (k, m) = (first + k, first + m);
                let in_b = if B_TRANSPOSED {
                    left + j + m * product.b_stride
                } else {
                    m + (left + j) * product.b_stride
                };
                [
                    if i < rows && k < depth {
                        product.a.reload(top + i + k * product.a_stride)
                    } else {
                        T::ZERO
                    },
                    if j < columns && m < depth { product.b.reload(in_b) } else { T::ZERO },
                ]
            })
        };
        let in_c = |e: usize| {
            let (i, j) = place(e);
            (i < rows && j < columns).then_some(top + i + (left + j) * product.c_stride)
        };

        let mut fetched = fetch(0);
        let mut sums: [T; SUMS] =
            from_fn(|e| in_c(e).filter(|_| reads_c).map_or(T::ZERO, |at| product.c.get(at)));
        let (corner, mut first) = (place(0), 0);
        while first < depth {
            let a = stages.skip(first / DEPTH % 2 * 2 * DEPTH * stride::<T>());
            let minus_b = a.skip(DEPTH * stride::<T>());
            for round in 0..FETCHED {
                let ((i, k), (j, m)) = (of_a(round), of_b(round));
                a.set(i + k * stride::<T>(), fetched[round][0]);
                minus_b.set(j + m * stride::<T>(), -fetched[round][1].mirror(product.conjugates_b));
            }
            sync_threads();
            first += DEPTH;
            fetched = fetch(first);
            if corner.1 < columns {
                for k in 0..DEPTH {
                    let a: [T; 4] = a.skip(corner.0 + k * stride::<T>()).cast().get(0);
                    let minus_b: [T; 4] = minus_b.skip(corner.1 + k * stride::<T>()).cast().get(0);
                    sums = from_fn(|e| T::fma(a[e % 4], minus_b[e / 4], sums[e]));
                }
            }
        }
        // The stages are free again after this.
        sync_threads();
        for e in 0..SUMS {
            if let Some(at) = in_c(e) {
                product.c.set(at, finish((left + place(e).1) as u32, sums[e]));
            }
        }
    }
}

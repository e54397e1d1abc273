//! A front that is split among ranks, by blocks of columns.

use super::WINDOW;
use crate::intrinsics::thread::block_idx_x;
use crate::product::{Product, TileProduct, Tiling};
use crate::{In, Out, Scalar};

/// `C -= A B^T`: a block of `rows` x `columns` loses the product of an earlier block's `depth` pivots.
///
/// `a` and `b` start at the block's first row in the pivots' panels, whose columns are `stride` apart. All sizes are even.
/// A block of threads owns a tile of 64 x 64; `2 depth` operations an entry.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BlockUpdate<'a, T: Scalar> {
    pub a: In<'a, T>,
    pub b: In<'a, T>,
    pub stride: usize,
    pub c: Out<'a, T>,
    pub rows: u32,
    pub columns: u32,
    pub depth: u32,
    /// Not 0 if `B` is conjugated.
    pub is_hermitian: u32,
    pub multiprocessors: u32,
}
kernel!(
    for<T: Scalar> block_update(BlockUpdate<'_, T>),
    threads = <T as Scalar>::Tile::<true>::THREADS,
    shared = <T as Scalar>::Tile::<true>::SHARED_BYTES,
    resident = <T as Scalar>::Tile::<true>::RESIDENT
);

impl<T: Scalar> BlockUpdate<'_, T> {
    /// Tiles above the diagonal are left alone.
    #[inline(always)]
    fn tiling(self) -> Tiling {
        Tiling::new(self.rows, self.columns, WINDOW, true)
    }

    pub fn blocks(self) -> usize {
        self.tiling().count() as usize
    }

    fn run(self) {
        let Self { a, b, stride, c, rows, columns, depth, .. } = self;
        let product = Product {
            a,
            a_stride: stride,
            b,
            b_stride: stride,
            c,
            c_stride: rows as usize,
            rows,
            columns,
            depth,
            conjugates_b: self.is_hermitian != 0,
        };
        T::Tile::<true>::subtract(product, self.tiling(), block_idx_x() as u32, self.multiprocessors);
    }
}

//! The Schur update.

use crate::Out;
use crate::intrinsics::thread::block_idx_x;
use crate::product::{Product, Tiling, shared_bytes, threads};

/// With `p = first..first + depth` and `r` the rows below `p`: `A[r, c] -= A[r, p] A[p, c]`, where
/// `c = left..left + columns` lies right of `p`. All of these numbers are even.
///
/// A block owns a tile of `SIDE` x `SIDE`. `2 depth` operations an entry.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Update<'a, const SIDE: usize> {
    pub matrix: Out<'a, f64>,
    pub order: u32,
    pub first: u32,
    pub depth: u32,
    pub left: u32,
    pub columns: u32,
}
kernel!(update_64(Update<'_, 64>), threads = threads(64), shared = shared_bytes(64), resident = 3);
kernel!(update_128(Update<'_, 128>), threads = threads(128), shared = shared_bytes(128), resident = 1);

impl<const SIDE: usize> Update<'_, SIDE> {
    #[inline(always)]
    pub fn tiling(self) -> Tiling {
        Tiling::new(self.order - self.first - self.depth, self.columns, SIDE, false)
    }

    #[inline(always)]
    fn run(self) {
        let (stride, below) = (self.order as usize, self.first + self.depth);
        let from = |i: u32, j: u32| self.matrix.skip(i as usize + j as usize * stride);
        let product = Product {
            a: from(below, self.first).as_input(),
            a_stride: stride,
            b: from(self.first, self.left).as_input(),
            b_stride: stride,
            c: from(below, self.left),
            c_stride: stride,
            rows: self.order - below,
            columns: self.columns,
            depth: self.depth,
        };
        product.subtract_tile::<SIDE, false>(self.tiling().tile(block_idx_x() as u32));
    }
}

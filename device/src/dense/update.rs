//! The Schur update.

use crate::Out;
use crate::intrinsics::thread::block_idx_x;
use crate::product::{Product, Tile, TileProduct, Tiling};

/// With `p = first..first + depth` and `r` the next `rows` rows: `A[r, c] -= A[r, p] A[p, c]`, where
/// `c = left..left + columns` lies right of `p`. All of these numbers are even.
///
/// Block `b` owns tile `first_tile + b`, of `SIDE` x `SIDE`. `2 depth` operations an entry.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Update<'a, const SIDE: usize> {
    pub matrix: Out<'a, f64>,
    pub order: u32,
    pub first: u32,
    pub depth: u32,
    pub rows: u32,
    pub left: u32,
    pub columns: u32,
    pub first_tile: u32,
    pub multiprocessors: u32,
}
type Small = Tile<64, false>;
type Large = Tile<128, false>;
kernel!(
    update_small(Update<'_, 64>),
    threads = Small::THREADS,
    shared = Small::SHARED_BYTES,
    resident = Small::RESIDENT
);
kernel!(
    update_large(Update<'_, 128>),
    threads = Large::THREADS,
    shared = Large::SHARED_BYTES,
    resident = Large::RESIDENT
);

impl<const SIDE: usize> Update<'_, SIDE> {
    #[inline(always)]
    pub fn tiling(self) -> Tiling {
        Tiling::new(self.rows, self.columns, SIDE, false)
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
            rows: self.rows,
            columns: self.columns,
            depth: self.depth,
            conjugates_b: false,
        };
        let index = self.first_tile + block_idx_x() as u32;
        Tile::<SIDE, false>::subtract(product, self.tiling(), index, self.multiprocessors);
    }
}

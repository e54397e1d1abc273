//! Kernels that measure the card and test the toolchain.

use crate::intrinsics::math::fma;
use crate::intrinsics::thread::{arch, block_idx_x, grid_dim_x, index_1d, sync_threads, thread_idx_x};
use crate::intrinsics::warp::mma_16x8x8;
use crate::{Arch, In, Out, SharedMemory, block, grid};

/// Multiplies in registers for `rounds` rounds, as fast as this build can: the arithmetic ceiling.
///
/// Thread `i` starts from `seeds[i]` and writes `sums[i]`, so that nothing is optimised away.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Multiply<'a> {
    pub seeds: In<'a, f64>,
    pub sums: Out<'a, f64>,
    pub rounds: u32,
}
kernel!(multiply(Multiply<'_>), threads = 256);

impl Multiply<'_> {
    /// The operations of one thread in one round.
    pub const FLOPS: usize = 8 * 64;

    fn run(self) {
        let seed = self.seeds.get(index_1d());
        let (a, b) = ([seed, -0.7 * seed, 0.3 - seed, seed * seed], [0.1 + seed, 0.9 * seed]);
        let mut sums: [[f64; 4]; 8] = core::array::from_fn(|i| a.map(|x| x + i as f64));
        for _ in 0..self.rounds {
            for sum in &mut sums {
                if arch() >= Arch::Sm80 {
                    *sum = mma_16x8x8(a, b, *sum);
                } else {
                    (0..32).for_each(|k| sum[k % 4] = fma(a[k / 8], b[k / 4 % 2], sum[k % 4]));
                }
            }
        }
        self.sums.set(index_1d(), sums.as_flattened().iter().sum());
    }
}

/// Adds up `values` through every layer: warp, block and grid. A cooperative launch.
///
/// `values` has an element for each thread and `parts` one for each block. `totals[b]` receives the
/// whole sum from block `b`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Gather<'a> {
    pub values: In<'a, f64>,
    pub parts: Out<'a, f64>,
    pub totals: Out<'a, f64>,
    pub counter: Out<'a, u32>,
}
kernel!(gather(Gather<'_>), threads = 128, shared = 32);

impl Gather<'_> {
    fn run(self) {
        let scratch = SharedMemory::of_block().take(4);
        let part = block::reduce(self.values.get(index_1d()), 0.0, scratch, |a, b| a + b);
        if thread_idx_x() == 0 {
            self.parts.set(block_idx_x(), part);
        }
        grid::sync(self.counter);
        if thread_idx_x() == 0 {
            self.totals.set(block_idx_x(), (0..grid_dim_x()).map(|b| self.parts.get(b)).sum());
        }
    }
}

/// One barrier between two branches on the same condition: the shape that tempts a compiler to copy the
/// barrier into both arms. Writes `out[0]` and `out[1]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct OneBarrier<'a> {
    pub out: Out<'a, u32>,
}
kernel!(one_barrier(OneBarrier<'_>), threads = 64);

impl OneBarrier<'_> {
    fn run(self) {
        let first = thread_idx_x() == 0;
        if first {
            self.out.set(0, 1);
        }
        sync_threads();
        if first {
            self.out.set(1, 2);
        }
    }
}

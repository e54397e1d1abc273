//! Turns lengths into offsets. Each block has a stretch of the array: it is summed in one launch, and scanned in the next.

use core::ops::Range;

use crate::intrinsics::thread::{block_idx_x, grid_dim_x, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_id, warp_shuffle_up};
use crate::{In, Out, SharedMemory, block};

pub const THREADS: usize = 256;
const SHARED_BYTES: usize = 2 * WARP_SIZE * size_of::<[u64; 2]>();

#[inline(always)]
fn stretch(length: usize) -> Range<usize> {
    let each = length.div_ceil(grid_dim_x());
    block_idx_x() * each..length.min((block_idx_x() + 1) * each)
}

/// Block `b` writes the sum and the largest of its stretch to `parts[b]`. The last element counts as zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SumLengths<'a> {
    pub lengths: In<'a, u32>,
    pub parts: Out<'a, [u64; 2]>,
}
kernel!(sum_lengths(SumLengths<'_>), threads = THREADS, shared = SHARED_BYTES);

impl SumLengths<'_> {
    fn run(self) {
        let merge = |a: [u64; 2], b: [u64; 2]| [a[0] + b[0], a[1].max(b[1])];
        let Range { start, end } = stretch(self.lengths.len());
        let (mut own, mut at) = ([0; 2], start + thread_idx_x());
        while at < end.min(self.lengths.len() - 1) {
            own = merge(own, [self.lengths.get(at).into(); 2]);
            at += THREADS;
        }
        let all = block::reduce(own, [0; 2], SharedMemory::of_block().take(WARP_SIZE), merge);
        if thread_idx_x() == 0 {
            self.parts.set(block_idx_x(), all);
        }
    }
}

/// Replaces each length by the sum of those before it, modulo 2^32. The grid is that of [`SumLengths`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ScanLengths<'a> {
    pub lengths: Out<'a, u32>,
    pub parts: In<'a, [u64; 2]>,
}
kernel!(scan_lengths(ScanLengths<'_>), threads = THREADS, shared = SHARED_BYTES);

impl ScanLengths<'_> {
    fn run(self) {
        let mut shared = SharedMemory::of_block();
        let (mut earlier, mut part) = (0u32, thread_idx_x());
        while part < block_idx_x() {
            earlier = earlier.wrapping_add(self.parts.get(part)[0] as u32);
            part += THREADS;
        }
        let mut before = block::reduce(earlier, 0, shared.take(WARP_SIZE), u32::wrapping_add);
        let (of_warps, Range { mut start, end }) =
            (shared.take::<u32>(WARP_SIZE), stretch(self.lengths.len()));
        while start < end {
            let at = start + thread_idx_x();
            let own = if at < end.min(self.lengths.len() - 1) { self.lengths.get(at) } else { 0 };
            let mut sum = own;
            for step in 0..WARP_SIZE.ilog2() {
                let lower = warp_shuffle_up(sum, 1 << step);
                sum = sum.wrapping_add(if lane_id() >= 1 << step { lower } else { 0 });
            }
            if lane_id() == WARP_SIZE - 1 {
                of_warps.set(warp_id(), sum);
            }
            sync_threads();
            for warp in 0..THREADS / WARP_SIZE {
                if warp == warp_id() && at < end {
                    self.lengths.set(at, before.wrapping_add(sum).wrapping_sub(own));
                }
                before = before.wrapping_add(of_warps.get(warp));
            }
            sync_threads();
            start += THREADS;
        }
    }
}

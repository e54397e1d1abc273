//! The largest magnitudes in a launch. They are compared by their bits, as integers, so the order does not matter and
//! NaN is above all.

use core::array::from_fn;

use super::THREADS;
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_id, warp_max};
use crate::{Out, SharedMemory};

/// How many norms a kernel takes at once.
pub const MAXIMA: usize = 5;
const WARPS: usize = THREADS / WARP_SIZE;

/// What one thread has seen.
#[derive(Clone, Copy, Default)]
pub(super) struct Maxima([u64; MAXIMA]);

impl Maxima {
    pub const SHARED_BYTES: usize = SharedMemory::bytes::<u64>(MAXIMA * WARPS);

    #[inline(always)]
    pub fn include(&mut self, values: [f64; MAXIMA]) {
        self.0 = from_fn(|k| self.0[k].max(values[k].abs().to_bits()));
    }

    /// Raises each of `totals` to the block's largest. Every thread takes part.
    #[inline(always)]
    pub fn raise(self, totals: Out<u64>, memory: &mut SharedMemory) {
        let of_warps = memory.take::<u64>(MAXIMA * WARPS);
        for k in 0..MAXIMA {
            let (high, low) = ((self.0[k] >> 32) as u32, self.0[k] as u32);
            let top = warp_max(high);
            let bits = u64::from(top) << 32 | u64::from(warp_max(if high == top { low } else { 0 }));
            if lane_id() == 0 {
                of_warps.set(k * WARPS + warp_id(), bits);
            }
        }
        sync_threads();
        if thread_idx_x() < MAXIMA {
            let parts: [u64; WARPS] = of_warps.cast().get(thread_idx_x());
            totals.atomic_max(thread_idx_x(), parts.iter().fold(0, |most, &part| most.max(part)));
        }
    }
}

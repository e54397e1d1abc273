//! The largest magnitudes in a launch. They are compared by their bits, as integers, so the order does not matter and
//! NaN is above all.

use core::array::from_fn;

use super::{Columns, THREADS};
use crate::intrinsics::thread::{sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_id, warp_max, warp_shuffle_xor};
use crate::{Out, SharedMemory};

/// How many norms a kernel takes at once.
pub const MAXIMA: usize = 5;
const WARPS: usize = THREADS / WARP_SIZE;

/// What one thread has seen.
#[derive(Clone, Copy, Default)]
pub(super) struct Maxima([u64; MAXIMA]);

impl Maxima {
    pub const SHARED_BYTES: usize = SharedMemory::bytes::<u64>(MAXIMA * THREADS);

    #[inline(always)]
    pub fn include(&mut self, values: [f64; MAXIMA]) {
        self.0 = from_fn(|k| self.0[k].max(values[k].abs().to_bits()));
    }

    /// Raises each column's `totals` to the block's largest. Those of the next column are twice [`MAXIMA`] further on. Every
    /// thread takes part.
    #[inline(always)]
    pub fn raise(self, totals: Out<u64>, columns: Columns, memory: &mut SharedMemory) {
        let (of_warps, span) = (memory.take::<u64>(MAXIMA * THREADS), 1 << columns.span_log2());
        for k in 0..MAXIMA {
            let (mut bits, mut distance) = (self.0[k], span);
            if span == 1 {
                let top = warp_max((bits >> 32) as u32);
                bits = u64::from(top) << 32
                    | u64::from(warp_max(if (bits >> 32) as u32 == top { bits as u32 } else { 0 }));
            }
            while span > 1 && distance < WARP_SIZE {
                (bits, distance) = (bits.max(warp_shuffle_xor(bits, distance)), 2 * distance);
            }
            of_warps.set(k * THREADS + thread_idx_x(), bits);
        }
        sync_threads();
        if warp_id() < MAXIMA && lane_id() < span {
            let most = (0..WARPS).fold(0, |most: u64, warp| {
                most.max(of_warps.get(warp_id() * THREADS + warp * WARP_SIZE + lane_id()))
            });
            totals.atomic_max(2 * MAXIMA * columns.column() + warp_id(), most);
        }
    }
}

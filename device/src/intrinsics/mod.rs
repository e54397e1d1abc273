//! The hardware's primitives, under the names that `cuda_std` gives them.
//!
//! `nvptx` implements them on a GPU and `host` in the emulator. Blocks and grids are one-dimensional.

#[cfg_attr(target_arch = "nvptx64", path = "nvptx.rs")]
#[cfg_attr(not(target_arch = "nvptx64"), path = "host.rs")]
pub(crate) mod target;

/// Where a thread is, and how it waits for others.
pub mod thread {
    pub use super::target::{
        arch, block_dim_x, block_idx_x, device_fence, grid_dim_x, opaque, spin, sync_threads, thread_idx_x,
    };

    /// This thread's number in the grid.
    #[inline(always)]
    pub fn index_1d() -> usize {
        block_idx_x() * block_dim_x() + thread_idx_x()
    }

    /// The number of threads in the grid.
    #[inline(always)]
    pub fn count_1d() -> usize {
        grid_dim_x() * block_dim_x()
    }
}

/// Exchanges within a warp. Every lane that has not returned must take part.
pub mod warp {
    use super::target;
    pub use super::target::{mma_16x8x8, sync_warp, warp_ballot, warp_max};
    use crate::Plain;

    pub const WARP_SIZE: usize = 32;

    #[inline(always)]
    pub fn lane_id() -> usize {
        target::thread_idx_x() % WARP_SIZE
    }

    /// This warp's number in its block.
    #[inline(always)]
    pub fn warp_id() -> usize {
        target::thread_idx_x() / WARP_SIZE
    }

    /// The value that `lane` holds.
    #[inline(always)]
    pub fn warp_shuffle_idx<T: Plain>(value: T, lane: usize) -> T {
        target::shuffle(value, lane % WARP_SIZE)
    }

    /// The value of the lane whose number differs in the bits of `mask`.
    #[inline(always)]
    pub fn warp_shuffle_xor<T: Plain>(value: T, mask: usize) -> T {
        target::shuffle(value, lane_id() ^ mask)
    }

    /// The value of the lane `delta` below, or this lane's own if there is none.
    #[inline(always)]
    pub fn warp_shuffle_up<T: Plain>(value: T, delta: usize) -> T {
        let lane = lane_id();
        target::shuffle(value, if lane >= delta { lane - delta } else { lane })
    }
}

/// Copies from global to shared memory that run behind the thread's other work.
pub mod pipeline {
    pub use super::target::{commit_copies, wait_for_copies};
}

/// Correctly rounded arithmetic that `core` lacks. It gives the same bits on the host.
pub mod math {
    pub use super::target::{fma, fmaf, sqrt, sqrtf};
}

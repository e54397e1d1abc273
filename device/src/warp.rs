//! Reductions over a warp. All 32 lanes take part, and the order of merging is fixed.

use crate::Plain;
use crate::intrinsics::warp::{WARP_SIZE, warp_shuffle_xor};

/// Merges the lanes' values. Every lane gets the result, the same bits if `merge` commutes.
#[inline(always)]
pub fn reduce<T: Plain>(value: T, merge: impl Fn(T, T) -> T) -> T {
    reduce_groups::<WARP_SIZE, T>(value, merge)
}

/// As [`reduce`], within each aligned group of `LANES` lanes, a power of two.
#[inline(always)]
pub fn reduce_groups<const LANES: usize, T: Plain>(mut value: T, merge: impl Fn(T, T) -> T) -> T {
    for step in (0..LANES.ilog2()).rev() {
        value = merge(value, warp_shuffle_xor(value, 1 << step));
    }
    value
}

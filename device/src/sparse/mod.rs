//! Sparse products, the vector steps of the Krylov methods, and the setup and refreshing of a multigrid hierarchy.
//!
//! An optional array argument is an empty view when absent.

pub mod aggregation;
pub mod hierarchy;
pub mod patterns;
pub mod products;
pub mod recurrence;
pub mod reduction;
pub mod rows;
pub mod scalars;
pub mod scan;
pub mod strength;
pub mod tiles;
pub mod tiling;
pub mod vectors;

use crate::In;

/// Element `i` of an optional array, which an earlier step of the same launch may have written.
#[inline(always)]
fn get_or(array: In<f64>, i: usize, absent: f64) -> f64 {
    if array.is_empty() { absent } else { array.reload(i) }
}

/// Item `i` of `count`, counted from the far end if `backwards` is not 0. A kernel that starts where the
/// one before it ended finds that part of the vectors still in the cache.
#[inline(always)]
fn in_order(i: usize, count: usize, backwards: u32) -> usize {
    if backwards == 0 { i } else { count - 1 - i }
}

//! From the user's numbering and units to those of the factors, and back.

use crate::intrinsics::thread::index_1d;
use crate::{In, Out, Scalar};

/// How the elements of one side, the equations or the unknowns, become variables.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Permutation<'a> {
    /// For each variable, the user's index: a permutation.
    pub indices: In<'a, u32>,
    /// By the user's index. Powers of two, so nothing is rounded.
    pub scales: In<'a, f64>,
    /// The variables' array has `1 << width_log2` neighbouring values for each, at least one for every column.
    pub width_log2: u32,
}

impl Permutation<'_> {
    /// For a place in the variables' array: its place in the user's columns, and its scale.
    #[inline(always)]
    fn source(self, at: usize) -> (usize, f64) {
        let i = self.indices.get(at >> self.width_log2) as usize;
        let column = at & ((1 << self.width_log2) - 1);
        (i + column * self.indices.len(), self.scales.get(i))
    }
}

/// `variables[v][c] = columns[indices[v], c] scales[indices[v]]`, or zero past the last column.
///
/// A thread owns an element of `variables`. 28 bytes each.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PermuteIn<'a, T: Scalar> {
    pub permutation: Permutation<'a>,
    pub columns: In<'a, T::Double>,
    pub variables: Out<'a, T>,
}
kernel!(for<T: Scalar> permute_in(PermuteIn<'_, T>), threads = 256);

impl<T: Scalar> PermuteIn<'_, T> {
    #[inline(always)]
    fn run(self) {
        let at = index_1d();
        if at < self.variables.len() {
            let (from, scale) = self.permutation.source(at);
            let is_given = from < self.columns.len();
            self.variables
                .set(at, if is_given { T::from_double(self.columns.get(from) * scale) } else { T::ZERO });
        }
    }
}

/// `columns[indices[v], c] = variables[v][c] scales[indices[v]]`.
///
/// A thread reads an element of `variables`, and no two of those have the same place in `columns`. 28 bytes each.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PermuteOut<'a, T: Scalar> {
    pub permutation: Permutation<'a>,
    pub variables: In<'a, T>,
    pub columns: Out<'a, T::Double>,
}
kernel!(for<T: Scalar> permute_out(PermuteOut<'_, T>), threads = 256);

impl<T: Scalar> PermuteOut<'_, T> {
    #[inline(always)]
    fn run(self) {
        let at = index_1d();
        if at < self.variables.len() {
            let (to, scale) = self.permutation.source(at);
            if to < self.columns.len() {
                self.columns.set(to, self.variables.get(at).to_double() * scale);
            }
        }
    }
}

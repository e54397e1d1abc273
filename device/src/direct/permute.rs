//! From the user's numbering and units to those of the factors, and back.

use crate::intrinsics::thread::index_1d;
use crate::{In, Out, Scalar};

/// How the elements of one side, the equations or the unknowns, become variables.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Permutation<'a> {
    /// For each of the user's indices, its variable: a permutation.
    pub variables: In<'a, u32>,
    /// By the user's index. Powers of two, so nothing is rounded.
    pub scales: In<'a, f64>,
    /// In single precision, each column's largest scaled load by [`Scalar::size_bits`]. It is brought near one.
    pub peaks: Out<'a, u64>,
    /// The neighbouring values of a variable: a power of two, or a multiple of 32. It is at least the number of columns.
    pub width: u32,
    /// Not 0 if the user's columns are interleaved likewise, and 0 if they lie one after another.
    pub is_interleaved: u32,
    /// Not 0 to conjugate.
    pub conjugates: u32,
}

impl Permutation<'_> {
    /// The columns that neighbouring threads share, so that both arrays are reached in whole sectors.
    #[inline(always)]
    fn stripe(self) -> usize {
        (self.width as usize).min(if self.is_interleaved != 0 { 32 } else { 8 })
    }

    /// The threads of a launch.
    pub fn threads(self) -> usize {
        self.variables.len() * self.width as usize
    }

    /// This thread's index and column, and their place in the user's columns, if it has any.
    #[inline(always)]
    fn element(self) -> Option<(usize, usize, usize)> {
        let (stripe, order) = (self.stripe(), self.variables.len());
        let line = index_1d() >> stripe.trailing_zeros();
        let (i, first) = if line < order { (line, 0) } else { (line % order, line / order * stripe) };
        let column = first + (index_1d() & (stripe - 1));
        let at = if self.is_interleaved != 0 { i * self.width as usize + column } else { i + column * order };
        (column < self.width as usize).then_some((i, column, at))
    }

    #[inline(always)]
    fn among_variables(self, i: usize, column: usize) -> usize {
        self.variables.get(i) as usize * self.width as usize + column
    }

    /// The power of two by which a column is divided while it is a `T`.
    #[inline(always)]
    fn unit<T: Scalar>(self, column: usize) -> f64 {
        if T::IS_SINGLE { f64::from_bits((self.peaks.get(column) >> 20).clamp(2, 2044) << 52) } else { 1.0 }
    }
}

/// Raises [`Permutation::peaks`] to those of `columns`. A thread reads an element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PeakLoads<'a, T: Scalar> {
    pub permutation: Permutation<'a>,
    pub columns: In<'a, T::Double>,
}
kernel!(for<T: Scalar> peak_loads(PeakLoads<'_, T>), threads = 256);

impl<T: Scalar> PeakLoads<'_, T> {
    #[inline(always)]
    fn run(self) {
        let Self { permutation, columns } = self;
        let Some((i, column, at)) = permutation.element() else { return };
        if at < columns.len() {
            let size = (columns.get(at) * permutation.scales.get(i)).size_bits().into();
            if size > permutation.peaks.observe(column) {
                permutation.peaks.atomic_max(column, size);
            }
        }
    }
}

/// `loads[variables[i]][c] = columns[i, c] scales[i]`, or zero past the last column. A thread owns an element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PermuteIn<'a, T: Scalar> {
    pub permutation: Permutation<'a>,
    pub columns: In<'a, T::Double>,
    pub loads: Out<'a, T>,
}
kernel!(for<T: Scalar> permute_in(PermuteIn<'_, T>), threads = 256);

impl<T: Scalar> PermuteIn<'_, T> {
    #[inline(always)]
    fn run(self) {
        let Self { permutation, columns, loads } = self;
        let Some((i, column, at)) = permutation.element() else { return };
        let given = if at < columns.len() { columns.get(at) } else { T::Double::ZERO };
        let load = T::from_double(given * permutation.scales.get(i) / permutation.unit::<T>(column));
        loads.set(permutation.among_variables(i, column), load.mirror(permutation.conjugates != 0));
    }
}

/// `columns[i, c] = solved[variables[i]][c] scales[i]`. A thread owns an element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PermuteOut<'a, T: Scalar> {
    pub permutation: Permutation<'a>,
    pub solved: In<'a, T>,
    pub columns: Out<'a, T::Double>,
}
kernel!(for<T: Scalar> permute_out(PermuteOut<'_, T>), threads = 256);

impl<T: Scalar> PermuteOut<'_, T> {
    #[inline(always)]
    fn run(self) {
        let Self { permutation, solved, columns } = self;
        let Some((i, column, at)) = permutation.element() else { return };
        if at < columns.len() {
            let x = solved.get(permutation.among_variables(i, column)).mirror(permutation.conjugates != 0);
            columns.set(at, x.to_double() * permutation.unit::<T>(column) * permutation.scales.get(i));
        }
    }
}

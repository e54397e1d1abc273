//! What new values must show before an earlier analysis and its scales are used for them.

use core::marker::PhantomData;

use super::maxima::Maxima;
use super::{Columns, CsrRows, MAXIMA, THREADS};
use crate::intrinsics::thread::index_1d;
use crate::{DoubleScalar, In, Out, Plain, SharedMemory};

/// What mirrored entries are compared for.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symmetry {
    None,
    Symmetric,
    Hermitian,
}

/// The sizes in one row of `A`, or in a part of it.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct RowSurvey {
    /// Of `|A|`, and of `|A C|`.
    pub sums: [f64; 2],
    /// The largest entry of `A C`, and the largest difference there from the entry opposite.
    pub peak: f64,
    gap: f64,
}

// SAFETY: doubles, with no padding.
unsafe impl Plain for RowSurvey {}

impl RowSurvey {
    /// Adds an entry, with its column's `scale` and what it would be by symmetry.
    #[inline(always)]
    pub fn include<T: DoubleScalar>(self, value: T, scale: f64, by_symmetry: T) -> Self {
        let (size, gap) =
            (value.abs(), if value == by_symmetry { 0.0 } else { (value - by_symmetry).abs() * scale });
        self.merge(Self { sums: [size, size * scale], peak: size * scale, gap })
    }

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        let sums = [self.sums[0] + other.sums[0], self.sums[1] + other.sums[1]];
        Self { sums, peak: self.peak.max(other.peak), gap: self.gap.max(other.gap) }
    }

    /// Its share in `|A|` and `|R A C|`, the scaled peak and its reciprocal, and the gap over the peak.
    #[inline(always)]
    pub fn sizes(self, row_scale: f64) -> [f64; MAXIMA] {
        let peak = self.peak * row_scale;
        [
            self.sums[0],
            self.sums[1] * row_scale,
            peak,
            1.0 / peak,
            if self.gap == 0.0 { 0.0 } else { self.gap / self.peak },
        ]
    }
}

/// Surveys each row, and raises `maxima` to the bits of the largest [`RowSurvey::sizes`], or of a NaN among them.
/// [`CsrRows`] says who owns a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Survey<'a, T> {
    pub a: CsrRows<'a, T>,
    pub row_scales: In<'a, f64>,
    pub column_scales: In<'a, f64>,
    pub row_sums: Out<'a, [f64; 2]>,
    /// Each row's [`RowSurvey::peak`]. It may be empty.
    pub peaks: Out<'a, f64>,
    pub maxima: Out<'a, u64>,
    pub symmetry: Symmetry,
    /// Not 0 if the pattern is symmetric, so that one triangle meets every pair.
    pub has_symmetric_pattern: u32,
}
kernel!(
    for<T: DoubleScalar> survey(Survey<'_, T>),
    threads = THREADS,
    shared = size_of::<RowSurvey>() * THREADS + Maxima::SHARED_BYTES
);

impl<T: DoubleScalar> Survey<'_, T> {
    #[inline(always)]
    fn run(self) {
        let (mut memory, mut maxima) = (SharedMemory::of_block(), Maxima::default());
        self.a.fold(
            Columns::ONE,
            (RowSurvey::default(), memory.take(THREADS)),
            |row, i, j, value| {
                let by_symmetry = match self.symmetry {
                    Symmetry::None => value,
                    _ if j < i && self.has_symmetric_pattern != 0 => value,
                    symmetry => {
                        self.a.find(j, i as u32).unwrap_or(T::ZERO).mirror(symmetry == Symmetry::Hermitian)
                    }
                };
                row.include(value, self.column_scales.get(j), by_symmetry)
            },
            RowSurvey::merge,
            |i, row| {
                self.row_sums.set(i, row.sums);
                if !self.peaks.is_empty() {
                    self.peaks.set(i, row.peak);
                }
                maxima.include(row.sizes(self.row_scales.get(i)));
            },
        );
        maxima.raise(self.maxima, Columns::ONE, &mut memory);
    }
}

/// The powers of two by which a row's scale and its column's change, for a scaled row with this largest entry. Under a
/// symmetry it is a step of Ruiz's iteration.
#[inline(always)]
pub fn rescaling(peak: f64, symmetry: Symmetry) -> [f64; 2] {
    let exponent = if peak.is_normal() { (peak.abs().to_bits() >> 52) as i64 - 1023 } else { 0 };
    let power = |exponent: i64| f64::from_bits(((1023 - exponent.clamp(-500, 500)) as u64) << 52);
    if symmetry == Symmetry::None { [power(exponent), 1.0] } else { [power(exponent / 2); 2] }
}

/// Changes the scales by their [`rescaling`], from the `peaks` of a [`Survey`]. A thread owns a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rescale<'a, T> {
    pub peaks: In<'a, f64>,
    pub row_scales: Out<'a, f64>,
    pub column_scales: Out<'a, f64>,
    pub symmetry: Symmetry,
    /// Says which build of the module runs it.
    pub scalar: PhantomData<T>,
}
kernel!(for<T: DoubleScalar> rescale(Rescale<'_, T>), threads = THREADS);

impl<T> Rescale<'_, T> {
    #[inline(always)]
    fn run(self) {
        let i = index_1d();
        if i < self.peaks.len() {
            let [row, column] = rescaling(self.peaks.get(i) * self.row_scales.get(i), self.symmetry);
            self.row_scales.set(i, self.row_scales.get(i) * row);
            self.column_scales.set(i, self.column_scales.get(i) * column);
        }
    }
}

/// Lists the scales by variable: each row's and each column's go to its variable's pair. A thread owns an index.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct OrderScales<'a, T> {
    /// Of the rows, and of the columns.
    pub scales: [In<'a, f64>; 2],
    pub variables: [In<'a, u32>; 2],
    pub by_variable: Out<'a, f64>,
    pub scalar: PhantomData<T>,
}
kernel!(for<T: DoubleScalar> order_scales(OrderScales<'_, T>), threads = THREADS);

impl<T> OrderScales<'_, T> {
    #[inline(always)]
    fn run(self) {
        let i = index_1d();
        for side in 0..2 {
            if i < self.scales[side].len() {
                self.by_variable
                    .set(2 * self.variables[side].get(i) as usize + side, self.scales[side].get(i));
            }
        }
    }
}

/// A number from each of as many equal stretches of `parts` as `sample` is long: the first that is not zero near a random
/// place in it. A thread owns a stretch.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SampleValues<'a, T> {
    pub parts: In<'a, f64>,
    pub sample: Out<'a, f64>,
    pub scalar: PhantomData<T>,
}
kernel!(for<T: DoubleScalar> sample_values(SampleValues<'_, T>), threads = THREADS);

impl<T> SampleValues<'_, T> {
    const MOST_TRIES: usize = 16;

    #[inline(always)]
    fn run(self) {
        let (k, stretch) = (index_1d(), self.parts.len().div_ceil(self.sample.len()));
        if k < self.sample.len() {
            let first = k * stretch + (super::random_element(k).abs() * stretch as f64) as usize;
            let mut near =
                (first..self.parts.len().min(first + Self::MOST_TRIES)).map(|at| self.parts.get(at));
            self.sample.set(k, near.find(|part| part.is_normal()).unwrap_or(0.0));
        }
    }
}

//! The right-hand sides that probe a factorisation, and what their solutions show.
//!
//! The first column is a vector of signs, whose solution bounds the inverse's norm. The second is `A x` for a random `x`,
//! whose solution should give `x` back. The two are interleaved. The host's `accuracy::condition` has the method.

use super::maxima::Maxima;
use super::{Columns, CsrRows, THREADS};
use crate::intrinsics::thread::{count_1d, index_1d};
use crate::{DoubleScalar, In, Out, SharedMemory};

/// Element `i` of a fixed random vector, between -1 and 1.
#[inline(always)]
pub fn random_element(i: usize) -> f64 {
    let mixed = (i as u32).wrapping_add(1).wrapping_mul(0x9e37_79b9);
    let mixed = (mixed ^ mixed >> 16).wrapping_mul(0x7feb_352d);
    let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x846c_a68b);
    (f64::from((mixed ^ mixed >> 16) as i32) + 0.5) / (1u32 << 31) as f64
}

/// The number of size one in the direction of `x`, or one.
#[inline(always)]
pub fn sign<T: DoubleScalar>(x: T) -> T {
    if x == T::ZERO { T::ONE } else { x / x.abs() }
}

/// Element `i` of the signs, shrunk at random by up to the share `blur`.
#[inline(always)]
pub fn blurred<T: DoubleScalar>(sign: T, i: usize, blur: f64) -> T {
    sign * (1.0 - blur * random_element(!i).abs())
}

/// `load` is zero but for `1 / scales[index]` at `index`. A thread owns an element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UnitLoad<'a, T> {
    pub scales: In<'a, f64>,
    pub index: usize,
    pub load: Out<'a, T>,
}
kernel!(for<T: DoubleScalar> unit_load(UnitLoad<'_, T>), threads = THREADS);

impl<T: DoubleScalar> UnitLoad<'_, T> {
    #[inline(always)]
    fn run(self) {
        let i = index_1d();
        if i < self.load.len() {
            self.load.set(i, if i == self.index { T::ONE / self.scales.get(i) } else { T::ZERO });
        }
    }
}

/// The conjugates of the signs of `row`, or random signs if that is empty. A thread owns an element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TakeSigns<'a, T> {
    pub row: In<'a, T>,
    pub signs: Out<'a, T>,
}
kernel!(for<T: DoubleScalar> take_signs(TakeSigns<'_, T>), threads = THREADS);

impl<T: DoubleScalar> TakeSigns<'_, T> {
    #[inline(always)]
    fn run(self) {
        let i = index_1d();
        if i < self.signs.len() {
            let element =
                if self.row.is_empty() { T::from_real(random_element(!i)) } else { self.row.get(i) };
            self.signs.set(i, sign(element).conj());
        }
    }
}

/// `loads[.., 0]` is the [`blurred`] signs over `|row_scales|` and, if there is a second column, `loads[.., 1] = A x`.
///
/// An empty `x` is the random vector times the `column_scales`. [`CsrRows`] says who owns a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ProbeLoads<'a, T> {
    pub a: CsrRows<'a, T>,
    pub row_scales: In<'a, f64>,
    pub column_scales: In<'a, f64>,
    pub signs: In<'a, T>,
    pub blur: f64,
    pub x: In<'a, T>,
    pub loads: Out<'a, T>,
}
kernel!(
    for<T: DoubleScalar> probe_loads(ProbeLoads<'_, T>),
    threads = THREADS,
    shared = size_of::<T>() * THREADS
);

#[inline(always)]
fn element_of<T: DoubleScalar>(x: In<T>, column_scales: In<f64>, i: usize) -> T {
    if x.is_empty() { T::from_real(random_element(i) * column_scales.get(i)) } else { x.reload(i) }
}

impl<T: DoubleScalar> ProbeLoads<'_, T> {
    #[inline(always)]
    fn run(self) {
        let (order, mut i) = (self.a.order(), index_1d());
        while i < order {
            self.loads.set(
                if self.loads.len() > order { 2 * i } else { i },
                blurred(self.signs.get(i), i, self.blur) / self.row_scales.get(i).abs(),
            );
            i += count_1d();
        }
        if self.loads.len() > order {
            self.a.fold(
                Columns::ONE,
                (T::ZERO, SharedMemory::of_block().take(THREADS)),
                |sum, _, j, value| T::fma(value, element_of(self.x, self.column_scales, j), sum),
                |left, right| left + right,
                |i, sum| self.loads.set(2 * i + 1, sum),
            );
        }
    }
}

/// Raises `peaks` to the bits of four sizes, with the unknowns scaled: the largest element of the first solution, with
/// its index in place of the low half; its element `row`; the largest of `rest`; and that first one whole.
///
/// `rest = x - solutions[.., 1]`, if there is that column, with `x` as for [`ProbeLoads`]. It may be `x` itself. A thread
/// owns every so many elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ProbePeaks<'a, T> {
    pub solutions: In<'a, T>,
    pub column_scales: In<'a, f64>,
    pub x: In<'a, T>,
    pub row: usize,
    pub rest: Out<'a, T>,
    pub peaks: Out<'a, u64>,
}
kernel!(
    for<T: DoubleScalar> probe_peaks(ProbePeaks<'_, T>),
    threads = THREADS,
    shared = Maxima::SHARED_BYTES
);

impl<T: DoubleScalar> ProbePeaks<'_, T> {
    #[inline(always)]
    fn run(self) {
        let (order, mut i, mut maxima) = (self.column_scales.len(), index_1d(), Maxima::default());
        while i < order {
            let (scale, mut rest) = (self.column_scales.get(i), T::ZERO);
            if self.solutions.len() > order {
                rest = element_of(self.x, self.column_scales, i) - self.solutions.get(2 * i + 1);
                self.rest.set(i, rest);
            }
            let size = self.solutions.get(if self.solutions.len() > order { 2 * i } else { i }).abs() / scale;
            let marked = f64::from_bits(size.to_bits() >> 32 << 32 | i as u64);
            maxima.include([marked, if i == self.row { size } else { 0.0 }, rest.abs() / scale, size, 0.0]);
            i += count_1d();
        }
        maxima.raise(self.peaks, Columns::ONE, &mut SharedMemory::of_block());
    }
}

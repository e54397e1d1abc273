//! A trial solution, its residual, and the effect of rounding on that.

use core::array::from_fn;

use super::maxima::Maxima;
use super::{
    CsrRows, RowResidual, SAMPLES, SolutionNorms, THREADS, rounding_errors, trial_element, trial_sizes,
};
use crate::intrinsics::thread::{count_1d, index_1d};
use crate::{DoubleScalar, In, Out, SharedMemory};

/// `trial = x + step`, with zeros where [`trial_element`] finds it negligible. `norms` are raised to the bits of the
/// largest [`trial_sizes`], or of a NaN among them.
///
/// All vectors are equally long, but an empty `step` is zero. A thread owns every so many elements, so any number of
/// blocks will do. 40 bytes an element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Propose<'a, T> {
    pub x: In<'a, T>,
    pub step: In<'a, T>,
    pub b: In<'a, T>,
    pub column_scales: In<'a, f64>,
    pub negligible: f64,
    pub trial: Out<'a, T>,
    pub norms: Out<'a, u64>,
}
kernel!(for<T: DoubleScalar> propose(Propose<'_, T>), threads = THREADS, shared = Maxima::SHARED_BYTES);

impl<T: DoubleScalar> Propose<'_, T> {
    #[inline(always)]
    fn run(self) {
        let (mut maxima, mut i) = (Maxima::default(), index_1d());
        while i < self.x.len() {
            let step = if self.step.is_empty() { T::ZERO } else { self.step.get(i) };
            let scale = self.column_scales.get(i);
            let trial = trial_element(self.x.get(i), step, scale, self.negligible);
            self.trial.set(i, trial);
            maxima.include(trial_sizes(step, trial, self.b.get(i), scale));
            i += count_1d();
        }
        maxima.raise(self.norms, &mut SharedMemory::of_block());
    }
}

/// `residual = b - A x` by compensated sums. `errors` are raised to the bits of the largest [`RowResidual::errors`], or of
/// a NaN among them.
///
/// [`CsrRows`] says who owns a row, and in which order it is summed. Each vector has an element for each row, and an
/// empty row gives `b`. 20 bytes an entry, and 44 a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CompensatedResidual<'a, T> {
    pub a: CsrRows<'a, T>,
    pub x: In<'a, T>,
    pub b: In<'a, T>,
    /// Of each row of `|A|` and of `|A C|`.
    pub row_sums: In<'a, [f64; 2]>,
    pub row_scales: In<'a, f64>,
    /// As [`Propose`] left them for this `x`.
    pub norms: In<'a, u64>,
    pub residual: Out<'a, T>,
    pub errors: Out<'a, u64>,
    /// Not 0 for doubled precision.
    pub is_doubled: u32,
    /// Not 0 to store only what is [`RowResidual::unmet`].
    pub only_unmet: u32,
}
kernel!(
    for<T: DoubleScalar> compensated_residual(CompensatedResidual<'_, T>),
    threads = THREADS,
    shared = 3 * size_of::<T>() * THREADS + Maxima::SHARED_BYTES
);

impl<T: DoubleScalar> CompensatedResidual<'_, T> {
    #[inline(always)]
    fn run(self) {
        let (mut memory, mut maxima) = (SharedMemory::of_block(), Maxima::default());
        let norm = |k: usize| f64::from_bits(self.norms.get(k));
        let unpack = RowResidual::<T>::unpack;
        self.a.fold(
            (RowResidual::ZERO.pack(), memory.take(THREADS)),
            |row, j, value| unpack(row).subtract(value, self.x.get(j), self.is_doubled != 0).pack(),
            |left, right| unpack(left).merge(unpack(right)).pack(),
            |i, products| {
                let (b, norms) = (self.b.get(i), SolutionNorms { x: norm(2), scaled_x: norm(3), b: norm(4) });
                let row = RowResidual::new(b).merge(unpack(products));
                maxima.include(
                    row.errors(norms.norm_product(self.row_sums.get(i), b.abs()), self.row_scales.get(i)),
                );
                self.residual.set(i, if self.only_unmet != 0 { row.unmet() } else { row.residual() });
            },
        );
        maxima.raise(self.errors, &mut memory);
    }
}

/// For each sample `k` of the [`rounding_errors`] `dA` and `db`: `changes[.., k] += weights[k] (db - dA x)`.
///
/// `changes` has [`SAMPLES`] columns. [`CsrRows`] says who owns a row, and in which order it is summed. 20 bytes an entry,
/// and 76 a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Perturb<'a, T> {
    pub a: CsrRows<'a, T>,
    pub x: In<'a, T>,
    pub b: In<'a, T>,
    pub weights: [f64; SAMPLES],
    pub changes: Out<'a, T>,
}
kernel!(
    for<T: DoubleScalar> perturb(Perturb<'_, T>),
    threads = THREADS,
    shared = SAMPLES * size_of::<T>() * THREADS
);

impl<T: DoubleScalar> Perturb<'_, T> {
    #[inline(always)]
    fn run(self) {
        self.a.fold(
            ([T::ZERO; SAMPLES], SharedMemory::of_block().take(THREADS)),
            |sums, j, value| {
                let (errors, x) = (rounding_errors(value), self.x.get(j));
                from_fn(|k| sums[k] + errors[k] * (x * self.weights[k]))
            },
            |left, right| from_fn(|k| left[k] + right[k]),
            |i, sums| {
                let errors = rounding_errors(self.b.get(i));
                for k in 0..SAMPLES {
                    let at = i + k * self.a.order();
                    self.changes.set(at, self.changes.get(at) + (errors[k] * self.weights[k] - sums[k]));
                }
            },
        );
    }
}

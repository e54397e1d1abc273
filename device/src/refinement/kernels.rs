//! A trial solution, its residual, and the effect of rounding on that.

use core::array::from_fn;

use super::maxima::Maxima;
use super::{
    Columns, CsrRows, MAXIMA, RowResidual, SAMPLES, SolutionNorms, THREADS, rounding_errors, trial_element,
    trial_sizes,
};
use crate::intrinsics::thread::{count_1d, index_1d};
use crate::{DoubleScalar, In, Out, SharedMemory};

/// `trial = x + step`, with zeros where [`trial_element`] finds it negligible. `norms` are raised to the bits of the
/// largest [`trial_sizes`], or of a NaN among them.
///
/// An empty `step` or `negligible` is zero. `norms` has twice [`MAXIMA`] for each column, and these are the first. 40 bytes
/// an element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Propose<'a, T> {
    pub columns: Columns,
    pub x: In<'a, T>,
    pub step: In<'a, T>,
    pub b: In<'a, T>,
    pub column_scales: In<'a, f64>,
    /// For each column.
    pub negligible: In<'a, f64>,
    pub trial: Out<'a, T>,
    pub norms: Out<'a, u64>,
}
kernel!(for<T: DoubleScalar> propose(Propose<'_, T>), threads = THREADS, shared = Maxima::SHARED_BYTES);

impl<T: DoubleScalar> Propose<'_, T> {
    #[inline(always)]
    fn run(self) {
        let has_negligible = !self.negligible.is_empty() && self.columns.is_chosen();
        let (negligible, mut maxima) = (
            if has_negligible { self.negligible.get(self.columns.column()) } else { 0.0 },
            Maxima::default(),
        );
        self.columns.each_element(self.column_scales.len(), |i, at| {
            let (step, scale) =
                (if self.step.is_empty() { T::ZERO } else { self.step.get(at) }, self.column_scales.get(i));
            let (trial, b) = (trial_element(self.x.get(at), step, scale, negligible), self.b.get(at));
            self.trial.set(at, trial);
            maxima.include(trial_sizes(step, trial, b, scale));
        });
        maxima.raise(self.norms, self.columns, &mut SharedMemory::of_block());
    }
}

/// `residual = b - A x` in doubled precision. The second half of a column's `norms` is raised to the bits of the largest
/// [`RowResidual::errors`], or of a NaN among them.
///
/// [`CsrRows`] says who owns a row, and in which order it is summed. Each vector has an element for each row, and an
/// empty row gives `b`. 20 bytes an entry, and 44 a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CompensatedResidual<'a, T> {
    pub columns: Columns,
    pub a: CsrRows<'a, T>,
    pub x: In<'a, T>,
    pub b: In<'a, T>,
    /// Of each row of `|A|` and of `|A C|`.
    pub row_sums: In<'a, [f64; 2]>,
    pub row_scales: In<'a, f64>,
    /// As [`Propose`] left them for this `x`.
    pub norms: Out<'a, u64>,
    pub residual: Out<'a, T>,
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
        let (column, unpack) = (self.columns.column(), RowResidual::<T>::unpack);
        let at = |i: usize| i * self.columns.width + column;
        let norm = |k: usize| f64::from_bits(self.norms.as_input().get(2 * MAXIMA * column + k));
        self.a.fold(
            self.columns,
            (RowResidual::ZERO.pack(), memory.take(THREADS)),
            |row, _, j, value| unpack(row).subtract(value, self.x.get(at(j)), true).pack(),
            |left, right| unpack(left).merge(unpack(right)).pack(),
            |i, products| {
                let (b, norms) =
                    (self.b.get(at(i)), SolutionNorms { x: norm(2), scaled_x: norm(3), b: norm(4) });
                let row = RowResidual::new(b).merge(unpack(products));
                maxima.include(
                    row.errors(norms.norm_product(self.row_sums.get(i), b.abs()), self.row_scales.get(i)),
                );
                self.residual.set(at(i), if self.only_unmet != 0 { row.unmet() } else { row.residual() });
            },
        );
        maxima.raise(self.norms.skip(MAXIMA), self.columns, &mut memory);
    }
}

/// For each sample `k` of the [`rounding_errors`] `db`: `changes[..][k]` is the sum of `weights[c][k] db[..][c]` over the
/// columns `c`, in order, and `mixed[..][k]` that of `weights[c][k] x[..][c]`. A thread owns every so many rows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MixColumns<'a, T> {
    pub x: In<'a, T>,
    pub b: In<'a, T>,
    pub weights: In<'a, [f64; SAMPLES]>,
    pub width: usize,
    pub mixed: Out<'a, [T; SAMPLES]>,
    pub changes: Out<'a, [T; SAMPLES]>,
}
kernel!(for<T: DoubleScalar> mix_columns(MixColumns<'_, T>), threads = THREADS);

impl<T: DoubleScalar> MixColumns<'_, T> {
    #[inline(always)]
    fn run(self) {
        let (order, mut i) = (self.mixed.len(), index_1d());
        while i < order {
            let (mut mixed, mut changes) = ([T::ZERO; SAMPLES], [T::ZERO; SAMPLES]);
            for c in 0..self.weights.len() {
                let (weights, x, errors) = (
                    self.weights.get(c),
                    self.x.get(i * self.width + c),
                    rounding_errors(self.b.get(i * self.width + c)),
                );
                mixed = from_fn(|k| mixed[k] + x * weights[k]);
                changes = from_fn(|k| changes[k] + errors[k] * weights[k]);
            }
            self.mixed.set(i, mixed);
            self.changes.set(i, changes);
            i += count_1d();
        }
    }
}

/// For each sample `k` of the [`rounding_errors`] `dA`: `changes[..][k] -= dA mixed[..][k]`.
///
/// [`CsrRows`] says who owns a row, and in which order it is summed. 44 bytes an entry, and 68 a row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Perturb<'a, T> {
    pub a: CsrRows<'a, T>,
    pub mixed: In<'a, [T; SAMPLES]>,
    pub changes: Out<'a, [T; SAMPLES]>,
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
            Columns::ONE,
            ([T::ZERO; SAMPLES], SharedMemory::of_block().take(THREADS)),
            |sums, _, j, value| {
                let (errors, x) = (rounding_errors(value), self.mixed.get(j));
                from_fn(|k| sums[k] + errors[k] * x[k])
            },
            |left, right| from_fn(|k| left[k] + right[k]),
            |i, sums| {
                let changes = self.changes.get(i);
                self.changes.set(i, from_fn(|k| changes[k] - sums[k]));
            },
        );
    }
}

//! Refinement's vectors on the host, for a sparse or a dense matrix. The factors may be anywhere.

use std::array::from_fn;
use std::ops::Range;

use hotloop_device::refinement::{MAXIMA, RowResidual, SAMPLES, rounding_errors, trial_element, trial_sizes};
use rayon::prelude::*;

use super::{Norms, Trial, Vectors, members};
use crate::Result;
use crate::accuracy::{Factored, Precision, rows_of_residual};
use crate::matrix::{Dense, LinearMap, Scalar, norm_inf, norms_inf_of};

/// The elements in one thread's task.
const CHUNK: usize = 1 << 14;

/// The equations of null pivots count as satisfied.
pub(in crate::accuracy) struct CpuVectors<'a, 'b, T, A> {
    system: &'a mut Factored<'b, T, A>,
    b: &'a [T],
    x: &'a mut [T],
    trial: Dense<T>,
    slots: Dense<T>,
}

impl<'a, 'b, T: Scalar, A: LinearMap<T> + Sync> CpuVectors<'a, 'b, T, A> {
    /// `x` is zero, unless it `is_started`.
    pub fn new(
        system: &'a mut Factored<'b, T, A>,
        b: &'a [T],
        x: &'a mut [T],
        is_started: bool,
    ) -> Result<Self> {
        let order = system.scaling.rows.len();
        let (count, all) = (b.len() / order, u128::MAX >> (u128::BITS as usize - b.len() / order));
        let (trial, slots) =
            (Dense::try_filled_with_zeros(order, count)?, Dense::new(order, count, b.to_vec())?);
        let mut vectors = Self { system, b, x, trial, slots };
        if is_started {
            vectors.evaluate(Trial::of(all))?;
        }
        Ok(vectors)
    }

    fn span(&self, column: usize) -> Range<usize> {
        column * self.trial.rows()..(column + 1) * self.trial.rows()
    }
}

impl<T: Scalar, A: LinearMap<T> + Sync> Factored<'_, T, A> {
    /// The norms of `x`, of the `step` that led to it, and of the `rows` of its residual.
    pub(in crate::accuracy) fn norms(
        &self,
        x: &[T],
        b: &[T],
        step: Option<&[T]>,
        rows: &[RowResidual<T>],
    ) -> Norms {
        let (scaling, row_sums) = (self.scaling, self.row_sums());
        let step = |i: usize| step.map_or(T::ZERO, |step| step[i]);
        let sizes = norms_inf_of(x.len(), |i| trial_sizes(step(i), x[i], b[i], scaling.columns[i]));
        let solution = Norms::new(sizes, [0.0; MAXIMA]).solution;
        let errors =
            |i: usize| rows[i].errors(solution.norm_product(row_sums[i], b[i].abs()), scaling.rows[i]);
        Norms::new(sizes, norms_inf_of(rows.len(), errors))
    }
}

impl<T: Scalar, A: LinearMap<T> + Sync> Vectors for CpuVectors<'_, '_, T, A> {
    fn columns(&self) -> usize {
        self.trial.cols()
    }

    fn solve(&mut self, columns: u128) -> Result<()> {
        if columns.count_ones() as usize == self.slots.cols() {
            return self.system.inverse.apply(&mut self.slots, false);
        }
        let chosen = Vec::from_iter(members(columns).map(|column| self.slots.column(column)));
        let mut block = Dense::new(self.slots.rows(), chosen.len(), chosen.concat())?;
        self.system.inverse.apply(&mut block, false)?;
        members(columns)
            .enumerate()
            .for_each(|(k, column)| self.slots.column_mut(column).copy_from_slice(block.column(k)));
        Ok(())
    }

    fn evaluate(&mut self, trial: Trial) -> Result<Vec<Norms>> {
        let of_column = |column: usize| {
            let (x, b, scales) =
                (&self.x[self.span(column)], &self.b[self.span(column)], &self.system.scaling.columns);
            let step = trial.has_step.then(|| self.slots.column(column));
            let negligible = trial.negligible.get(column).copied().unwrap_or(0.0);
            self.trial.column_mut(column).par_iter_mut().with_min_len(CHUNK).enumerate().for_each(
                |(i, trial)| {
                    *trial = trial_element(x[i], step.map_or(T::ZERO, |step| step[i]), scales[i], negligible)
                },
            );
            let mut rows = rows_of_residual(self.system.a, self.trial.column(column), b, Precision::Doubled);
            self.system.null_pivots.rows.iter().for_each(|&i| rows[i] = RowResidual::ZERO);
            let norms = self.system.norms(self.trial.column(column), b, step, &rows);
            let residual = self.slots.column_mut(column).par_iter_mut().with_min_len(CHUNK);
            residual
                .zip(rows)
                .for_each(|(to, row)| *to = if trial.only_unmet { row.unmet() } else { row.residual() });
            norms
        };
        Ok(members(trial.columns).map(of_column).collect())
    }

    fn accept(&mut self, columns: u128) -> Result<()> {
        for column in members(columns) {
            let span = self.span(column);
            self.x[span].copy_from_slice(self.trial.column(column));
        }
        Ok(())
    }

    fn effect_of_rounding(&mut self, weights: &[[f64; SAMPLES]]) -> Result<f64> {
        // The columns are summed first, so that one pass over the matrix serves them all.
        let order = self.trial.rows();
        let mix = |block: &[T], samples: fn(T) -> [T; SAMPLES]| -> Vec<[T; SAMPLES]> {
            let of_row = |i: usize| {
                weights.iter().enumerate().fold([T::ZERO; SAMPLES], |sums, (c, weights)| {
                    let samples = samples(block[i + c * order]);
                    from_fn(|k| sums[k] + samples[k] * weights[k])
                })
            };
            (0..order).into_par_iter().with_min_len(CHUNK).map(of_row).collect()
        };
        let (x, of_b) = (mix(self.x, |x| [x; SAMPLES]), mix(self.b, rounding_errors));
        let changes = self.system.a.fold_rows(
            |i| of_b[i],
            #[inline(always)]
            |sums, j, value| {
                let errors = rounding_errors(value);
                from_fn(|k| sums[k] - errors[k] * x[j][k])
            },
        );
        self.slots = Dense::from_fn(x.len(), SAMPLES, |i, k| changes[i][k]);
        self.system.inverse.apply(&mut self.slots, false).map(|()| norm_inf(self.slots.values()))
    }
}

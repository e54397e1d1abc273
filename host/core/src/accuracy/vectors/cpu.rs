//! Refinement's vectors on the host, for a sparse or a dense matrix. The factors may be anywhere.

use std::array::from_fn;

use hotloop_device::refinement::{MAXIMA, RowResidual, SAMPLES, rounding_errors, trial_element, trial_sizes};
use rayon::prelude::*;

use super::{Norms, Trial, Vectors};
use crate::Result;
use crate::accuracy::{Factored, rows_of_residual};
use crate::matrix::{Dense, LinearMap, Scalar, norm_inf, norms_inf_of};

/// The elements in one thread's task.
const CHUNK: usize = 1 << 14;

/// The equations of null pivots count as satisfied.
pub(in crate::accuracy) struct CpuVectors<'a, 'b, T, A> {
    system: &'a mut Factored<'b, T, A>,
    b: &'a Dense<T>,
    pub x: Dense<T>,
    trial: Vec<T>,
    slots: Dense<T>,
}

impl<'a, 'b, T: Scalar, A: LinearMap<T> + Sync> CpuVectors<'a, 'b, T, A> {
    /// `x` is `start`, or zero.
    pub fn new(system: &'a mut Factored<'b, T, A>, b: &'a Dense<T>, start: Option<Dense<T>>) -> Result<Self> {
        let started = if start.is_some() { b.cols() } else { 0 };
        let x = start.unwrap_or_else(|| Dense::filled(b.rows(), b.cols(), T::ZERO));
        let mut vectors = Self { system, b, x, trial: vec![T::ZERO; b.rows()], slots: b.clone() };
        for column in 0..started {
            vectors.evaluate(Trial { slot: column, ..Trial::of(column) })?;
        }
        Ok(vectors)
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
        let (scaling, row_sums) = (self.scaling, &self.conditioning.row_sums);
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
        self.b.cols()
    }

    fn solve(&mut self, count: usize) -> Result<()> {
        self.slots.keep_columns(count);
        self.system.inverse.apply(&mut self.slots, false)
    }

    fn evaluate(&mut self, trial: Trial) -> Result<Norms> {
        let Trial { column, step, negligible, precision, slot, only_unmet } = trial;
        let (x, b, scales) = (self.x.column(column), self.b.column(column), &self.system.scaling.columns);
        let step = step.map(|slot| self.slots.column(slot));
        self.trial.par_iter_mut().with_min_len(CHUNK).enumerate().for_each(|(i, trial)| {
            *trial = trial_element(x[i], step.map_or(T::ZERO, |step| step[i]), scales[i], negligible)
        });
        let mut rows = rows_of_residual(self.system.a, &self.trial, b, precision);
        self.system.null_pivots.rows.iter().for_each(|&i| rows[i] = RowResidual::ZERO);
        let norms = self.system.norms(&self.trial, b, step, &rows);
        let residual = self.slots.column_mut(slot).par_iter_mut().with_min_len(CHUNK);
        residual.zip(rows).for_each(|(to, row)| *to = if only_unmet { row.unmet() } else { row.residual() });
        Ok(norms)
    }

    fn accept(&mut self, column: usize) -> Result<()> {
        self.x.column_mut(column).copy_from_slice(&self.trial);
        Ok(())
    }

    fn effect_of_rounding(&mut self, weights: &[[f64; SAMPLES]]) -> Result<f64> {
        // The columns are summed first, so that one pass over the matrix serves them all.
        let mix = |block: &Dense<T>, samples: fn(T) -> [T; SAMPLES]| -> Vec<[T; SAMPLES]> {
            let of_row = |i: usize| {
                weights.iter().enumerate().fold([T::ZERO; SAMPLES], |sums, (c, weights)| {
                    let samples = samples(block[(i, c)]);
                    from_fn(|k| sums[k] + samples[k] * weights[k])
                })
            };
            (0..block.rows()).into_par_iter().with_min_len(CHUNK).map(of_row).collect()
        };
        let (x, of_b) = (mix(&self.x, |x| [x; SAMPLES]), mix(self.b, rounding_errors));
        let changes = self.system.a.fold_rows(
            |i| of_b[i],
            #[inline(always)]
            |sums, j, value| {
                let errors = rounding_errors(value);
                from_fn(|k| sums[k] - errors[k] * x[j][k])
            },
        );
        self.slots = Dense::from_fn(x.len(), SAMPLES, |i, k| changes[i][k]);
        self.solve(SAMPLES).map(|()| norm_inf(self.slots.values()))
    }
}

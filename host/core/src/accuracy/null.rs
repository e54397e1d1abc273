//! The line between ill-conditioned and singular, and the unknowns that are free to move.
//!
//! No size of pivot or condition draws that line: a sound beam can be nearer to singular than a free solid whose
//! values were rounded. So refinement is run on `A x = 0`, from a random `x`. If the matrix has an inverse, and keeps
//! it when its values change by their rounding errors, `x` vanishes. What remains of it is a null vector. No scaling
//! of rows or columns changes the outcome.

use hotloop_device::refinement::RowResidual;

use super::{Conditioning, Factored, Rounding, norm_over};
use crate::Result;
use crate::matrix::{Dense, LinearMap, Scalar, norm_inf, norm_inf_of};

/// From this condition on, the rounding in the factors may be all that keeps the estimate finite.
pub(crate) const SUSPECT: f64 = 1e9;
/// The matrix as it is, and seven draws of its rounding errors.
const SAMPLES: usize = 8;
/// A direction persists if two steps leave this much of it.
const PERSISTENT: f64 = 0.25;
/// Those before pass through growth that does not last.
const FIRST_JUDGED_STEP: usize = 4;
pub(super) const VANISHED: f64 = 1e-6;
const MOST_STEPS: usize = 24;
/// The directions that a search follows at once: at first, and if they all prove null.
const FIRST_SEARCH: usize = 8;
pub(crate) const WIDEST_SEARCH: usize = 32;

pub(crate) enum Verdict {
    Regular,
    /// Something persists under this sample of the rounding errors.
    Singular {
        sample: usize,
    },
    /// The factors are too poor to tell.
    Inexact,
    /// Solves overflow.
    Overflow,
}

impl Conditioning {
    fn rounding_matters(&self) -> bool {
        self.condition() * self.rounding.relative() > 1e-3
    }

    /// Whether [`Factored::judge`] has nothing to test.
    pub fn is_plainly_regular(&self) -> bool {
        let condition = self.condition();
        condition.is_finite() && (condition <= SUSPECT || self.estimate.is_proven) && !self.rounding_matters()
    }
}

impl<T: Scalar, A: LinearMap<T> + Sync> Factored<'_, T, A> {
    /// Whether the matrix has an inverse, without what is set aside.
    pub fn judge(&mut self) -> Result<Verdict> {
        if !self.conditioning.condition().is_finite() {
            return Ok(Verdict::Overflow);
        } else if self.conditioning.is_plainly_regular() {
            return Ok(Verdict::Regular);
        }
        let mut block = self.random_block(if self.conditioning.rounding_matters() { SAMPLES } else { 1 })?;
        let mut history = Vec::new();
        for step in 1..=MOST_STEPS {
            self.step(&mut block, |column| column)?;
            let sizes =
                Vec::from_iter((0..block.cols()).map(|c| norm_over(block.column(c), &self.scaling.columns)));
            match norm_inf(&sizes) {
                size if !size.is_finite() => return Ok(Verdict::Overflow),
                size if size < VANISHED => break,
                _ => history.push(sizes),
            }
            let persists =
                |&c: &usize| history[step - 1][c] >= VANISHED.max(PERSISTENT * history[step - 3][c]);
            if let Some(sample) =
                (step >= FIRST_JUDGED_STEP).then(|| (0..block.cols()).find(persists)).flatten()
            {
                let is_null = self.is_nearly_null(block.column(sample), &self.null_pivots.rows);
                return Ok(if is_null { Verdict::Singular { sample } } else { Verdict::Inexact });
            }
        }
        Ok(Verdict::Regular)
    }

    /// Whether a solve that is not refined has lost half its digits to growth in the factors.
    pub fn has_grown(&mut self) -> Result<bool> {
        let b = self.a.multiply(self.random_block(1)?.values());
        let x = self.solved(b.clone(), false)?;
        let (image, size) = (self.a.multiply(&x), norm_over(&x, &self.scaling.columns));
        let residual = norm_inf_of(b.len(), |i| (b[i] - image[i]).abs() * self.scaling.rows[i]);
        Ok(residual > f64::EPSILON.sqrt() * self.conditioning.scaled_norm * size)
    }

    fn random_block(&self, width: usize) -> Result<Dense<T>> {
        let (mut random, rows) = (fastrand::Rng::with_seed(2), self.scaling.columns.len());
        crate::memory::ensure(size_of::<T>() * rows * (4 * width + 4), "the search for null vectors")?;
        let mut block = Dense::from_fn(rows, width, |i, _| {
            T::from_real((2.0 * random.f64() - 1.0) * self.scaling.columns[i])
        });
        (0..width).for_each(|c| self.null_pivots.columns.iter().for_each(|&i| block[(i, c)] = T::ZERO));
        Ok(block)
    }

    /// Whether `A x` is small in the norm, but for the `ignored` rows. Some directions persist for which it is not: after
    /// growth in the factors, and as the partners of a saddle point's null vectors.
    pub(super) fn is_nearly_null(&self, x: &[T], ignored: &[usize]) -> bool {
        let mut image = self.a.multiply(x);
        ignored.iter().for_each(|&i| image[i] = T::ZERO);
        let size = self.conditioning.scaled_norm * norm_over(x, &self.scaling.columns);
        norm_inf_of(image.len(), |i| image[i].abs() * self.scaling.rows[i])
            <= (100.0 * self.conditioning.rounding.relative()).max(1e-10) * size
    }

    /// One step of refinement for each column, with the matrix changed by that column's sample of errors.
    fn step(&mut self, block: &mut Dense<T>, sample_of: impl Fn(usize) -> usize) -> Result<()> {
        let mut steps = Dense::filled(block.rows(), block.cols(), T::ZERO);
        for c in 0..block.cols() {
            let (x, sample, rounding) = (block.column(c), sample_of(c), self.conditioning.rounding);
            // Twice the bound, so that a sample rarely falls short; assembly leaves a few units in a double.
            let error = |value| match sample {
                0 => T::ZERO,
                _ => rounding.error(value, sample) * 2.0 + Rounding::Double.error(value, sample) * 6.0,
            };
            let subtract = |(row, change): (RowResidual<T>, T), j: usize, value: T| {
                (row.subtract(value, x[j], true), change + error(value) * x[j])
            };
            let rows = self.a.fold_rows(|_| (RowResidual::ZERO, T::ZERO), subtract);
            steps
                .column_mut(c)
                .iter_mut()
                .zip(rows)
                .for_each(|(to, (row, change))| *to = row.residual() - change);
        }
        self.inverse.apply(&mut steps, false)?;
        block.values_mut().iter_mut().zip(steps.values()).for_each(|(x, &step)| *x += step);
        Ok(())
    }

    /// For the directions that persist under `sample`, and for at least one, an unknown that each moves most. Holding
    /// those unknowns stops them all. It finds at most [`WIDEST_SEARCH`].
    pub fn free_unknowns(&mut self, sample: usize) -> Result<Vec<usize>> {
        let found = self.search(sample, FIRST_SEARCH)?;
        if found.len() < FIRST_SEARCH { Ok(found) } else { self.search(sample, WIDEST_SEARCH) }
    }

    /// Subspace iteration with `most` directions.
    fn search(&mut self, sample: usize, most: usize) -> Result<Vec<usize>> {
        let mut block =
            self.random_block(most.min(self.scaling.columns.len() - self.null_pivots.columns.len()))?;
        let mut history = Vec::new();
        for _ in 0..FIRST_JUDGED_STEP {
            self.step(&mut block, |_| sample)?;
            history.push(self.eliminate(&mut block));
        }
        let [.., before, last] = &history[..] else { unreachable!("there are over two steps") };
        let growth = |c: usize| before[c].1 * last[c].1;
        // Beside a direction that grows much faster, a column is only what its removal left behind.
        let persists = |c: usize| growth(c) >= PERSISTENT.max(1e-16 * growth(0));
        let is_null = |&c: &usize| {
            c == 0 || persists(c) && self.is_nearly_null(block.column(c), &self.null_pivots.rows)
        };
        Ok((0..block.cols()).filter(is_null).map(|c| last[c].0).collect())
    }

    /// Keeps the columns apart by elimination with partial pivoting. Gives each one's pivot row and size.
    fn eliminate(&self, block: &mut Dense<T>) -> Vec<(usize, f64)> {
        let (rows, mut pivots) = (block.rows(), Vec::new());
        let mut rest = block.values_mut();
        while let Some(column) = rest.split_off_mut(..rows) {
            let size = |i: usize| (column[i] / self.scaling.columns[i]).abs();
            let row = (0..rows).max_by(|&i, &j| size(i).total_cmp(&size(j))).unwrap_or_default();
            let size = size(row);
            pivots.push((row, size));
            if size > 0.0 {
                column.iter_mut().for_each(|x| *x = *x / size);
                for other in rest.chunks_mut(rows) {
                    let share = other[row] * column[row].reciprocal();
                    other.iter_mut().zip(&*column).for_each(|(other, &x)| *other -= share * x);
                    other[row] = T::ZERO;
                }
            }
        }
        pivots
    }
}

//! Solutions of singular systems.
//!
//! The factors satisfy the equations that are kept, so the rounding errors of the whole system land in the few that
//! are set aside. They are spread again here, by weighted least squares. What is then left in a row is either within
//! the rounding of that row, or shows that there is no solution.

use hotloop_device::refinement::{RowResidual, SolutionNorms};

use super::refine::Errors;
use super::{Accuracy, BACKWARD_ERROR_LIMIT, Factored, Precision, Rounding, norm_over, rows_of_residual};
use crate::matrix::{Csr, Dense, LinearMap, Scalar, norm_inf, norm_inf_of};
use crate::{Error, Result};

/// Least squares do not spread as evenly as rounding did.
const ROUNDING_MARGIN: f64 = 4.0;
pub(crate) const VECTORS_AT_ONCE: usize = 16;
const SAMPLES: usize = 6;
const MOST_ROUNDS: usize = 6;
const MOST_ITERATIONS: usize = 40;

impl<T: Scalar> Factored<'_, T, Csr<T>> {
    /// Makes a refined `x` satisfy the equations that are set aside too. `None` if it cannot.
    pub fn complete(
        &mut self,
        x: &mut Dense<T>,
        b: &Dense<T>,
        mut accuracy: Accuracy,
    ) -> Result<Option<Accuracy>> {
        for c in (0..b.cols()).filter(|_| !self.null_pivots.rows.is_empty()) {
            let (x, b) = (x.column_mut(c), b.column(c));
            let Some(rows) = self.reconcile(x, b, RowResidual::denominator)? else { return Ok(None) };
            let errors = self.errors(&rows, x, b);
            accuracy.backward_error = accuracy.backward_error.max(errors.normwise);
            accuracy.componentwise_error = accuracy.componentwise_error.max(errors.componentwise);
        }
        Ok(Some(accuracy))
    }

    fn errors(&self, rows: &[RowResidual<T>], x: &[T], b: &[T]) -> Errors {
        Errors::new(&self.norms(x, b, None, rows), self.conditioning)
    }

    /// Each row's [`SolutionNorms::norm_product`].
    fn norm_products(&self, x: &[T], b: &[T]) -> Vec<f64> {
        let norms =
            SolutionNorms { x: norm_inf(x), scaled_x: norm_over(x, &self.scaling.columns), b: norm_inf(b) };
        self.row_sums().iter().zip(b).map(|(&sums, b)| norms.norm_product(sums, b.abs())).collect()
    }

    /// For each free unknown, the null vector that moves it by one and no other of them.
    pub fn null_space(&mut self) -> Result<Dense<T>> {
        let (rows, free) = (self.a.rows(), &self.null_pivots.columns);
        let mut basis = Dense::try_filled_with_zeros(rows, free.len())?;
        for (free, vectors) in
            free.chunks(VECTORS_AT_ONCE).zip(basis.values_mut().chunks_mut(VECTORS_AT_ONCE * rows.max(1)))
        {
            let zeros = Dense::filled(rows, free.len(), T::ZERO);
            let motions = Dense::from_fn(rows, free.len(), |i, c| T::one_if(i == free[c]));
            let refined = self.refine(&zeros, Some(motions))?.0;
            for (c, x) in vectors.chunks_mut(rows).enumerate() {
                x.copy_from_slice(refined.column(c));
                // Where units differ by many decades, some rows cannot be told from round-off.
                if self.reconcile(x, zeros.column(0), RowResidual::denominator)?.is_none() {
                    x.copy_from_slice(refined.column(c));
                }
                if !self.is_nearly_null(x, &[]) {
                    return Err(Error::Numerical("the null space cannot be found accurately".into()));
                }
            }
        }
        Ok(basis)
    }

    /// Whether the matrix sends a random motion of the free unknowns to zero, in every row. That proves it singular,
    /// whatever the factors are worth.
    pub fn has_null_vector(&mut self) -> Result<bool> {
        let (zeros, mut random) = (Dense::filled(self.a.rows(), 1, T::ZERO), fastrand::Rng::with_seed(6));
        let mut motion = zeros.clone();
        self.null_pivots
            .columns
            .iter()
            .for_each(|&j| motion[(j, 0)] = T::from_real((0.5 + random.f64()) * self.scaling.columns[j]));
        match self.refine(&zeros, Some(motion)).and_then(|(x, accuracy)| accuracy.verified(true).map(|_| x)) {
            Err(Error::Numerical(_)) => Ok(false),
            refined => Ok(self
                .reconcile(refined?.values_mut(), zeros.values(), RowResidual::strict_denominator)?
                .is_some()),
        }
    }

    /// Changes `x` until every row is within its tolerance, if it can, and gives the residual.
    fn reconcile(
        &mut self,
        x: &mut [T],
        b: &[T],
        denominator: fn(RowResidual<T>, f64) -> f64,
    ) -> Result<Option<Vec<RowResidual<T>>>> {
        let (of_a, of_b) = (self.conditioning.rounding, Rounding::of_scalars(b));
        let (mut rounds, mut before) = (0, f64::INFINITY);
        loop {
            let rows = rows_of_residual(self.a, x, b, Precision::Doubled);
            let bounds =
                self.a.fold_rows(|i| of_b.bound(b[i]), |sum, j, value| sum + of_a.bound(value) * x[j].abs());
            // Tolerances over the limit, which keeps them in the range of the terms.
            let weights: Vec<f64> = {
                let norm_products = self.norm_products(x, b);
                let weight = |i: usize| {
                    denominator(rows[i], norm_products[i])
                        + bounds[i] * (ROUNDING_MARGIN / BACKWARD_ERROR_LIMIT)
                };
                (0..rows.len()).map(|i| weight(i).max(f64::MIN_POSITIVE)).collect()
            };
            let residual = Vec::from_iter(rows.iter().map(|row| row.residual()));
            let excess = norm_inf_of(rows.len(), |i| residual[i].abs() / weights[i] / BACKWARD_ERROR_LIMIT);
            if excess <= 1.0 {
                let is_exact = self.errors(&rows, x, b).componentwise <= BACKWARD_ERROR_LIMIT;
                return Ok((is_exact || self.rounding_explains(&rows, x, (b, of_b))?).then_some(rows));
            }
            if rounds == MOST_ROUNDS || !excess.is_finite() || excess > before / 2.0 {
                return Ok(None);
            }
            let spread = self.spread(&residual, &weights)?;
            let step =
                self.solved(residual.iter().zip(spread).map(|(&r, spread)| r - spread).collect(), false)?;
            x.iter_mut().zip(step).for_each(|(x, step)| *x += step);
            (rounds, before) = (rounds + 1, excess);
        }
    }

    /// Whether samples of the rounding errors leave imbalances as large as that of `rows`. In a large system those
    /// errors mostly cancel, so their bounds would excuse a real load.
    fn rounding_explains(
        &mut self,
        rows: &[RowResidual<T>],
        x: &[T],
        (b, of_b): (&[T], Rounding),
    ) -> Result<bool> {
        let (of_a, mut random) = (self.conditioning.rounding, fastrand::Rng::with_seed(7));
        let norm_products = self.norm_products(x, b);
        let mut usual = vec![0.0f64; self.null_pivots.rows.len()];
        for sample in 0..SAMPLES {
            let mut errors = self.a.fold_rows(
                |i| of_b.error(b[i], sample),
                |sum, j, value| sum + of_a.error(value, sample) * x[j],
            );
            for (i, error) in errors.iter_mut().enumerate() {
                let tolerance = T::from_real(BACKWARD_ERROR_LIMIT * rows[i].denominator(norm_products[i]));
                *error += if random.bool() { tolerance } else { -tolerance };
            }
            usual
                .iter_mut()
                .zip(self.imbalance(&errors)?)
                .for_each(|(usual, left)| *usual = usual.max(left.abs()));
        }
        let found = self.imbalance(&Vec::from_iter(rows.iter().map(|row| row.residual())))?;
        Ok(found.iter().zip(usual).all(|(found, usual)| found.abs() <= 2.0 * ROUNDING_MARGIN * usual))
    }

    /// `U y`, where `U` is the basis of the left null space that is the identity in the rows set aside.
    fn left_null_vector(&mut self, y: &[T]) -> Result<Vec<T>> {
        let mut image = vec![T::ZERO; self.a.cols()];
        for (&i, &y) in self.null_pivots.rows.iter().zip(y) {
            self.a.entries(i).for_each(|(j, value)| image[j] -= value * y.conj());
        }
        // Conjugating before and after makes it a solve with the conjugate transpose.
        let mut u = Vec::from_iter(self.solved(image, true)?.into_iter().map(T::conj));
        self.null_pivots.rows.iter().zip(y).for_each(|(&i, &y)| u[i] = y);
        Ok(u)
    }

    /// `U^H r`: what is left in the rows set aside once the others are satisfied.
    fn imbalance(&mut self, r: &[T]) -> Result<Vec<T>> {
        let x = self.solved(r.to_vec(), false)?;
        let left = |&i: &usize| self.a.entries(i).fold(r[i], |sum, (j, value)| sum - value * x[j]);
        Ok(self.null_pivots.rows.iter().map(left).collect())
    }

    /// The residual `e` with the imbalance of `r` that is least in the norm of `e / weights`. It is `W^2 U y`, where
    /// conjugate gradients find `y` from `U^H W^2 U y = U^H r`, scaled by the weights of the rows set aside.
    fn spread(&mut self, r: &[T], weights: &[f64]) -> Result<Vec<T>> {
        let own = Vec::from_iter(self.null_pivots.rows.iter().map(|&i| weights[i]));
        let scaled = |v: &[T]| Vec::from_iter(v.iter().zip(&own).map(|(&v, &weight)| v / weight));
        let dot = |a: &[T], b: &[T]| a.iter().zip(b).map(|(&a, &b)| (a.conj() * b).real()).sum::<f64>();
        let mut left = scaled(&self.imbalance(r)?);
        let (mut direction, mut spread) = (left.clone(), vec![T::ZERO; r.len()]);
        for _ in 0..MOST_ITERATIONS {
            if norm_inf(&left) <= BACKWARD_ERROR_LIMIT / 16.0 {
                break;
            }
            let mut e = self.left_null_vector(&scaled(&direction))?;
            e.iter_mut().zip(weights).for_each(|(e, &weight)| *e = *e * weight * weight);
            let (image, rho) = (scaled(&self.imbalance(&e)?), dot(&left, &left));
            let alpha = rho / dot(&direction, &image);
            spread.iter_mut().zip(e).for_each(|(sum, e)| *sum += e * alpha);
            left.iter_mut().zip(image).for_each(|(left, image)| *left -= image * alpha);
            let beta = dot(&left, &left) / rho;
            direction
                .iter_mut()
                .zip(&left)
                .for_each(|(direction, &left)| *direction = left + *direction * beta);
        }
        Ok(spread)
    }
}

//! Condition estimates, and the line between ill-conditioned and singular.

use super::{Inverse, Scaling, norm_over, residual};
use crate::matrix::{Dense, LinearMap, norm_inf};
use crate::{Error, Result};

/// From here on, the rounding in the factors may be all that keeps the estimate finite.
const SUSPECT: f64 = 1e9;
const SINGULAR: f64 = 1.0 / f64::EPSILON;
const MOST_ROUNDS: usize = 4;

/// The condition of the scaled matrix in the infinity norm, or [`Error::Singular`].
///
/// A small residual proves nothing here, since a singular system can be consistent. Before a matrix is
/// condemned for its condition alone, `other_scaling` gets a chance.
pub(crate) fn judge(
    a: &impl LinearMap,
    scaling: &Scaling,
    other_scaling: impl FnOnce() -> Option<Scaling>,
    inverse: &mut impl Inverse,
) -> Result<f64> {
    let mut condition = estimate(a, scaling, inverse)?;
    if condition > SUSPECT
        && let Some(other) = other_scaling()
    {
        condition = condition.min(estimate(a, &other, inverse)?);
    }
    if condition.is_infinite() {
        return Err(Error::Singular("a pivot is zero".into()));
    }
    if condition > SINGULAR {
        return Err(Error::Singular(format!(
            "its condition after scaling is about {condition:.0e}, beyond double precision"
        )));
    }
    if condition > SUSPECT && !converges(a, scaling, inverse)? {
        return Err(Error::Singular(format!(
            "only rounding errors keep its pivots from zero (its condition after scaling is {condition:.0e} or more)"
        )));
    }
    Ok(condition)
}

/// Hager's method: climbs toward the row of `(R A C)^-1` with the largest sum. It gives a lower bound.
fn estimate(a: &impl LinearMap, scaling: &Scaling, inverse: &mut impl Inverse) -> Result<f64> {
    let n = scaling.rows.len();
    if n == 0 {
        return Ok(1.0);
    }
    let mut solve = |v: Vec<f64>, transposed: bool| -> Result<Vec<f64>> {
        let (before, after) = scaling.around_solve(transposed);
        let mut block = Dense::from_column(v.iter().zip(before).map(|(v, scale)| v / scale).collect());
        inverse.apply(&mut block, transposed)?;
        Ok(block.values().iter().zip(after).map(|(v, scale)| v / scale).collect())
    };
    // Random signs have a part along every direction, which the textbook's start of all ones can lack.
    let mut signs = random_signs(n);
    let (mut best, mut visited) = (0.0f64, None);
    for _ in 0..MOST_ROUNDS {
        let sums = solve(signs, false)?;
        let largest = norm_inf(&sums);
        let Some(row) = sums.iter().position(|sum| sum.abs() == largest) else { return Ok(f64::INFINITY) };
        if visited == Some(row) || largest < 1.5 * best {
            best = best.max(largest);
            break;
        }
        let entries = solve((0..n).map(|i| f64::from(i == row)).collect(), true)?;
        let sum: f64 = entries.iter().map(|entry| entry.abs()).sum();
        if !sum.is_finite() {
            return Ok(f64::INFINITY);
        }
        (best, visited) = (best.max(largest).max(sum), Some(row));
        signs = entries.iter().map(|entry| entry.signum()).collect();
    }
    Ok(best * scaling.norm_of(a))
}

/// Whether refinement, with exact residuals, closes in on the solution for a random right-hand side. For a
/// singular matrix it cannot: every step adds the same multiple of a null vector.
fn converges(a: &impl LinearMap, scaling: &Scaling, inverse: &mut impl Inverse) -> Result<bool> {
    let mut random = fastrand::Rng::with_seed(2);
    let b: Vec<f64> = scaling.rows.iter().map(|scale| (random.f64() - 0.5) / scale).collect();
    let mut x = vec![0.0; b.len()];
    let mut sizes = [0.0; 3];
    for size in &mut sizes {
        let mut step = Dense::from_column(residual::<true>(a, &x, &b));
        inverse.apply(&mut step, false)?;
        x.iter_mut().zip(step.values()).for_each(|(x, step)| *x += step);
        *size = norm_over(step.values(), &scaling.columns);
    }
    Ok(sizes[2] < sizes[0] / 8.0)
}

fn random_signs(n: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..n).map(|_| if random.bool() { 1.0 } else { -1.0 }).collect()
}

//! Iterative refinement.

use super::{Inverse, Scaling, norm_over, residual};
use crate::matrix::{Dense, LinearMap, backward_error_of, norm_inf, norm_inf_of};
use crate::{Error, Result};

/// The largest backward error that a direct solve may return.
pub const BACKWARD_ERROR_LIMIT: f64 = 1e-14;
/// Below this, a further step gains nothing that is worth a solve.
const SETTLED: f64 = 4.0 * f64::EPSILON;
const MOST_STEPS: usize = 20;

/// A verified solution.
#[derive(Clone, Debug)]
pub struct Solution {
    /// A column for each right-hand side.
    pub x: Dense,
    /// The largest `|b - A x| / (|A| |x| + |b|)` among the columns, in the infinity norm.
    pub backward_error: f64,
    pub refinement_steps: usize,
}

/// A column's best iterate so far.
struct Progress {
    column: usize,
    /// The larger of the backward errors before and after scaling, so that small rows are solved too.
    error: f64,
    residual: Vec<f64>,
}

/// Solves for each column of `b`, and refines it while that halves its error.
pub(crate) fn refine(
    a: &impl LinearMap,
    scaling: &Scaling,
    inverse: &mut impl Inverse,
    b: &Dense,
) -> Result<Solution> {
    let (norm, scaled_norm) = (a.norm_inf(), scaling.norm_of(a));
    let scaled_rows = |v: &[f64]| norm_inf_of(v.len(), |i| v[i] * scaling.rows[i]);
    let mut x = Dense::zeros(b.rows(), b.cols());
    let mut errors = vec![f64::INFINITY; b.cols()];
    let start = |column| Progress { column, error: f64::INFINITY, residual: b.column(column).to_vec() };
    let mut open: Vec<_> = (0..b.cols()).map(start).collect();
    let mut solves = 0;
    while !open.is_empty() && solves <= MOST_STEPS {
        let residuals: Vec<_> = open.iter().map(|progress| &progress.residual[..]).collect();
        let mut steps = Dense::new(b.rows(), open.len(), residuals.concat())?;
        inverse.apply(&mut steps, false)?;
        solves += 1;
        let mut columns = 0..;
        open.retain_mut(|progress| {
            let (b, x) = (b.column(progress.column), x.column_mut(progress.column));
            let next = steps.column_mut(columns.next().unwrap_or_default());
            next.iter_mut().zip(&*x).for_each(|(next, x)| *next += x);
            let r = residual::<false>(a, next, b);
            let plain = backward_error_of(norm_inf(&r), norm, norm_inf(next), norm_inf(b));
            let scaled = backward_error_of(
                scaled_rows(&r),
                scaled_norm,
                norm_over(next, &scaling.columns),
                scaled_rows(b),
            );
            let (before, error) = (progress.error, plain.max(scaled));
            if error < before {
                x.copy_from_slice(next);
                (errors[progress.column], progress.error, progress.residual) = (plain, error, r);
            }
            error > SETTLED && error < before / 2.0
        });
    }
    let backward_error = norm_inf(&errors);
    if backward_error > BACKWARD_ERROR_LIMIT {
        return Err(Error::Numerical(if backward_error.is_finite() {
            format!(
                "refinement stopped at a backward error of {backward_error:.1e}, above {BACKWARD_ERROR_LIMIT:.0e}"
            )
        } else {
            "the solution overflows double precision".into()
        }));
    }
    Ok(Solution { x, backward_error, refinement_steps: solves.saturating_sub(1) })
}

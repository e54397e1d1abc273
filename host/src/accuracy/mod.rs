//! What makes a factorisation's answer trustworthy: refinement, and the judgement of singularity.
//!
//! Both work from the original matrix on the host, so they also check the backend that factored it.

mod condition;
mod refine;

pub(crate) use condition::judge;
pub(crate) use refine::refine;
pub use refine::{BACKWARD_ERROR_LIMIT, Solution};

use rayon::prelude::*;

use crate::matrix::{Dense, LinearMap, norm_inf_of};
use crate::{Error, Result};

/// The factors of a matrix, as an approximation of its inverse.
pub(crate) trait Inverse {
    /// Replaces each column `b` by the solution of `A x = b`, or of `A^T x = b`.
    fn apply(&mut self, block: &mut Dense, transposed: bool) -> Result<()>;
}

/// Diagonal matrices `R` and `C` that even out the entries of `R A C`. Being powers of two, they round nothing.
#[derive(Clone, Debug)]
pub(crate) struct Scaling {
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
}

impl Scaling {
    pub fn new(mut rows: Vec<f64>, mut columns: Vec<f64>) -> Self {
        rows.iter_mut().chain(&mut columns).for_each(|scale| *scale = nearest_power_of_two(*scale));
        Self { rows, columns }
    }

    /// The scales of a solve's right-hand side and of its result.
    pub fn around_solve(&self, transposed: bool) -> (&[f64], &[f64]) {
        if transposed { (&self.columns, &self.rows) } else { (&self.rows, &self.columns) }
    }

    /// `|R A C|` in the infinity norm.
    fn norm_of(&self, a: &impl LinearMap) -> f64 {
        let sums = a.fold_rows(
            |i| (0.0, self.rows[i]),
            |(sum, scale), j, value| (sum + (scale * value * self.columns[j]).abs(), scale),
        );
        norm_inf_of(sums.len(), |i| sums[i].0)
    }
}

/// Keeps the sign. Zero and what is not finite give one.
pub(crate) fn nearest_power_of_two(x: f64) -> f64 {
    const SIGN_AND_EXPONENT: u64 = 0xfff << 52;
    let power = f64::from_bits((x * std::f64::consts::SQRT_2).to_bits() & SIGN_AND_EXPONENT);
    if power.is_normal() { power } else { 1.0 }
}

/// Refuses right-hand sides that do not fit a matrix of this order.
pub(crate) fn check_right_hand_sides(b: &Dense, order: usize) -> Result<()> {
    if b.rows() != order {
        return Err(Error::Input(format!(
            "the right-hand side has {} rows, and the matrix {order}",
            b.rows()
        )));
    }
    check_finite(b.values(), "the right-hand side")
}

pub(crate) fn check_finite(values: &[f64], what: &str) -> Result<()> {
    if values.par_chunks(1 << 16).any(|chunk| chunk.iter().any(|value| !value.is_finite())) {
        return Err(Error::Input(format!("{what} holds a value that is not finite")));
    }
    Ok(())
}

pub(crate) fn check_square(rows: usize, columns: usize) -> Result<()> {
    if rows != columns {
        return Err(Error::Input(format!(
            "the matrix is {rows} x {columns}, and only a square one can be solved"
        )));
    }
    Ok(())
}

/// `b - A x`, with the rounding errors of its sums carried along, so that long rows lose nothing. With
/// `EXACT`, those of the products are too, which doubles the precision.
fn residual<const EXACT: bool>(a: &impl LinearMap, x: &[f64], b: &[f64]) -> Vec<f64> {
    let step = |(sum, lost): (f64, f64), j: usize, value: f64| {
        let term = -value * x[j];
        let next = sum + term;
        let taken = next - sum;
        let product_error = if EXACT { (-value).mul_add(x[j], -term) } else { 0.0 };
        (next, lost + ((sum - (next - taken)) + (term - taken)) + product_error)
    };
    a.fold_rows(|i| (b[i], 0.0), step)
        .into_par_iter()
        .with_min_len(1 << 15)
        .map(|(sum, lost)| sum + lost)
        .collect()
}

/// The infinity norm of `x` with each element divided by its scale.
fn norm_over(x: &[f64], scales: &[f64]) -> f64 {
    norm_inf_of(x.len(), |i| x[i] / scales[i])
}

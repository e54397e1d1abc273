//! What makes a factorisation's answer trustworthy: the search for null vectors, refinement, and error estimates.
//!
//! All of it works from the matrix as given, never from its scaled or factored form.

mod condition;
mod consistent;
mod null;
mod refine;
mod residual;
mod rounding;
mod solution;
mod survey;
#[cfg(test)]
pub(crate) mod tests;
mod vectors;

use std::sync::OnceLock;

pub(crate) use condition::{Estimate, HostProbes, Proof};
pub(crate) use consistent::VECTORS_AT_ONCE;
pub use hotloop_device::refinement::BACKWARD_ERROR_LIMIT;
pub(crate) use null::{SUSPECT, Verdict, WIDEST_SEARCH};
use rayon::prelude::*;
pub(crate) use residual::largest_row_error;
pub use residual::{Precision, componentwise_error, rows_of_residual};
pub use rounding::Rounding;
pub use solution::{Accuracy, Solution};
pub(crate) use survey::{ASYMMETRY, Sizes, survey, survey_if_exact};
pub(crate) use vectors::{GpuVectors, MOST_COLUMNS, MatrixOnCard, Operands};

use crate::matrix::{Dense, LinearMap, Scalar, norm_inf, norm_inf_of};
use crate::{Error, Result};

/// The factors of a matrix, as an approximation of its inverse.
pub(crate) trait Inverse<T> {
    /// Replaces each column `b` by the solution of `A x = b`, or of `A^T x = b`. The equations of
    /// [`NullPivots`] are ignored, and their unknowns are zero.
    fn apply(&mut self, block: &mut Dense<T>, transposed: bool) -> Result<()>;
}

/// The equations and the unknowns, as many of each, without which a singular matrix has an inverse. They are
/// *set aside*.
#[derive(Default)]
pub(crate) struct NullPivots {
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
}

/// A matrix's sizes, which every solve with it needs.
pub(crate) struct Conditioning {
    /// The sum of each row of `|A|`, and of `|A C|`, once the host has needed them.
    row_sums: OnceLock<Vec<[f64; 2]>>,
    /// `|A|` and `|R A C|` in the infinity norm.
    norm: f64,
    scaled_norm: f64,
    /// Of `|(R A C)^-1|`.
    pub estimate: Estimate,
    largest_column_scale: f64,
    pub rounding: Rounding,
}

impl Conditioning {
    /// `values` are the matrix's, in any order.
    pub fn new<T: Scalar>(
        a: &impl LinearMap<T>,
        values: &[T],
        scaling: &Scaling,
        inverse: &mut dyn Inverse<T>,
    ) -> Result<Self> {
        let row_sums = scaling.row_sums(a);
        let probes = &mut HostProbes { a, scaling, inverse, signs: &mut Vec::new(), rest: Vec::new() };
        let estimate = Estimate::of(probes, None, Proof::None)?;
        let sizes = Sizes::of_sums(&row_sums, scaling);
        Ok(Self {
            row_sums: row_sums.into(),
            ..Self::of(sizes, scaling, estimate, Rounding::of_scalars(values))
        })
    }

    pub fn of(sizes: Sizes, scaling: &Scaling, estimate: Estimate, rounding: Rounding) -> Self {
        let (Sizes { norm, scaled_norm, .. }, largest_column_scale) = (sizes, scaling.largest[1]);
        Self { row_sums: OnceLock::new(), norm, scaled_norm, estimate, largest_column_scale, rounding }
    }

    /// An estimate for the scaled matrix, in the infinity norm.
    pub fn condition(&self) -> f64 {
        if self.estimate.norm == 0.0 { 1.0 } else { self.scaled_norm * self.estimate.norm }
    }
}

/// A matrix with its factors.
pub(crate) struct Factored<'a, T, A> {
    pub a: &'a A,
    pub scaling: &'a Scaling,
    pub conditioning: &'a Conditioning,
    pub null_pivots: &'a NullPivots,
    pub inverse: &'a mut dyn Inverse<T>,
}

/// Diagonal matrices `R` and `C` that even out the entries of `R A C`. Being powers of two, they round nothing.
#[derive(Clone, Debug)]
pub(crate) struct Scaling {
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
    /// Of each.
    largest: [f64; 2],
}

impl Scaling {
    pub fn new(mut rows: Vec<f64>, mut columns: Vec<f64>) -> Self {
        rows.par_iter_mut()
            .chain(&mut columns)
            .with_min_len(1 << 14)
            .for_each(|scale| *scale = nearest_power_of_two(*scale));
        Self { largest: [norm_inf(&rows), norm_inf(&columns)], rows, columns }
    }

    /// That of the transposed matrix. No row scale may be negative.
    pub fn transposed(&self) -> Self {
        Self {
            rows: self.columns.clone(),
            columns: self.rows.clone(),
            largest: [self.largest[1], self.largest[0]],
        }
    }

    /// Whether it changes some entries so much against others that another scaling might show another matrix.
    pub fn is_uneven(&self) -> bool {
        let of = |scales: &[f64]| norm_inf(scales) * norm_inf_of(scales.len(), |i| 1.0 / scales[i]);
        of(&self.rows) * of(&self.columns) > 1e6
    }

    /// The scales of a solve's right-hand side and of its result.
    pub fn around_solve(&self, transposed: bool) -> (&[f64], &[f64]) {
        if transposed { (&self.columns, &self.rows) } else { (&self.rows, &self.columns) }
    }

    /// The sum of each row of `|A|`, and of `|A C|`.
    fn row_sums<T: Scalar>(&self, a: &impl LinearMap<T>) -> Vec<[f64; 2]> {
        let step = |[plain, scaled]: [f64; 2], j: usize, value: T| {
            [plain + value.abs(), scaled + (value * self.columns[j]).abs()]
        };
        a.fold_rows(|_| [0.0; 2], step)
    }

    /// As [`Conditioning::condition`], under this scaling.
    pub fn condition<T: Scalar>(&self, a: &impl LinearMap<T>, inverse: &mut dyn Inverse<T>) -> Result<f64> {
        Conditioning::new(a, &[], self, inverse).map(|conditioning| conditioning.condition())
    }
}

/// Keeps the sign. Zero and what is not finite give one.
pub(crate) fn nearest_power_of_two(x: f64) -> f64 {
    const SIGN_AND_EXPONENT: u64 = 0xfff << 52;
    let power = f64::from_bits((x * std::f64::consts::SQRT_2).to_bits() & SIGN_AND_EXPONENT);
    if power.is_normal() { power } else { 1.0 }
}

/// Refuses right-hand sides that do not fit a matrix of this order.
pub(crate) fn check_rows<T: Scalar>(b: &Dense<T>, order: usize) -> Result<()> {
    if b.rows() != order {
        return Err(Error::Input(format!(
            "the right-hand side has {} rows, and the matrix {order}",
            b.rows()
        )));
    }
    Ok(())
}

pub(crate) fn check_finite<T: Scalar>(values: &[T], what: &str) -> Result<()> {
    let parts: &[f64] = bytemuck::cast_slice(values);
    // With no early exit, a chunk is tested in vectors.
    if parts.par_chunks(1 << 14).any(|chunk| chunk.iter().fold(false, |any, part| any | !part.is_finite())) {
        return Err(not_finite(what));
    }
    Ok(())
}

pub(crate) fn not_finite(what: &str) -> Error {
    Error::Input(format!("{what} holds a value that is not finite"))
}

pub(crate) fn check_square(rows: usize, columns: usize) -> Result<()> {
    if rows != columns {
        return Err(Error::Input(format!(
            "the matrix is {rows} x {columns}, and only a square one can be solved"
        )));
    }
    Ok(())
}

impl<'a, T: Scalar, A: LinearMap<T>> Factored<'a, T, A> {
    /// The sum of each row of `|A|`, and of `|A C|`.
    fn row_sums(&self) -> &'a [[f64; 2]] {
        // Not inside `get_or_init`, whose lock a thread would hold while it helps with other work.
        if self.conditioning.row_sums.get().is_none() {
            let _ = self.conditioning.row_sums.set(self.scaling.row_sums(self.a));
        }
        self.conditioning.row_sums.get().expect("just set")
    }

    /// One solve, with no refinement.
    fn solved(&mut self, b: Vec<T>, transposed: bool) -> Result<Vec<T>> {
        let mut block = Dense::from_column(b);
        self.inverse.apply(&mut block, transposed).map(|()| block.into_values())
    }
}

/// The infinity norm of `x` with each element divided by its scale.
fn norm_over<T: Scalar>(x: &[T], scales: &[f64]) -> f64 {
    norm_inf_of(x.len(), |i| x[i].abs() / scales[i])
}

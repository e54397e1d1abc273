//! The determinant, from the pivots.

use std::f64::consts::LN_2;

use hotloop_device::Scalar as _;
use hotloop_device::direct::WindowPivots;

use super::front::{Front, Slot};
use super::solver::{Solver, not_factored};
use crate::Result;
use crate::matrix::{Complex, Scalar};
use crate::process::with_threads;

/// A determinant, as `sign` times the exponential of `log`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogDeterminant<T = f64> {
    /// Of size one, or zero for a singular matrix.
    pub sign: T,
    /// The natural logarithm of its size. Minus infinity for a singular matrix.
    pub log: f64,
}

/// A product of the pivots' inverses, of any size.
pub(super) struct PivotProduct {
    mantissa: Complex,
    exponent: i64,
    /// The row and column variables of each pivot.
    pub places: Vec<Slot>,
}

impl PivotProduct {
    pub const ONE: Self = Self { mantissa: Complex::ONE, exponent: 0, places: Vec::new() };

    /// Multiplies by `factor` times two to the `exponent`.
    pub fn include(&mut self, factor: Complex, exponent: i64) {
        let product = self.mantissa * factor;
        let power = i64::from(product.size_bits() >> 20) - 1023;
        (self.mantissa, self.exponent) =
            (product * 2f64.powi(-power as i32), self.exponent + exponent + power);
    }

    pub fn include_window(&mut self, front: &Front, window: usize, outcome: &WindowPivots) {
        self.include(Complex::new(outcome.mantissa[0], outcome.mantissa[1]), outcome.exponent);
        self.places.extend(front.pivot_variables(window, outcome.standing()));
    }

    /// The mantissa and the exponent.
    pub fn parts(&self) -> ([f64; 2], i64) {
        ([self.mantissa.re, self.mantissa.im], self.exponent)
    }
}

/// Whether a permutation is the product of an odd number of exchanges.
fn is_odd(mut permutation: Vec<u32>) -> bool {
    let mut is_odd = false;
    for i in 0..permutation.len() {
        while permutation[i] as usize != i {
            let j = permutation[i] as usize;
            permutation.swap(i, j);
            is_odd = !is_odd;
        }
    }
    is_odd
}

impl<T: Scalar> Solver<T> {
    /// The determinant of the factored matrix. Factors in single precision are first replaced by double ones.
    pub fn log_determinant(&mut self) -> Result<LogDeterminant<T>> {
        with_threads(|| {
            self.leave_single()?;
            if self.factored.as_ref().ok_or_else(not_factored)?.summary.rank < self.matrix.rows() {
                return Ok(LogDeterminant { sign: T::ZERO, log: f64::NEG_INFINITY });
            }
            let problem = &self.problem;
            let mut product =
                self.factoriser.as_ref().expect("it holds the factors").pivot_product(problem)?;
            for &scale in problem.scaling.rows.iter().chain(&problem.scaling.columns) {
                product.include(Complex::from_real(scale), 0);
            }
            let mut column_of_row = vec![0; problem.order()];
            for [row, column] in product.places {
                column_of_row[problem.variable_rows[row as usize] as usize] =
                    problem.tree.order[column as usize];
            }
            let size = product.mantissa.abs();
            let sign = product.mantissa.conj() / if is_odd(column_of_row) { -size } else { size };
            let sign = if problem.is_hermitian() {
                T::from_real(sign.re.signum())
            } else {
                T::from_parts(sign.re, sign.im)
            };
            Ok(LogDeterminant { sign, log: -(size.ln() + product.exponent as f64 * LN_2) })
        })
    }
}

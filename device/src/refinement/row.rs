//! One row of a residual, and its backward error.
//!
//! - Oettli and Prager (1964), "Compatibility of approximate solution of linear equations with given error bounds for
//!   coefficients and right-hand sides", Numerische Mathematik 6.
//! - Arioli, Demmel and Duff (1989), "Solving sparse linear systems with sparse backward error", SIAM J. Matrix Anal.
//!   Appl. 10.
//! - The sums are compensated: Ogita, Rump and Oishi (2005), "Accurate sum and dot product", SIAM J. Sci. Comput. 26.

use super::MAXIMA;
use crate::DoubleScalar;

/// The largest backward error, normwise and componentwise, that a direct solve of a regular system may return.
pub const BACKWARD_ERROR_LIMIT: f64 = 1e-14;
/// A row whose terms are below this share of what its entries could make of `x` holds only round-off.
const TINY: f64 = 1000.0 * f64::EPSILON;
/// What products lose that underflow.
const UNDERFLOW: f64 = f64::MIN_POSITIVE * 1024.0 * f64::EPSILON;

/// The infinity norms of one column of a system.
#[derive(Clone, Copy, Debug)]
pub struct SolutionNorms {
    pub x: f64,
    /// Of `C^-1 x`, where `C` holds the scales of the columns.
    pub scaled_x: f64,
    pub b: f64,
}

impl SolutionNorms {
    /// A row's norm times that of `x`, from its `sums` in `|A|` and `|A C|`: the lesser of the two.
    ///
    /// It is zero if the row's `b` is more than round-off beside the largest. Such a row is never forgiven as tiny,
    /// since a penalty entry gives it a vast norm, whatever that entry multiplies.
    #[inline(always)]
    pub fn norm_product(self, sums: [f64; 2], size_of_b: f64) -> f64 {
        if size_of_b > TINY * self.b { 0.0 } else { (sums[0] * self.x).min(sums[1] * self.scaled_x) }
    }
}

/// `x + step`, or zero if that is at most `negligible` over its column's `scale`, a power of two.
#[inline(always)]
pub fn trial_element<T: DoubleScalar>(x: T, step: T, scale: f64, negligible: f64) -> T {
    let sum = x + step;
    if negligible > 0.0 && sum.abs() * scale.recip() <= negligible { T::ZERO } else { sum }
}

/// What one element adds to the norms of a step, as it is and scaled, and to the [`SolutionNorms`].
#[inline(always)]
pub fn trial_sizes<T: DoubleScalar>(step: T, trial: T, b: T, scale: f64) -> [f64; MAXIMA] {
    [step.abs(), step.abs() * scale.recip(), trial.abs(), trial.abs() * scale.recip(), b.abs()]
}

/// One row of `b - A x`, or some of its terms.
#[derive(Clone, Copy)]
pub struct RowResidual<T> {
    sum: T,
    /// The rounding errors of `sum`, carried along so that long rows lose nothing.
    compensation: T,
    /// `|A| |x| + |b|`.
    terms: f64,
}

impl<T: DoubleScalar> RowResidual<T> {
    pub const ZERO: Self = Self { sum: T::ZERO, compensation: T::ZERO, terms: 0.0 };

    #[inline(always)]
    pub fn new(b: T) -> Self {
        Self { sum: b, compensation: T::ZERO, terms: b.abs() }
    }

    /// Subtracts `value * x`. If `is_doubled`, the product's rounding error is carried too, which doubles the precision.
    #[inline(always)]
    pub fn subtract(self, value: T, x: T, is_doubled: bool) -> Self {
        let mut row = self.add(-value * x);
        if is_doubled {
            row.compensation += T::product_error(-value, x);
        }
        row
    }

    #[inline(always)]
    fn add(self, term: T) -> Self {
        let sum = self.sum + term;
        let taken = sum - self.sum;
        let compensation = self.compensation + ((self.sum - (sum - taken)) + (term - taken));
        Self { sum, compensation, terms: self.terms + term.abs() }
    }

    /// Joins two parts of a row.
    #[inline(always)]
    pub(super) fn merge(self, other: Self) -> Self {
        let Self { sum, compensation, .. } = self.add(other.sum);
        Self { sum, compensation: compensation + other.compensation, terms: self.terms + other.terms }
    }

    /// The form in which lanes exchange it.
    #[inline(always)]
    pub(super) fn pack(self) -> [T; 3] {
        [self.sum, self.compensation, T::from_real(self.terms)]
    }

    #[inline(always)]
    pub(super) fn unpack([sum, compensation, terms]: [T; 3]) -> Self {
        Self { sum, compensation, terms: terms.real() }
    }

    #[inline(always)]
    pub fn residual(self) -> T {
        self.sum + self.compensation
    }

    /// The residual, or zero if rounding the row's terms explains it.
    #[inline(always)]
    pub fn unmet(self) -> T {
        if self.relative() > f64::EPSILON { self.residual() } else { T::ZERO }
    }

    /// `|b - A x| / (|A| |x| + |b|)`.
    #[inline(always)]
    fn relative(self) -> f64 {
        self.over(self.terms)
    }

    #[inline(always)]
    fn over(self, size: f64) -> f64 {
        let residual = self.residual().abs();
        if residual <= UNDERFLOW { 0.0 } else { residual / size.min(f64::MAX) }
    }

    /// What the residual is held to. Where `x` should be zero, a row's terms are round-off and so is all of its
    /// residual. It is then held to its [`SolutionNorms::norm_product`].
    #[inline(always)]
    pub fn denominator(self, norm_product: f64) -> f64 {
        if self.terms <= TINY * norm_product { self.terms + norm_product } else { self.terms }.min(f64::MAX)
    }

    /// Far less lenient with tiny rows, since some of those are not round-off.
    #[inline(always)]
    pub fn strict_denominator(self, norm_product: f64) -> f64 {
        (self.terms + TINY * norm_product).min(f64::MAX)
    }

    /// The residual over the row's terms or, where that is not small, over its denominator.
    #[inline(always)]
    pub fn backward_error(self, norm_product: f64) -> f64 {
        let strict = self.relative();
        if strict <= BACKWARD_ERROR_LIMIT { strict } else { self.over(self.denominator(norm_product)) }
    }

    /// The size of the residual; its quotients by the denominator, by the strict one and by the terms alone; and a
    /// bound on the true residual, times the row's `scale`.
    #[inline(always)]
    pub fn errors(self, norm_product: f64, scale: f64) -> [f64; MAXIMA] {
        let size = self.residual().abs();
        [
            size,
            self.backward_error(norm_product),
            self.over(self.strict_denominator(norm_product)),
            self.relative(),
            (size + f64::EPSILON * self.terms.min(f64::MAX)) * scale,
        ]
    }
}

//! The numbers that the sparse direct solver works in.
//!
//! Factors are of any [`Scalar`]. The matrix, the vectors and refinement are of its [`Scalar::Double`], so scales, norms
//! and errors are always `f64`.

mod complex;
mod real;

use core::fmt::Debug;
use core::iter::Sum;
use core::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

pub use self::complex::Complex;
use crate::Plain;
use crate::product::TileProduct;

/// The scalar that this PTX module is compiled for.
#[cfg(scalar = "f64")]
pub type Instance = f64;
#[cfg(scalar = "f32")]
pub type Instance = f32;
#[cfg(scalar = "c64")]
pub type Instance = Complex<f64>;
#[cfg(scalar = "c32")]
pub type Instance = Complex<f32>;

/// A real or complex floating-point number.
pub trait Scalar:
    Plain
    + Default
    + Debug
    + PartialEq
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + AddAssign
    + SubAssign
    + Sum
{
    /// As in the names of its PTX files.
    const NAME: &'static str;
    const IS_COMPLEX: bool;
    const IS_SINGLE: bool;
    const ZERO: Self;
    const ONE: Self;
    /// All bits set: a NaN that stands for a value yet to be published.
    const PENDING: Self;

    type Real: RealScalar;
    /// The same kind of number in double precision.
    type Double: DoubleScalar;
    /// How a block computes 64 x 64 entries of a product.
    type Tile<const B_TRANSPOSED: bool>: TileProduct<Self>;

    fn from_double(value: Self::Double) -> Self;
    fn to_double(self) -> Self::Double;
    fn from_real(value: Self::Real) -> Self;
    /// A real type drops the second.
    fn from_parts(real: Self::Real, imaginary: Self::Real) -> Self;
    fn real(self) -> Self::Real;
    fn imaginary(self) -> Self::Real;
    fn conj(self) -> Self;
    fn abs(self) -> Self::Real;
    /// `1 / self`, with no overflow on the way.
    fn reciprocal(self) -> Self;
    /// Whether a part is that of [`Scalar::PENDING`].
    fn is_pending(self) -> bool;

    /// The upper 32 bits of the larger part's magnitude as a double. They order as magnitudes do, with NaN above all.
    fn size_bits(self) -> u32;

    /// `a b + c`, fused.
    fn fma(a: Self, b: Self, c: Self) -> Self;

    /// The entry opposite this one, in a symmetric matrix or a Hermitian one.
    #[inline(always)]
    fn mirror(self, is_hermitian: bool) -> Self {
        if Self::IS_COMPLEX && is_hermitian { self.conj() } else { self }
    }

    /// An entry of the identity.
    #[inline(always)]
    fn one_if(condition: bool) -> Self {
        if condition { Self::ONE } else { Self::ZERO }
    }
}

/// The type of a magnitude.
pub trait RealScalar: Scalar<Real = Self, Double = f64> + PartialOrd + Div<Output = Self> {
    fn square_root(self) -> Self;
}

/// A scalar whose parts are doubles: the precision of every answer.
pub trait DoubleScalar:
    Scalar<Real = f64, Double = Self> + Mul<f64, Output = Self> + Div<f64, Output = Self>
{
    /// Applies `f` to the real part, and to the imaginary one if there is one.
    fn map_parts(self, f: impl Fn(f64) -> f64) -> Self;

    /// What rounding takes from `a * b`.
    fn product_error(a: Self, b: Self) -> Self;
}

//! What the host needs of a number, beyond what the kernels do.

use faer::traits::ComplexField;
use hotloop_device::DoubleScalar;

/// A complex number in double precision: `Complex64` of the crate `num-complex`.
pub type Complex = hotloop_device::Complex<f64>;

/// The type of a matrix's entries: `f64` or [`Complex`].
pub trait Scalar: DoubleScalar + ComplexField + bytemuck::Pod {
    /// The same kind of number in single precision.
    #[doc(hidden)]
    type Single: hotloop_device::Scalar<Double = Self> + ComplexField + bytemuck::Pod;
}

impl Scalar for f64 {
    type Single = f32;
}

impl Scalar for Complex {
    type Single = hotloop_device::Complex<f32>;
}

/// The type of the entries of a matrix's factors: its own, or one of less precision.
pub trait FactorScalar: hotloop_device::Scalar<Double: Scalar> + ComplexField + bytemuck::Pod {}

impl<F: hotloop_device::Scalar<Double: Scalar> + ComplexField + bytemuck::Pod> FactorScalar for F {}

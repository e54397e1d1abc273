//! Complex numbers. The host has those of `num-complex`. Kernels are built with no other crate, and have a twin.

#[cfg(not(target_arch = "nvptx64"))]
pub use num_complex::Complex;

#[cfg(target_arch = "nvptx64")]
pub use self::twin::Complex;
use super::{DoubleScalar, RealScalar, Scalar};
use crate::Plain;
use crate::product::{ComplexTile, ScalarTile};

// SAFETY: `repr(C)`, with two fields of one type.
unsafe impl<T: Plain> Plain for Complex<T> {}

/// The squares of parts between `1 / $large` and `$large` are in range.
macro_rules! complex_scalar {
    ($real:ident, $name:literal, $tile:ty, $large:expr) => {
        impl Scalar for Complex<$real> {
            const NAME: &'static str = $name;
            const IS_COMPLEX: bool = true;
            const IS_SINGLE: bool = $real::IS_SINGLE;
            const ZERO: Self = Self { re: 0.0, im: 0.0 };
            const ONE: Self = Self { re: 1.0, im: 0.0 };
            const PENDING: Self = Self { re: $real::PENDING, im: $real::PENDING };

            type Real = $real;
            type Double = Complex<f64>;
            type Tile<const B_TRANSPOSED: bool> = $tile;

            #[inline(always)]
            fn from_double(value: Complex<f64>) -> Self {
                Self { re: value.re as $real, im: value.im as $real }
            }

            #[inline(always)]
            fn to_double(self) -> Complex<f64> {
                Complex { re: self.re.into(), im: self.im.into() }
            }

            #[inline(always)]
            fn from_real(re: $real) -> Self {
                Self { re, im: 0.0 }
            }

            #[inline(always)]
            fn from_parts(re: $real, im: $real) -> Self {
                Self { re, im }
            }

            #[inline(always)]
            fn real(self) -> $real {
                self.re
            }

            #[inline(always)]
            fn imaginary(self) -> $real {
                self.im
            }

            #[inline(always)]
            fn conj(self) -> Self {
                Self { re: self.re, im: -self.im }
            }

            #[inline(always)]
            fn abs(self) -> $real {
                const LARGE: $real = $large;
                const SHIFT: $real = LARGE * LARGE;
                let (scale, back) = match self.re.abs().max(self.im.abs()) {
                    larger if larger > LARGE => (1.0 / SHIFT, SHIFT),
                    larger if larger < 1.0 / LARGE => (SHIFT, 1.0 / SHIFT),
                    _ => (1.0, 1.0),
                };
                let (re, im) = (self.re * scale, self.im * scale);
                (re * re + im * im).square_root() * back
            }

            #[inline(always)]
            fn reciprocal(self) -> Self {
                let scale = 1.0 / (self.re.abs() + self.im.abs());
                let (re, im) = (self.re * scale, self.im * scale);
                let factor = scale / (re * re + im * im);
                Self { re: re * factor, im: -im * factor }
            }

            #[inline(always)]
            fn is_pending(self) -> bool {
                self.re.is_pending() | self.im.is_pending()
            }

            #[inline(always)]
            fn size_bits(self) -> u32 {
                self.re.size_bits().max(self.im.size_bits())
            }

            #[inline(always)]
            fn fma(a: Self, b: Self, c: Self) -> Self {
                let fma = <$real as Scalar>::fma;
                Self {
                    re: fma(a.re, b.re, fma(-a.im, b.im, c.re)),
                    im: fma(a.re, b.im, fma(a.im, b.re, c.im)),
                }
            }
        }
    };
}
complex_scalar!(f64, "c64", ComplexTile<B_TRANSPOSED>, f64::from_bits((1023 + 350) << 52));
complex_scalar!(f32, "c32", ScalarTile<Self, B_TRANSPOSED>, f32::from_bits((127 + 48) << 23));

impl DoubleScalar for Complex<f64> {
    #[inline(always)]
    fn map_parts(self, f: impl Fn(f64) -> f64) -> Self {
        Self { re: f(self.re), im: f(self.im) }
    }

    #[inline(always)]
    fn product_error(a: Self, b: Self) -> Self {
        // Each part is the rounded sum of two rounded products.
        let error = |[p, q, r, s]: [f64; 4]| {
            let (left, right) = (p * q, r * s);
            let sum = left + right;
            let taken = sum - left;
            (left - (sum - taken)) + (right - taken) + (f64::product_error(p, q) + f64::product_error(r, s))
        };
        Self { re: error([a.re, b.re, -a.im, b.im]), im: error([a.re, b.im, a.im, b.re]) }
    }
}

#[cfg(target_arch = "nvptx64")]
mod twin {
    use core::iter::Sum;
    use core::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

    use crate::RealScalar;

    #[repr(C)]
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Complex<T> {
        pub re: T,
        pub im: T,
    }

    macro_rules! operators {
        ($($trait:ident::$method:ident($a:ident, $b:ident: $other:ty) = $re:expr, $im:expr;)*) => {$(
            impl<T: RealScalar> $trait<$other> for Complex<T> {
                type Output = Self;

                #[inline(always)]
                fn $method(self, $b: $other) -> Self {
                    let $a = self;
                    Self { re: $re, im: $im }
                }
            }
        )*};
    }
    operators! {
        Add::add(a, b: Self) = a.re + b.re, a.im + b.im;
        Sub::sub(a, b: Self) = a.re - b.re, a.im - b.im;
        Mul::mul(a, b: Self) = a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re;
        Mul::mul(a, b: T) = a.re * b, a.im * b;
        Div::div(a, b: T) = a.re / b, a.im / b;
    }

    impl<T: RealScalar> Neg for Complex<T> {
        type Output = Self;

        #[inline(always)]
        fn neg(self) -> Self {
            Self { re: -self.re, im: -self.im }
        }
    }

    impl<T: RealScalar> AddAssign for Complex<T> {
        #[inline(always)]
        fn add_assign(&mut self, other: Self) {
            *self = *self + other;
        }
    }

    impl<T: RealScalar> SubAssign for Complex<T> {
        #[inline(always)]
        fn sub_assign(&mut self, other: Self) {
            *self = *self - other;
        }
    }

    impl<T: RealScalar> Sum for Complex<T> {
        #[inline(always)]
        fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
            terms.fold(Self::default(), Add::add)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_reciprocals_survive_any_scale() {
        for scale in [2f64.powi(-1000), 2f64.powi(-360), 1.0, 2f64.powi(360), 2f64.powi(1000)] {
            let z = Complex::new(3.0 * scale, -4.0 * scale);
            assert_eq!(Scalar::abs(z), 5.0 * scale);
            assert!(Scalar::abs(z * z.reciprocal() - Complex::ONE) < 1e-15);
        }
        assert!(Scalar::abs(Complex::new(f64::NAN, 1.0)).is_nan());
    }

    #[test]
    fn a_product_and_its_error_are_exact_together() {
        let (large, odd) = ((1u64 << 40) as f64 + 1.0, (1u64 << 30) as f64 + 3.0);
        let (a, b) = (Complex::new(large, odd), Complex::new(odd + 4.0, large + 2.0));
        let exact = |[p, q, r, s]: [f64; 4]| p as i128 * q as i128 + r as i128 * s as i128;
        let (product, error) = (a * b, Complex::product_error(a, b));
        assert_eq!(product.re as i128 + error.re as i128, exact([a.re, b.re, -a.im, b.im]));
        assert_eq!(product.im as i128 + error.im as i128, exact([a.re, b.im, a.im, b.re]));
    }

    #[test]
    fn singles_compare_by_the_bits_of_their_doubles() {
        for value in [0.0, 1.0, -3.5e-20, 7.25e30f32] {
            assert_eq!(value.size_bits(), f64::from(value).size_bits());
        }
        assert!(f32::NAN.size_bits() > f32::MAX.size_bits());
    }
}

//! Real numbers, in double and in single precision.

use super::{DoubleScalar, RealScalar, Scalar};
use crate::intrinsics::math;
use crate::product::{ScalarTile, Tile};

macro_rules! real_scalar {
    ($real:ident, $bits:ident, $tile:ty, $fma:ident, $sqrt:ident) => {
        impl Scalar for $real {
            const NAME: &'static str = stringify!($real);
            const IS_COMPLEX: bool = false;
            const IS_SINGLE: bool = size_of::<Self>() == 4;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const PENDING: Self = Self::from_bits($bits::MAX);

            type Real = Self;
            type Double = f64;
            type Tile<const B_TRANSPOSED: bool> = $tile;

            #[inline(always)]
            fn from_double(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_double(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn from_real(value: Self) -> Self {
                value
            }

            #[inline(always)]
            fn from_parts(real: Self, _: Self) -> Self {
                real
            }

            #[inline(always)]
            fn real(self) -> Self {
                self
            }

            #[inline(always)]
            fn imaginary(self) -> Self {
                0.0
            }

            #[inline(always)]
            fn conj(self) -> Self {
                self
            }

            #[inline(always)]
            fn abs(self) -> Self {
                $real::abs(self)
            }

            #[inline(always)]
            fn reciprocal(self) -> Self {
                1.0 / self
            }

            #[inline(always)]
            fn is_pending(self) -> bool {
                self.to_bits() == $bits::MAX
            }

            #[inline(always)]
            fn size_bits(self) -> u32 {
                let bits = (self.to_bits() >> ($bits::BITS - 32)) as u32 & 0x7fff_ffff;
                // By integers, since cards that want single precision convert slowly.
                match bits {
                    _ if !Self::IS_SINGLE => bits,
                    0 | 0x7f80_0000.. => bits,
                    _ => (bits >> 3) + ((1023 - 127) << 20),
                }
            }

            #[inline(always)]
            fn fma(a: Self, b: Self, c: Self) -> Self {
                math::$fma(a, b, c)
            }
        }

        impl RealScalar for $real {
            #[inline(always)]
            fn square_root(self) -> Self {
                math::$sqrt(self)
            }
        }
    };
}
real_scalar!(f64, u64, Tile<64, B_TRANSPOSED>, fma, sqrt);
real_scalar!(f32, u32, ScalarTile<Self, B_TRANSPOSED>, fmaf, sqrtf);

impl DoubleScalar for f64 {
    #[inline(always)]
    fn map_parts(self, f: impl Fn(f64) -> f64) -> Self {
        f(self)
    }

    #[inline(always)]
    fn product_error(a: Self, b: Self) -> Self {
        math::fma(a, b, -(a * b))
    }
}

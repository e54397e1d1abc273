//! How a pivot is chosen, what it must meet, and what is recorded of it.

use super::WINDOW;
use crate::{Plain, Scalar};

/// What a pivot of LDLt or LU must meet. Sizes are those of the scaled matrix, by [`Scalar::size_bits`].
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub struct PivotLimits {
    /// The least pivot: a power of two.
    pub negligible: f64,
    /// The largest entry of its column of `L`. NaN is larger.
    pub multiplier: f64,
    /// The largest entry of its row of `U`, or of `D L^T`.
    pub growth: f64,
}

impl PivotLimits {
    #[inline(always)]
    pub fn allows_multiplier<T: Scalar>(self, value: T) -> bool {
        value.size_bits() <= self.multiplier.size_bits()
    }

    #[inline(always)]
    pub fn allows_growth<T: Scalar>(self, value: T) -> bool {
        value.size_bits() <= self.growth.size_bits()
    }
}

/// What became of a window.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct WindowPivots {
    /// How many pivots passed the threshold test, counted from the first. See [`WindowPivots::accepted`].
    pub passed: u32,
    /// How many pivots were taken, a 2 x 2 one counting twice. What remained was as good as zero or, for
    /// Cholesky, not positive.
    pub taken: u32,
    /// Bit `k` is set if pivots `k` and `k + 1` are one 2 x 2 pivot.
    pub pairs: u64,
    /// The determinant of `D^-1` is this complex number times two to the `exponent`. Not set in single precision.
    pub mantissa: [f64; 2],
    pub exponent: i64,
    /// The negative eigenvalues of `D`.
    pub negative: u64,
    /// Each pivot's row and column in the window.
    pub places: [[u8; 2]; WINDOW],
}

// SAFETY: numbers, with no padding.
unsafe impl Plain for WindowPivots {}

impl WindowPivots {
    /// How many of the `passed` pivots stand: a 2 x 2 pivot does so whole or not at all.
    #[inline(always)]
    pub fn accepted(passed: u32, pairs: u64) -> u32 {
        passed - u32::from(passed > 0 && pairs >> (passed - 1) & 1 == 1)
    }

    /// The rows and columns of the pivots that stand.
    pub fn standing(&self) -> &[[u8; 2]] {
        &self.places[..Self::accepted(self.passed, self.pairs) as usize]
    }
}

/// The rule for choosing a pivot: the largest entry, where for LDLt a diagonal entry counts for more, and an entry off the
/// diagonal stands for a 2 x 2 pivot.
///
/// Bunch and Parlett (1971), "Direct methods for solving symmetric indefinite systems of linear equations", SIAM J.
/// Numer. Anal. 8.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct Pivot(pub(super) u32);

impl Pivot {
    /// A factor of 1.6 to 1.75 in the bits of a size, which bounds growth nearly as well as the textbook's 1.56.
    const DIAGONAL_BONUS: u32 = 3 << 18;
    const OVERFLOW: u32 = (1023 + 127) << 20;

    /// Compares sizes to 8 bits, and of equals prefers the first.
    #[inline(always)]
    pub fn offer<T: Scalar>(value: T, row: usize, column: usize, has_bonus: bool) -> Self {
        let size = value.size_bits() + if has_bonus { Self::DIAGONAL_BONUS } else { 0 };
        Self(size & !0xfff | (0xfff - (column * WINDOW + row) as u32))
    }

    /// The same offer, from so many rows and columns further on.
    #[inline(always)]
    pub fn moved(self, rows: usize, columns: usize) -> Self {
        Self(self.0.saturating_sub((columns * WINDOW + rows) as u32))
    }

    /// The row and column, unless the entry is below `negligible`, a power of two, or about to overflow a single. After an
    /// overflow even an empty slot holds NaN.
    #[inline(always)]
    pub fn place(self, negligible: f64) -> Option<(usize, usize)> {
        let at = (0xfff - (self.0 & 0xfff)) as usize;
        (negligible.size_bits()..Self::OVERFLOW).contains(&self.0).then_some((at % WINDOW, at / WINDOW))
    }

    /// The inverse of a symmetric or Hermitian 2 x 2 matrix, whose largest entry is the one `below` the diagonal. Both are
    /// given as their diagonal and then that entry.
    #[inline(always)]
    pub fn invert_pair<T: Scalar>([first, second, below]: [T; 3], is_hermitian: bool) -> [T; 3] {
        let [first, second] = [first, second].map(|entry| Self::diagonal(entry, is_hermitian));
        let reciprocal =
            Self::diagonal(T::fma(first, second, -(below * below.mirror(is_hermitian))), is_hermitian)
                .reciprocal();
        [second * reciprocal, first * reciprocal, -below * reciprocal]
    }

    /// A diagonal entry, without the imaginary part that round-off gives that of a Hermitian matrix.
    #[inline(always)]
    pub fn diagonal<T: Scalar>(entry: T, is_hermitian: bool) -> T {
        if T::IS_COMPLEX && is_hermitian { T::from_real(entry.real()) } else { entry }
    }
}

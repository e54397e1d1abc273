//! The sizes of a scaled matrix's rows, and how far it is from symmetric.

use hotloop_device::refinement::{MAXIMA, RowSurvey, Symmetry};
use rayon::prelude::*;

use super::Scaling;
use crate::matrix::{Csr, Cursors, Scalar, norms_inf_of};

/// Mirrored entries that differ by less than this share of their row's largest are assembly's rounding, which refinement
/// removes.
pub(crate) const ASYMMETRY: f64 = 8.0 * f64::EPSILON;
/// How far from one the largest scaled entry of a row may drift before the scales follow it.
const DRIFT: f64 = 32.0;

/// The largest [`RowSurvey::sizes`] of any row.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(super) norm: f64,
    pub(super) scaled_norm: f64,
    drift: f64,
    gap: f64,
}

impl Sizes {
    pub fn new([norm, scaled_norm, peak, reciprocal, gap]: [f64; MAXIMA]) -> Self {
        Self { norm, scaled_norm, drift: peak.max(reciprocal), gap }
    }

    fn of_rows(rows: &[RowSurvey], scaling: &Scaling) -> Self {
        Self::new(norms_inf_of(rows.len(), |i| rows[i].sizes(scaling.rows[i])))
    }

    /// The norms alone.
    pub(super) fn of_sums(sums: &[[f64; 2]], scaling: &Scaling) -> Self {
        Self::new(norms_inf_of(sums.len(), |i| [sums[i][0], sums[i][1] * scaling.rows[i], 1.0, 1.0, 0.0]))
    }

    /// Whether all values are finite, no row is zero, and the symmetry that was looked for holds.
    pub fn is_as_expected(self) -> bool {
        self.norm.is_finite() && self.drift.is_finite() && self.gap <= ASYMMETRY
    }

    pub fn is_exactly_symmetric(self) -> bool {
        self.gap == 0.0
    }

    pub fn is_equilibrated(self) -> bool {
        self.drift <= DRIFT
    }
}

/// A hash of an entry, which that of its exact mirror image cancels. An entry on the diagonal is its own image.
#[inline(always)]
fn signature<T: Scalar>(i: usize, j: usize, value: T, is_hermitian: bool) -> u64 {
    let mix = |a: u64, b: u64| {
        let product = u128::from(a ^ 0x9e37_79b9_7f4a_7c15) * u128::from(b ^ 0xd1b5_4a32_d192_ed03);
        (product >> 64) as u64 ^ product as u64
    };
    // Adding zero takes the sign off a zero.
    let upper = value.mirror(is_hermitian && j < i) + T::ZERO;
    let hash = mix((i.min(j) as u64) << 32 | i.max(j) as u64, upper.real().to_bits());
    let hash = mix(hash, upper.imaginary().to_bits());
    let counts = value != T::ZERO && (i != j || value.mirror(is_hermitian) != value);
    let sign = if j < i { u64::MAX } else { 1 };
    hash.wrapping_mul(sign * u64::from(counts))
}

/// As [`survey`], if the matrix has the symmetry exactly. Hashes show that without a search for mirror images.
pub(crate) fn survey_if_exact<T: Scalar>(
    a: &Csr<T>,
    scaling: &Scaling,
    symmetry: Symmetry,
) -> Option<(Sizes, Vec<RowSurvey>)> {
    const BAND: usize = 1024;
    let mut rows = Vec::new();
    rows.par_extend(rayon::iter::repeat_n(RowSurvey::default(), a.rows()).with_min_len(16 * BAND));
    let of_band = |(band, rows): (usize, &mut [RowSurvey])| {
        let mut sum = 0u64;
        for (row, i) in rows.iter_mut().zip(band * BAND..) {
            *row = a.entries(i).fold(*row, |row, (j, value)| {
                sum = sum.wrapping_add(signature(i, j, value, symmetry == Symmetry::Hermitian));
                row.include(value, scaling.columns[j], value)
            });
        }
        sum
    };
    let sum = rows.par_chunks_mut(BAND).enumerate().map(of_band).reduce(|| 0, u64::wrapping_add);
    (sum == 0).then(|| (Sizes::of_rows(&rows, scaling), rows))
}

/// The sizes, and each row's own. If the pattern `is_symmetric`, one triangle meets every mirrored pair.
pub(crate) fn survey<T: Scalar>(
    a: &Csr<T>,
    scaling: &Scaling,
    symmetry: Symmetry,
    is_symmetric: bool,
) -> (Sizes, Vec<RowSurvey>) {
    let of_row = |cursors: &mut Cursors, i: usize| {
        a.entries(i).fold(RowSurvey::default(), |row, (j, value)| {
            let is_compared = symmetry != Symmetry::None && (j >= i || !is_symmetric);
            let by_symmetry = if is_compared {
                cursors.get(a, j, i).unwrap_or(T::ZERO).mirror(symmetry == Symmetry::Hermitian)
            } else {
                value
            };
            row.include(value, scaling.columns[j], by_symmetry)
        })
    };
    let rows: Vec<_> =
        (0..a.rows()).into_par_iter().with_min_len(1024).map_init(Cursors::new, of_row).collect();
    (Sizes::of_rows(&rows, scaling), rows)
}

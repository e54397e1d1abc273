//! What a matrix's values say about how to factor it.

use hotloop_device::refinement::Symmetry;
use rayon::prelude::*;

use crate::accuracy::ASYMMETRY;
use crate::matrix::{Csr, Cursors, Scalar};
use crate::{Result, memory};

/// How far an entry may exceed its two diagonal entries before matching is worth its time.
const DOMINANCE: f64 = 10.0;

pub(super) struct Properties {
    pub has_symmetric_pattern: bool,
    /// What mirrored entries were compared for: for a complex matrix, the one that they meet if there is one.
    pub symmetry: Symmetry,
    /// An entry whose mirror image has another value.
    pub asymmetry: Option<(usize, usize)>,
    /// Whether not even round-off sets mirrored entries apart.
    pub is_exactly_symmetric: bool,
    /// One over the root of each diagonal entry's size, if that alone scales the matrix well.
    pub diagonal_scale: Option<Vec<f64>>,
    /// The sign of the diagonal, if the matrix passes the quick tests for being definite.
    pub definite_sign: Option<f64>,
}

/// What one triangle's entries show.
#[derive(Clone, Copy, Default)]
struct Findings {
    mirrored: usize,
    asymmetry: Option<(usize, usize)>,
    is_inexact: bool,
    /// The largest size of an entry or its mirror image, over the geometric mean of their diagonal entries.
    weight: f64,
}

impl Findings {
    fn merge(self, other: Self) -> Self {
        Self {
            mirrored: self.mirrored + other.mirrored,
            asymmetry: self.asymmetry.or(other.asymmetry),
            is_inexact: self.is_inexact | other.is_inexact,
            weight: self.weight.max(other.weight),
        }
    }
}

impl Properties {
    pub fn of<T: Scalar>(matrix: &Csr<T>) -> Result<Self> {
        memory::ensure(64 * matrix.rows(), "the analysis")?;
        let hermitian = T::IS_COMPLEX.then(|| Self::under(matrix, Symmetry::Hermitian));
        Ok(hermitian
            .filter(|found| found.asymmetry.is_none())
            .unwrap_or_else(|| Self::under(matrix, Symmetry::Symmetric)))
    }

    /// Those of a diagonal block of this matrix, which is to be factored under the symmetry that the whole has.
    pub fn of_block<T: Scalar>(&self, block: &Csr<T>) -> Self {
        let own = Self::under(block, self.symmetry);
        let definite_sign = own.definite_sign.filter(|_| self.asymmetry.is_none());
        Self {
            asymmetry: self.asymmetry,
            is_exactly_symmetric: self.is_exactly_symmetric,
            definite_sign,
            ..own
        }
    }

    fn under<T: Scalar>(matrix: &Csr<T>, symmetry: Symmetry) -> Self {
        let is_hermitian = symmetry == Symmetry::Hermitian;
        let diagonal: Vec<_> = (0..matrix.rows())
            .into_par_iter()
            .map(|i| matrix.row(i).0.binary_search(&(i as u32)).ok().map(|at| matrix.row(i).1[at]))
            .collect();
        let roots: Vec<f64> =
            diagonal.par_iter().map(|entry| entry.unwrap_or(T::ZERO).abs().sqrt()).collect();
        let triangle = |upper: bool, peaks: &[f64]| {
            let row = |cursors: &mut Cursors, i: usize| {
                let findings = |(j, value): (usize, T)| {
                    let mirror = cursors.get(matrix, j, i);
                    let (other, mean) = (mirror.unwrap_or(T::ZERO).mirror(is_hermitian), roots[i] * roots[j]);
                    let size = value.abs().max(other.abs());
                    let gap = (value - other).abs();
                    let differs = gap > ASYMMETRY * size.max(mean)
                        && (peaks.is_empty() || gap > ASYMMETRY * peaks[i].min(peaks[j]));
                    Findings {
                        mirrored: (mirror.is_some() && j != i).into(),
                        asymmetry: differs.then_some((i, j)),
                        is_inexact: gap > 0.0,
                        weight: size / mean,
                    }
                };
                let entries =
                    matrix.entries(i).filter(|&(j, _)| if j == i { is_hermitian } else { (j > i) == upper });
                entries.map(findings).fold(Findings::default(), Findings::merge)
            };
            (0..matrix.rows())
                .into_par_iter()
                .with_min_len(512)
                .map_init(Cursors::new, row)
                .reduce(Findings::default, Findings::merge)
        };
        let both_triangles = |peaks: &[f64]| {
            let upper = triangle(true, peaks);
            let has_symmetric_pattern =
                2 * upper.mirrored + diagonal.iter().flatten().count() == matrix.nnz();
            (
                has_symmetric_pattern,
                if has_symmetric_pattern { upper } else { upper.merge(triangle(false, peaks)) },
            )
        };
        let (has_symmetric_pattern, mut findings) = both_triangles(&[]);
        // Where a diagonal entry is small, round-off comes from the rest of its row. Few matrices need a second look.
        let peak = |i: usize| matrix.row(i).1.iter().fold(0.0, |peak: f64, value| peak.max(value.abs()));
        let is_round_off = |(i, j)| {
            (matrix.get(i, j) - matrix.get(j, i).mirror(is_hermitian)).abs()
                <= ASYMMETRY * peak(i).min(peak(j))
        };
        if findings.asymmetry.is_some_and(is_round_off) {
            findings = both_triangles(&(0..matrix.rows()).into_par_iter().map(peak).collect::<Vec<_>>()).1;
        }
        let Findings { asymmetry, is_inexact, weight, .. } = findings;

        let is_strong = weight <= DOMINANCE && roots.iter().all(|&root| root > 0.0);
        let has_sign =
            |sign: &f64| diagonal.iter().all(|entry| entry.is_some_and(|entry| entry.real() * sign > 0.0));
        Self {
            has_symmetric_pattern,
            symmetry,
            asymmetry,
            is_exactly_symmetric: !is_inexact,
            diagonal_scale: is_strong.then(|| roots.iter().map(|root| 1.0 / root).collect()),
            definite_sign: [1.0, -1.0].into_iter().find(has_sign).filter(|_| {
                asymmetry.is_none() && (is_hermitian || !T::IS_COMPLEX) && weight <= 1.0 + ASYMMETRY
            }),
        }
    }
}

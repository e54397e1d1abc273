//! What a matrix's values say about how to factor it.

use rayon::prelude::*;

use crate::matrix::Csr;

/// Mirrored entries that differ by less than this are assembly's rounding, which refinement removes.
const ASYMMETRY: f64 = 8.0 * f64::EPSILON;
/// How far an entry may exceed its two diagonal entries before matching is worth its time.
const DOMINANCE: f64 = 10.0;

pub(super) struct Survey {
    pub has_symmetric_pattern: bool,
    /// An entry whose mirror image has another value.
    pub asymmetry: Option<(usize, usize)>,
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
    /// The largest size of an entry or its mirror image, over the geometric mean of their diagonal entries.
    weight: f64,
}

impl Findings {
    fn merge(self, other: Self) -> Self {
        Self {
            mirrored: self.mirrored + other.mirrored,
            asymmetry: self.asymmetry.or(other.asymmetry),
            weight: self.weight.max(other.weight),
        }
    }
}

impl Survey {
    pub fn of(matrix: &Csr) -> Self {
        let position = |i: usize, j: usize| matrix.row(i).0.binary_search(&(j as u32)).ok();
        let diagonal: Vec<_> = (0..matrix.rows())
            .into_par_iter()
            .map(|i| position(i, i).map(|at| matrix.row(i).1[at]))
            .collect();
        let roots: Vec<f64> = diagonal.par_iter().map(|entry| entry.unwrap_or(0.0).abs().sqrt()).collect();
        let triangle = |upper: bool| {
            let row = |i: usize| {
                let findings = |(j, value): (usize, f64)| {
                    let mirror = position(j, i).map(|at| matrix.row(j).1[at]);
                    let (other, mean) = (mirror.unwrap_or(0.0), roots[i] * roots[j]);
                    let size = value.abs().max(other.abs());
                    let differs = (value - other).abs() > ASYMMETRY * size.max(mean);
                    Findings {
                        mirrored: mirror.is_some().into(),
                        asymmetry: differs.then_some((i, j)),
                        weight: size / mean,
                    }
                };
                let entries = matrix.entries(i).filter(|&(j, _)| j != i && (j > i) == upper);
                entries.map(findings).fold(Findings::default(), Findings::merge)
            };
            (0..matrix.rows())
                .into_par_iter()
                .with_min_len(512)
                .map(row)
                .reduce(Findings::default, Findings::merge)
        };
        let upper = triangle(true);
        let has_symmetric_pattern = 2 * upper.mirrored + diagonal.iter().flatten().count() == matrix.nnz();
        let Findings { asymmetry, weight, .. } =
            if has_symmetric_pattern { upper } else { upper.merge(triangle(false)) };

        let is_strong = weight <= DOMINANCE && roots.iter().all(|&root| root > 0.0);
        let has_sign =
            |sign: &f64| diagonal.iter().all(|entry| entry.is_some_and(|entry| entry * sign > 0.0));
        Self {
            has_symmetric_pattern,
            asymmetry,
            diagonal_scale: is_strong.then(|| roots.iter().map(|root| 1.0 / root).collect()),
            definite_sign: [1.0, -1.0]
                .into_iter()
                .find(has_sign)
                .filter(|_| asymmetry.is_none() && weight <= 1.0 + ASYMMETRY),
        }
    }
}

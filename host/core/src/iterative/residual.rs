//! A solution's residual, recomputed on the host with none of the solvers' code.

use hotloop_device::refinement::RowResidual;
use rayon::prelude::*;

use crate::Result;
use crate::accuracy::largest_row_error;
use crate::matrix::{Csr, backward_error_of, norm_2, norm_inf};

/// Rows are measured this many at a time, so that no whole vector is held.
const BAND_ROWS: usize = 4096;

/// The sizes of `r = b - A x`.
#[derive(Clone, Copy, Debug)]
pub struct Residual {
    pub euclidean: f64,
    pub sum_of_sizes: f64,
    /// `|D^-1 r| / |D^-1 b|` in the Euclidean norm, where `D` is the diagonal.
    pub scaled: f64,
    pub backward_error: f64,
    /// As [`crate::accuracy::componentwise_error`].
    pub componentwise_error: f64,
}

impl Residual {
    pub fn of(a: &Csr, x: &[f64], b: &[f64]) -> Self {
        Self::among(a, x, b, |own| Ok(vec![own])).expect("nothing is sent")
    }

    /// For rows that are spread over ranks. `gather` gives every rank's figure for this one's.
    pub(crate) fn among(
        a: &Csr,
        x: &[f64],
        b: &[f64],
        gather: impl Fn(f64) -> Result<Vec<f64>>,
    ) -> Result<Self> {
        let (of_x, of_b) = (norm_inf(&gather(norm_inf(x))?), norm_inf(&gather(norm_inf(b))?));
        let measure = |(band, b)| Band::of(a, band * BAND_ROWS, x, b, [of_x, of_b]);
        let bands: Vec<Band> = b[..a.rows()].par_chunks(BAND_ROWS).enumerate().map(measure).collect();
        let over_all = |figure: fn(&Band) -> f64, merge: fn(&[f64]) -> f64| {
            gather(merge(&Vec::from_iter(bands.iter().map(figure)))).map(|all| merge(&all))
        };
        let (scaled_r, scaled_b) =
            (over_all(|band| band.scaled_r, norm_2)?, over_all(|band| band.scaled_b, norm_2)?);
        let (largest, of_a) =
            (over_all(|band| band.largest, norm_inf)?, over_all(|band| band.of_a, norm_inf)?);
        Ok(Self {
            euclidean: over_all(|band| band.euclidean, norm_2)?,
            sum_of_sizes: over_all(|band| band.sum_of_sizes, |parts| parts.iter().sum())?,
            scaled: if scaled_r == 0.0 { 0.0 } else { scaled_r / scaled_b },
            backward_error: backward_error_of(largest, of_a, of_x, of_b),
            componentwise_error: over_all(|band| band.componentwise_error, norm_inf)?,
        })
    }
}

/// Norms over some rows. All are of the residual, but for `scaled_b` and `of_a`.
struct Band {
    euclidean: f64,
    sum_of_sizes: f64,
    largest: f64,
    scaled_r: f64,
    scaled_b: f64,
    of_a: f64,
    componentwise_error: f64,
}

impl Band {
    /// `b` has the rows from `first` on. `norms` are those of all `x` and `b`.
    fn of(a: &Csr, first: usize, x: &[f64], b: &[f64], norms: [f64; 2]) -> Self {
        let measure = |(i, &b): (usize, &f64)| {
            a.entries(i).fold((RowResidual::new(b), 0.0, 0.0), |(row, sum, diagonal), (j, value)| {
                (row.subtract(value, x[j], false), sum + value.abs(), if j == i { value } else { diagonal })
            })
        };
        let (rows, sums, diagonal): (Vec<_>, Vec<f64>, Vec<f64>) = (first..).zip(b).map(measure).collect();
        let r = Vec::from_iter(rows.iter().map(|row| row.residual()));
        let scaled = |v: &[f64]| {
            norm_2(&Vec::from_iter(
                v.iter().zip(&diagonal).map(|(v, &entry)| if entry == 0.0 { 0.0 } else { v / entry }),
            ))
        };
        Self {
            euclidean: norm_2(&r),
            sum_of_sizes: r.iter().map(|r| r.abs()).sum(),
            largest: norm_inf(&r),
            scaled_r: scaled(&r),
            scaled_b: scaled(b),
            of_a: norm_inf(&sums),
            componentwise_error: largest_row_error(&rows, &sums, b, norms),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::accuracy::componentwise_error;
    use crate::matrix::{Generator, backward_error, residual};

    #[test]
    fn bands_add_up_to_the_norms_of_whole_vectors() {
        let a = Generator::TwoPhase(21).sparse().unwrap();
        let [x, b] = [0.7, 1.3].map(|pace| Vec::from_iter((0..a.rows()).map(|i| (pace * i as f64).sin())));
        let (found, r, diagonal) = (Residual::of(&a, &x, &b), residual(&a, &x, &b), a.diagonal());
        let scaled = |v: &[f64]| norm_2(&Vec::from_iter(v.iter().zip(&diagonal).map(|(v, entry)| v / entry)));
        for (found, expected) in [
            (found.euclidean, norm_2(&r)),
            (found.sum_of_sizes, r.iter().map(|r| r.abs()).sum()),
            (found.scaled, scaled(&r) / scaled(&b)),
            (found.backward_error, backward_error(&a, &x, &b)),
            (found.componentwise_error, componentwise_error(&a, &x, &b)),
        ] {
            assert!((found / expected - 1.0).abs() < 1e-12, "{found} for {expected}");
        }
    }
}

//! The plain products and norms that judge every solver's answer.

use rayon::prelude::*;

use super::{Csr, Dense};

/// What a residual needs of a matrix.
pub trait LinearMap {
    /// `A x`, each row summed from left to right.
    fn multiply(&self, x: &[f64]) -> Vec<f64>;

    /// The largest sum of magnitudes in a row.
    fn norm_inf(&self) -> f64;
}

impl LinearMap for Csr {
    fn multiply(&self, x: &[f64]) -> Vec<f64> {
        assert_eq!(x.len(), self.cols());
        let row = |i| self.entries(i).fold(0.0, |sum, (j, value)| sum + value * x[j]);
        (0..self.rows()).into_par_iter().with_min_len(4096).map(row).collect()
    }

    fn norm_inf(&self) -> f64 {
        let row = |i| self.row(i).1.iter().map(|value| value.abs()).sum();
        (0..self.rows()).into_par_iter().with_min_len(4096).map(row).reduce(|| 0.0, larger)
    }
}

impl LinearMap for Dense {
    fn multiply(&self, x: &[f64]) -> Vec<f64> {
        assert_eq!(x.len(), self.cols());
        row_sums(self, |j, value| value * x[j])
    }

    fn norm_inf(&self) -> f64 {
        norm_inf(&row_sums(self, |_, value| value.abs()))
    }
}

fn row_sums(a: &Dense, term: impl Fn(usize, f64) -> f64 + Sync) -> Vec<f64> {
    const BAND: usize = 512;
    let mut sums = vec![0.0; a.rows()];
    sums.par_chunks_mut(BAND).enumerate().for_each(|(band, sums)| {
        for j in 0..a.cols() {
            for (sum, &value) in sums.iter_mut().zip(&a.column(j)[band * BAND..]) {
                *sum += term(j, value);
            }
        }
    });
    sums
}

/// Unlike `f64::max`, keeps a NaN.
fn larger(a: f64, b: f64) -> f64 {
    if a > b || a.is_nan() { a } else { b }
}

/// The largest magnitude, or NaN if there is one.
pub fn norm_inf(x: &[f64]) -> f64 {
    x.iter().map(|value| value.abs()).fold(0.0, larger)
}

/// The Euclidean norm, scaled so that no square overflows or vanishes.
pub fn norm_2(x: &[f64]) -> f64 {
    let largest = norm_inf(x);
    if largest == 0.0 || !largest.is_finite() {
        return largest;
    }
    largest * x.iter().map(|value| (value / largest).powi(2)).sum::<f64>().sqrt()
}

/// `b - A x`.
pub fn residual(a: &impl LinearMap, x: &[f64], b: &[f64]) -> Vec<f64> {
    let mut r = a.multiply(x);
    assert_eq!(r.len(), b.len());
    r.iter_mut().zip(b).for_each(|(r, b)| *r = b - *r);
    r
}

/// `|b - A x| / (|A| |x| + |b|)` in the infinity norm. It is infinite where `x` is not finite, never NaN.
pub fn backward_error(a: &impl LinearMap, x: &[f64], b: &[f64]) -> f64 {
    let (r, x) = (norm_inf(&residual(a, x, b)), norm_inf(x));
    if !r.is_finite() || !x.is_finite() {
        return f64::INFINITY;
    }
    if r == 0.0 {
        return 0.0;
    }
    // Dividing through keeps |A| |x| from overflowing, which would pass any residual.
    let scale = x.max(1.0);
    (r / scale) / (a.norm_inf().min(f64::MAX) * (x / scale) + norm_inf(b) / scale)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Matrix;

    #[test]
    fn a_worked_backward_error() {
        let dense = Dense::new(2, 2, vec![2.0, -1.0, 1.0, 3.0]).unwrap();
        let sparse = Matrix::Dense(dense.clone()).into_sparse().unwrap();
        let (x, b) = ([1.0, 2.0], [4.0, 8.0]);
        assert_eq!(residual(&sparse, &x, &b), [0.0, 3.0]);
        assert_eq!(backward_error(&sparse, &x, &b), 3.0 / 16.0);
        assert_eq!(backward_error(&dense, &x, &b), 3.0 / 16.0);
        assert_eq!(backward_error(&dense, &[0.0; 2], &[0.0; 2]), 0.0);
        assert_eq!(backward_error(&sparse, &[f64::NAN, 1.0], &b), f64::INFINITY);
    }

    #[test]
    fn the_euclidean_norm_survives_any_scale() {
        for scale in [2f64.powi(-900), 1.0, 2f64.powi(900)] {
            assert_eq!(norm_2(&[3.0 * scale, -4.0 * scale]), 5.0 * scale);
        }
    }
}

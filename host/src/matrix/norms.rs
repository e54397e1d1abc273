//! The plain products and norms that judge every solver's answer.

use rayon::prelude::*;

use super::{Csr, Dense};

/// What a residual needs of a matrix.
pub trait LinearMap {
    /// For each row `i`, folds `step(sum, column, value)` over its entries from left to right, starting from `start(i)`.
    fn fold_rows<T: Copy + Send>(
        &self,
        start: impl Fn(usize) -> T + Sync,
        step: impl Fn(T, usize, f64) -> T + Sync,
    ) -> Vec<T>;

    /// `A x`, each row summed from left to right.
    fn multiply(&self, x: &[f64]) -> Vec<f64> {
        self.fold_rows(|_| 0.0, |sum, j, value| sum + value * x[j])
    }

    /// The sum of the magnitudes in each row.
    fn row_sums(&self) -> Vec<f64> {
        self.fold_rows(|_| 0.0, |sum, _, value| sum + value.abs())
    }

    /// The largest of those sums.
    fn norm_inf(&self) -> f64 {
        norm_inf(&self.row_sums())
    }
}

impl LinearMap for Csr {
    fn fold_rows<T: Copy + Send>(
        &self,
        start: impl Fn(usize) -> T + Sync,
        step: impl Fn(T, usize, f64) -> T + Sync,
    ) -> Vec<T> {
        let row = |i| self.entries(i).fold(start(i), |sum, (j, value)| step(sum, j, value));
        (0..self.rows()).into_par_iter().with_min_len(4096).map(row).collect()
    }
}

impl LinearMap for Dense {
    fn fold_rows<T: Copy + Send>(
        &self,
        start: impl Fn(usize) -> T + Sync,
        step: impl Fn(T, usize, f64) -> T + Sync,
    ) -> Vec<T> {
        const BAND: usize = 512;
        let mut sums: Vec<T> = (0..self.rows()).map(start).collect();
        sums.par_chunks_mut(BAND).enumerate().for_each(|(band, sums)| {
            for j in 0..self.cols() {
                for (sum, &value) in sums.iter_mut().zip(&self.column(j)[band * BAND..]) {
                    *sum = step(*sum, j, value);
                }
            }
        });
        sums
    }
}

/// The largest magnitude, or NaN if there is one.
pub fn norm_inf(x: &[f64]) -> f64 {
    norm_inf_of(x.len(), |i| x[i])
}

/// [`norm_inf`] of a vector that is never stored.
pub(crate) fn norm_inf_of(len: usize, element: impl Fn(usize) -> f64 + Sync) -> f64 {
    // The bits of magnitudes order as the magnitudes do, with NaN above all.
    let sizes = (0..len).into_par_iter().with_min_len(1 << 15).map(|i| element(i).abs().to_bits());
    f64::from_bits(sizes.max().unwrap_or(0))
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
    backward_error_of(norm_inf(&residual(a, x, b)), a.norm_inf(), norm_inf(x), norm_inf(b))
}

/// [`backward_error`], from the norms of the residual, `A`, `x` and `b`.
pub(crate) fn backward_error_of(r: f64, a: f64, x: f64, b: f64) -> f64 {
    if !r.is_finite() || !x.is_finite() {
        return f64::INFINITY;
    }
    if r == 0.0 {
        return 0.0;
    }
    // Dividing through keeps |A| |x| from overflowing, which would pass any residual.
    let scale = x.max(1.0);
    (r / scale) / (a.min(f64::MAX) * (x / scale) + b / scale)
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

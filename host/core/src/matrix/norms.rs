//! The plain products and norms that judge every solver's answer.

use rayon::prelude::*;

use super::{Csr, Dense, Scalar};

/// The rows of a matrix, and the elements of a vector, in one thread's task.
const BAND: usize = 512;
const CHUNK: usize = 1 << 12;

/// What a residual needs of a matrix.
pub trait LinearMap<T: Scalar = f64> {
    /// For each row `i`, folds `step(sum, column, value)` over its entries from left to right, starting from `start(i)`.
    fn fold_rows<S: Copy + Send>(
        &self,
        start: impl Fn(usize) -> S + Sync,
        step: impl Fn(S, usize, T) -> S + Sync,
    ) -> Vec<S>;

    /// `A x`, each row summed from left to right.
    fn multiply(&self, x: &[T]) -> Vec<T> {
        self.fold_rows(|_| T::ZERO, |sum, j, value| sum + value * x[j])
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

impl<T: Scalar> LinearMap<T> for Csr<T> {
    fn fold_rows<S: Copy + Send>(
        &self,
        start: impl Fn(usize) -> S + Sync,
        step: impl Fn(S, usize, T) -> S + Sync,
    ) -> Vec<S> {
        let mut sums: Vec<S> = (0..self.rows()).into_par_iter().with_min_len(CHUNK).map(&start).collect();
        sums.par_chunks_mut(BAND).with_min_len(4).enumerate().for_each(|(band, sums)| {
            with_fma(
                #[inline(always)]
                || {
                    for (i, sum) in (band * BAND..).zip(sums) {
                        let (columns, values) = self.row(i);
                        let mut own = *sum;
                        for (&j, &value) in columns.iter().zip(values) {
                            own = step(own, j as usize, value);
                        }
                        *sum = own;
                    }
                },
            )
        });
        sums
    }
}

impl<T: Scalar> LinearMap<T> for Dense<T> {
    fn fold_rows<S: Copy + Send>(
        &self,
        start: impl Fn(usize) -> S + Sync,
        step: impl Fn(S, usize, T) -> S + Sync,
    ) -> Vec<S> {
        let mut sums: Vec<S> = (0..self.rows()).map(start).collect();
        sums.par_chunks_mut(BAND).enumerate().for_each(|(band, sums)| {
            with_fma(
                #[inline(always)]
                || {
                    // Several columns at a time, so that a sum is loaded and stored once for all of them.
                    let (whole, part) = (self.cols() / 4 * 4, band * BAND..band * BAND + sums.len());
                    for j in (0..whole).step_by(4) {
                        let [a, b, c, d] = std::array::from_fn(|k| &self.column(j + k)[part.clone()]);
                        for (i, sum) in sums.iter_mut().enumerate() {
                            *sum =
                                step(step(step(step(*sum, j, a[i]), j + 1, b[i]), j + 2, c[i]), j + 3, d[i]);
                        }
                    }
                    for j in whole..self.cols() {
                        sums.iter_mut()
                            .zip(&self.column(j)[part.clone()])
                            .for_each(|(sum, &value)| *sum = step(*sum, j, value));
                    }
                },
            )
        });
        sums
    }
}

/// Runs `work` compiled for the processor's own fused multiply-add, which `mul_add` otherwise reaches through a call.
/// No result changes.
#[inline(always)]
pub(crate) fn with_fma<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn compiled_for_it<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: both features were just detected.
        return unsafe { compiled_for_it(work) };
    }
    work()
}

/// As [`with_fma`], and with vectors of 512 bits if the processor has them, which `work` is told.
#[inline(always)]
pub(crate) fn with_widest_vectors<R>(work: impl FnOnce(bool) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        #[target_feature(enable = "avx512f")]
        fn compiled_for_them<R>(work: impl FnOnce(bool) -> R) -> R {
            work(true)
        }
        // SAFETY: the feature was just detected.
        return unsafe { compiled_for_them(work) };
    }
    with_fma(
        #[inline(always)]
        || work(false),
    )
}

/// The largest magnitude, or NaN if there is one.
pub fn norm_inf<T: Scalar>(x: &[T]) -> f64 {
    norm_inf_of(x.len(), |i| x[i].abs())
}

/// [`norm_inf`] of a vector that is never stored.
pub(crate) fn norm_inf_of(len: usize, element: impl Fn(usize) -> f64 + Sync) -> f64 {
    norms_inf_of(len, |i| [element(i)])[0]
}

/// The same for several vectors in one pass.
pub(crate) fn norms_inf_of<const N: usize>(
    len: usize,
    elements: impl Fn(usize) -> [f64; N] + Sync,
) -> [f64; N] {
    // The bits of magnitudes order as the magnitudes do, with NaN above all.
    let larger = |a: [u64; N], b: [u64; N]| std::array::from_fn(|k| a[k].max(b[k]));
    let of_chunk = |chunk: usize| {
        let sizes = (chunk * CHUNK..len.min((chunk + 1) * CHUNK))
            .map(|i| elements(i).map(|element| element.abs().to_bits()));
        sizes.fold([0; N], larger)
    };
    (0..len.div_ceil(CHUNK)).into_par_iter().map(of_chunk).reduce(|| [0; N], larger).map(f64::from_bits)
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

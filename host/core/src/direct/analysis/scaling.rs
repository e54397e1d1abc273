//! Scalings that need no matching.
//!
//! - Ruiz (2001), "A scaling algorithm to equilibrate both rows and columns norms in matrices", report RAL-TR-2001-034.
//! - Curtis and Reid (1972), "On the automatic scaling of matrices for Gaussian elimination", J. Inst. Math. Appl. 10.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::matrix::{Csr, Scalar, norm_inf};

/// Each sweep halves the exponents that remain, so this many bring in the whole range of doubles.
const MOST_SWEEPS: usize = 12;
/// Of conjugate gradients. What they leave is smooth, and sets no neighbours apart.
const MOST_ITERATIONS: usize = 100;

/// By Ruiz's iteration: row and column scales under which the largest entry of each row and column is between 1/2 and 2
/// in size.
///
/// The two are equal for a symmetric matrix. A row or column of zeros gets 1.
pub fn equilibrate<T: Scalar>(matrix: &Csr<T>) -> (Vec<f64>, Vec<f64>) {
    let (mut row_scale, mut column_scale) = (vec![1.0f64; matrix.rows()], vec![1.0f64; matrix.cols()]);
    for _ in 0..MOST_SWEEPS {
        // The bits of positive doubles order as the doubles do.
        let column_peaks: Vec<AtomicU64> = (0..matrix.cols()).map(|_| AtomicU64::new(0)).collect();
        let row_peak = |i: usize| {
            matrix.entries(i).fold(0.0, |peak: f64, (j, value)| {
                // The same order of products for (i, j) and (j, i) keeps symmetric scales equal to the bit.
                let (r, c) = (row_scale[i], column_scale[j]);
                let size = value.abs() * r.max(c) * r.min(c);
                if size.to_bits() > column_peaks[j].load(Relaxed) {
                    column_peaks[j].fetch_max(size.to_bits(), Relaxed);
                }
                peak.max(size)
            })
        };
        let row_peaks: Vec<f64> = (0..matrix.rows()).into_par_iter().map(row_peak).collect();
        let column_peaks = column_peaks.into_iter().map(|bits| f64::from_bits(bits.into_inner()));
        let mut is_settled = true;
        let scales = row_scale.iter_mut().chain(&mut column_scale);
        for (scale, peak) in scales.zip(row_peaks.into_iter().chain(column_peaks)) {
            let next = *scale / peak.sqrt();
            if next.is_normal() {
                *scale = next;
                is_settled &= (0.5..=2.0).contains(&peak);
            }
        }
        if is_settled {
            break;
        }
    }
    (row_scale, column_scale)
}

/// Row and column scales that bring the logarithms of the entries' sizes nearest to zero, in the sum of squares (Curtis
/// and Reid). The scaled matrix is the same whatever the units of its rows and columns were.
pub fn balance<T: Scalar>(matrix: &Csr<T>) -> (Vec<f64>, Vec<f64>) {
    let (rows, len) = (matrix.rows(), matrix.rows() + matrix.cols());
    // The normal equations, whose unknowns are the exponents of the rows and then of the columns.
    let gather = |term: &dyn Fn(usize, usize, T) -> f64| {
        let mut sums = vec![0.0; len];
        for i in 0..rows {
            for (j, value) in matrix.entries(i).filter(|entry| entry.1 != T::ZERO) {
                let term = term(i, rows + j, value);
                sums[i] += term;
                sums[rows + j] += term;
            }
        }
        sums
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (counts, mut r) = (gather(&|_, _, _| 1.0), gather(&|_, _, value| -value.abs().log2()));
    let (mut exponents, mut p, mut last_rho) = (vec![0.0; len], vec![0.0; len], 1.0);
    for _ in 0..MOST_ITERATIONS {
        let z = Vec::from_iter(r.iter().zip(&counts).map(|(r, count)| r / count.max(1.0)));
        if norm_inf(&z) < 0.02 {
            break;
        }
        let rho = dot(&r, &z);
        p.iter_mut().zip(z).for_each(|(p, z)| *p = z + rho / last_rho * *p);
        let q = gather(&|i, j, _| p[i] + p[j]);
        let alpha = rho / dot(&p, &q);
        (0..len).for_each(|k| (exponents[k], r[k]) = (exponents[k] + alpha * p[k], r[k] - alpha * q[k]));
        last_rho = rho;
    }
    let mut scales =
        Vec::from_iter(exponents.iter().map(|exponent| exponent.clamp(-500.0, 500.0).round().exp2()));
    let columns = scales.split_off(rows);
    (scales, columns)
}

/// Row and column scales, each the other's reciprocal, that give mirrored entries the same size along a spanning tree. `None`
/// if they would change little, or pass the range of doubles.
///
/// A slight excess of one triangle, kept up along a band, makes the inverse grow exponentially. No scaling that looks at
/// nearby entries sees that.
pub fn symmetrise<T: Scalar>(matrix: &Csr<T>) -> Option<(Vec<f64>, Vec<f64>)> {
    /// The spread of the exponents.
    const USEFUL: std::ops::Range<f64> = 16.0..1800.0;
    let (mut exponents, mut queue, mut next) = (vec![f64::NAN; matrix.rows()], Vec::new(), 0);
    for root in 0..matrix.rows() {
        if exponents[root].is_nan() {
            exponents[root] = 0.0;
            queue.push(root);
        }
        while let Some(&i) = queue.get(next) {
            for (j, value) in matrix.entries(i) {
                let excess = || (value.abs().log2() - matrix.get(j, i).abs().log2()) / 2.0;
                if let Some(excess) = exponents[j].is_nan().then(excess).filter(|excess| excess.is_finite()) {
                    exponents[j] = exponents[i] - excess;
                    queue.push(j);
                }
            }
            next += 1;
        }
    }
    let (least, most) =
        exponents.iter().fold((0.0f64, 0.0f64), |(least, most), &x| (least.min(x), most.max(x)));
    let scales =
        |sign: f64| exponents.iter().map(|x| (sign * (x - least.midpoint(most)).round()).exp2()).collect();
    USEFUL.contains(&(most - least)).then(|| (scales(-1.0), scales(1.0)))
}

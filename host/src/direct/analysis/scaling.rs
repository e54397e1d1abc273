//! Equilibration by Ruiz's iteration.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::matrix::Csr;

/// Each sweep halves the exponents that remain, so this many bring in the whole range of doubles.
const MOST_SWEEPS: usize = 12;

/// Row and column scales under which the largest entry of each row and column is between 1/2 and 2 in size.
///
/// The two are equal for a symmetric matrix. A row or column of zeros gets 1.
pub fn equilibrate(matrix: &Csr) -> (Vec<f64>, Vec<f64>) {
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

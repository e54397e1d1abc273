//! Refreshing a multigrid level on the CPU.

use hotloop_device::sparse::hierarchy::{
    bound_term, eliminated, interpolation_row, jacobi_entry, pivot_inverse, smoothing_weight,
};
use hotloop_device::sparse::scalars::quotient;

use super::{CpuKernels, chunks, run};
use crate::iterative::kernels::{Interpolation, Sparse};

type Matrix = Sparse<CpuKernels>;

fn entries(a: &Matrix, i: usize) -> impl Iterator<Item = (usize, f64)> {
    a.layout.row(i).iter().zip(&a.values[a.layout.span(i)]).map(|(&j, &value)| (j as usize, value))
}

/// Gives the numbers of positive and negative diagonals.
pub fn invert_diagonal(a: &Matrix, inverses: &mut [f64]) -> [f64; 2] {
    run(chunks(inverses, a.layout.band()), |(rows, inverses)| {
        for (i, inverse) in rows.zip(&mut *inverses) {
            *inverse = a.layout.find(i, i).and_then(|at| quotient(1.0, a.values[at])).unwrap_or(0.0);
        }
        [1.0, -1.0].map(|sign| inverses.iter().filter(|&&inverse| inverse * sign > 0.0).count() as f64)
    })
}

pub fn weigh(a: &Matrix, inverses: &[f64], weights: &mut [f64]) {
    run(chunks(weights, a.layout.band()), |(rows, weights)| {
        for (i, weight) in rows.zip(weights) {
            *weight = smoothing_weight(
                inverses[i],
                entries(a, i).map(|(j, value)| bound_term(value, inverses[j])).sum(),
            );
        }
        []
    });
}

pub fn interpolate(
    a: &Matrix,
    inverses: &[f64],
    (plan, damping): (&Interpolation<Vec<u8>>, f64),
    p: &mut Matrix,
) {
    p.layout.fill_rows(
        &mut p.values,
        || (),
        |(), i, row| {
            let entries =
                a.values[a.layout.span(i)].iter().copied().zip(plan.slots[a.layout.span(i)].iter().copied());
            interpolation_row(entries, inverses[i], damping, plan.own[i], 0..row.len(), |at, value| {
                row[at] = value
            });
        },
    );
}

pub fn jacobi_matrix(a: &Matrix, weights: &[f64], damping: f64, s: &mut Matrix) {
    let fill = |(): &mut (), i: usize, row: &mut [f64]| {
        for (place, (j, value)) in row.iter_mut().zip(entries(a, i)) {
            *place = jacobi_entry(value, i == j, weights[i], damping);
        }
    };
    a.layout.fill_rows(&mut s.values, || (), fill);
}

pub fn multiply_matrices(a: &Matrix, b: &Matrix, c: &mut Matrix) {
    let pattern = &c.layout;
    pattern.fill_rows(
        &mut c.values,
        || vec![0.0; pattern.cols],
        |sums, i, row| {
            if row.is_empty() {
                return;
            }
            for (k, factor) in entries(a, i) {
                entries(b, k).for_each(|(j, value)| sums[j] += factor * value);
            }
            for (value, &j) in row.iter_mut().zip(pattern.row(i)) {
                *value = std::mem::take(&mut sums[j as usize]);
            }
        },
    );
}

pub fn invert(a: &Matrix, inverse: &mut [f64]) {
    let n = a.layout.rows();
    inverse.fill(0.0);
    for i in 0..n {
        entries(a, i).for_each(|(j, value)| inverse[i * n + j] = value);
    }
    invert_in_place(n, inverse);
}

/// Gauss-Jordan inversion of a dense matrix of order `n`, stored by rows.
pub fn invert_in_place(n: usize, inverse: &mut [f64]) {
    let diagonal: Vec<_> = (0..n).map(|i| inverse[i * n + i]).collect();
    for k in 0..n {
        let pivot_row = inverse[k * n..][..n].to_vec();
        let scale = pivot_inverse(pivot_row[k], diagonal[k]);
        for (i, row) in inverse.chunks_mut(n).enumerate() {
            // The pivot's own row takes no multiple of itself, and one that overflowed would raise a trap.
            let column = if i == k { 0.0 } else { row[k] };
            for (j, value) in row.iter_mut().enumerate() {
                *value = eliminated(*value, (i, j, k), pivot_row[j], column, scale);
            }
        }
    }
}

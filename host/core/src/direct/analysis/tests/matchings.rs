use std::collections::BTreeSet;

use fastrand::Rng;

use super::super::*;
use super::{on_threads, square};
use crate::matrix::Csr;

/// Sizes spread over `decades` either side of 1, with stored zeros among them.
fn random_values(random: &mut Rng, n: usize, count: usize, decades: f64) -> Vec<(usize, usize, f64)> {
    let entry = |_| {
        let size = 10f64.powf(decades * (2.0 * random.f64() - 1.0));
        (random.usize(..n), random.usize(..n), size * f64::from(random.i8(-2..=2)))
    };
    (0..count).map(entry).collect()
}

/// The most rows that can be matched from `i` on, and the largest sum of logarithms with that many.
fn best_matching(matrix: &Csr, i: usize, taken: u32) -> (usize, f64) {
    if i == matrix.rows() {
        return (0, 0.0);
    }
    let open = matrix.entries(i).filter(|&(j, value)| value != 0.0 && taken & 1 << j == 0);
    open.fold(best_matching(matrix, i + 1, taken), |best, (j, value)| {
        let (rank, sum) = best_matching(matrix, i + 1, taken | 1 << j);
        let this = (rank + 1, sum + value.abs().ln());
        if this > best { this } else { best }
    })
}

/// Costs are rounded to factors of two, from logarithms of 16 bits.
fn assert_scaled(
    matrix: &Csr,
    rows: &[f64],
    columns: &[f64],
    ones: impl Iterator<Item = (usize, usize)>,
    least: f64,
) {
    let size = |i: usize, j: usize| (matrix.get(i, j).abs().ln() + rows[i].ln() + columns[j].ln()).exp();
    ones.for_each(|(i, j)| assert!(size(i, j) > least, "{}", size(i, j)));
    assert!((0..matrix.rows()).all(|i| matrix.entries(i).all(|(j, _)| size(i, j) < 2.0001)));
}

#[test]
fn matching_agrees_with_trying_every_permutation() {
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let n = random.usize(1..7);
        let matrix = square(n, random_values(random, n, 4 * n, (seed % 3) as f64 * 10.0));
        let (rank, best) = best_matching(&matrix, 0, 0);
        let Matching { column_of_row, unmatched, .. } = match_rows(&matrix);
        let sum: f64 = (0..n).map(|i| matrix.get(i, column_of_row[i] as usize).abs().ln()).sum();
        assert_eq!((n - unmatched.len(), column_of_row.iter().collect::<BTreeSet<_>>().len()), (rank, n));
        assert!(rank < n || best - sum < n as f64 * 2f64.ln());
    }
}

#[test]
fn matching_scales_its_entries_to_one_and_the_rest_below_two() {
    let mut matrices =
        vec![square(0, []), square(3, [(0, 1, 3e-306), (1, 0, 1e300), (2, 2, 1e-306), (2, 0, 1.0)])];
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let n = random.usize(1..400);
        let entries = random_values(random, n, 4 * n, (seed % 3) as f64 * 5.0);
        matrices.push(square(n, entries.into_iter().chain((0..n).map(|i| (i, (i + 5) % n, 0.3)))));
    }
    for matrix in matrices {
        let Matching { column_of_row, row_scale, column_scale, .. } = match_rows(&matrix);
        assert_eq!(column_of_row.iter().collect::<BTreeSet<_>>().len(), matrix.rows());
        assert_scaled(
            &matrix,
            &row_scale,
            &column_scale,
            column_of_row.iter().map(|&j| j as usize).enumerate(),
            1.0 - 1e-9,
        );
    }
}

#[test]
fn scales_stay_finite_where_exact_ones_would_overflow() {
    let matrix = square(50, (0..50).map(|i| (i, i, 1.0)).chain((1..50).map(|i| (i, i - 1, 1e30))));
    let matching = match_rows(&matrix);
    assert!(matching.row_scale.iter().chain(&matching.column_scale).all(|scale| scale.is_normal()));
}

fn random_symmetric(random: &mut Rng, decades: f64) -> Csr {
    let n = random.usize(1..200);
    let entries =
        random_values(random, n, 2 * n, decades).into_iter().chain((0..n).map(|i| (i, (i + 1) % n, 0.3)));
    square(n, entries.flat_map(|(i, j, value)| [(i, j, value), (j, i, value)]))
}

#[test]
fn pairs_are_mutual_and_scaled_to_one() {
    for seed in 0..60 {
        let matrix = random_symmetric(&mut Rng::with_seed(seed), (seed % 3) as f64 * 5.0);
        let Pairing { partners, scale, .. } = match_symmetric(&matrix);
        assert!(partners.iter().zip(0..).all(|(&j, i)| partners[j as usize] == i));
        let pairs = partners.iter().map(|&j| j as usize).enumerate().filter(|(i, j)| i != j);
        assert_scaled(&matrix, &scale, &scale, pairs, 0.4999);
    }
}

#[test]
fn an_odd_cycle_leaves_its_largest_diagonal_single() {
    let ring = (0..3).flat_map(|i| [(i, (i + 1) % 3, 1.0), ((i + 1) % 3, i, 1.0)]);
    assert_eq!(match_symmetric(&square(3, ring.chain([(1, 1, 0.1)]))).partners, [2, 1, 0]);
}

#[test]
fn rows_that_are_good_pivots_alone_stay_single() {
    let partners = |diagonal: f64| {
        match_symmetric(&square(2, [(0, 0, 0.2), (0, 1, 1.0), (1, 0, 1.0), (1, 1, diagonal)])).partners
    };
    assert_eq!((partners(0.2), partners(0.0)), (vec![0, 1], vec![1, 0]));
}

#[test]
fn near_ties_go_to_the_diagonal_and_then_to_exchanges() {
    let (n, random) = (100_000, &mut Rng::with_seed(1));
    for (diagonal, exchanged) in [(70.0, 0), (1.0, 1)] {
        let band =
            (1..n).flat_map(|i| [(i, i - 1, 100.0 + i as f64 / n as f64), (i - 1, i, 100.0 + random.f64())]);
        let matching = match_rows(&square(n, band.chain((0..n).map(|i| (i, i, diagonal)))));
        assert!(matching.column_of_row.iter().zip(0..).all(|(&j, i)| j == i ^ exchanged));
        assert!(matching.column_scale.iter().all(|scale| (0.01..100.0).contains(scale)));
    }
}

#[test]
fn long_paths_in_a_grid_end_alike_on_any_number_of_threads() {
    let (side, random) = (240, &mut Rng::with_seed(1));
    let edges = (0..side * side).flat_map(|i| {
        [1, side].into_iter().filter(move |step| i / step % side > 0).map(move |step| (i, i - step))
    });
    let entries =
        edges.flat_map(|(i, j)| [(i, j), (j, i)]).map(|(i, j)| (i, j, 10f64.powf(2.0 * random.f64())));
    let matrix = square(side * side, entries);
    let matching = on_threads(1, || match_rows(&matrix));
    assert!(matching == on_threads(5, || match_rows(&matrix)) && matching.unmatched.is_empty());
    assert_eq!(BTreeSet::from_iter(&matching.column_of_row).len(), matrix.rows());
    let matched = matching.column_of_row.iter().map(|&j| j as usize).enumerate();
    assert_scaled(&matrix, &matching.row_scale, &matching.column_scale, matched, 1.0 - 1e-9);
}

/// By plain augmenting paths.
fn structural_rank(matrix: &Csr) -> usize {
    fn augment(matrix: &Csr, i: usize, rows: &mut [Option<usize>], is_seen: &mut [bool]) -> bool {
        matrix.entries(i).filter(|entry| entry.1 != 0.0).any(|(j, _)| {
            let is_won = !std::mem::replace(&mut is_seen[j], true)
                && rows[j].is_none_or(|other| augment(matrix, other, rows, is_seen));
            rows[j] = if is_won { Some(i) } else { rows[j] };
            is_won
        })
    }
    let mut rows = vec![None; matrix.rows()];
    (0..matrix.rows()).filter(|&i| augment(matrix, i, &mut rows, &mut vec![false; matrix.rows()])).count()
}

#[test]
fn singular_patterns_are_matched_as_far_as_they_can_be() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let n = random.usize(1..600);
        let entries = random_values(random, n, n * (1 + seed as usize % 5), 3.0);
        let matrix = square(n, entries.iter().copied());
        let Matching { row_scale, column_scale, unmatched, .. } = match_rows(&matrix);
        assert_eq!(n - unmatched.len(), structural_rank(&matrix));
        assert_scaled(&matrix, &row_scale, &column_scale, [].into_iter(), 1.0);
        let symmetric =
            square(n, entries.into_iter().flat_map(|(i, j, value)| [(i, j, value), (j, i, value)]));
        assert_eq!(n - match_symmetric(&symmetric).unmatched.len(), structural_rank(&symmetric));
    }
}

#[test]
fn equilibration_brings_rows_and_columns_near_one() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let symmetric = random_symmetric(random, 100.0);
        let (rows, columns) = equilibrate(&symmetric);
        assert_eq!(rows, columns);
        for matrix in [symmetric, square(50, random_values(random, 50, 150, 100.0))] {
            let (rows, columns) = equilibrate(&matrix);
            let n = matrix.rows();
            let mut peaks = vec![0.0f64; 2 * n];
            for (i, row) in rows.iter().enumerate() {
                for (j, value) in matrix.entries(i) {
                    for k in [i, n + j] {
                        peaks[k] = peaks[k].max(value.abs() * row * columns[j]);
                    }
                }
            }
            assert!(peaks.iter().all(|&peak| peak == 0.0 || (0.5..=2.0).contains(&peak)), "{peaks:?}");
        }
    }
}

use fastrand::Rng;

use super::super::*;
use super::square;
use super::trees::{assert_is_assembly_tree, factor_entries, height};
use crate::matrix::Csr;

fn with_diagonal(n: usize, entries: impl Iterator<Item = (usize, usize)>) -> Csr {
    square(n, entries.chain((0..n).map(|i| (i, i))).map(|(i, j)| (i, j, 1.0)))
}

#[test]
fn blocks_are_the_rows_that_reach_each_other_in_the_fewest_stages() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let n = random.usize(..30);
        let matrix =
            with_diagonal(n, (0..random.usize(..=2 * n)).map(|_| (random.usize(..n), random.usize(..n))));
        let mut reach =
            Vec::from_iter((0..n).map(|i| matrix.entries(i).fold(0u32, |bits, (j, _)| bits | 1 << j)));
        for (k, i) in (0..n * n).map(|step| (step / n, step % n)) {
            reach[i] |= reach[k] * (reach[i] >> k & 1);
        }
        let earlier = |i: usize| {
            let reach = &reach;
            (0..n).filter(move |&j| reach[i] >> j & 1 == 1 && reach[i] != reach[j])
        };
        let Some(Blocks { block_of, stage_of_row, stages }) =
            block_stages(matrix.offsets(), matrix.columns())
        else {
            assert_eq!((0..n).flat_map(earlier).count(), 0);
            continue;
        };
        for i in 0..n {
            assert!((0..n).all(|j| (block_of[i] == block_of[j]) == (reach[i] == reach[j])));
            assert_eq!(stage_of_row[i], earlier(i).map(|j| stage_of_row[j] + 1).max().unwrap_or(0));
        }
        assert_eq!(stage_of_row.iter().max(), Some(&(stages - 1)));
    }
}

#[test]
fn a_triangle_that_would_fill_is_left_to_substitution() {
    let (n, random) = (20_000, &mut Rng::with_seed(1));
    for is_chained in [false, true] {
        let entries = (1..n).flat_map(|i| [(i, random.usize(..i)), (i, random.usize(..i))]);
        let matrix = with_diagonal(n, entries.chain((1..200).filter(|_| is_chained).map(|i| (i, i - 1))));
        let (tree, blocks) = plan_unsymmetric(matrix.offsets(), matrix.columns());
        assert!(blocks.is_some_and(|blocks| (blocks.stages >= 200) == is_chained));
        assert_eq!(factor_entries(&tree), n);
    }
}

#[test]
fn a_bidiagonal_matrix_is_left_to_the_tree() {
    let n = 50_000;
    let matrix = with_diagonal(n, (1..n).map(|i| (i - 1, i)));
    assert_eq!(block_stages(matrix.offsets(), matrix.columns()).map(|blocks| blocks.stages), Some(n as u32));
    let (tree, blocks) = plan_unsymmetric(matrix.offsets(), matrix.columns());
    assert_is_assembly_tree(&matrix, &tree, 0);
    assert!(blocks.is_none() && height(&tree) < 20, "{} levels", height(&tree));
}

#[test]
fn a_large_block_is_split_off_only_from_many_other_rows() {
    let (ring, random) = (20_000, &mut Rng::with_seed(1));
    for (others, is_split) in [(100, false), (5000, true)] {
        let triangle = (ring..ring + others).flat_map(|i| [(i, random.usize(..i)), (i, random.usize(..i))]);
        let matrix = with_diagonal(ring + others, (0..ring).map(|i| (i, (i + 1) % ring)).chain(triangle));
        assert_eq!(plan_unsymmetric(matrix.offsets(), matrix.columns()).1.is_some(), is_split);
    }
}

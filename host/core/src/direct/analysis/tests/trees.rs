use std::collections::BTreeSet;

use fastrand::Rng;
use hotloop_device::direct::MOST_CHILDREN;

use super::super::*;
use super::{on_threads, square};
use crate::matrix::Csr;

/// Entries within `reach` of the diagonal, in blocks of `unknowns` rows and columns, with a few full rows.
fn random_pattern(random: &mut Rng) -> Csr {
    let (nodes, unknowns) = (random.usize(1..700), random.usize(1..3));
    let reach = random.usize(1..=nodes).min(random.usize(1..=nodes));
    let mut blocks: Vec<_> = (0..random.usize(0..3 * nodes))
        .map(|_| random.usize(..nodes))
        .collect::<Vec<_>>()
        .into_iter()
        .map(|i| (i, (i + random.usize(..=reach)) % nodes))
        .collect();
    if random.bool() {
        blocks.extend(blocks.clone().into_iter().map(|(i, j)| (j, i)).chain((0..nodes).map(|i| (i, i))));
    }
    for _ in 0..random.usize(..3) {
        let i = random.usize(..nodes);
        blocks.extend((0..nodes).map(|j| (i, j)));
    }
    let block = |(i, j)| {
        (0..unknowns * unknowns).map(move |k| (i * unknowns + k / unknowns, j * unknowns + k % unknowns, 0.0))
    };
    square(nodes * unknowns, blocks.into_iter().flat_map(block))
}

fn grid(side: usize) -> Csr {
    let edges = (0..side.pow(3)).flat_map(|i| {
        [1, side, side * side]
            .into_iter()
            .filter(move |step| i / step % side > 0)
            .map(move |step| (i, i - step, 1.0))
    });
    square(side.pow(3), edges)
}

fn border(tree: &AssemblyTree, f: usize) -> &[u32] {
    &tree.borders[tree.border_offsets[f]..tree.border_offsets[f + 1]]
}

pub fn factor_entries(tree: &AssemblyTree) -> usize {
    let pivots = tree.first.windows(2).map(|ends| (ends[1] - ends[0]) as usize);
    pivots.enumerate().map(|(f, p)| p * (p + 1) / 2 + p * border(tree, f).len()).sum()
}

pub fn height(tree: &AssemblyTree) -> usize {
    let mut heights = vec![1; tree.parent.len()];
    for (f, parent) in tree.parent.iter().enumerate() {
        parent
            .iter()
            .for_each(|&above| heights[above as usize] = heights[above as usize].max(heights[f] + 1));
    }
    heights.into_iter().max().unwrap_or(0)
}

/// The tree for `matrix`, after checking all that it promises.
fn checked_tree(matrix: &Csr, constraints: Constraints) -> AssemblyTree {
    let tree = assembly_tree(matrix.offsets(), matrix.columns(), constraints);
    assert_is_assembly_tree(matrix, &tree, constraints.kept);
    tree
}

fn graph_of(matrix: &Csr) -> graph::Graph {
    compress::uncompressed(compress::Pattern { offsets: matrix.offsets(), columns: matrix.columns() }).0
}

fn new_indices(order: &[u32]) -> Vec<u32> {
    let mut new = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&old, k)| new[old as usize] = k);
    new
}

fn entries(matrix: &Csr) -> impl Iterator<Item = (usize, usize)> {
    (0..matrix.rows()).flat_map(|i| matrix.entries(i).map(move |(j, _)| (i, j)))
}

/// Eliminates front by front with plain sets.
pub fn assert_is_assembly_tree(matrix: &Csr, tree: &AssemblyTree, kept: usize) {
    let (n, fronts, eliminated) = (matrix.rows(), tree.parent.len(), (matrix.rows() - kept) as u32);
    assert_eq!(tree.order.iter().copied().collect::<BTreeSet<_>>(), (0..n as u32).collect());
    assert_eq!((tree.order.len(), tree.first[0], tree.first[fronts]), (n, 0, eliminated));
    assert!(tree.first.is_sorted_by(|a, b| a < b));
    assert!((eliminated..n as u32).all(|i| tree.order[i as usize] == i));
    let new = new_indices(&tree.order);
    let front_of = |k: u32| tree.first.partition_point(|&first| first <= k) - 1;
    let mut touched = vec![BTreeSet::new(); fronts + 1];
    entries(matrix).for_each(|(i, j)| _ = touched[front_of(new[i].min(new[j]))].insert(new[i].max(new[j])));
    let mut open = Vec::new();
    for f in 0..fronts {
        let border = border(tree, f);
        assert!(border.is_sorted_by(|a, b| a < b) && border.iter().all(|&k| k >= tree.first[f + 1]));
        assert!(touched[f].iter().all(|k| front_of(*k) == f || border.binary_search(k).is_ok()));
        let children = std::iter::from_fn(|| open.pop_if(|parent| *parent == Some(f as u32))).count();
        assert!(children <= MOST_CHILDREN);
        match tree.parent[f] {
            Some(parent) => touched[parent as usize].extend(border),
            None => assert!(border.iter().all(|&k| k >= eliminated)),
        }
        open.push(tree.parent[f]);
    }
    assert!(open.iter().all(Option::is_none), "children come right before their parent");
}

/// The number of connected components among the first `count` rows.
fn components(matrix: &Csr, count: usize) -> usize {
    let mut leaders = Vec::from_iter(0..count);
    for (i, j) in entries(matrix).filter(|&(i, j)| i.max(j) < count) {
        let (one, other) = (leaders[i], leaders[j]);
        if one != other {
            leaders.iter_mut().filter(|leader| **leader == one).for_each(|leader| *leader = other);
        }
    }
    BTreeSet::from_iter(leaders).len()
}

/// The entries of L for the rows of `order`, with no zeros.
fn true_entries(matrix: &Csr, order: &[u32], eliminated: usize) -> usize {
    let new = new_indices(order);
    let mut columns = vec![BTreeSet::new(); matrix.rows()];
    for (i, j) in entries(matrix).filter(|(i, j)| i != j) {
        columns[new[i].min(new[j]) as usize].insert(new[i].max(new[j]));
    }
    let eliminate = |k: usize| {
        let mut column = std::mem::take(&mut columns[k]);
        let count = 1 + column.len();
        if let Some(parent) = column.pop_first() {
            columns[parent as usize].append(&mut column);
        }
        count
    };
    (0..eliminated).map(eliminate).sum()
}

#[test]
fn trees_of_random_patterns_hold_every_update_and_one_component_each() {
    for seed in 0..80 {
        let random = &mut Rng::with_seed(seed);
        let matrix = random_pattern(random);
        let kept = if seed % 2 == 0 { 0 } else { random.usize(..=matrix.rows()) / random.usize(1..20) };
        let tree = checked_tree(&matrix, Constraints { kept, ..Constraints::default() });
        let roots = tree.parent.iter().filter(|parent| parent.is_none()).count();
        assert_eq!(roots, components(&matrix, matrix.rows() - kept));
    }
}

#[test]
fn trees_of_empty_diagonal_and_full_matrices() {
    for n in [0, 1, 2, 300] {
        let full = square(n, (0..n * n).map(|k| (k / n, k % n, 1.0)));
        let triangle = square(n, (0..n * n).filter(|k| k / n < k % n).map(|k| (k / n, k % n, 1.0)));
        let diagonal = square(n, (0..n).map(|i| (i, i, 1.0)));
        for (matrix, fronts) in [(square(n, []), n), (diagonal, n), (full, n.min(1)), (triangle, n.min(1))] {
            assert_eq!(checked_tree(&matrix, Constraints::default()).parent.len(), fronts);
            assert!(
                checked_tree(&matrix, Constraints { kept: n, ..Constraints::default() }).parent.is_empty()
            );
        }
    }
}

#[test]
fn a_given_order_keeps_its_fill() {
    for seed in 0..30 {
        let random = &mut Rng::with_seed(seed);
        let matrix = random_pattern(random);
        let kept = random.usize(..=matrix.rows()) / 8;
        let (mut order, eliminated) = (Vec::from_iter(0..matrix.rows() as u32), matrix.rows() - kept);
        random.shuffle(&mut order[..eliminated]);
        let tree =
            checked_tree(&matrix, Constraints { order: Some(&order[..eliminated]), kept, partners: None });
        let given = true_entries(&matrix, &order, eliminated);
        assert!(true_entries(&matrix, &tree.order, eliminated) <= given);
        assert!((given..given * 3 / 2 + 3000).contains(&factor_entries(&tree)));
    }
}

#[test]
fn columns_are_counted_exactly_across_blocks_of_threads() {
    let (n, random) = (30_000, &mut Rng::with_seed(1));
    let near = |i: usize| (i, i.saturating_sub(random.usize(1..40)), 1.0);
    let matrix = square(n, (0..n).chain((0..n).step_by(7)).map(near));
    let mut order = Vec::from_iter(0..matrix.rows() as u32);
    order.chunks_mut(500).for_each(|nearby| random.shuffle(nearby));
    let expected = true_entries(&matrix, &order, matrix.rows());
    assert_eq!(elimination_tree::elimination_tree(&graph_of(&matrix), order).1.entries(), expected as u64);
}

#[test]
fn the_natural_order_of_a_long_band_is_a_chain() {
    let n = 200_000;
    let (matrix, order) = (square(n, (1..n).map(|i| (i, i - 1, 1.0))), Vec::from_iter(0..n as u32));
    let tree = checked_tree(&matrix, Constraints { order: Some(&order), ..Constraints::default() });
    assert_eq!((height(&tree), &tree.order), (tree.parent.len(), &order));
    assert!(factor_entries(&tree) < 3 * n);
}

#[test]
fn partners_are_neighbours_in_one_front() {
    for seed in 0..30 {
        let random = &mut Rng::with_seed(seed);
        let matrix = random_pattern(random);
        let mut partners: Vec<u32> = (0..matrix.rows() as u32).collect();
        let mut rows = partners.clone();
        random.shuffle(&mut rows);
        for &[i, j] in rows[..random.usize(..=rows.len())].as_chunks().0 {
            partners.swap(i as usize, j as usize);
        }
        let kept = matrix.rows() / 10 * (seed as usize % 2);
        let tree = checked_tree(&matrix, Constraints { partners: Some(&partners), kept, order: None });
        let new = new_indices(&tree.order);
        for (i, &j) in
            partners.iter().enumerate().filter(|&(i, &j)| (i + 1..rows.len() - kept).contains(&(j as usize)))
        {
            assert_eq!(new[i] + 1, new[j as usize]);
            assert!(!tree.first.contains(&new[j as usize]));
        }
    }
}

#[test]
fn hubs_give_shallow_trees_with_little_fill() {
    let n = 20_000;
    let star = square(n, (0..n).map(|i| (77, i, 1.0)));
    let band_with_a_full_row = square(n, (1..n).flat_map(|i| [(i, i - 1, 1.0), (77, i, 1.0)]));
    for (matrix, levels, entries_per_row) in [(star, 5, 3), (band_with_a_full_row, 14, 6)] {
        let tree = checked_tree(&matrix, Constraints::default());
        assert!(height(&tree) <= levels, "{} levels", height(&tree));
        assert!(factor_entries(&tree) < entries_per_row * n, "{} entries", factor_entries(&tree));
    }
}

/// Each row is joined to two earlier ones, most often to the first few.
fn network_with_hubs(n: usize) -> Csr {
    let random = &mut Rng::with_seed(1);
    square(n, (2..2 * n).map(|k| (k / 2, ((k / 2) as f64 * random.f64().powi(3)) as usize, 1.0)))
}

/// A plane grid that has lost a third of its edges.
fn sparse_network(side: usize) -> Csr {
    let random = &mut Rng::with_seed(1);
    let edges = (side..side * side).flat_map(|i| [(i, i - 1, 1.0), (i, i - side, 1.0)]);
    square(side * side, edges.filter(|_| random.u8(..3) > 0))
}

#[test]
fn trees_fill_little_and_alike_on_any_number_of_threads() {
    // The natural order of the mesh gives 23.5 million.
    for (matrix, most) in
        [(grid(30), 4_500_000), (sparse_network(200), 450_000), (network_with_hubs(10_000), 550_000)]
    {
        let find = || assembly_tree(matrix.offsets(), matrix.columns(), Constraints::default());
        let tree = on_threads(1, find);
        assert_is_assembly_tree(&matrix, &tree, 0);
        assert!(tree == on_threads(5, find));
        assert!(factor_entries(&tree) < most, "{} entries", factor_entries(&tree));
        assert!(height(&tree) <= 20, "{} levels", height(&tree));
    }
}

#[test]
fn minimum_degree_orders_every_vertex_and_leaves_a_tree_unfilled() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let n = random.usize(1..500);
        let tree = square(n, (1..n).map(|i| (i, random.usize(..i), 1.0)));
        let [order, _] = [&tree, &random_pattern(random)].map(|matrix| {
            let order = approximate_degree::order(&graph_of(matrix)).unwrap();
            assert_eq!(BTreeSet::from_iter(order.iter().copied()), (0..matrix.rows() as u32).collect());
            assert_eq!(order.len(), matrix.rows());
            order
        });
        assert_eq!(true_entries(&tree, &order, n), 2 * n - 1);
    }
}

//! The elimination tree of an order, and the size of each column of the factor, in near-linear time.
//!
//! - Liu (1990), "The role of elimination trees in sparse factorization", SIAM J. Matrix Anal. Appl. 11.
//! - Gilbert, Ng and Peyton (1994), "An efficient algorithm to compute row and column counts for sparse Cholesky
//!   factorization", SIAM J. Matrix Anal. Appl. 15.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::forest::{Forest, ROOT};
use super::graph::{Graph, LIGHT_TASK, block_length, scatter};

/// An order of a graph's first vertices. The rest are never eliminated, and keep their numbers as positions.
pub struct Order {
    pub vertex_at: Vec<u32>,
    pub position_of: Vec<u32>,
}

impl Order {
    fn new(graph: &Graph, vertex_at: Vec<u32>) -> Self {
        let positions = vertex_at.par_iter().enumerate().map(|(k, &v)| (v, k as u32));
        let position_of = scatter(graph.len(), positions);
        Self { vertex_at, position_of }
    }

    pub fn vertex(&self, position: usize) -> usize {
        self.vertex_at.get(position).map_or(position, |&v| v as usize)
    }

    /// The positions of the neighbours of the vertex at `position`.
    pub fn neighbours(&self, graph: &Graph, position: usize) -> impl Iterator<Item = u32> {
        graph.neighbours(self.vertex(position)).iter().map(|&u| self.position_of[u as usize])
    }
}

/// A postorder with the same fill as `vertices`, and the tree with a front for each of its positions.
pub fn elimination_tree(graph: &Graph, vertices: Vec<u32>) -> (Order, Forest) {
    let given = Order::new(graph, vertices);
    let given_parent = parents(graph, &given);
    let place = postorder(&given_parent);
    let places = || place.par_iter().copied();
    let vertex_at = scatter(place.len(), places().zip(given.vertex_at));
    let new_parent = |above: u32| place.get(above as usize).copied().unwrap_or(ROOT);
    let parent = scatter(place.len(), places().zip(given_parent.into_par_iter().map(new_parent)));
    let order = Order::new(graph, vertex_at);
    let pivots =
        order.vertex_at.par_iter().with_min_len(LIGHT_TASK).map(|&v| graph.weights[v as usize]).collect();
    let border = column_counts(graph, &order, &parent);
    (order, Forest { pivots, border, parent })
}

/// Liu's algorithm. Blocks of positions go side by side, and defer the entries whose subtrees reach an earlier block.
fn parents(graph: &Graph, order: &Order) -> Vec<u32> {
    /// In place of the ancestor of a row with deferred entries.
    const DEFERRED: u32 = ROOT - 1;
    let count = order.vertex_at.len();
    let (mut parent, mut ancestor) = (vec![ROOT; count], vec![ROOT; count]);
    let length = block_length(count);
    let deferred: Vec<Vec<[u32; 2]>> = (parent.par_chunks_mut(length).zip(ancestor.par_chunks_mut(length)))
        .enumerate()
        .map(|(block, (parent, ancestor))| {
            let start = (block * length) as u32;
            let mut deferred = Vec::new();
            for k in start..start + parent.len() as u32 {
                let listed = deferred.len();
                for j in order.neighbours(graph, k as usize).filter(|&j| j < k) {
                    let root = (j >= start).then(|| find_root(ancestor, start, j, k));
                    match root.map(|root| (root - start) as usize) {
                        Some(root) if root as u32 + start == k => {}
                        Some(root) if ancestor[root] == ROOT => (parent[root], ancestor[root]) = (k, k),
                        _ => deferred.push([k, root.unwrap_or(j)]),
                    }
                }
                if deferred.len() > listed {
                    ancestor[(k - start) as usize] = DEFERRED;
                }
            }
            deferred
        })
        .collect();
    for [k, j] in deferred.into_iter().flatten() {
        let root = find_root(&mut ancestor, 0, j, k);
        if root != k {
            (parent[root as usize], ancestor[root as usize]) = (k, k);
        }
    }
    parent
}

/// The last ancestor of `j` up to `limit`, with path halving. `ancestor` begins at position `start`.
fn find_root(ancestor: &mut [u32], start: u32, mut j: u32, limit: u32) -> u32 {
    loop {
        let above = ancestor[(j - start) as usize];
        if above > limit {
            return j;
        }
        let next = ancestor[(above - start) as usize];
        if next > limit {
            return above;
        }
        ancestor[(j - start) as usize] = next;
        j = next;
    }
}

/// Each node's place in a postorder that puts the largest subtree right before its parent.
fn postorder(parent: &[u32]) -> Vec<u32> {
    let (mut size, mut largest) = (vec![1; parent.len()], vec![0; parent.len()]);
    for (k, &above) in parent.iter().enumerate().filter(|(_, above)| **above != ROOT) {
        size[above as usize] += size[k];
        largest[above as usize] = size[k].max(largest[above as usize]);
    }
    // A placed node's `size` becomes the end of the room left for its other children, and its `largest` zero once
    // that child is placed.
    let (mut place, mut end_of_roots) = (vec![0; parent.len()], parent.len() as u32);
    for (k, &above) in parent.iter().enumerate().rev() {
        let (above, own) = (above as usize, size[k]);
        if largest.get(above) == Some(&own) {
            (place[k], largest[above]) = (place[above] - 1, 0);
        } else {
            let end = size.get_mut(above).unwrap_or(&mut end_of_roots);
            place[k] = *end - 1;
            *end -= own;
        }
        size[k] = place[k] - largest[k];
    }
    place
}

/// The rows below each position's own in its column of L.
///
/// A row of L is the union of the paths up from its entries. So each entry adds the row, the common ancestor of each
/// two in turn takes it away, and a count is the sum over a subtree.
fn column_counts(graph: &Graph, order: &Order, parent: &[u32]) -> Vec<u32> {
    let count = parent.len();
    // Paths through largest subtrees are consecutive, and a walk to the root meets at most log n of them.
    let mut path_end = vec![0; count];
    for k in (0..count).rev() {
        path_end[k] = if parent[k] as usize == k + 1 { path_end[k + 1] } else { k as u32 };
    }
    let common_ancestor = |mut earlier: u32, later: u32| {
        while earlier < later && path_end[earlier as usize] < later {
            earlier = parent[path_end[earlier as usize] as usize];
        }
        earlier.max(later)
    };
    let changes: Vec<AtomicU32> = (0..count).map(|_| AtomicU32::new(0)).collect();
    let change = |k: u32, by: u32| changes.get(k as usize).map(|sum| sum.fetch_add(by, Relaxed));
    (0..graph.len()).into_par_iter().with_min_len(1024).for_each_init(Vec::new, |entries, i| {
        entries.clear();
        entries.extend(order.neighbours(graph, i).filter(|&j| (j as usize) < i.min(count)));
        entries.sort_unstable();
        let Some(&first) = entries.first() else { return };
        let rows = graph.weights[order.vertex(i)];
        change(first, rows);
        change(i as u32, rows.wrapping_neg());
        for pair in entries.windows(2) {
            let ancestor = common_ancestor(pair[0], pair[1]);
            if ancestor != pair[1] {
                change(pair[1], rows);
                change(ancestor, rows.wrapping_neg());
            }
        }
    });
    let mut counts: Vec<u32> = changes.into_iter().map(AtomicU32::into_inner).collect();
    for (k, &above) in parent.iter().enumerate().filter(|(_, above)| **above != ROOT) {
        counts[above as usize] = counts[above as usize].wrapping_add(counts[k]);
    }
    counts
}

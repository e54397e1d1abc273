//! Nested dissection: each separator becomes one front, above the fronts of the two sides.

use std::sync::Mutex;

use super::front::Front;
use super::graph::{Graph, scramble};
use super::minimum_degree;
use super::refine::SEPARATOR;
use super::separator::separate;

/// Parts, and whole problems, up to this size are ordered by minimum degree.
const LEAF_VERTICES: usize = 256;

/// The roots of the fronts that eliminate all of `graph`.
pub fn dissect(graph: &Graph) -> Vec<Front> {
    let dissection = Dissection { whole: graph, spare_numbers: Mutex::default() };
    // Rows that touch much of the matrix would be in every separator, and hide its shape.
    let dense_degree = 10 * graph.len().isqrt();
    let all: Vec<u32> = (0..graph.len() as u32).collect();
    let (dense, sparse): (Vec<u32>, Vec<u32>) =
        all.iter().partition(|&&v| graph.degree(v as usize) > dense_degree);
    if dense.is_empty() && all.len() > LEAF_VERTICES {
        return dissection.split(graph, &all, 0);
    }
    dissection.cover(dense, &all, dissection.part(graph, &all, &sparse, 0))
}

struct Dissection<'a> {
    whole: &'a Graph,
    /// Zeroed arrays as long as the whole graph, lent to the leaves.
    spare_numbers: Mutex<Vec<Vec<u32>>>,
}

impl Dissection<'_> {
    /// The fronts of `members` of `graph`, whose vertices are `labels` in the whole graph.
    fn part(&self, graph: &Graph, labels: &[u32], members: &[u32], seed: u64) -> Vec<Front> {
        let labels: Vec<u32> = members.iter().map(|&v| labels[v as usize]).collect();
        if labels.len() > LEAF_VERTICES {
            return self.split(&graph.induced(members), &labels, seed);
        }
        let spares = || self.spare_numbers.lock().expect("no thread panics while it holds the lock");
        let spare = spares().pop();
        let mut numbers = spare.unwrap_or_else(|| vec![0; self.whole.len()]);
        let roots = minimum_degree::eliminate(self.whole, &labels, &mut numbers);
        spares().push(numbers);
        roots
    }

    fn split(&self, graph: &Graph, labels: &[u32], seed: u64) -> Vec<Front> {
        let split = separate(graph, seed);
        let half = |side: u8| {
            self.part(
                graph,
                labels,
                &split.members(side).collect::<Vec<_>>(),
                scramble(seed ^ u64::from(side)),
            )
        };
        let (mut below, mut others) = rayon::join(|| half(0), || half(1));
        below.append(&mut others);
        self.cover(split.members(SEPARATOR).map(|v| labels[v as usize]).collect(), labels, below)
    }

    /// Makes `separator` the parent of the fronts `below` that touch it. Together they eliminate `region`.
    fn cover(&self, separator: Vec<u32>, region: &[u32], below: Vec<Front>) -> Vec<Front> {
        if separator.is_empty() {
            return below;
        }
        let is_pivot = |v: &u32| separator.binary_search(v).is_ok();
        let (children, mut roots): (Vec<_>, Vec<_>) =
            below.into_iter().partition(|front| front.border.iter().any(is_pivot));
        let mut border: Vec<u32> = children.iter().flat_map(|child| &child.border).copied().collect();
        border.extend(separator.iter().flat_map(|&v| self.whole.neighbours(v as usize)));
        border.sort_unstable();
        border.dedup();
        let mut inside = region.iter().peekable();
        border.retain(|v| {
            while inside.next_if(|&u| u < v).is_some() {}
            inside.peek() != Some(&v)
        });
        let mut front = Front {
            pivot_rows: self.whole.weight_of(&separator),
            border_rows: self.whole.weight_of(&border),
            vertices: separator,
            border,
            children: Vec::new(),
        };
        front.adopt(children);
        roots.push(front);
        roots
    }
}

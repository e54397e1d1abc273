//! Nested dissection: each separator is eliminated after the two sides that it parts.
//!
//! George (1973), "Nested dissection of a regular finite element mesh", SIAM J. Numer. Anal. 10.

use super::fiduccia_mattheyses::SEPARATOR;
use super::graph::{Graph, scramble};
use super::minimum_degree;
use super::separator::separate;
use super::spares::Spares;
use crate::interruption;

/// The first cuts are made in this many rounds. A thread that waits within one then cannot take up a whole
/// subtree, and hold up the cut for as long.
const ROUNDS: usize = 4;

/// An order for all of `graph`.
pub fn dissect(graph: &Graph) -> Vec<u32> {
    let dissection = Dissection { whole: graph, spare_numbers: Spares::new() };
    let mut order = Vec::from_iter(0..graph.len() as u32);
    let mut part = Part::new(graph, &order, &order, 0);
    (0..ROUNDS).for_each(|_| part.cut());
    dissection.order(part, &mut order);
    order
}

/// A region of the graph, by the numbers that its vertices have in the whole.
struct Part {
    labels: Vec<u32>,
    shape: Shape,
}

enum Shape {
    Leaf,
    Uncut { graph: Graph, seed: u64 },
    Cut { separator: Vec<u32>, halves: Box<(Part, Part)> },
}

impl Part {
    /// The `members` of `graph`, whose vertices have `labels`.
    fn new(graph: &Graph, labels: &[u32], members: &[u32], seed: u64) -> Self {
        let is_leaf = members.len() <= minimum_degree::MOST_VERTICES;
        let shape = if is_leaf { Shape::Leaf } else { Shape::Uncut { graph: graph.induced(members), seed } };
        Self { labels: members.iter().map(|&v| labels[v as usize]).collect(), shape }
    }

    /// Cuts each region that is still uncut, once.
    fn cut(&mut self) {
        match &mut self.shape {
            Shape::Leaf => {}
            _ if interruption::is_due() => {}
            Shape::Uncut { graph, seed } => {
                let split = separate(graph, *seed);
                let half = |side: u8| {
                    Self::new(graph, &self.labels, &split.members(side), scramble(*seed ^ u64::from(side)))
                };
                let halves = Box::new(rayon::join(|| half(0), || half(1)));
                let separator = split.members(SEPARATOR).iter().map(|&v| self.labels[v as usize]).collect();
                self.shape = Shape::Cut { separator, halves };
            }
            Shape::Cut { halves, .. } => _ = rayon::join(|| halves.0.cut(), || halves.1.cut()),
        }
    }
}

struct Dissection<'a> {
    whole: &'a Graph,
    /// Zeroed arrays as long as the whole graph, lent to the leaves.
    spare_numbers: Spares<Vec<u32>>,
}

impl Dissection<'_> {
    fn order(&self, mut part: Part, order: &mut [u32]) {
        match part.shape {
            // Any order will do for an analysis that is to be dropped.
            _ if interruption::is_due() => order.copy_from_slice(&part.labels),
            Shape::Leaf => order.copy_from_slice(&self.leaf(&part.labels)),
            Shape::Uncut { .. } => {
                part.cut();
                self.order(part, order);
            }
            Shape::Cut { separator, halves } => {
                let (one, other) = *halves;
                let (first, rest) = order.split_at_mut(one.labels.len());
                let (second, last) = rest.split_at_mut(other.labels.len());
                last.copy_from_slice(&separator);
                rayon::join(|| self.order(one, first), || self.order(other, second));
            }
        }
    }

    fn leaf(&self, vertices: &[u32]) -> Vec<u32> {
        let order = |numbers: &mut Vec<u32>| minimum_degree::order(self.whole, vertices, numbers);
        self.spare_numbers.lend(|| vec![0; self.whole.len()], order)
    }
}

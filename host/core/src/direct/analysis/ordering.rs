//! The choice of an order of elimination: very sparse parts first, then dissection or minimum degree, and dense rows
//! last.

use super::amalgamate::amalgamate;
use super::approximate_degree;
use super::cost::seconds;
use super::dissect::dissect;
use super::elimination_tree::{Order, elimination_tree};
use super::forest::Forest;
use super::graph::Graph;
use super::peel::Core;

/// From so many vertices on, minimum degree is tried only on graphs with hubs.
const LARGE_GRAPH: f64 = 50_000.0;

/// An order, cut into fronts.
pub struct Elimination {
    pub order: Order,
    pub forest: Forest,
    /// The front of each position.
    pub front_of: Vec<u32>,
}

impl Elimination {
    /// Eliminates `vertices` in turn, or in an order that fills alike.
    pub fn given(graph: &Graph, vertices: Vec<u32>) -> Self {
        let (order, tree) = elimination_tree(graph, vertices);
        let (forest, front_of) = amalgamate(&tree);
        Self { order, forest, front_of }
    }

    /// Finds an order for the first `count` vertices.
    pub fn best(graph: &Graph, count: usize) -> Self {
        // Rows that touch much of the matrix would be in every separator, and hide its shape.
        let dense_degree = 10 * graph.len().isqrt();
        let (dense, sparse): (Vec<u32>, Vec<u32>) =
            (0..count as u32).partition(|&v| graph.degree(v as usize) > dense_degree);
        let induced = (sparse.len() < graph.len()).then(|| graph.induced(&sparse));
        let core = Core::of(induced.as_ref().unwrap_or(graph));
        let complete = |mut order: Vec<u32>| {
            if let Some(Core { peeled, labels, .. }) = &core {
                order = peeled.iter().copied().chain(order.iter().map(|&v| labels[v as usize])).collect();
            }
            if induced.is_some() {
                order = order.iter().map(|&v| sparse[v as usize]).chain(dense.iter().copied()).collect();
            }
            Self::given(graph, order)
        };
        let rest = core.as_ref().map(|core| &core.graph).or(induced.as_ref()).unwrap_or(graph);
        if !is_irregular(rest) {
            return complete(dissect(rest));
        }
        let by_degree = || approximate_degree::order(rest).map(complete);
        let (by_degree, dissected) = rayon::join(by_degree, || complete(dissect(rest)));
        by_degree.filter(|other| other.burden() < dissected.burden()).unwrap_or(dissected)
    }

    /// Memory counts as much as time.
    fn burden(&self) -> f64 {
        seconds(&self.forest) * self.forest.entries() as f64
    }
}

/// Whether minimum degree may beat dissection. It does not where degrees are even, as in a mesh. It takes one thread, so
/// the larger the graph, the more they must vary, up to a deviation as large as their mean.
fn is_irregular(graph: &Graph) -> bool {
    let degrees = (0..graph.len()).map(|v| graph.degree(v) as u64);
    let (sum, squares) =
        degrees.fold((0, 0), |(sum, squares), degree| (sum + degree, squares + degree * degree));
    let count = graph.len() as f64;
    let relative_variance = squares as f64 * count / (sum as f64).powi(2) - 1.0;
    relative_variance > (count / LARGE_GRAPH).min(1.0)
}

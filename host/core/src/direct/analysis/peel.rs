//! Elimination of the vertices with few neighbours, which leaves the core of a very sparse graph.
//!
//! Each round takes vertices that are not neighbours, so trees and chains go in logarithmic height.
//!
//! - Miller and Reif (1985), "Parallel tree contraction and its application", 26th Symp. Foundations of Computer Science.
//! - Ost, Schulz and Strash (2021), "Engineering data reduction for nested dissection", ALENEX.

use rayon::prelude::*;

use super::graph::Graph;

/// Joining three neighbours adds no more edges than it removes.
const MOST_NEIGHBOURS: usize = 3;
/// Nor may those outweigh the vertex by more than this.
const MOST_WEIGHT: usize = 9;
/// A round copies the graph, and must remove one in so many vertices to repay that.
const LEAST_YIELD: usize = 16;

/// What is left of a graph after the vertices `peeled`, with the edges that they fill in.
pub struct Core {
    pub peeled: Vec<u32>,
    pub graph: Graph,
    /// The number that each vertex had at first.
    pub labels: Vec<u32>,
}

impl Core {
    /// None if too few vertices have few neighbours.
    pub fn of(graph: &Graph) -> Option<Self> {
        let mut core = Self::round(graph, &Vec::from_iter(0..graph.len() as u32))?;
        while let Some(next) = Self::round(&core.graph, &core.labels) {
            core.peeled.extend(next.peeled);
            (core.graph, core.labels) = (next.graph, next.labels);
        }
        Some(core)
    }

    fn round(graph: &Graph, labels: &[u32]) -> Option<Self> {
        let fates = choose(graph)?;
        let (mut peeled, mut staying) = (Vec::new(), Vec::new());
        let number = |(v, &fate): (usize, &Fate)| {
            if fate == Fate::Peeled {
                peeled.push(labels[v]);
                return PEELED;
            }
            staying.push(v as u32);
            staying.len() as u32 - 1
        };
        let numbers = Vec::from_iter(fates.iter().enumerate().map(number));
        let graph = Graph::build(
            staying.iter().map(|&v| graph.weights[v as usize]).collect(),
            false,
            |k| graph.degree(staying[k] as usize) * (MOST_NEIGHBOURS - 1),
            Vec::new,
            |found, k, list| {
                found.clear();
                for &u in graph.neighbours(staying[k] as usize) {
                    match numbers[u as usize] {
                        PEELED => {
                            found.extend(graph.neighbours(u as usize).iter().map(|&w| numbers[w as usize]))
                        }
                        number => found.push(number),
                    }
                }
                if fates[staying[k] as usize] == Fate::Neighbour {
                    found.retain(|&number| number as usize != k);
                    found.sort_unstable();
                    found.dedup();
                }
                list.neighbours[..found.len()].copy_from_slice(found);
                found.len()
            },
        );
        Some(Self { peeled, graph, labels: staying.iter().map(|&v| labels[v as usize]).collect() })
    }
}

/// In place of a vertex's new number.
const PEELED: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Untouched,
    Peeled,
    Neighbour,
}

/// An independent set, by fewest neighbours first.
fn choose(graph: &Graph) -> Option<Vec<Fate>> {
    let is_cheap = |&v: &usize| match graph.neighbours(v) {
        [] | [_] => true,
        all => {
            all.len() <= MOST_NEIGHBOURS && graph.weight_of(all) <= MOST_WEIGHT * graph.weights[v] as usize
        }
    };
    let candidates: Vec<usize> =
        (0..graph.len()).into_par_iter().with_min_len(4096).filter(is_cheap).collect();
    let (mut fates, mut count) = (vec![Fate::Untouched; graph.len()], 0);
    for degree in 0..=MOST_NEIGHBOURS {
        for &v in &candidates {
            if graph.degree(v) == degree && fates[v] == Fate::Untouched {
                graph.neighbours(v).iter().for_each(|&u| fates[u as usize] = Fate::Neighbour);
                (fates[v], count) = (Fate::Peeled, count + 1);
            }
        }
    }
    (count > graph.len() / LEAST_YIELD).then_some(fates)
}

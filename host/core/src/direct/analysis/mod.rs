//! What is decided before factoring: the order of elimination, the fronts, matchings and scales.
//!
//! An assembly tree is made in steps: `compress` gives a graph, `ordering` an order, `elimination_tree` the sizes of its
//! columns, `amalgamate` the fronts, and `fronts` their borders.
//!
//! Every result is the same on each run and for any number of threads.

mod amalgamate;
mod approximate_degree;
mod assignment;
mod blocks;
mod coarsen;
mod compress;
mod cost;
mod dissect;
mod elimination_tree;
mod fiduccia_mattheyses;
mod forest;
mod fronts;
mod graph;
mod matching;
mod minimum_degree;
mod ordering;
mod pairing;
mod path_search;
mod peel;
mod radix_heap;
mod scaling;
mod separator;
mod spares;
#[cfg(test)]
mod tests;
mod tree;

pub(super) use self::graph::pieces;
pub use blocks::{Blocks, block_stages, plan_unsymmetric};
pub use matching::{Matching, match_rows, match_rows_telling};
pub use pairing::{Pairing, match_symmetric};
pub use scaling::{balance, equilibrate, symmetrise};
pub use tree::{AssemblyTree, Constraints, assembly_tree};

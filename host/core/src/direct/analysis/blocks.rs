//! The block triangular form, in which only the diagonal blocks are factored.
//!
//! - Tarjan (1972), "Depth-first search and linear graph algorithms", SIAM J. Comput. 1.
//! - Duff and Reid (1978), "An implementation of Tarjan's algorithm for the block triangularization of a matrix", ACM
//!   Trans. Math. Softw. 4.

use super::compress::{Pattern, is_symmetric};
use super::cost::{STAGE_LATENCY, seconds};
use super::tree::{AssemblyTree, Constraints, Outline};

/// If one block has this share of the rows, and the others too few to fill much, they do not repay their stages.
const DOMINANT_SHARE: f64 = 0.75;
const FEW_ROWS: usize = 4096;
/// So many stages take about as long as the levels of any large tree.
const FEW_STAGES: u32 = 100;

/// The strongly connected components of a pattern. An entry (i, j) between two has j in an earlier stage than i.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// Blocks are numbered from 0, so that the matrix is block lower triangular.
    pub block_of: Vec<u32>,
    pub stage_of_row: Vec<u32>,
    pub stages: u32,
}

/// The blocks of a pattern with a full diagonal, in as few stages as can be. None if no entry joins two blocks.
pub fn block_stages(offsets: &[u32], columns: &[u32]) -> Option<Blocks> {
    const UNSEEN: u32 = 0;
    const FINISHED: u32 = u32::MAX;
    let pattern = Pattern { offsets, columns };
    let n = pattern.rows();
    // Unlike the search, this test uses every thread.
    if is_symmetric(n, |i| pattern.row(i)) {
        return None;
    }
    let (mut block_of, mut stage_of_row, mut blocks) = (vec![0; n], vec![0; n], 0);
    // The earliest place in `open`, counted from 1, that each row is known to reach.
    let mut low = vec![UNSEEN; n];
    // The rows without a block yet, and the search's path: a row, its place, and its next entry.
    let (mut open, mut path) = (Vec::new(), Vec::new());
    for root in 0..n {
        let mut fresh = (low[root] == UNSEEN).then_some(root);
        loop {
            if let Some(i) = fresh.take() {
                open.push(i);
                low[i] = open.len() as u32;
                path.push((i, low[i], offsets[i]));
            }
            let Some(&mut (i, place, ref mut next)) = path.last_mut() else { break };
            while *next < offsets[i + 1] && fresh.is_none() {
                let j = columns[*next as usize] as usize;
                match low[j] {
                    UNSEEN => fresh = Some(j),
                    FINISHED => stage_of_row[i] = stage_of_row[i].max(stage_of_row[j] + 1),
                    reached => low[i] = low[i].min(reached),
                }
                *next += u32::from(fresh.is_none());
            }
            if fresh.is_none() && path.pop().is_some() && low[i] == place {
                let start = place as usize - 1;
                let stage = open[start..].iter().map(|&i| stage_of_row[i]).fold(0, u32::max);
                open.drain(start..)
                    .for_each(|i| (low[i], block_of[i], stage_of_row[i]) = (FINISHED, blocks, stage));
                blocks += 1;
            }
        }
    }
    let stages = stage_of_row.iter().max()? + 1;
    (stages > 1).then_some(Blocks { block_of, stage_of_row, stages })
}

/// The tree of the diagonal blocks alone, with those blocks, or else the tree of the whole: whichever costs less.
///
/// The pattern is square, with ascending rows and a full diagonal.
pub fn plan_unsymmetric(offsets: &[u32], columns: &[u32]) -> (AssemblyTree, Option<Blocks>) {
    let pattern = Pattern { offsets, columns };
    let whole = || Outline::new(pattern, Constraints::default());
    let Some(blocks) = block_stages(offsets, columns).filter(|blocks| !has_dominant_block(blocks)) else {
        return (whole().into_tree(), None);
    };
    let (mut inner_offsets, mut inner_columns) = (vec![0], Vec::new());
    for (i, block) in blocks.block_of.iter().enumerate() {
        inner_columns.extend(pattern.row(i).iter().filter(|&&j| blocks.block_of[j as usize] == *block));
        inner_offsets.push(inner_columns.len() as u32);
    }
    let inner = Pattern { offsets: &inner_offsets, columns: &inner_columns };
    let (split, whole) = rayon::join(
        || Outline::new(inner, Constraints::default()),
        || (blocks.stages > FEW_STAGES).then(whole),
    );
    let cost = |outline: &Outline| seconds(&outline.elimination.forest);
    match whole.filter(|whole| cost(whole) < cost(&split) + STAGE_LATENCY * f64::from(blocks.stages)) {
        Some(whole) => (whole.into_tree(), None),
        None => (split.into_tree(), Some(blocks)),
    }
}

fn has_dominant_block(blocks: &Blocks) -> bool {
    let rows = blocks.block_of.len();
    let mut sizes = vec![0; rows];
    blocks.block_of.iter().for_each(|&block| sizes[block as usize] += 1);
    sizes.into_iter().any(|size| size as f64 >= DOMINANT_SHARE * rows as f64 && rows - size <= FEW_ROWS)
}

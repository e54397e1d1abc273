//! Which rank factors what: whole subtrees below, and blocks of every front above them.
//!
//! Geist and Ng (1989), "Task scheduling for parallel sparse Cholesky factorization", Int. J. Parallel Program. 18.

use std::ops::Range;

use hotloop_device::direct::WINDOW;
use serde::{Deserialize, Serialize};

use super::backend::Shape;
use crate::direct::Kind;
use crate::direct::analysis::AssemblyTree;
use crate::direct::front::{Family, Front, roots};

/// Stands for the rank of a front that is split.
pub(super) const SPLIT: u32 = u32::MAX;
/// The share of all the work by which the slowest rank's subtrees may outlast an even deal.
const IMBALANCE: f64 = 0.03;
/// Each split front costs some rounds of messages, in every solve too.
const SPLIT_FRONTS_A_RANK: usize = 32;
const TURNS_A_RANK: usize = 64;
/// The blocks that each rank should have of a front, so that they end at about the same time.
const BLOCKS_A_RANK: usize = 4;

/// The root of a subtree, whose parent is split.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Root {
    pub rank: usize,
    /// Its number among that rank's fronts.
    pub front: u32,
    pub border: Range<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SplitFront {
    pub own: Range<u32>,
    pub border: Range<usize>,
    /// Numbers among the roots and then the split fronts.
    pub children: Vec<usize>,
    pub level: usize,
    pub first_turn: usize,
}

impl SplitFront {
    pub fn front(&self) -> Front {
        Front::new(self.own.clone(), self.border.clone())
    }
}

/// Some columns of a front, or of an update matrix, and the rank that has them.
#[derive(Clone)]
pub(super) struct Block {
    pub slots: Range<usize>,
    pub height: usize,
    pub owner: usize,
}

impl Block {
    pub fn shape(&self) -> Shape {
        Shape { height: self.height, columns: self.slots.len() }
    }
}

/// The top of the tree, which all ranks know.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Top {
    pub roots: Vec<Root>,
    /// Children first.
    pub fronts: Vec<SplitFront>,
    pub borders: Vec<u32>,
    /// The owners of successive blocks, in a cycle.
    turns: Vec<usize>,
    active_ranks: usize,
    widest: usize,
}

impl Top {
    /// A front's blocks. None has both pivots and slots that are passed on.
    pub fn cut(&self, front: &Front, first_turn: usize) -> Vec<Block> {
        let even = (front.height() / (BLOCKS_A_RANK * self.active_ranks)).next_multiple_of(WINDOW);
        let (width, height) = (even.clamp(WINDOW, self.widest), front.height());
        let stretches = [0..front.pivots, front.pivots..height].into_iter().flat_map(|slots| {
            slots.clone().step_by(width).map(move |start| start..slots.end.min(start + width))
        });
        let owners = self.turns.iter().cycle().skip(first_turn % self.turns.len());
        stretches
            .zip(owners)
            .map(|(slots, &owner)| Block { height: height - slots.start, slots, owner })
            .collect()
    }
}

pub(super) struct Mapping {
    /// For each front, its rank or [`SPLIT`].
    pub homes: Vec<u32>,
    pub top: Top,
}

/// Deals the subtrees out, the heaviest first, each to the rank that would end it soonest. Gives their ranks, and when the
/// last ends.
fn deal(subtrees: &[u32], work: &[f64], shares: &[f64]) -> (Vec<usize>, f64) {
    let (mut loads, mut last) = (vec![0.0; shares.len()], 0.0f64);
    let rank_of = |&f: &u32| {
        let ends = (0..shares.len()).map(|rank| (rank, (loads[rank] + work[f as usize]) / shares[rank]));
        let (rank, end) = ends.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are ranks");
        (loads[rank], last) = (loads[rank] + work[f as usize], last.max(end));
        rank
    };
    (subtrees.iter().map(rank_of).collect(), last)
}

/// A sequence of ranks in which each comes as often as its share says, and as evenly as can be.
fn turns(shares: &[f64]) -> Vec<usize> {
    let mut had = vec![0.0; shares.len()];
    let next = |_| {
        let due = |rank: usize| (had[rank] + 0.5) / shares[rank];
        let rank = (0..shares.len()).min_by(|&a, &b| due(a).total_cmp(&due(b))).expect("there are ranks");
        had[rank] += 1.0;
        rank
    };
    (0..TURNS_A_RANK * shares.len()).map(next).collect()
}

impl Mapping {
    /// The `shares` sum to one. A block has at most `widest` columns.
    pub fn new(tree: &AssemblyTree, kind: Kind, shares: &[f64], widest: usize) -> Self {
        let (family, count) = (Family::of(tree), tree.parent.len());
        let work = family.subtree_work(tree, kind);
        let active_ranks = shares.iter().filter(|&&share| share > 0.0).count();
        let (mut subtrees, mut split) = (Vec::from_iter(roots(tree)), Vec::new());
        let work_of = |subtrees: &[u32]| subtrees.iter().map(|&f| work[f as usize]).sum::<f64>();
        let total = work_of(&subtrees);
        let ranks = loop {
            subtrees.sort_by(|&a, &b| work[b as usize].total_cmp(&work[a as usize]));
            let (ranks, end) = deal(&subtrees, &work, shares);
            if end <= work_of(&subtrees) + IMBALANCE * total
                || split.len() == SPLIT_FRONTS_A_RANK * active_ranks
            {
                break ranks;
            }
            let heaviest = subtrees.remove(0);
            split.push(heaviest);
            subtrees.extend(family.children(heaviest));
        };

        let (mut homes, mut levels) = (vec![SPLIT; count], vec![0; count]);
        subtrees.iter().zip(ranks).for_each(|(&f, rank)| homes[f as usize] = rank as u32);
        for (f, parent) in tree.parent.iter().enumerate().rev() {
            let Some(parent) = parent.map(|parent| parent as usize) else { continue };
            levels[f] = levels[parent] + 1;
            homes[f] = if homes[parent] == SPLIT { homes[f] } else { homes[parent] };
        }

        let mut top = Top { turns: turns(shares), active_ranks, widest, ..Top::default() };
        let add_border = |borders: &mut Vec<u32>, f: usize| {
            let start = borders.len();
            borders.extend(&tree.borders[Front::of(tree, f).border]);
            start..borders.len()
        };
        let (mut numbers, mut counts) = (vec![0; count], vec![0; shares.len()]);
        for f in (0..count).filter(|&f| homes[f] != SPLIT) {
            let rank = homes[f] as usize;
            if tree.parent[f].is_some_and(|parent| homes[parent as usize] == SPLIT) {
                numbers[f] = top.roots.len();
                top.roots.push(Root { rank, front: counts[rank], border: add_border(&mut top.borders, f) });
            }
            counts[rank] += 1;
        }
        let mut first_turn = 0;
        for f in (0..count).filter(|&f| homes[f] == SPLIT) {
            numbers[f] = top.roots.len() + top.fronts.len();
            let (front, border) = (Front::of(tree, f), add_border(&mut top.borders, f));
            let children = family.children(f as u32).iter().map(|&c| numbers[c as usize]).collect();
            top.fronts.push(SplitFront {
                own: front.own.clone(),
                border,
                children,
                level: levels[f],
                first_turn,
            });
            first_turn += top.cut(&front, 0).len();
        }
        Self { homes, top }
    }
}

//! Amalgamation: making a child part of its parent, where the time saved is worth the zeros stored.
//!
//! Each round merges whatever saves more than a price for each zero. The price falls until the budget of zeros is spent.
//!
//! Ashcraft and Grimes (1989), "The influence of relaxed supernode partitions on the multifrontal method", ACM Trans.
//! Math. Softw. 15.

use rayon::prelude::*;

use super::cost::{is_large, latency, work};
use super::forest::{Below, Forest, Subtrees};
use super::graph::LIGHT_TASK;

/// The most zeros to store, for each true entry of the factor.
const ZEROS_PER_ENTRY: f64 = 0.25;
/// So few zeros cost nothing, and let a tiny matrix be a few fronts.
const FREE_ZEROS: f64 = 2000.0;
/// Memory has a worth of its own: no zero is stored to save fewer seconds.
const LOWEST_PRICE: f64 = 1e-10;
/// The price falls by this factor, and by its root after each round that would overspend.
const FIRST_STEP: f64 = 4.0;
const LAST_STEP: f64 = 1.3;

/// The fronts, and which of them holds each node of the elimination `tree`.
pub fn amalgamate(tree: &Forest) -> (Forest, Vec<u32>) {
    let (mut forest, mut front_of) = fundamental_supernodes(tree);
    let mut budget = ZEROS_PER_ENTRY * forest.entries() as f64 + FREE_ZEROS;
    let mut paths = CriticalPaths::of(&forest);
    let (mut price, mut step) = ((paths.overhead / budget).max(LOWEST_PRICE), FIRST_STEP);
    let mut is_first_round = true;
    while step >= LAST_STEP && forest.edges().next().is_some() {
        let fronts = Round { forest: &forest, paths: &paths, price }.run();
        let zeros = fronts.iter().map(|front| front.zeros).sum::<u64>() as f64;
        if zeros > budget {
            step = if is_first_round { step } else { step.sqrt() };
            price *= step;
            continue;
        }
        if fronts.iter().any(|front| front.is_merged) {
            let (merged, numbers) = forest.merged(|f| fronts[f].is_merged);
            front_of.par_iter_mut().with_min_len(LIGHT_TASK).for_each(|f| *f = numbers[*f as usize]);
            (paths, forest) = (CriticalPaths::of(&merged), merged);
        }
        // The first round knew only the paths of the unmerged tree.
        if price <= LOWEST_PRICE && !is_first_round {
            break;
        }
        (budget, is_first_round, price) = (budget - zeros, false, (price / step).max(LOWEST_PRICE));
    }
    (forest, front_of)
}

/// Merges each only child whose border is all of its parent.
fn fundamental_supernodes(tree: &Forest) -> (Forest, Vec<u32>) {
    let mut children = vec![0u8; tree.len()];
    tree.edges().for_each(|(_, above)| children[above] = children[above].saturating_add(1));
    tree.merged(|k| {
        let above = tree.parent[k] as usize;
        children.get(above) == Some(&1) && tree.border[k] == tree.pivots[above] + tree.border[above]
    })
}

struct CriticalPaths {
    subtrees: Subtrees,
    /// How much of the time saved at each front the whole saves. Children that finish about last share their parent's.
    share: Vec<f32>,
    /// The seconds that the fronts would cost with nothing in them: about the most that merging saves.
    overhead: f64,
}

impl CriticalPaths {
    /// A child that finishes earlier than the last by this part of the time is not expected to become critical.
    const SLACK: f64 = 0.3;

    fn of(forest: &Forest) -> Self {
        // The last place is for a parent of all roots.
        let count = forest.len();
        let above = |f: usize| count.min(forest.parent[f] as usize);
        let (mut time, mut by_levels) = (vec![[0.0f64; 2]; count + 1], vec![false; count + 1]);
        for f in 0..count {
            by_levels[f] |= is_large(forest.pivots[f], forest.border[f]);
            by_levels[above(f)] |= by_levels[f];
            time[f][1] = time[f][0] + latency(forest.pivots[f], by_levels[f]);
            time[above(f)][0] = time[above(f)][0].max(time[f][1]);
        }
        let (mut share, mut sums) = (vec![1.0f32; count + 1], vec![0.0f32; count + 1]);
        for f in 0..count {
            let ([_, finish], [last, _]) = (time[f], time[above(f)]);
            share[f] = (1.0 - (last - finish) / (Self::SLACK * last)).max(0.0) as f32;
            sums[above(f)] += share[f];
        }
        let mut overhead = 0.0;
        for f in (0..count).rev() {
            let part = share[f] * share[above(f)] / sums[above(f)];
            // Subnormal numbers are slow.
            share[f] = if part < 1e-9 { 0.0 } else { part };
            overhead += work(0, 0) + f64::from(share[f]) * latency(0, by_levels[f]);
        }
        Self { subtrees: Subtrees::of(forest), share, overhead }
    }
}

/// A front with the children that it has taken in this round.
#[derive(Clone, Copy, Default)]
struct Front {
    pivots: u32,
    goes_by_levels: bool,
    is_merged: bool,
    /// When all the fronts below are done.
    start: f64,
    zeros: u64,
}

impl Front {
    fn finish(&self) -> f64 {
        self.start + latency(self.pivots, self.goes_by_levels)
    }
}

struct Round<'a> {
    forest: &'a Forest,
    paths: &'a CriticalPaths,
    price: f64,
}

impl Round<'_> {
    fn run(&self) -> Vec<Front> {
        let mut fronts = rayon::iter::repeat_n(Front::default(), self.forest.len())
            .with_min_len(LIGHT_TASK)
            .collect::<Vec<_>>();
        self.paths.subtrees.bottom_up(&mut fronts, &|children, f, below| self.settle(f, children, below));
        fronts
    }

    /// Chooses the children that `f` takes.
    fn settle(&self, f: usize, children: &mut Vec<(f64, usize)>, mut below: Below<Front>) -> Front {
        let (pivots, border) = (self.forest.pivots[f], self.forest.border[f]);
        let mut alone = Front { pivots, goes_by_levels: is_large(pivots, border), ..Front::default() };
        children.clear();
        for c in self.paths.subtrees.children(f) {
            alone.goes_by_levels |= below.get(c).goes_by_levels;
            children.push((below.get(c).finish(), c));
        }
        children.sort_by(|a, b| b.0.total_cmp(&a.0));
        let finish_of = |k: usize| children.get(k).map_or(0.0, |child| child.0);
        // The cost of `front` if it waits for a child until `ready`.
        let cost = |front: &Front, ready: f64| {
            let finish = Front { start: front.start.max(ready), ..*front }.finish();
            f64::from(self.paths.share[f]) * finish
                + work(front.pivots, border)
                + self.price * front.zeros as f64
        };
        let with = |front: &Front, c: usize, child: &Front| {
            let lacking = front.pivots + border - self.forest.border[c];
            let pivots = front.pivots + child.pivots;
            let merged = Front {
                pivots,
                goes_by_levels: front.goes_by_levels || is_large(pivots, border),
                is_merged: false,
                start: front.start.max(child.start),
                zeros: front.zeros + u64::from(child.pivots) * u64::from(lacking),
            };
            (merged, work(child.pivots, self.forest.border[c]))
        };

        // The path gets shorter only if all the last children go, so those are tried together.
        let (mut front, mut taken, mut least) = (alone, 0, cost(&alone, finish_of(0)));
        let (mut trial, mut saved) = (alone, 0.0);
        for (k, &(_, c)) in children.iter().enumerate() {
            let (merged, work) = with(&trial, c, below.get(c));
            (trial, saved) = (merged, saved + work);
            let net = cost(&trial, finish_of(k + 1)) - saved;
            if net < least {
                (front, taken, least) = (trial, k + 1, net);
            }
        }
        children[..taken].iter().for_each(|&(_, c)| below.get(c).is_merged = true);
        front.start = front.start.max(finish_of(taken));
        for &(_, c) in children.iter().skip(taken + 1) {
            let (merged, saved) = with(&front, c, below.get(c));
            if cost(&merged, 0.0) - saved < cost(&front, 0.0) {
                (front, below.get(c).is_merged) = (merged, true);
            }
        }
        front
    }
}

//! The order in which fronts are factored, and the memory that it takes.

use super::forest::{Class, Forest};
use crate::direct::Kind;
use crate::direct::front::Front;

/// Fronts that are factored together.
///
/// First comes the *bottom*: every subtree of small fronts. The update matrices of their roots stay, and the others go when
/// the bottom ends. Each later batch has fronts at one distance from their roots. Their other children are the latest
/// fronts one level deeper that are not yet used up. So the update matrices of even levels form a stack, and those of odd
/// levels another.
#[derive(Clone)]
pub(super) struct Batch {
    /// Children before their parents.
    pub fronts: Vec<u32>,
    /// Negative for extra roots, and `None` at the bottom.
    pub level: Option<isize>,
    pub ends_the_bottom: bool,
}

impl Batch {
    pub fn at_level(fronts: Vec<u32>, level: isize) -> Self {
        Self { fronts, level: Some(level), ends_the_bottom: false }
    }
}

/// Sizes are in values, and assume that no pivot is delayed.
pub(super) struct Schedule {
    pub batches: Vec<Batch>,
    /// The most that update matrices and scratch hold at one time.
    pub work_len: usize,
    /// The factors of each batch.
    pub factor_lens: Vec<usize>,
}

impl Schedule {
    /// Whole levels at a time, as far as the limits allow; where they do not, subtrees go one after another.
    /// A single front may exceed them.
    pub fn new(forest: &Forest, kind: Kind, work_limit: usize, factor_limit: usize) -> Self {
        let total = |level: &[u32], len: &dyn Fn(&Front) -> usize| {
            level.iter().map(|&f| len(forest.front(f))).sum::<usize>()
        };
        let updates = |level: &[u32]| total(level, &Front::update_len);
        let factors = |level: &[u32]| total(level, &|front| front.factor_len(kind));
        let is_large = |f: &u32| forest.class(*f) == Class::Tiled;
        let children = |level: &[u32]| {
            Vec::from_iter(level.iter().flat_map(|&f| forest.children(f)).copied().filter(is_large))
        };
        let work = |level: &[u32], below: &[u32]| {
            updates(level) + total(level, &|front| front.scratch_len(kind)) + updates(below)
        };
        // The levels of some subtrees with their peak, unless they exceed the limits.
        let by_levels = |tops: &[u32], held: usize| {
            let (mut levels, mut level, mut peak) = (Vec::new(), tops.to_vec(), 0);
            while !level.is_empty() {
                let below = children(&level);
                peak = peak.max(held + work(&level, &below));
                if peak > work_limit || factors(&level) > factor_limit {
                    return None;
                }
                levels.push(std::mem::replace(&mut level, below));
            }
            Some((levels, peak))
        };

        // Built from the roots down, which is backwards. `held` is what earlier subtrees leave waiting.
        let small = Vec::from_iter((0..forest.len() as u32).filter(|f| !is_large(f)));
        let (mut batches, mut work_len) = (Vec::new(), updates(&small));
        let held = updates(&Vec::from_iter(small.iter().copied().filter(|&f| !forest.is_inner(f))));
        let mut pending = vec![(Vec::from_iter(forest.roots().iter().copied().filter(is_large)), 0, held)];
        while let Some((mut tops, level, held)) = pending.pop() {
            if let Some((levels, peak)) = by_levels(&tops, held) {
                batches.extend(
                    levels.into_iter().zip(level..).map(|(fronts, level)| Batch::at_level(fronts, level)),
                );
                work_len = work_len.max(peak);
            } else if tops.len() > 1 {
                let later = tops.split_off(tops.len() / 2);
                let waiting = held + updates(&tops);
                pending.extend([(tops, level, held), (later, level, waiting)]);
            } else {
                let below = children(&tops);
                work_len = work_len.max(held + work(&tops, &below));
                batches.push(Batch::at_level(tops, level));
                pending.push((below, level + 1, held));
            }
        }
        let mut rest = &small[..];
        while !rest.is_empty() {
            let mut len = 0;
            let fits = |&&f: &&u32| {
                len += forest.front(f).factor_len(kind);
                len <= factor_limit
            };
            let (earlier, last) =
                rest.split_at(rest.len() - rest.iter().rev().take_while(fits).count().max(1));
            batches.push(Batch {
                fronts: last.to_vec(),
                level: None,
                ends_the_bottom: rest.len() == small.len(),
            });
            rest = earlier;
        }
        batches.reverse();
        Self { factor_lens: batches.iter().map(|batch| factors(&batch.fronts)).collect(), batches, work_len }
    }
}

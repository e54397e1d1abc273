//! Where a front has its variables, and those that its children pass.

use std::borrow::Cow;

use hotloop_device::direct::{NO_VARIABLE, Side};
use rayon::prelude::*;

use crate::direct::analysis::{AssemblyTree, pieces};
use crate::direct::front::Front;

/// Beside the tree's `borders`: each variable's slot in the parent, if no pivot is delayed.
pub(super) fn border_slots(tree: &AssemblyTree) -> Vec<u32> {
    let mut slots = vec![0; tree.borders.len()];
    let rooms = pieces(&mut slots, tree.border_offsets.windows(2).map(|ends| ends[1] - ends[0]));
    rooms.into_par_iter().with_min_len(64).enumerate().for_each(|(f, room)| {
        let Some(parent) = tree.parent[f].map(|parent| Front::of(tree, parent as usize)) else { return };
        let (border, mut at) = (&tree.borders[parent.border.clone()], 0);
        for (slot, &v) in room.iter_mut().zip(&tree.borders[tree.border_offsets[f]..]) {
            if !parent.own.contains(&v) && border[at] != v {
                at += if border[at + 1] == v { 1 } else { border[at..].partition_point(|&w| w < v) };
            }
            *slot = if parent.own.contains(&v) { v - parent.own.start } else { (parent.pivots + at) as u32 };
        }
    });
    slots
}

/// The slots of one front, on one side.
pub(super) struct Slots<'a> {
    front: &'a Front,
    tree: &'a AssemblyTree,
    side: Side,
    /// The variables of an amended front's head, ascending, each with its slot.
    amended: Vec<(u32, u32)>,
}

impl<'a> Slots<'a> {
    #[inline]
    pub fn new(front: &'a Front, tree: &'a AssemblyTree, side: Side) -> Self {
        let mut amended = Vec::new();
        if front.is_amended() {
            amended.extend(front.head().map(|slot| slot[side as usize]).zip(0..));
            amended.sort_unstable();
        }
        Self { front, tree, side, amended }
    }

    /// For an index among the own variables and then the border.
    #[inline(always)]
    pub fn of_index(&self, index: usize) -> usize {
        match index.checked_sub(self.front.own.len()) {
            Some(beyond) if self.amended.is_empty() => self.front.pivots + beyond,
            Some(beyond) => self.amended.len() + beyond,
            None if self.amended.is_empty() => index,
            None => self.of_variable(self.front.own.start + index as u32) as usize,
        }
    }

    /// [`NO_VARIABLE`] for one that the front lacks, since a child has set it aside.
    fn of_variable(&self, variable: u32) -> u32 {
        if let Ok(at) = self.amended.binary_search_by_key(&variable, |entry| entry.0) {
            return self.amended[at].1;
        } else if self.front.own.contains(&variable) {
            return variable - self.front.own.start;
        }
        let in_border = self.tree.borders[self.front.border.clone()].binary_search(&variable);
        in_border.map_or(NO_VARIABLE, |at| self.of_index(self.front.own.len() + at) as u32)
    }

    /// The slot here of each variable that `child` passes. Those that are borrowed ascend.
    #[inline]
    pub fn of_child<'b>(&self, child: &Front, border_slots: &'b [u32]) -> Cow<'b, [u32]> {
        if self.amended.is_empty() && child.delayed().is_empty() {
            return Cow::Borrowed(&border_slots[child.border.clone()]);
        }
        // Without the delays a border variable's slot would be its index, or as far past the pivots as that is past the own.
        let (own, plain_pivots) = (self.front.own.len(), self.front.own.len().next_multiple_of(2));
        let index = |&slot: &u32| {
            if (slot as usize) < own { slot as usize } else { slot as usize - plain_pivots + own }
        };
        let border = border_slots[child.border.clone()].iter().map(|slot| self.of_index(index(slot)) as u32);
        child.delayed().iter().map(|slot| self.of_variable(slot[self.side as usize])).chain(border).collect()
    }
}

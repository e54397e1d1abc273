//! The symbolic factorisation: the border of each front, and a limit on its children.

use hotloop_device::direct::MOST_CHILDREN;
use rayon::prelude::*;

use super::elimination_tree::Order;
use super::forest::{Forest, ROOT, Subtrees};
use super::graph::{Graph, Groups, LIGHT_TASK};

#[derive(Clone, Default)]
pub struct Front {
    /// The positions of the later vertices that this front updates, ascending.
    pub border: Vec<u32>,
    children: Vec<u32>,
    height: u32,
}

/// The fronts of `forest`, whose `pivots` are positions in `order`, and a postorder of them. Some get new parents.
pub fn list_fronts(
    graph: &Graph,
    order: &Order,
    forest: &mut Forest,
    pivots: &Groups,
) -> (Vec<Front>, Vec<u32>) {
    let subtrees = Subtrees::of(forest);
    let mut fronts: Vec<_> =
        rayon::iter::repeat_n(Front::default(), forest.len()).with_min_len(LIGHT_TASK).collect();
    subtrees.bottom_up(&mut fronts, &|found: &mut Vec<u32>, f, mut below| {
        let pivots = pivots.members(f);
        let last = pivots[pivots.len() - 1];
        found.clear();
        for &k in pivots {
            found.extend(order.neighbours(graph, k as usize).filter(|&j| j > last));
        }
        let (mut children, mut height) = (Vec::from_iter(subtrees.children(f).map(|c| c as u32)), 0);
        children.reverse();
        for &c in &children {
            let child = below.get(c as usize);
            found.extend(&child.border[child.border.partition_point(|&j| j <= last)..]);
            height = height.max(child.height + 1);
        }
        found.sort();
        found.dedup();
        Front { border: found.clone(), children, height }
    });

    let mut waiting = Vec::from_iter((0..forest.len() as u32).filter(|&f| forest.parent[f as usize] == ROOT));
    let mut postorder = Vec::with_capacity(forest.len());
    while let Some(f) = waiting.pop() {
        if fronts[f as usize].children.len() > MOST_CHILDREN {
            fan_in(&mut fronts, f as usize, forest);
        }
        waiting.extend(&fronts[f as usize].children);
        postorder.push(f);
    }
    postorder.reverse();
    (fronts, postorder)
}

/// Hangs the lowest children of `f` under some of their own number, which may in turn be left with too many.
fn fan_in(fronts: &mut [Front], f: usize, forest: &mut Forest) {
    let mut children = std::mem::take(&mut fronts[f].children);
    let excess = children.len() - MOST_CHILDREN;
    let groups = excess.div_ceil(children.len().div_ceil(MOST_CHILDREN).max(MOST_CHILDREN) - 1);
    children
        .sort_by_key(|&c| std::cmp::Reverse((fronts[c as usize].height, fronts[c as usize].border.len())));
    let mut lowest = children.split_off(MOST_CHILDREN - groups);
    lowest.sort_by(|&a, &b| fronts[a as usize].border.cmp(&fronts[b as usize].border));
    for k in 0..groups {
        let group = &lowest[k * lowest.len() / groups..(k + 1) * lowest.len() / groups];
        // The host stores zeros for each of its pivots.
        let burden = |&&c: &&u32| (forest.pivots[c as usize], fronts[c as usize].children.len());
        let host = *group.iter().min_by_key(burden).expect("there are more children than groups");
        let mut border = Vec::from_iter(group.iter().flat_map(|&c| &fronts[c as usize].border).copied());
        border.sort_unstable();
        border.dedup();
        let height = group.iter().map(|&c| fronts[c as usize].height + 1).fold(0, u32::max);
        let front = &mut fronts[host as usize];
        (front.border, front.height) = (border, height);
        for &guest in group.iter().filter(|&&c| c != host) {
            front.children.push(guest);
            forest.parent[guest as usize] = host;
        }
        children.push(host);
    }
    children.sort_unstable();
    fronts[f].children = children;
}

//! The seconds that a factorisation and a solve take on a GPU, roughly. It only has to rank trees.
//!
//! Subtrees of small fronts run first, in one launch, each front as soon as its children are done. Large fronts and
//! their ancestors follow level by level.

use super::forest::{Forest, ROOT};

/// The orders up to which a front is one narrow block of threads, and one block at all.
const TINY_ORDER: u32 = 32;
const SMALL_ORDER: u32 = 64;
const TILE: u32 = 64;

/// On the critical path, for a front and for each of its pivots.
const SMALL_LATENCY: [f64; 2] = [6e-6, 0.3e-6];
const LARGE_LATENCY: [f64; 2] = [30e-6, 0.55e-6];
/// A front's share of the machine, whatever it holds: tiny, small and large. This also stands for a CPU's overhead.
const OVERHEAD: [f64; 3] = [15e-9, 35e-9, 60e-9];
/// An entry is written once and read once, at 2.5 TB/s.
const SECONDS_PER_ENTRY: f64 = 16.0 / 2.5e12;
const SECONDS_PER_OPERATION: f64 = 1.0 / 35e12;
/// For each stage of a block triangular solve.
pub const STAGE_LATENCY: f64 = 5e-6;

pub fn is_large(pivots: u32, border: u32) -> bool {
    pivots.next_multiple_of(2) + border > SMALL_ORDER
}

/// What a front adds to a path through it. It goes by levels if it or any front below it is large.
pub fn latency(pivots: u32, goes_by_levels: bool) -> f64 {
    let [per_front, per_pivot] = if goes_by_levels { LARGE_LATENCY } else { SMALL_LATENCY };
    per_front + per_pivot * f64::from(pivots)
}

/// What a front takes of a machine that is kept busy.
pub fn work(pivots: u32, border: u32) -> f64 {
    let is_large = is_large(pivots, border);
    let class = usize::from(pivots.next_multiple_of(2) + border > TINY_ORDER) + usize::from(is_large);
    let (p, b) = (f64::from(pivots), f64::from(border));
    // On average a large front's last tile is half empty.
    let tiled = if is_large { b + f64::from(TILE / 2) } else { b };
    let entries = p * (p + 2.0 * b) + b * b / 2.0;
    let operations = p * (p * p / 3.0 + p * tiled + tiled * tiled);
    OVERHEAD[class] + SECONDS_PER_ENTRY * entries + SECONDS_PER_OPERATION * operations
}

pub fn seconds(forest: &Forest) -> f64 {
    let Forest { pivots, border, parent } = forest;
    let mut by_levels = Vec::from_iter(pivots.iter().zip(border).map(|(&p, &b)| is_large(p, b)));
    forest.edges().for_each(|(f, above)| by_levels[above] |= by_levels[f]);
    // From the root down: a large front's level, or the length of a small one's path.
    let mut depth = vec![0.0; forest.len()];
    let (mut widest, mut longest_path, mut total_work) = (Vec::<u32>::new(), 0.0f64, 0.0);
    for f in (0..forest.len()).rev() {
        let is_top = parent[f] == ROOT || by_levels[parent[f] as usize] != by_levels[f];
        let above = if is_top { 0.0 } else { depth[parent[f] as usize] };
        if by_levels[f] {
            let level = above as usize;
            widest.resize(widest.len().max(level + 1), 0);
            (widest[level], depth[f]) = (widest[level].max(pivots[f]), above + 1.0);
        } else {
            depth[f] = above + latency(pivots[f], false);
            longest_path = longest_path.max(depth[f]);
        }
        total_work += work(pivots[f], border[f]);
    }
    total_work + longest_path + widest.into_iter().map(|pivots| latency(pivots, true)).sum::<f64>()
}

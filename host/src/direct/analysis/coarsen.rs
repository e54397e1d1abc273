//! A smaller graph of the same shape, by merging strongly joined neighbours.

use rayon::prelude::*;

use super::graph::{Graph, Groups, block_length, scramble};

const FREE: u32 = u32::MAX;
/// Above this many vertices, clusters are of 8 rather than 4: fewer levels cost less, and there lose nothing.
const LARGE_GRAPH: usize = 5000;
/// Vertices are visited in random order within runs this long, which stay in the cache.
const SHUFFLED_RUN: usize = 256;

/// The coarse graph, and the coarse vertex of each fine one. Clusters stop growing at about `heaviest`.
pub fn coarsen(graph: &Graph, heaviest: u32, seed: u64) -> (Graph, Vec<u32>) {
    let groups = Groups::by_leader(&cluster(graph, heaviest, seed));
    (contract(graph, &groups), groups.group_of)
}

/// The leader of each vertex's cluster.
fn cluster(graph: &Graph, heaviest: u32, seed: u64) -> Vec<u32> {
    let mut leaders = vec![FREE; graph.len()];
    let length = block_length(graph.len());
    let size = if graph.len() > LARGE_GRAPH { 8 } else { 4 };
    let deferred: Vec<Vec<u32>> = (leaders.par_chunks_mut(length).enumerate())
        .map(|(block, leaders)| {
            let start = block * length;
            let mut order: Vec<u32> = (start as u32..(start + leaders.len()) as u32).collect();
            let mut random = fastrand::Rng::with_seed(seed ^ block as u64);
            order.chunks_mut(SHUFFLED_RUN).for_each(|nearby| random.shuffle(nearby));
            let mut block = Block { graph, start, leaders, heaviest, seed, size, candidates: Vec::new() };
            order.retain(|&v| !block.settle(v as usize));
            order
        })
        .collect();
    let mut whole =
        Block { graph, start: 0, leaders: &mut leaders, heaviest, seed, size, candidates: Vec::new() };
    for v in deferred.into_iter().flatten() {
        whole.settle(v as usize);
    }
    leaders
}

/// Consecutive vertices that one thread clusters.
struct Block<'a> {
    graph: &'a Graph,
    start: usize,
    leaders: &'a mut [u32],
    heaviest: u32,
    seed: u64,
    /// The most vertices that start a cluster together.
    size: usize,
    /// Free neighbours, each below a key that puts the most strongly joined first.
    candidates: Vec<u64>,
}

impl Block<'_> {
    /// Puts `v` in a cluster, unless it would pick a vertex of another block.
    fn settle(&mut self, v: usize) -> bool {
        let Self { graph, start, .. } = *self;
        if self.leaders[v - start] != FREE {
            return true;
        }
        self.candidates.clear();
        let noise = (scramble(self.seed ^ v as u64) >> 32) as u32 | 1;
        let mut host = (0, v as u32);
        graph.for_each_edge(v, |u, strength| {
            // Positive floats order as their bits do. The last byte breaks ties at random.
            let pull = (strength as f32 / graph.weights[u] as f32).to_bits() & !0xff
                | (u as u32).wrapping_mul(noise) >> 24;
            match self.leaders.get(u.wrapping_sub(start)) {
                None | Some(&FREE) => self.candidates.push(u64::from(!pull) << 32 | u as u64),
                Some(&leader) => host = host.max((pull, leader)),
            }
        });
        if self.candidates.len() >= self.size {
            self.candidates.select_nth_unstable(self.size - 2);
            self.candidates.truncate(self.size - 1);
        }
        if self.candidates.iter().any(|&u| (u as u32 as usize).wrapping_sub(start) >= self.leaders.len()) {
            return false;
        }
        let mut weight = graph.weights[v];
        // A light vertex whose neighbours are all taken joins one of their clusters.
        let joins = self.candidates.is_empty() && weight * 4 < self.heaviest;
        self.leaders[v - start] = if joins { host.1 } else { v as u32 };
        for &u in &self.candidates {
            let u = u as u32 as usize;
            if weight + graph.weights[u] <= self.heaviest {
                weight += graph.weights[u];
                self.leaders[u - start] = v as u32;
            }
        }
        true
    }
}

fn contract(graph: &Graph, groups: &Groups) -> Graph {
    let weights = (0..groups.len()).into_par_iter().with_min_len(block_length(groups.len()));
    Graph::build(
        weights.map(|group| graph.weight_of(groups.members(group)) as u32).collect(),
        true,
        |group| groups.members(group).iter().map(|&v| graph.degree(v as usize)).sum(),
        || vec![0u32; groups.len()],
        |strengths, group, list| {
            let mut length = 0;
            // Never zero, so the group is not listed as its own neighbour.
            strengths[group] = 1;
            for &v in groups.members(group) {
                graph.for_each_edge(v as usize, |u, strength| {
                    let other = groups.group_of[u];
                    let sum = &mut strengths[other as usize];
                    list.neighbours[length] = other;
                    length += usize::from(*sum == 0);
                    *sum += strength;
                });
            }
            strengths[group] = 0;
            for (&other, strength) in list.neighbours[..length].iter().zip(list.strengths) {
                *strength = std::mem::take(&mut strengths[other as usize]);
            }
            length
        },
    )
}

//! Weighted graphs, built a block of vertices at a time.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

/// Work is split by size alone, never by the number of threads, so results do not depend on that.
const SMALLEST_BLOCK: usize = 8192;
const MOST_BLOCKS: usize = 32;

/// The fewest items worth a task, where each takes a few instructions.
pub const LIGHT_TASK: usize = 1 << 14;

/// The length of the blocks in which `vertices` are worked on in parallel.
pub fn block_length(vertices: usize) -> usize {
    vertices.div_ceil(MOST_BLOCKS).max(SMALLEST_BLOCK)
}

/// Spreads the bits of `x`, for hashes and for choices that should look random but repeat.
pub fn scramble(x: u64) -> u64 {
    let x = x.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (x ^ (x >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

/// Adjacency lists without loops. Gaps between blocks of lists let threads write them in place.
pub struct Graph {
    spans: Vec<[u32; 2]>,
    neighbours: Vec<u32>,
    /// Beside `neighbours`, or empty where every edge counts once.
    strengths: Vec<u32>,
    /// How many rows of the matrix each vertex stands for.
    pub weights: Vec<u32>,
}

/// The room for one vertex's list, and for the lists after it in its block.
pub struct List<'a> {
    pub neighbours: &'a mut [u32],
    pub strengths: &'a mut [u32],
}

impl Graph {
    /// Builds lists in parallel. `fill` writes one of at most `bound(vertex)` entries and returns its length;
    /// it is called in ascending order within a block, with that block's own `scratch`.
    pub fn build<S>(
        weights: Vec<u32>,
        has_strengths: bool,
        bound: impl Fn(usize) -> usize + Sync,
        scratch: impl Fn() -> S + Sync,
        fill: impl Fn(&mut S, usize, List) -> usize + Sync,
    ) -> Self {
        let count = weights.len();
        let length = count.div_ceil(MOST_BLOCKS).max(SMALLEST_BLOCK / 4);
        let rooms: Vec<usize> = (0..count.div_ceil(length))
            .into_par_iter()
            .map(|block| (block * length..count.min((block + 1) * length)).map(&bound).sum())
            .collect();
        let total = rooms.iter().sum();
        let mut spans = vec![[0; 2]; count];
        let mut neighbours = vec![0; total];
        let mut strengths = vec![0; if has_strengths { total } else { 0 }];
        let strength_rooms = rooms.iter().map(|&room| if has_strengths { room } else { 0 });
        (spans.par_chunks_mut(length).enumerate())
            .zip(pieces(&mut neighbours, rooms.iter().copied()))
            .zip(pieces(&mut strengths, strength_rooms))
            .for_each(|(((block, spans), neighbours), strengths)| {
                let start: usize = rooms[..block].iter().sum();
                let mut scratch = scratch();
                let mut used = 0;
                for (k, span) in spans.iter_mut().enumerate() {
                    let strengths = strengths.get_mut(used..).unwrap_or_default();
                    let list = List { neighbours: &mut neighbours[used..], strengths };
                    let end = used + fill(&mut scratch, block * length + k, list);
                    *span = [(start + used) as u32, (start + end) as u32];
                    used = end;
                }
            });
        Self { spans, neighbours, strengths, weights }
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    fn span(&self, vertex: usize) -> Range<usize> {
        let [start, end] = self.spans[vertex];
        start as usize..end as usize
    }

    pub fn degree(&self, vertex: usize) -> usize {
        self.span(vertex).len()
    }

    pub fn neighbours(&self, vertex: usize) -> &[u32] {
        &self.neighbours[self.span(vertex)]
    }

    /// The number of original edges that lead to neighbour `k`.
    pub fn strength(&self, vertex: usize, k: usize) -> u32 {
        self.strengths.get(self.span(vertex).start + k).copied().unwrap_or(1)
    }

    /// Visits each neighbour with the number of original edges that lead to it.
    #[inline]
    pub fn for_each_edge(&self, vertex: usize, mut visit: impl FnMut(usize, u32)) {
        let neighbours = self.neighbours(vertex).iter();
        if self.strengths.is_empty() {
            neighbours.for_each(|&u| visit(u as usize, 1));
        } else {
            neighbours.zip(&self.strengths[self.span(vertex)]).for_each(|(&u, &s)| visit(u as usize, s));
        }
    }

    /// The total weight of `vertices`.
    pub fn weight_of(&self, vertices: &[u32]) -> usize {
        vertices.iter().map(|&v| self.weights[v as usize] as usize).sum()
    }

    /// The graph among `vertices`, which are numbered in the order given.
    pub fn induced(&self, vertices: &[u32]) -> Self {
        // Zero stands for a vertex left out.
        let mut numbers = vec![0u32; self.len()];
        for (&v, number) in vertices.iter().zip(1..) {
            numbers[v as usize] = number;
        }
        Self::build(
            vertices.iter().map(|&v| self.weights[v as usize]).collect(),
            false,
            |k| self.degree(vertices[k] as usize),
            || (),
            |(), k, list| {
                let mut length = 0;
                for &u in self.neighbours(vertices[k] as usize) {
                    let number = numbers[u as usize];
                    list.neighbours[length] = number.wrapping_sub(1);
                    length += usize::from(number != 0);
                }
                length
            },
        )
    }
}

/// Cuts `slice` into consecutive pieces of the given lengths.
pub fn pieces<T>(mut slice: &mut [T], lengths: impl Iterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.map(|length| slice.split_off_mut(..length).expect("the lengths fit the slice")).collect()
}

/// A list in which each of `items` sets one place, by its index. The other places hold their own indices.
pub fn scatter(length: usize, items: impl IndexedParallelIterator<Item = (u32, u32)>) -> Vec<u32> {
    let list: Vec<_> =
        (0..length as u32).into_par_iter().with_min_len(LIGHT_TASK).map(AtomicU32::new).collect();
    items.with_min_len(LIGHT_TASK).for_each(|(index, value)| list[index as usize].store(value, Relaxed));
    list.into_iter().map(AtomicU32::into_inner).collect()
}

/// A partition of vertices into numbered groups.
pub struct Groups {
    pub group_of: Vec<u32>,
    pub offsets: Vec<u32>,
    pub members: Vec<u32>,
}

impl Groups {
    /// Groups the vertices that name the same leader, who names itself. Groups and members ascend.
    pub fn by_leader(leaders: &[u32]) -> Self {
        let mut group_of = vec![0; leaders.len()];
        let mut count = 0;
        for (v, &leader) in leaders.iter().enumerate() {
            group_of[v] = count;
            count += u32::from(leader as usize == v);
        }
        for (v, &leader) in leaders.iter().enumerate() {
            group_of[v] = group_of[leader as usize];
        }
        Self::by_number(group_of, count as usize)
    }

    /// Lists the members of `count` groups, ascending.
    pub fn by_number(group_of: Vec<u32>, count: usize) -> Self {
        let mut offsets = vec![0; count + 2];
        group_of.iter().for_each(|&group| offsets[group as usize + 2] += 1);
        for group in 2..offsets.len() {
            offsets[group] += offsets[group - 1];
        }
        let mut members = vec![0; group_of.len()];
        for (v, &group) in group_of.iter().enumerate() {
            let next = &mut offsets[group as usize + 1];
            members[*next as usize] = v as u32;
            *next += 1;
        }
        offsets.pop();
        Self { group_of, offsets, members }
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn members(&self, group: usize) -> &[u32] {
        &self.members[self.offsets[group] as usize..self.offsets[group + 1] as usize]
    }
}

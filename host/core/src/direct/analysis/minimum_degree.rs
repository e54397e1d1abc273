//! Exact minimum degree for a few vertices, on rows of bits. Neighbours outside count toward degrees.
//!
//! George and Liu (1989), "The evolution of the minimum degree ordering algorithm", SIAM Review 31.

use super::graph::Graph;

/// A vertex's number and its height each fit a byte.
pub const MOST_VERTICES: usize = 256;

/// An order for at most [`MOST_VERTICES`] `vertices`.
///
/// `numbers` has a zero for each vertex of `graph`, and is left so.
pub fn order(graph: &Graph, vertices: &[u32], numbers: &mut [u32]) -> Vec<u32> {
    local_pattern(graph, vertices, numbers)
        .eliminate(vertices.len())
        .into_iter()
        .map(|v| vertices[v])
        .collect()
}

/// The rows of `vertices`, in a numbering that puts them before their other neighbours.
fn local_pattern(graph: &Graph, vertices: &[u32], numbers: &mut [u32]) -> Pattern {
    let mut labels = Vec::new();
    for &v in vertices.iter().chain(vertices.iter().flat_map(|&v| graph.neighbours(v as usize))) {
        if numbers[v as usize] == 0 {
            labels.push(v);
            numbers[v as usize] = labels.len() as u32;
        }
    }
    let words = labels.len().div_ceil(64).max(1);
    let mut bits = vec![0; vertices.len() * words];
    for (row, &v) in bits.chunks_mut(words).zip(vertices) {
        for &u in graph.neighbours(v as usize) {
            let u = numbers[u as usize] as usize - 1;
            row[u / 64] |= 1 << (u % 64);
        }
    }
    labels.iter().for_each(|&v| numbers[v as usize] = 0);
    Pattern { words, bits }
}

struct Pattern {
    words: usize,
    bits: Vec<u64>,
}

impl Pattern {
    fn row(&self, v: usize) -> &[u64] {
        &self.bits[v * self.words..][..self.words]
    }

    /// The order of elimination.
    fn eliminate(&mut self, count: usize) -> Vec<usize> {
        // The degree, then the height in the tree, then the vertex's number, so that one minimum finds all. Ties that go
        // to the lowest vertex keep a band from becoming a chain.
        let key = |row: &[u64], height: i32, v: usize| {
            let degree: u32 = row.iter().map(|word| word.count_ones()).sum();
            (degree.min(0x7ffe) << 16) as i32 | height << 8 | v as i32
        };
        let height = |key: i32| key >> 8 & 0xff;
        let mut keys: Vec<i32> = (0..count).map(|v| key(self.row(v), 0, v)).collect();
        let mut column = vec![0; self.words];
        let mut order = Vec::with_capacity(count);
        for _ in 0..count {
            let least = keys.iter().fold(i32::MAX, |least, &key| least.min(key));
            let v = (least & 0xff) as usize;
            keys[v] = i32::MAX;
            order.push(v);
            column.copy_from_slice(self.row(v));
            for u in ones(&column).take_while(|&u| u < count) {
                let row = &mut self.bits[u * self.words..][..self.words];
                row.iter_mut().zip(&column).for_each(|(word, fill)| *word |= fill);
                row[u / 64] &= !(1 << (u % 64));
                row[v / 64] &= !(1 << (v % 64));
                keys[u] = key(row, height(keys[u]).max(height(least) + 1), u);
            }
        }
        order
    }
}

/// The positions of the set bits, ascending.
fn ones(row: &[u64]) -> impl Iterator<Item = usize> {
    row.iter().enumerate().flat_map(|(k, &word)| {
        let mut rest = word;
        std::iter::from_fn(move || {
            let bit = (rest != 0).then(|| k * 64 + rest.trailing_zeros() as usize);
            rest &= rest.wrapping_sub(1);
            bit
        })
    })
}

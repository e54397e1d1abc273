//! What multigrid must know of a structure: which rows make a node, and the motions that cost next to no energy.

use std::ops::Range;

use rayon::prelude::*;

use crate::matrix::{Csr, Dense, norm_inf};
use crate::{Error, Result};

/// The most vectors in a space, and so the most rows in a node of a coarse level.
const MOST_VECTORS: usize = 12;
/// The most rows in a node that is found from a pattern: a shell's.
const MOST_NODE_ROWS: usize = 6;
/// The places at which a pattern is probed for nodes.
const SAMPLES: usize = 256;
/// The blocks of nodes may hold so many times the stored entries. Those of a scalar problem hold about twice.
const MOST_FILL: f64 = 1.4;

/// A translation leaves a row in balance if it gives at most this share of the diagonal.
const IMBALANCE: f64 = 0.05;

/// Consecutive rows that stay together, such as the displacements of one point.
pub struct Nodes {
    /// The first row of each, and the end of the last.
    pub starts: Vec<u32>,
    /// The rows of a whole node. Supports and the ends of a rank's rows leave some with fewer.
    pub size: usize,
}

impl Nodes {
    /// For `rows` of a matrix whose every node is whole.
    pub fn regular(rows: Range<usize>, size: usize) -> Self {
        let inner = (rows.start / size + 1..rows.end.div_ceil(size)).map(|node| node * size - rows.start);
        let last = (!rows.is_empty()).then_some(rows.len());
        Self { starts: [0].into_iter().chain(inner).chain(last).map(|row| row as u32).collect(), size }
    }

    /// Those that the pattern shows, if any. `a` has the rows of a matrix from `first_row` on.
    pub fn find(a: &Csr, first_row: usize) -> Option<Self> {
        let found = Self::of_equal_rows(a).or_else(|| Self::of_full_blocks(a, first_row));
        found.filter(|nodes| nodes.suit_the_values(a, first_row))
    }

    /// Whether translations leave many rows in balance. The like rows of a high-order scalar element do not pass. A shell's
    /// do, though half are rotations.
    fn suit_the_values(&self, a: &Csr, first_row: usize) -> bool {
        let is_balanced = |&i: &usize| {
            let is_alike = |j: usize| j.checked_sub(first_row).is_some_and(|j| self.kind(j) == self.kind(i));
            let sum: f64 = a.entries(i).filter(|&(j, _)| is_alike(j)).map(|(_, value)| value).sum();
            sum.abs() <= IMBALANCE * a.get(i, first_row + i).abs()
        };
        8 * samples(0..a.rows()).filter(is_balanced).count() >= SAMPLES
    }

    /// A row's place in its node, if that is whole.
    fn kind(&self, row: usize) -> Option<usize> {
        let node = self.starts.partition_point(|&start| start as usize <= row) - 1;
        let rows = (node < self.count()).then(|| self.rows(node))?;
        (rows.len() == self.size).then(|| row - rows.start)
    }

    /// This also suits a matrix from which held unknowns were removed.
    fn of_equal_rows(a: &Csr) -> Option<Self> {
        let continues = |i: usize| a.span(i).len() > 1 && a.row(i).0 == a.row(i - 1).0;
        if a.rows() < 2 || 3 * samples(1..a.rows()).filter(|&i| continues(i)).count() < SAMPLES {
            return None;
        }
        let firsts = (0..a.rows()).into_par_iter().with_min_len(4096).filter(|&i| i == 0 || !continues(i));
        let ends: Vec<usize> = firsts.chain([a.rows()]).collect();
        let runs = || ends.windows(2).map(|ends| ends[0]..ends[1]);
        let rows_in = |size: usize| runs().filter(|run| run.len() == size).count() * size;
        let size =
            (2..=MOST_NODE_ROWS).max_by_key(|&size| rows_in(size)).filter(|&size| rows_in(size) > 0)?;
        let starts = runs().flat_map(|run| run.step_by(size)).chain([a.rows()]).map(|row| row as u32);
        Some(Self { starts: starts.collect(), size })
    }

    /// This also suits one whose zeros were dropped.
    fn of_full_blocks(a: &Csr, first_row: usize) -> Option<Self> {
        let fill = |size: usize| {
            let nodes = first_row.div_ceil(size)..(first_row + a.rows()) / size;
            if !a.cols().is_multiple_of(size) || nodes.is_empty() {
                return f64::INFINITY;
            }
            let (mut places, mut entries) = (0, 0);
            for first in samples(nodes).map(|node| node * size - first_row) {
                let columns = &a.columns()[a.span(first).start..a.span(first + size - 1).end];
                let mut blocks = Vec::from_iter(columns.iter().take(4096).map(|&j| j as usize / size));
                entries += blocks.len();
                blocks.sort_unstable();
                blocks.dedup();
                places += blocks.len() * size * size;
            }
            places as f64 / entries.max(1) as f64
        };
        let fills = Vec::from_iter((2..=MOST_NODE_ROWS).map(|size| (size, fill(size))));
        let least = fills.iter().fold(f64::INFINITY, |least, &(_, fill)| least.min(fill));
        let (size, _) = fills.into_iter().rfind(|&(_, fill)| fill <= MOST_FILL && fill <= 1.05 * least)?;
        Some(Self::regular(first_row..first_row + a.rows(), size))
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn rows(&self, node: usize) -> Range<usize> {
        self.starts[node] as usize..self.starts[node + 1] as usize
    }

    /// The node of each row.
    pub fn of_rows(&self) -> Vec<u32> {
        (0..self.count()).flat_map(|node| self.rows(node).map(move |_| node as u32)).collect()
    }

    /// For each of a node's unknowns, the vector that moves all of that kind by one.
    ///
    /// A short node has those kinds, in their order, that pull on its rows most: a translation leaves each row in balance.
    pub fn translations(&self, a: &Csr, first_row: usize) -> Result<Dense> {
        let mut vectors = Dense::try_zeros(a.rows(), self.size)?;
        let pulls_on = |i: usize| {
            let (mut pulls, sign) = ([0.0; MOST_NODE_ROWS], a.get(i, first_row + i).signum());
            for (j, value) in a.entries(i) {
                j.checked_sub(first_row)
                    .and_then(|j| self.kind(j))
                    .into_iter()
                    .for_each(|kind| pulls[kind] -= sign * value);
            }
            pulls
        };
        let kinds = |set: u32| (0..self.size).filter(move |kind| set >> kind & 1 != 0);
        for rows in (0..self.count()).map(|node| self.rows(node)) {
            let mut set = u32::MAX;
            if rows.len() < self.size {
                let pulls = Vec::from_iter(rows.clone().map(pulls_on));
                let pull = |set: u32| kinds(set).zip(&pulls).map(|(kind, pulls)| pulls[kind]).sum::<f64>();
                let sets = (0..1u32 << self.size).filter(|set| set.count_ones() as usize == rows.len());
                set = sets.max_by(|&a, &b| pull(a).total_cmp(&pull(b))).unwrap_or(set);
            }
            rows.zip(kinds(set)).for_each(|position| vectors[position] = 1.0);
        }
        Ok(vectors)
    }
}

/// Spread over a range that is not empty, at no fixed stride.
fn samples(range: Range<usize>) -> impl Iterator<Item = usize> {
    let fraction = |k: usize| u64::from((k as u32).wrapping_mul(0x9e37_79b9));
    (0..SAMPLES).map(move |k| range.start + ((fraction(k) * range.len() as u64) >> 32) as usize)
}

/// Vectors that a matrix nearly annihilates, by nodes.
pub struct NearNullSpace {
    pub nodes: Nodes,
    pub vectors: Dense,
}

impl NearNullSpace {
    /// The translations, if the matrix has nodes.
    pub fn of_pattern(a: &Csr) -> Result<Option<Self>> {
        let with_vectors = |nodes: Nodes| nodes.translations(a, 0).map(|vectors| Self { nodes, vectors });
        Nodes::find(a, 0).map(with_vectors).transpose()
    }
}

/// Refuses vectors that cannot be a near-null space for so many rows.
pub fn check_vectors(vectors: &Dense, rows: usize) -> Result<()> {
    let fault = match (vectors.rows(), vectors.cols()) {
        (given, _) if given != rows => format!("has {given} rows, but the matrix has {rows}"),
        (_, count) if !(1..=MOST_VECTORS).contains(&count) => {
            format!("has {count} vectors, and may have 1 to {MOST_VECTORS}")
        }
        _ if !norm_inf(vectors.values()).is_finite() => "holds a value that is not finite".into(),
        _ => return Ok(()),
    };
    Err(Error::Input(format!("the near-null space {fault}")))
}

/// The translations and rotations of a structure with so many `rows`, whose unknowns go node by node.
///
/// `coordinates` has a row for each node, and two or three columns. A node has a displacement along each axis, and may then have
/// its rotations: one in the plane, or three in space. The number of rows tells which.
pub fn rigid_body_modes(coordinates: &Dense, rows: usize) -> Result<Dense> {
    let (nodes, axes) = (coordinates.rows(), coordinates.cols());
    let refuse = |fault: String| Err(Error::Input(format!("the coordinates {fault}")));
    let turns: &[[usize; 2]] = match axes {
        2 => &[[0, 1]],
        3 => &[[1, 2], [2, 0], [0, 1]],
        _ => return refuse(format!("have {axes} columns, and need one for each of 2 or 3 axes")),
    };
    let count = axes + turns.len();
    let Some(size) = [axes, count].into_iter().find(|size| size * nodes == rows && nodes > 0) else {
        return refuse(format!(
            "are those of {nodes} nodes, which have {} unknowns, or {} with rotations, but the matrix has {rows} rows; \
             leave out the nodes that it lacks",
            axes * nodes,
            count * nodes
        ));
    };
    if !norm_inf(coordinates.values()).is_finite() {
        return refuse("hold a value that is not finite".into());
    }
    let mut modes = Dense::try_zeros(rows, count)?;
    for node in 0..nodes {
        // About the first node, since the origin may lie so far off that rotations look like translations.
        let arm = |axis: usize| coordinates[(node, axis)] - coordinates[(0, axis)];
        (0..size).for_each(|kind| modes[(node * size + kind, kind)] = 1.0);
        for (&[from, to], mode) in turns.iter().zip(axes..) {
            (modes[(node * size + from, mode)], modes[(node * size + to, mode)]) = (-arm(to), arm(from));
        }
    }
    Ok(modes)
}

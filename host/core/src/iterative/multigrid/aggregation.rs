//! Groups a level's rows into aggregates on the host's threads, and lays out the prolongator. The rules are the kernels'.
//!
//! A rank's matrix has more columns than rows. The further ones are its ghosts, which can be drawn into an aggregate but claim none.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

pub use hotloop_device::sparse::aggregation::{ALONE, Pass};
use hotloop_device::sparse::aggregation::{Sources, has_won, numbered, partner};
use hotloop_device::sparse::hierarchy::LUMPED;
pub use hotloop_device::sparse::strength::MUTUAL;
use hotloop_device::sparse::strength::{
    FAINTEST, block_term, coupling, longest_joining_row, node_entry, signed_root, strength,
};
use rayon::prelude::*;

use crate::iterative::kernels::Interpolation;
use crate::iterative::near_null_space::Nodes;
use crate::iterative::pattern::Pattern;
use crate::{Result, memory};

/// The most host memory that a level's setup takes, in bytes for each of its entries and rows.
const BYTES_PER_ENTRY: usize = 48;
const BYTES_PER_ROW: usize = 128;
/// The rows in one thread's task.
const BAND: usize = 2048;

/// How a level's rows are grouped.
#[derive(Clone, Copy)]
pub struct Criteria {
    /// The share of a row's strongest coupling that makes another strong.
    pub threshold: f64,
    /// What follows [`Pass::WHOLE`].
    pub gaps: Pass,
}

/// The couplings along which a prolongator is smoothed.
#[derive(Clone, Copy, PartialEq)]
pub enum Smoothing {
    Strong,
    Mutual,
    None,
}

impl Smoothing {
    /// The strength that they exceed.
    pub fn weakest(self) -> u8 {
        match self {
            Self::Strong => 0,
            Self::Mutual => MUTUAL,
            Self::None => u8::MAX,
        }
    }
}

/// The strong couplings of a matrix, and the aggregates that they make.
pub struct Aggregates {
    /// The [`strength`] of each entry.
    pub strengths: Vec<u8>,
    /// An aggregate, or [`ALONE`].
    pub of_column: Vec<u32>,
    pub count: usize,
}

fn each(count: usize) -> impl IndexedParallelIterator<Item = usize> {
    (0..count).into_par_iter().with_min_len(BAND)
}

fn ensure(pattern: &Pattern) -> Result<()> {
    memory::ensure(BYTES_PER_ENTRY * pattern.nnz() + BYTES_PER_ROW * pattern.rows(), "multigrid")
}

impl Aggregates {
    pub fn new(
        pattern: &Pattern,
        values: &[f64],
        ghost_diagonal: &[f64],
        criteria: Criteria,
    ) -> Result<Self> {
        ensure(pattern)?;
        let strengths = strengths(pattern, values, ghost_diagonal, criteria.threshold);
        let this = Self { strengths, of_column: Vec::new(), count: 0 };
        let join = |roots: &[u32], founds: bool| -> Vec<u32> {
            let root_of = |i: usize| {
                let is_free = i < pattern.rows() && roots[i] == ALONE;
                match is_free.then(|| partner(this.strong(pattern, i, 0), |j| roots[j] != ALONE)).flatten() {
                    Some(j) if founds && roots[j] == ALONE => j as u32,
                    found => roots[found.unwrap_or(i)],
                }
            };
            each(pattern.cols).map(root_of).collect()
        };
        let roots = join(&join(&this.found(pattern, criteria.gaps), false), true);

        let (mut numbers, mut count) = (vec![ALONE; pattern.cols], 0);
        roots.iter().filter(|&&root| root != ALONE).for_each(|&root| numbers[root as usize] = 0);
        for number in numbers.iter_mut().filter(|number| **number != ALONE) {
            (*number, count) = (count, count + 1);
        }
        let number = |i: usize| match if numbers[i] == ALONE { roots[i] } else { i as u32 } {
            ALONE => ALONE,
            root => numbered(i, root, numbers[root as usize], count),
        };
        let of_column = each(pattern.cols).map(number).collect();
        Ok(Self { of_column, count: count as usize + usize::from(count == 1), ..this })
    }

    /// Those of the `nodes`, by the sizes of the blocks between them. Ghosts are left out.
    pub fn of_nodes(
        pattern: &Pattern,
        [values, inverse_diagonal]: [&[f64]; 2],
        nodes: &Nodes,
        criteria: Criteria,
    ) -> Result<Self> {
        ensure(pattern)?;
        let node_of = nodes.of_rows();
        let entries = |node: usize| {
            let entries = nodes.rows(node).flat_map(|i| pattern.span(i).map(move |k| (i, k)));
            entries.filter_map(|(i, k)| Some((i, k, *node_of.get(pattern.columns[k] as usize)?)))
        };
        let blocks = Pattern::from_rows(nodes.count(), nodes.count(), |node, row| {
            entries(node).for_each(|(_, _, other)| row.insert(other))
        })?;
        let mut sizes = vec![0.0; blocks.nnz()];
        let condense = |squares: &mut Vec<f64>, node: usize, sizes: &mut [f64]| {
            for (i, k, other) in entries(node) {
                let inverses = [i, pattern.columns[k] as usize].map(|row| inverse_diagonal[row]);
                squares[other as usize] += block_term(values[k], inverses);
            }
            for (size, &other) in sizes.iter_mut().zip(blocks.row(node)) {
                *size = node_entry(std::mem::take(&mut squares[other as usize]), other as usize == node);
            }
        };
        blocks.fill_rows(&mut sizes, || vec![0.0; nodes.count()], condense);
        Self::new(&blocks, &sizes, &[], criteria)
    }

    /// The root of each column after the two passes of reservations.
    fn found(&self, pattern: &Pattern, gaps: Pass) -> Vec<u32> {
        let roots: Vec<_> = each(pattern.cols).map(|_| AtomicU32::new(ALONE)).collect();
        let claims: Vec<_> = each(pattern.cols).map(|_| AtomicU64::new(0)).collect();
        let (is_free, claim_on) =
            (|j: usize| roots[j].load(Relaxed) == ALONE, |j: usize| claims[j].load(Relaxed));
        let (mutual, mut round) = (|i: usize| self.strong(pattern, i, MUTUAL).map(|(j, _)| j), 0);
        for pass in [Pass::WHOLE, gaps] {
            let bands =
                (0..pattern.rows()).step_by(BAND).map(|first| first..pattern.rows().min(first + BAND));
            let mut waiting = Vec::from_iter(bands.map(|rows| Vec::from_iter(rows.map(|i| i as u32))));
            while !waiting.is_empty() {
                round += 1;
                let reserve = |i: usize| {
                    let claim = pass.claim(i, round, mutual(i).map(is_free))?;
                    for j in mutual(i).chain([i]).filter(|&j| claim_on(j) < claim && is_free(j)) {
                        claims[j].fetch_max(claim, Relaxed);
                    }
                    Some(())
                };
                waiting
                    .par_iter_mut()
                    .for_each(|rows| rows.retain(|&i| is_free(i as usize) && reserve(i as usize).is_some()));
                waiting.retain(|rows| !rows.is_empty());
                waiting.par_iter().flat_map_iter(|rows| rows.iter().map(|&i| i as usize)).for_each(|i| {
                    if has_won(i, round, claim_on(i), mutual(i).map(claim_on)) {
                        let claimed = mutual(i).chain([i]).filter(|&j| claim_on(j) == claim_on(i));
                        claimed.for_each(|j| roots[j].store(i as u32, Relaxed));
                    }
                });
            }
        }
        roots.into_iter().map(AtomicU32::into_inner).collect()
    }

    /// The columns and strengths of a row's couplings that exceed `weakest`.
    pub fn strong(&self, pattern: &Pattern, i: usize, weakest: u8) -> impl Iterator<Item = (usize, u8)> {
        let entries = pattern.row(i).iter().zip(&self.strengths[pattern.span(i)]);
        entries
            .filter(move |&(_, &strength)| strength > weakest)
            .map(|(&j, &strength)| (j as usize, strength))
    }

    /// A row interpolates from its own aggregate, and from those of the neighbours along which it is smoothed.
    pub fn prolongator(
        &self,
        a: &Pattern,
        smoothing: Smoothing,
    ) -> Result<(Pattern, Interpolation<Vec<u8>>)> {
        let weakest = smoothing.weakest();
        let pattern = Pattern::from_rows(a.rows(), self.count, |i, row| {
            let columns = [i].into_iter().chain(self.strong(a, i, weakest).map(|(j, _)| j));
            let Sources { aggregates, count } = Sources::of(columns.map(|j| self.of_column[j]));
            aggregates[..count].iter().for_each(|&aggregate| row.insert(aggregate));
        })?;
        let slot = |i, j: usize| {
            pattern.row(i).iter().position(|&k| k == self.of_column[j]).map_or(LUMPED, |at| at as u8)
        };
        let mut slots = vec![LUMPED; a.nnz()];
        a.fill_rows(
            &mut slots,
            || (),
            |(), i, slots| {
                for (place, k) in
                    slots.iter_mut().zip(a.span(i)).filter(|&(_, k)| self.strengths[k] > weakest)
                {
                    *place = slot(i, a.columns[k] as usize);
                }
            },
        );
        let own = each(a.rows()).map(|i| slot(i, i)).collect();
        Ok((pattern, Interpolation { slots, own }))
    }
}

fn strengths(pattern: &Pattern, values: &[f64], ghost_diagonal: &[f64], threshold: f64) -> Vec<u8> {
    let longest = longest_joining_row(pattern.rows(), pattern.nnz());
    let diagonal = |i: usize| match i.checked_sub(pattern.rows()) {
        Some(ghost) => ghost_diagonal[ghost],
        None => pattern.find(i, i).filter(|_| pattern.span(i).len() <= longest).map_or(0.0, |at| values[at]),
    };
    let roots: Vec<f64> = each(pattern.cols).map(|i| signed_root(diagonal(i))).collect();
    let couplings = |i: usize| {
        let (roots, columns) = (&roots, pattern.row(i).iter().map(|&j| j as usize));
        columns
            .zip(&values[pattern.span(i)])
            .map(move |(j, &value)| (j, coupling(value, [roots[i], roots[j]])))
    };
    let strongest_of = |i| couplings(i).fold(FAINTEST, |strongest, (_, coupling)| strongest.max(coupling));
    let mut strongest: Vec<_> = each(pattern.rows()).map(strongest_of).collect();
    strongest.resize(pattern.cols, FAINTEST);
    let mut strengths = vec![0; pattern.nnz()];
    pattern.fill_rows(
        &mut strengths,
        || (),
        |(), i, strengths| {
            for (place, (j, coupling)) in strengths.iter_mut().zip(couplings(i)) {
                *place = strength(coupling, [strongest[i], strongest[j]], threshold);
            }
        },
    );
    strengths
}

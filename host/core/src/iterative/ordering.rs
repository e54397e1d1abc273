//! A new order for a matrix whose rows read scattered elements of a vector.
//!
//! It is the breadth-first order of Cuthill and McKee (*Proc. ACM Nat. Conf.*, 1969). Wide levels are searched in parallel as by
//! Karantasis et al. (*SC*, 2014), which gives the serial order.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use hotloop_device::sparse::strength::longest_joining_row;
use rayon::prelude::*;

use super::pattern::Pattern;
use crate::matrix::{Csr, zeroed};
use crate::{Result, memory};

/// A shorter vector stays in the nearer caches, in whatever order it is read.
const FEWEST_ROWS: usize = 100_000;
/// A mesh in a good order reads a new cache line for under a tenth of its entries, and a shuffled one for most.
const MOST_SCATTER: f64 = 0.3;
const LINE_ELEMENTS: u32 = 8;
/// Scatter is measured in so many stretches, of so many rows.
const SAMPLES: usize = 32;
const SAMPLE_ROWS: usize = 512;
/// The rows of a level that one task searches from.
const TASK_ROWS: usize = 512;

const UNSEEN: u32 = u32::MAX;

pub struct Ordering {
    /// The caller's row at each new place, and the reverse.
    pub rows: Vec<u32>,
    pub places: Vec<u32>,
}

/// The cache lines that a stretch of rows reads for each of its entries.
fn scatter<Columns: Iterator<Item = u32>>(rows: usize, row: impl Fn(usize) -> Columns + Sync) -> f64 {
    let sample = |number: usize| {
        let first = number * rows / SAMPLES;
        let columns = (first..rows.min(first + SAMPLE_ROWS)).flat_map(|i| row(i).take(SAMPLE_ROWS));
        let mut lines = Vec::from_iter(columns.map(|j| j / LINE_ELEMENTS));
        lines.sort_unstable();
        lines.chunk_by(|a, b| a == b).count() as f64 / lines.len().max(1) as f64
    };
    (0..SAMPLES).into_par_iter().map(sample).collect::<Vec<_>>().iter().sum::<f64>() / SAMPLES as f64
}

fn scatter_of(a: &Csr) -> f64 {
    scatter(a.rows(), |i| a.row(i).0.iter().copied())
}

/// The rows as a search meets them. Hubs lead nowhere, or one would put all rows in one level.
fn breadth_first(a: &Csr) -> Vec<u32> {
    let (n, longest) = (a.rows(), longest_joining_row(a.rows(), a.nnz()));
    let neighbours =
        |i: u32| Some(a.row(i as usize).0).filter(|row| row.len() <= longest).unwrap_or_default();
    // One more than the place of the first row to reach each, or 0 for a start.
    let parents: Vec<_> = (0..n).into_par_iter().map(|_| AtomicU32::new(UNSEEN)).collect();
    let parent = |j: u32| &parents[j as usize];
    let (mut order, mut searched) = (Vec::with_capacity(n), 0);
    for start in (0..n as u32).filter(|&start| parent(start).load(Relaxed) == UNSEEN) {
        parent(start).store(0, Relaxed);
        order.push(start);
        while searched < order.len() {
            let (level, first) = (&order[searched..], searched as u32 + 1);
            let claim = |(task, rows): (usize, &[u32])| {
                let marked = rows.iter().zip(first + (task * TASK_ROWS) as u32..);
                let edges = marked.flat_map(|(&i, mark)| neighbours(i).iter().map(move |&j| (j, mark)));
                let leads = |&(j, mark): &(u32, u32)| {
                    parent(j).load(Relaxed) > mark && parent(j).fetch_min(mark, Relaxed) > mark
                };
                Vec::from_iter(edges.filter(leads))
            };
            let claims: Vec<_> = level.par_chunks(TASK_ROWS).enumerate().map(claim).collect();
            searched = order.len();
            order.extend(
                claims
                    .into_iter()
                    .flatten()
                    .filter(|&(j, mark)| parent(j).load(Relaxed) == mark)
                    .map(|(j, _)| j),
            );
        }
    }
    order
}

impl Ordering {
    /// `a` may be a stretch of a square matrix's rows.
    pub fn is_worth_seeking(a: &Csr) -> bool {
        a.cols() >= FEWEST_ROWS && scatter_of(a) > MOST_SCATTER
    }

    /// `None` unless it is much better than the order of `a`.
    pub fn improving(a: &Csr) -> Result<Option<Self>> {
        let n = a.rows();
        if memory::ensure(24 * (n + a.nnz()), "renumbering").is_err() {
            return Ok(None);
        }
        let (rows, mut places) = (breadth_first(a), zeroed(n)?);
        rows.iter().zip(0..).for_each(|(&i, place)| places[i as usize] = place);
        let after = scatter(n, |i| a.row(rows[i] as usize).0.iter().map(|&j| places[j as usize]));
        Ok((after < scatter_of(a) / 2.0).then_some(Self { rows, places }))
    }

    /// The pattern of `a` in this order, and where each of its entries lies in `a`.
    pub fn apply(&self, a: &Csr) -> Result<(Pattern, Vec<u32>)> {
        let lengths = self.rows.par_iter().map(|&i| a.span(i as usize).len() as u32);
        let mut offsets: Vec<u32> = rayon::iter::once(0).chain(lengths).collect();
        (1..offsets.len()).for_each(|i| offsets[i] += offsets[i - 1]);
        let mut pattern = Pattern { cols: a.cols(), offsets, columns: zeroed(a.nnz())? };
        let mut entries: Vec<[u32; 2]> = zeroed(a.nnz())?;
        pattern.fill_rows(
            &mut entries,
            || (),
            |(), i, row| {
                for (entry, k) in row.iter_mut().zip(a.span(self.rows[i] as usize)) {
                    *entry = [self.places[a.columns()[k] as usize], k as u32];
                }
                row.sort_unstable_by_key(|entry| entry[0]);
            },
        );
        pattern.columns.par_iter_mut().zip(&entries).for_each(|(column, entry)| *column = entry[0]);
        Ok((pattern, entries.par_iter().map(|entry| entry[1]).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Generator;

    fn random_graph(n: u32, edges: u32) -> Csr {
        let mut random = fastrand::Rng::with_seed(3);
        let entries = (0..edges).map(|_| (random.u32(..n), random.u32(..n), 1.0)).collect();
        Csr::from_entries(n as usize, n as usize, entries).unwrap()
    }

    #[test]
    fn the_parallel_search_is_the_serial_one() {
        for a in [random_graph(1, 0), random_graph(900, 700), random_graph(30_000, 120_000)] {
            let (mut order, mut is_seen, mut searched) = (Vec::new(), vec![false; a.rows()], 0);
            for start in 0..a.rows() as u32 {
                let mut met = &[start][..];
                loop {
                    order.extend(met.iter().filter(|&&j| !std::mem::replace(&mut is_seen[j as usize], true)));
                    let Some(&i): Option<&u32> = order.get(searched) else { break };
                    (met, searched) = (a.row(i as usize).0, searched + 1);
                }
            }
            assert_eq!(breadth_first(&a), order);
        }
    }

    #[test]
    fn only_an_order_that_can_be_mended_is_changed() {
        let mesh = Generator::Poisson(48).sparse().unwrap();
        let (n, mut places) = (mesh.rows(), Vec::from_iter(0..mesh.rows() as u32));
        fastrand::Rng::with_seed(4).shuffle(&mut places);
        let entries = (0..n).flat_map(|i| mesh.entries(i).map(move |(j, value)| (i, j, value)));
        let hub = (0..n as u32).map(|j| (0, j, 1.0));
        let entries = entries.map(|(i, j, value)| (places[i], places[j], value)).chain(hub).collect();
        let shuffled = Csr::from_entries(n, n, entries).unwrap();
        let is_changed = [mesh, shuffled, random_graph(n as u32, 7 * n as u32)]
            .map(|a| Ordering::is_worth_seeking(&a) && Ordering::improving(&a).unwrap().is_some());
        assert_eq!(is_changed, [false, true, false]);
    }
}

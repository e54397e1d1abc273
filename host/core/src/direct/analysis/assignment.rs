//! The assignment problem with whole costs, by shortest augmenting paths.
//!
//! Duff and Koster (2001), "On algorithms for permuting large entries to the diagonal of a sparse matrix", SIAM J.
//! Matrix Anal. Appl. 22.

use rayon::prelude::*;

use super::path_search::{Column, Costs, PathSearch, UNMATCHED};
use super::spares::Spares;

/// The entries that a search from one row may always read.
const FEWEST_READS: usize = 64;
/// The searches of a batch read at most one entry in so many, so that few of them meet.
const ENTRIES_PER_READ: usize = 16;
/// Smaller matrices fit the cache, and their batches would not repay waking the threads.
const FEWEST_BATCHED_ENTRIES: usize = 200_000;
const TASKS_PER_BATCH: usize = 64;

/// A largest matching, and the cheapest if it is perfect.
///
/// In each row, the matched entry has the least sum of its cost and its column's price. Prices are as low as that allows.
pub struct Assignment {
    pub column_of_row: Vec<u32>,
    pub row_of_column: Vec<u32>,
    pub prices: Vec<u64>,
}

/// Among equal matchings the diagonal is tried first, then exchanges of two rows. `on_perfect` sees each row's column, if all
/// have one, before the prices are final.
pub fn assign(costs: Costs, on_perfect: &dyn Fn(&[u32])) -> Assignment {
    let mut partial = Partial::greedy(costs);
    let mut free = Vec::from_iter(0..costs.pattern.rows() as u32);
    partial.drop_matched(&mut free);
    let (mut search, spares) = (PathSearch::new(costs), Spares::new());
    // Most paths are short, and are best found one by one. A pass reads about as much as one search from all rows.
    while !free.is_empty() {
        let (before, entries) = (free.len(), costs.values.len());
        let most_reads = FEWEST_READS.max(entries / before);
        for batch in free.chunks((entries / ENTRIES_PER_READ / most_reads).max(1)) {
            let is_shared = entries >= FEWEST_BATCHED_ENTRIES && batch.len() > 1;
            let rest =
                if is_shared { &partial.augment_side_by_side(batch, most_reads, &spares) } else { batch };
            for &root in rest {
                if search.find_path(&partial.columns, root, most_reads) {
                    partial.augment(&search);
                }
            }
        }
        partial.drop_matched(&mut free);
        // Another pass finds little unless its searches may go much further.
        if entries / free.len().max(1) < 2 * most_reads {
            break;
        }
    }
    let has_long_paths = !free.is_empty();
    while !free.is_empty() && search.find_paths(&partial.columns, &free) {
        partial.augment(&search);
        partial.drop_matched(&mut free);
    }
    if free.is_empty() {
        on_perfect(&partial.column_of_row);
    }
    if has_long_paths {
        // A search from many rows raises prices more than each path needs, which would spread the scales.
        let excess = Vec::from_iter(search.excess_prices(&partial.columns));
        partial.columns.iter_mut().zip(excess).for_each(|(column, excess)| column.price -= excess);
    }
    let (row_of_column, prices) = partial.columns.iter().map(|column| (column.row, column.price)).unzip();
    Assignment { column_of_row: partial.column_of_row, row_of_column, prices }
}

/// A matching that is still growing.
struct Partial<'a> {
    costs: Costs<'a>,
    columns: Vec<Column>,
    column_of_row: Vec<u32>,
    changes: Vec<(u32, Column)>,
}

impl<'a> Partial<'a> {
    /// Takes entries that are the cheapest of their rows.
    fn greedy(costs: Costs<'a>) -> Self {
        let n = costs.pattern.rows();
        let rows = || (0..n as u32).into_par_iter().with_min_len(2048);
        let on_diagonal = |i: u32| {
            let cost = costs.row(i).map(|entry| entry.1).min().unwrap_or(0);
            let row = if costs.get(i, i) == Some(cost) { i } else { UNMATCHED };
            (row, cost)
        };
        let (mut partners, least): (Vec<u32>, Vec<u16>) = rows().map(on_diagonal).unzip();
        let exchange = |partners: &[u32], i: u32| {
            let is_free = |j: u32| partners[j as usize] == UNMATCHED;
            let is_exchange = |&(j, cost): &(u32, u16)| {
                cost == least[i as usize] && is_free(j) && costs.get(j, i) == Some(least[j as usize])
            };
            is_free(i).then(|| costs.row(i).find(is_exchange)).flatten().map(|entry| entry.0)
        };
        let choices: Vec<_> = rows().map(|i| exchange(&partners, i)).collect();
        for (j, i) in choices.into_iter().zip(0..).filter_map(|(choice, i)| Some((choice?, i))) {
            let is_open = [i, j].iter().all(|&k| partners[k as usize] == UNMATCHED);
            if let Some(j) = if is_open { Some(j) } else { exchange(&partners, i) } {
                (partners[i as usize], partners[j as usize]) = (j, i);
            }
        }
        let column = |j: u32| {
            let row = partners[j as usize];
            Column { price: 0, row, cost: least.get(row as usize).copied().unwrap_or(0) }
        };
        Self { costs, columns: rows().map(column).collect(), column_of_row: partners, changes: Vec::new() }
    }

    fn drop_matched(&self, rows: &mut Vec<u32>) {
        rows.retain(|&i| self.column_of_row[i as usize] == UNMATCHED);
    }

    fn augment(&mut self, search: &PathSearch) {
        let mut changes = std::mem::take(&mut self.changes);
        changes.clear();
        search.changes(&self.columns, &mut changes);
        self.apply(&changes);
        self.changes = changes;
    }

    fn apply(&mut self, changes: &[(u32, Column)]) {
        for &(j, column) in changes {
            let old = std::mem::replace(&mut self.columns[j as usize], column);
            if column.row != old.row {
                self.column_of_row[column.row as usize] = j;
            }
        }
    }

    /// Searches from each of `roots` in the matching as it stands. Returns those whose paths an earlier one has spoilt.
    ///
    /// Prices only rise, so a path stays the cheapest unless one of the columns that it changes has changed.
    fn augment_side_by_side(
        &mut self,
        roots: &[u32],
        most_reads: usize,
        spares: &Spares<PathSearch<'a>>,
    ) -> Vec<u32> {
        let search_from = |roots: &[u32], search: &mut PathSearch| {
            let (mut changes, mut paths) = (Vec::new(), Vec::new());
            for &root in roots {
                if search.find_path(&self.columns, root, most_reads) {
                    let start = changes.len();
                    search.changes(&self.columns, &mut changes);
                    paths.push((root, start..changes.len()));
                }
            }
            (changes, paths)
        };
        let found: Vec<_> = (roots.par_chunks(roots.len().div_ceil(TASKS_PER_BATCH)))
            .map(|roots| spares.lend(|| PathSearch::new(self.costs), |search| search_from(roots, search)))
            .collect();
        let (mut changed, mut spoilt) = (vec![0u64; self.columns.len().div_ceil(64)], Vec::new());
        for (changes, paths) in found {
            for (root, span) in paths {
                let bits = || changes[span.clone()].iter().map(|&(j, _)| (j as usize / 64, 1 << (j % 64)));
                if bits().any(|(word, bit)| changed[word] & bit != 0) {
                    spoilt.push(root);
                } else {
                    bits().for_each(|(word, bit)| changed[word] |= bit);
                    self.apply(&changes[span]);
                }
            }
        }
        spoilt
    }
}

//! A rank's rows of a matrix in host memory, numbered as in the whole.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::Ranks;
use super::halo::{ColumnMap, Halo, deal_rows};
use super::partition::Partition;
use super::pattern::DistributedPattern;
use crate::iterative::near_null_space::{NearNullSpace, Nodes};
use crate::iterative::pattern::Pattern;
use crate::matrix::{Csr, Dense};
use crate::ranks::pieces;
use crate::{Result, memory};

pub struct RowBlock {
    pub rows: Partition,
    pub own: Csr,
}

/// An entry that differs from its mirror image.
pub struct Asymmetry {
    pub position: (usize, usize),
    pub entry_and_mirror: [f64; 2],
}

impl RowBlock {
    pub fn move_to(&mut self, ranks: &Ranks, rows: &Partition) -> Result<()> {
        if *rows != self.rows {
            let (a, counts) = (&self.own, rows.overlaps(self.rows.of(ranks.rank())));
            let arrivals = deal_rows(ranks, (0..a.rows()).map(|i| a.span(i).len()), a.columns(), &counts)?;
            let (values, _) = ranks.deal(&pieces(a.values(), &arrivals.sent))?;
            *self = Self {
                rows: rows.clone(),
                own: Csr::new(a.cols(), arrivals.offsets, arrivals.columns, values)?,
            };
        }
        Ok(())
    }

    /// The pattern of a square matrix in local numbers, and its values.
    pub fn to_local(&self, ranks: &Ranks) -> Result<(DistributedPattern, Vec<f64>)> {
        self.to_local_with(ranks, &self.rows)
    }

    /// The same for a matrix whose columns have these `owners`.
    pub fn to_local_with(&self, ranks: &Ranks, owners: &Partition) -> Result<(DistributedPattern, Vec<f64>)> {
        memory::ensure(20 * self.own.nnz() + 16 * self.own.rows(), "the matrix's pattern")?;
        let map = ColumnMap::new(ranks, owners.clone(), self.own.columns());
        let columns =
            self.in_local_order(&map.own, self.own.columns().par_iter().map(|&j| map.local(j)).collect());
        let local = Pattern { cols: map.len(), offsets: self.own.offsets().to_vec(), columns };
        let values = self.values_with(&map.own)?;
        let pattern =
            DistributedPattern { rows: self.rows.clone(), map: Arc::new(map), local: Arc::new(local) };
        Ok((pattern, values))
    }

    /// The values in the order of [`RowBlock::to_local`].
    pub fn local_values(&self, ranks: &Ranks) -> Result<Vec<f64>> {
        self.values_with(&self.rows.of(ranks.rank()))
    }

    fn values_with(&self, own: &Range<usize>) -> Result<Vec<f64>> {
        memory::ensure(size_of_val(self.own.values()), "the matrix's values")?;
        Ok(self.in_local_order(own, self.own.values().par_iter().copied().collect()))
    }

    /// Takes an item for each entry. In each row, those of the rank's `own` columns go first.
    fn in_local_order<T>(&self, own: &Range<usize>, mut items: Vec<T>) -> Vec<T> {
        let starts_below = |&i: &usize| self.own.row(i).0.first().is_some_and(|&j| (j as usize) < own.start);
        for i in (0..self.own.rows()).into_par_iter().filter(starts_below).collect::<Vec<_>>() {
            let before = |end: usize| self.own.row(i).0.partition_point(|&j| (j as usize) < end);
            items[self.own.span(i)][..before(own.end)].rotate_left(before(own.start));
        }
        items
    }

    /// The space of these `vectors`, or else of the translations if the pattern shows nodes. Most rows decide their size.
    pub fn near_null_space(&self, ranks: &Ranks, vectors: Option<Dense>) -> Result<Option<NearNullSpace>> {
        let rows = self.rows.of(ranks.rank());
        let found = Nodes::find(&self.own, rows.start);
        let size = ranks.all(found.as_ref().map_or(1, |nodes| nodes.size))?[self.rows.largest()];
        if size == 1 && vectors.is_none() {
            return Ok(None);
        }
        let nodes =
            found.filter(|nodes| nodes.size == size).unwrap_or_else(|| Nodes::regular(rows.clone(), size));
        let vectors = vectors.map_or_else(|| nodes.translations(&self.own, rows.start), Ok)?;
        Ok(Some(NearNullSpace { nodes, vectors }))
    }
}

/// As [`Csr::asymmetry`], for the entries in a rank's rows and columns. `values` are those of `pattern`.
pub fn asymmetry(
    ranks: &Ranks,
    pattern: &DistributedPattern,
    values: &[f64],
    tolerance: f64,
) -> Result<Option<Asymmetry>> {
    let DistributedPattern { map, local, .. } = pattern;
    let (arrivals, halo) = Halo::new(ranks, map)?.fetch_rows(ranks, local, |j| map.global(j))?;
    let (further, own) = (halo.fetch(ranks, values)?, local.rows());
    // A ghost's row keeps its diagonal, and its entries in this rank's columns.
    let square = Csr::from_rows(map.len(), map.len(), |i, entries| match i.checked_sub(own) {
        None => entries.extend(local.span(i).map(|k| (local.columns[k], values[k]))),
        Some(ghost) => {
            let known =
                arrivals.span(ghost).filter_map(|k| Some((map.find(arrivals.columns[k])?, further[k])));
            entries.extend(known.filter(|&(j, _)| (j as usize) < own || j as usize == i));
            entries.sort_unstable_by_key(|entry| entry.0);
        }
    })?;
    Ok(square.asymmetry(tolerance).map(|(i, j)| Asymmetry {
        position: (map.global(i as u32) as usize, map.global(j as u32) as usize),
        entry_and_mirror: [square.get(i, j), square.get(j, i)],
    }))
}

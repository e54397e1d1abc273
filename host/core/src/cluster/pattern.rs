//! The pattern of a matrix whose rows are spread over ranks, and the patterns of its products and its transpose.
//!
//! Each rank extends its rows by the few that it needs from others. The rest is the work of a single process. The scheme
//! is that of Tuminaro and Tong, "Parallel smoothed aggregation multigrid", *Supercomputing*, 2000.

use std::sync::Arc;

use rayon::prelude::*;

use super::Ranks;
use super::halo::{ColumnMap, Halo, deal_rows};
use super::partition::Partition;
use crate::Result;
use crate::iterative::pattern::Pattern;
use crate::matrix::check_limit;

/// A rank's rows, with their columns numbered locally.
#[derive(Clone)]
pub struct DistributedPattern {
    pub rows: Partition,
    pub map: Arc<ColumnMap>,
    pub local: Arc<Pattern>,
}

/// What a product `A B` needs of `B`.
pub struct RightFactor {
    /// `B`'s own rows and then one for each ghost of `A`, numbered as the product's columns. Absent if that is `B`.
    pub extended: Option<Arc<Pattern>>,
    pub values: Halo,
}

/// Where the values of a transpose come from.
pub struct Transposition {
    /// Places among the original's own values, followed by those that arrive.
    pub sources: Vec<u32>,
    pub values: Halo,
}

impl DistributedPattern {
    /// Drops the ghosts that no row has, since each would travel in every product.
    pub fn new(rows: Partition, map: &ColumnMap, mut local: Pattern) -> Self {
        let own = map.own.len() as u32;
        let mut used: Vec<u32> = local.columns.par_iter().copied().filter(|&j| j >= own).collect();
        used.par_sort_unstable();
        used.dedup();
        if used.len() < map.ghosts.len() {
            let ghosts = local.columns.par_iter_mut().filter(|j| **j >= own);
            ghosts.for_each(|j| *j = own + used.partition_point(|other| other < j) as u32);
        }
        let ghosts = used.iter().map(|&j| map.global(j)).collect();
        let map = ColumnMap { owners: map.owners.clone(), own: map.own.clone(), ghosts };
        local.cols = map.len();
        Self { rows, map: Arc::new(map), local: Arc::new(local) }
    }

    /// Every position of a square matrix.
    pub fn full(ranks: &Ranks, rows: &Partition) -> Result<Self> {
        let map = ColumnMap::new(ranks, rows.clone(), &Vec::from_iter(0..rows.total() as u32));
        Ok(Self::new(rows.clone(), &map, Pattern::full(map.own.len(), map.len())?))
    }

    /// The product with `b`, whose rows must be owned as this one's columns are. `wanted` is as in [`Pattern::times`].
    pub fn times(&self, ranks: &Ranks, b: &Self, wanted: Option<&Pattern>) -> Result<(Self, RightFactor)> {
        let (arrivals, values) =
            Halo::new(ranks, &self.map)?.fetch_rows(ranks, &b.local, |j| b.map.global(j))?;
        if self.map.ghosts.is_empty() && b.map.ghosts.is_empty() {
            let product = Self::new(self.rows.clone(), &b.map, self.local.times(&b.local, wanted)?);
            return Ok((product, RightFactor { extended: None, values }));
        }
        check_limit(b.local.nnz() + arrivals.columns.len())?;
        let map =
            ColumnMap::new(ranks, b.map.owners.clone(), &[&b.map.ghosts[..], &arrivals.columns].concat());
        let (own, further) =
            (b.local.columns.par_iter().map(|&j| b.map.global(j)), arrivals.columns.par_iter().copied());
        let ends = arrivals.offsets[1..].iter().map(|end| b.local.nnz() as u32 + end);
        let mut extended = Pattern {
            cols: map.len(),
            offsets: b.local.offsets.iter().copied().chain(ends).collect(),
            columns: own.chain(further).map(|j| map.local(j)).collect(),
        };
        let product = Self::new(self.rows.clone(), &map, self.local.times(&extended, wanted)?);
        // A column that the product lacks lies in a row that is never read.
        extended.columns.par_iter_mut().for_each(|j| *j = product.map.find(map.global(*j)).unwrap_or(0));
        extended.cols = product.map.len();
        Ok((product, RightFactor { extended: Some(Arc::new(extended)), values }))
    }

    pub fn transpose(&self, ranks: &Ranks) -> Result<(Self, Transposition)> {
        let (turned, mut sources) = self.local.transpose();
        let (own_rows, first) = (self.map.own.len(), self.rows.of(ranks.rank()).start as u32);
        // The ghosts' rows go to their owners: a halo exchange in reverse.
        let (halo, own_entries) = (Halo::new(ranks, &self.map)?, turned.offsets[own_rows] as usize);
        let lengths = (own_rows..turned.rows()).map(|i| turned.span(i).len());
        let columns = Vec::from_iter(turned.columns[own_entries..].iter().map(|i| first + i));
        let arrivals = deal_rows(ranks, lengths, &columns, &halo.received)?;
        let values = arrivals.halo_of_values(sources.split_off(own_entries));
        check_limit(self.local.nnz() + arrivals.columns.len())?;

        // The parts of one row come by rank, and so by ascending column.
        let mut parts: Vec<(u32, usize)> = halo.sources.into_iter().zip(0..).collect();
        parts.sort_unstable();
        let (map, mut parts) =
            (ColumnMap::new(ranks, self.rows.clone(), &arrivals.columns), parts.into_iter().peekable());
        let mut local = Pattern { cols: map.len(), offsets: vec![0], columns: Vec::new() };
        let mut all_sources = Vec::new();
        for i in 0..own_rows {
            local.columns.extend(turned.row(i));
            all_sources.extend(&sources[turned.span(i)]);
            while let Some((_, part)) = parts.next_if(|&(row, _)| row as usize == i) {
                local.columns.extend(arrivals.columns[arrivals.span(part)].iter().map(|&j| map.local(j)));
                all_sources.extend(arrivals.span(part).map(|k| (self.local.nnz() + k) as u32));
            }
            local.offsets.push(local.columns.len() as u32);
        }
        Ok((Self::new(self.map.owners.clone(), &map, local), Transposition { sources: all_sources, values }))
    }
}

//! The elements and rows that a rank needs from others. Elements that it holds copies of are its ghosts.

use std::ops::Range;
use std::time::Instant;

use bytemuck::Pod;
use rayon::prelude::*;

use super::Ranks;
use super::partition::Partition;
use crate::Result;
use crate::iterative::kernels::{Local, Vector};
use crate::iterative::pattern::Pattern;
use crate::matrix::check_limit;
use crate::ranks::pieces;

/// A rank's local numbers for the columns of a matrix: its own first, then its ghosts, each in ascending order.
#[derive(Clone)]
pub struct ColumnMap {
    pub owners: Partition,
    pub own: Range<usize>,
    pub ghosts: Vec<u32>,
}

impl ColumnMap {
    /// The map that has these global `columns`, given in any order and with repeats.
    pub fn new(ranks: &Ranks, owners: Partition, columns: &[u32]) -> Self {
        let own = owners.of(ranks.rank());
        let mut ghosts: Vec<_> =
            columns.par_iter().copied().filter(|&j| !own.contains(&(j as usize))).collect();
        ghosts.par_sort_unstable();
        ghosts.dedup();
        Self { owners, own, ghosts }
    }

    pub fn len(&self) -> usize {
        self.own.len() + self.ghosts.len()
    }

    /// The local number of a column, if the map has it.
    pub fn find(&self, global: u32) -> Option<u32> {
        if self.own.contains(&(global as usize)) {
            return Some(global - self.own.start as u32);
        }
        self.ghosts.binary_search(&global).ok().map(|ghost| (self.own.len() + ghost) as u32)
    }

    pub fn local(&self, global: u32) -> u32 {
        self.find(global).expect("the map was made from this column")
    }

    pub fn global(&self, local: u32) -> u32 {
        (local as usize)
            .checked_sub(self.own.len())
            .map_or_else(|| local + self.own.start as u32, |ghost| self.ghosts[ghost])
    }
}

/// Which elements of an array travel, so that each rank has those that it wants.
pub struct Halo {
    /// The rank's own elements that others want, by rank.
    pub sources: Vec<u32>,
    /// How many go to each rank, and come from each.
    pub sent: Vec<usize>,
    pub received: Vec<usize>,
}

impl Halo {
    /// The one that brings each rank its ghosts.
    pub fn new(ranks: &Ranks, map: &ColumnMap) -> Result<Self> {
        let received = map.owners.counts(&map.ghosts);
        let (asked, sent) = ranks.deal(&pieces(&map.ghosts, &received))?;
        Ok(Self { sources: asked.iter().map(|j| j - map.own.start as u32).collect(), sent, received })
    }

    /// The wanted elements of an array in host memory.
    pub fn fetch<T: Pod>(&self, ranks: &Ranks, own: &[T]) -> Result<Vec<T>> {
        let packed: Vec<T> = self.sources.iter().map(|&i| own[i as usize]).collect();
        Ok(ranks.deal(&pieces(&packed, &self.sent))?.0)
    }

    /// The wanted rows of a matrix, and the halo of its values that goes with them. `global` numbers a column.
    pub fn fetch_rows(
        &self,
        ranks: &Ranks,
        own: &Pattern,
        global: impl Fn(u32) -> u32,
    ) -> Result<(Arrivals, Self)> {
        let spans = || self.sources.iter().map(|&i| own.span(i as usize));
        let sources: Vec<u32> = spans().flatten().map(|k| k as u32).collect();
        let columns = Vec::from_iter(sources.iter().map(|&k| global(own.columns[k as usize])));
        let rows = deal_rows(ranks, spans().map(|span| span.len()), &columns, &self.sent)?;
        let values = rows.halo_of_values(sources);
        Ok((rows, values))
    }
}

/// Rows from other ranks, in the order of those ranks. Their columns are global, and need not ascend.
pub struct Arrivals {
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
    /// How many entries went to each rank, and came from each.
    pub sent: Vec<usize>,
    received: Vec<usize>,
}

impl Arrivals {
    pub fn span(&self, i: usize) -> Range<usize> {
        self.offsets[i] as usize..self.offsets[i + 1] as usize
    }

    /// `sources` says where the value of each entry that was sent lies.
    pub fn halo_of_values(&self, sources: Vec<u32>) -> Halo {
        Halo { sources, sent: self.sent.clone(), received: self.received.clone() }
    }
}

/// Sends the next `counts[r]` rows to each rank `r`.
pub fn deal_rows(
    ranks: &Ranks,
    lengths: impl Iterator<Item = usize>,
    columns: &[u32],
    counts: &[usize],
) -> Result<Arrivals> {
    let lengths: Vec<u32> = lengths.map(|length| length as u32).collect();
    let lengths = pieces(&lengths, counts);
    let sent: Vec<usize> = lengths.iter().map(|part| part.iter().sum::<u32>() as usize).collect();
    let (columns, received) = ranks.deal(&pieces(columns, &sent))?;
    let (mut offsets, _) = ranks.deal(&lengths)?;
    check_limit(columns.len())?;
    offsets.insert(0, 0);
    for i in 1..offsets.len() {
        offsets[i] += offsets[i - 1];
    }
    Ok(Arrivals { offsets, columns, sent, received })
}

/// A halo of an array on a backend, with room for its way through host memory.
pub struct Import<K: Local> {
    sources: K::Array<u32>,
    sent: Vec<usize>,
    received: Vec<usize>,
    packed: Vector<K>,
    outgoing: Vec<f64>,
    /// As of the last exchange.
    pub incoming: Vec<f64>,
}

impl<K: Local> Import<K> {
    pub fn new(k: &K, Halo { sources, sent, received }: Halo) -> Result<Self> {
        let (outgoing, incoming) = (vec![0.0; sources.len()], vec![0.0; received.iter().sum()]);
        Ok(Self {
            sources: k.upload(&sources)?,
            packed: k.zeros(sources.len())?,
            sent,
            received,
            outgoing,
            incoming,
        })
    }

    /// Trades elements of `own`, and runs `meanwhile` as they travel. Gives the seconds that it then waited.
    pub fn exchange(
        &mut self,
        k: &mut K,
        ranks: &Ranks,
        own: &Vector<K>,
        meanwhile: &mut dyn FnMut(&mut K) -> Result<()>,
    ) -> Result<f64> {
        let Self { sources, sent, received, packed, outgoing, incoming } = self;
        // With nothing to trade there is no wait, so that a rank alone can record its iterations.
        if outgoing.is_empty() && incoming.is_empty() {
            return meanwhile(k).map(|()| 0.0);
        }
        if !outgoing.is_empty() {
            k.gather(sources, own, (K::length(own), 0), packed)?;
            k.read(outgoing, packed)?;
        }
        let (mut worked, mut finished) = (Ok(()), Instant::now());
        ranks.exchange(&pieces(outgoing, sent), (incoming, received), &mut || {
            worked = meanwhile(k).and_then(|()| k.wait());
            finished = Instant::now();
        })?;
        worked.map(|()| finished.elapsed().as_secs_f64())
    }

    /// Trades elements of `own`, and fills `extended`, if this rank has one, with `own` and then what has arrived.
    pub fn extend(
        &mut self,
        k: &mut K,
        ranks: &Ranks,
        own: &Vector<K>,
        mut extended: Option<&mut Vector<K>>,
    ) -> Result<()> {
        self.exchange(k, ranks, own, &mut |k| extended.iter_mut().try_for_each(|to| k.copy(to, own)))?;
        extended.map_or(Ok(()), |to| k.write(to, K::length(own), &self.incoming))
    }

    /// Room for `own` elements and those that arrive, if any do.
    pub fn room(&self, k: &K, own: usize) -> Result<Option<Vector<K>>> {
        (!self.incoming.is_empty()).then(|| k.zeros(own + self.incoming.len())).transpose()
    }
}

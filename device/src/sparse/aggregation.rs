//! Groups rows into aggregates, in parallel and repeatably. The CPU backend calls the same rules.
//!
//! The passes are those of Vaněk, Mandel and Brezina, *Computing* 56, 1996. Rows found aggregates in an order of priority. They do
//! so in rounds of deterministic reservations (Blelloch, Fineman, Gibbons and Shun, *PPoPP*, 2012), which give what a serial pass in
//! that order would. Until they are numbered, aggregates go by the row that founded them, their *root*.

use super::hierarchy::LUMPED;
use super::rows::Structure;
use super::strength::MUTUAL;
use crate::intrinsics::thread::index_1d;
use crate::{In, Out};

/// In place of a row's root or aggregate.
pub const ALONE: u32 = u32::MAX;
/// The most aggregates that a row interpolates from, so that a dense row cannot fill the coarse matrix.
pub const MOST_SLOTS: usize = 24;
/// A claim holds its round from this bit on, above the priority.
const ROUND_BIT: u32 = 40;

/// Rows with fewer go last, so that founders lie inside. To favour those with more would let large aggregates snowball.
const ENOUGH_NEIGHBOURS: u32 = 4;

/// Which rows may found an aggregate, with their free neighbours.
///
/// Only mutual couplings count, or a drop of water would bind together the bubbles around it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pass {
    /// A founder needs one in so many of its neighbours to be free,
    pub share: u32,
    /// and has at most so many.
    pub most_neighbours: u32,
}

impl Pass {
    /// Aggregates that are whole neighbourhoods.
    pub const WHOLE: Self = Self { share: 1, most_neighbours: u32::MAX };
    /// Those that fill the gaps between them.
    pub const GAPS: Self = Self { share: 2, most_neighbours: u32::MAX };
    /// The same, but only where strong couplings make lines or sheets, and aggregates stay cheap.
    pub const SPARSE_GAPS: Self = Self { share: 2, most_neighbours: 4 };

    /// The claim that the free row `i` makes in a round, on itself and its free neighbours, unless it drops out. `are_free` tells
    /// of each neighbour. Later rounds beat earlier ones, then rows with more neighbours, and then a hash of the row decides.
    #[inline(always)]
    pub fn claim(self, i: usize, round: u32, are_free: impl Iterator<Item = bool>) -> Option<u64> {
        let (all, free) = are_free.fold((0, 0), |(all, free), is_free| (all + 1, free + u32::from(is_free)));
        (free > 0 && all <= self.most_neighbours && all <= free * self.share).then(|| {
            u64::from(round) << ROUND_BIT
                | u64::from(all.min(ENOUGH_NEIGHBOURS)) << 32
                | u64::from(shuffled(i))
        })
    }
}

/// No two rows have the same.
#[inline(always)]
fn shuffled(i: usize) -> u32 {
    let x = (i as u32).wrapping_add(1).wrapping_mul(0x9e37_79b1);
    let x = (x ^ x >> 15).wrapping_mul(0x85eb_ca6b);
    (x ^ x >> 13).wrapping_mul(0xc2b2_ae35)
}

/// Whether row `i` holds every claim that it made in this round: its `own`, and those among the `others` of its neighbours.
#[inline(always)]
pub fn has_won(i: usize, round: u32, own: u64, mut others: impl Iterator<Item = u64>) -> bool {
    let is_current = |claim: u64| claim >> ROUND_BIT == u64::from(round);
    is_current(own) && own as u32 == shuffled(i) && others.all(|claim| claim == own || !is_current(claim))
}

/// Of a row's `strong` columns and strengths, the strongest, and one in an aggregate if there is any.
#[inline(always)]
pub fn partner(strong: impl Iterator<Item = (usize, u8)>, is_taken: impl Fn(usize) -> bool) -> Option<usize> {
    let key = |(j, strength): (usize, u8)| {
        u64::from(is_taken(j)) << 40 | u64::from(strength) << 32 | u64::from(!(j as u32))
    };
    strong.map(key).max().map(|key| !(key as u32) as usize)
}

/// The number of row `i`'s aggregate, given its root, that root's number, and the `count` of aggregates.
///
/// The one coarse value of a singular system would be round-off, with nothing to tell it by. So an only root stands apart.
#[inline(always)]
pub fn numbered(i: usize, root: u32, number: u32, count: u32) -> u32 {
    if count == 1 { u32::from(root as usize == i) } else { number }
}

/// The aggregates that a row interpolates from, ascending: the first [`MOST_SLOTS`] of those that it is offered.
pub struct Sources {
    pub aggregates: [u32; MOST_SLOTS],
    pub count: usize,
}

impl Sources {
    #[inline(always)]
    pub fn of(offered: impl Iterator<Item = u32>) -> Self {
        let mut this = Self { aggregates: [ALONE; MOST_SLOTS], count: 0 };
        for mut aggregate in offered {
            if this.count < MOST_SLOTS && aggregate != ALONE && this.slot(aggregate) == LUMPED {
                this.count += 1;
                for listed in this.aggregates.iter_mut().take(this.count) {
                    (*listed, aggregate) = (aggregate.min(*listed), aggregate.max(*listed));
                }
            }
        }
        this
    }

    /// The place of an aggregate, or [`LUMPED`].
    #[inline(always)]
    pub fn slot(&self, aggregate: u32) -> u8 {
        let mut listed = self.aggregates.iter().take(self.count);
        listed.position(|&other| other == aggregate).map_or(LUMPED, |at| at as u8)
    }
}

/// A pattern with the strength of each entry. A row longer than `longest` is a hub, and has no strong one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StrongGraph<'a> {
    pub pattern: Structure<'a>,
    pub strengths: In<'a, u8>,
    pub longest: usize,
}

impl StrongGraph<'_> {
    /// The row of this thread, if it has one.
    #[inline(always)]
    fn own_row(self) -> Option<usize> {
        Some(index_1d()).filter(|&i| i < self.pattern.rows())
    }

    /// The entries of a row whose strength exceeds `weakest`.
    #[inline(always)]
    fn entries(self, i: usize, weakest: u8) -> impl Iterator<Item = usize> {
        let span = self.pattern.span(i);
        (if span.len() > self.longest { 0..0 } else { span })
            .filter(move |&k| self.strengths.get(k) > weakest)
    }

    #[inline(always)]
    fn column(self, entry: usize) -> usize {
        self.pattern.columns.get(entry) as usize
    }

    #[inline(always)]
    fn mutual(self, i: usize) -> impl Iterator<Item = usize> {
        self.entries(i, MUTUAL).map(move |k| self.column(k))
    }

    #[inline(always)]
    fn partner(self, i: usize, roots: In<u32>) -> Option<usize> {
        partner(self.entries(i, 0).map(|k| (self.column(k), self.strengths.get(k))), |j| {
            roots.get(j) != ALONE
        })
    }
}

/// Thread `i` makes the [claim](Pass::claim) of row `i`, if that is free and has not dropped out of this pass. It then sets
/// `latest[0]` to the round.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Reserve<'a> {
    pub graph: StrongGraph<'a>,
    pub roots: In<'a, u32>,
    pub has_dropped_out: Out<'a, u8>,
    pub claims: Out<'a, u64>,
    pub latest: Out<'a, u32>,
    pub pass: Pass,
    pub round: u32,
}
kernel!(reserve(Reserve<'_>), threads = 256);

impl Reserve<'_> {
    fn run(self) {
        let is_free = |j: usize| self.roots.get(j) == ALONE;
        let Some(i) = self.graph.own_row().filter(|&i| self.has_dropped_out.get(i) == 0 && is_free(i)) else {
            return;
        };
        let Some(claim) = self.pass.claim(i, self.round, self.graph.mutual(i).map(is_free)) else {
            return self.has_dropped_out.set(i, 1);
        };
        self.claims.atomic_max(i, claim);
        for j in self.graph.mutual(i).filter(|&j| is_free(j)) {
            self.claims.atomic_max(j, claim);
        }
        if self.latest.observe(0) != self.round {
            self.latest.publish(0, self.round);
        }
    }
}

/// If row `i` [has won](has_won), thread `i` makes it the root of the rows that it claimed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Commit<'a> {
    pub graph: StrongGraph<'a>,
    pub claims: In<'a, u64>,
    pub roots: Out<'a, u32>,
    pub round: u32,
}
kernel!(commit(Commit<'_>), threads = 256);

impl Commit<'_> {
    fn run(self) {
        let Some(i) = self.graph.own_row() else { return };
        let own = self.claims.get(i);
        if has_won(i, self.round, own, self.graph.mutual(i).map(|j| self.claims.get(j))) {
            self.roots.set(i, i as u32);
            self.graph
                .mutual(i)
                .filter(|&j| self.claims.get(j) == own)
                .for_each(|j| self.roots.set(j, i as u32));
        }
    }
}

/// Thread `i` writes the root of row `i`, or for a free row that of its [`partner`]. With `is_root`, which starts at zero, a
/// free partner becomes a root, and every root is marked with a one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Join<'a> {
    pub graph: StrongGraph<'a>,
    pub roots: In<'a, u32>,
    pub joined: Out<'a, u32>,
    pub is_root: Out<'a, u32>,
}
kernel!(join(Join<'_>), threads = 256);

impl Join<'_> {
    fn run(self) {
        let Some(i) = self.graph.own_row() else { return };
        let (mut root, founds) = (self.roots.get(i), !self.is_root.is_empty());
        if root == ALONE
            && let Some(j) = self.graph.partner(i, self.roots)
        {
            root = if founds && self.roots.get(j) == ALONE { j as u32 } else { self.roots.get(j) };
        }
        self.joined.set(i, root);
        if founds && root != ALONE {
            self.is_root.publish(root as usize, 1);
        }
    }
}

/// Thread `i` replaces the root of row `i` by its [number](numbered). `numbers` is the scan of the roots' marks. A row that
/// is marked is its own root, whichever it has joined.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NumberAggregates<'a> {
    pub numbers: In<'a, u32>,
    pub aggregates: Out<'a, u32>,
}
kernel!(number_aggregates(NumberAggregates<'_>), threads = 256);

impl NumberAggregates<'_> {
    fn run(self) {
        let (i, rows) = (index_1d(), self.aggregates.len());
        if i < rows {
            let root =
                if self.numbers.get(i + 1) > self.numbers.get(i) { i as u32 } else { self.aggregates.get(i) };
            if root != ALONE {
                self.aggregates
                    .set(i, numbered(i, root, self.numbers.get(root as usize), self.numbers.get(rows)));
            }
        }
    }
}

/// Thread `i` finds the [`Sources`] of row `i`: its own aggregate, and those that it is coupled to by more than `weakest`.
///
/// With no `columns` it writes their number to `offsets`. With them it lists them, and writes the row's slots as
/// [`interpolation_row`](super::hierarchy::interpolation_row) reads them. `slots` starts as [`LUMPED`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ListSources<'a> {
    pub graph: StrongGraph<'a>,
    pub aggregates: In<'a, u32>,
    pub offsets: Out<'a, u32>,
    pub columns: Out<'a, u32>,
    pub slots: Out<'a, u8>,
    pub own: Out<'a, u8>,
    pub weakest: u32,
}
kernel!(list_sources(ListSources<'_>), threads = 128);

impl ListSources<'_> {
    fn run(self) {
        let Some(i) = self.graph.own_row() else { return };
        let (own, entries) = (self.aggregates.get(i), || self.graph.entries(i, self.weakest as u8));
        let aggregate = |k: usize| self.aggregates.get(self.graph.column(k));
        let sources = Sources::of(core::iter::once(own).chain(entries().map(aggregate)));
        if self.columns.is_empty() {
            return self.offsets.set(i, sources.count as u32);
        }
        let first = self.offsets.get(i) as usize;
        for (place, &aggregate) in sources.aggregates.iter().take(sources.count).enumerate() {
            self.columns.set(first + place, aggregate);
        }
        entries().for_each(|k| self.slots.set(k, sources.slot(aggregate(k))));
        self.own.set(i, sources.slot(own));
    }
}

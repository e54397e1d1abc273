//! The kernels over quantile sketches: see [`sketch`]. They are a module of their own, so that the driver compiles
//! them only for a command that wants quantiles.
//!
//! A thread owns a cell, and sorts its batch in local memory. NaN is an absent value. The reference is a full sort,
//! in the host's `stats::reference`.

pub mod sketch;

use self::sketch::{ENTRIES, Entries, Packed, Ranked, Sorted};
use crate::intrinsics::thread::index_1d;
use crate::{In, Out};

const THREADS: usize = 128;

/// The sketches of some cells, wherever they are stored.
#[derive(Clone, Copy)]
pub struct Sketches<'a> {
    /// The batch's runs one after another, `stride` apart, each with a value for every cell.
    pub batch: &'a [f64],
    pub stride: usize,
    /// One for each run of the batch.
    pub weights: &'a [f64],
    /// [`ENTRIES`] for each cell, or none at all.
    pub summaries: &'a [Packed],
}

impl Sketches<'_> {
    /// All that is known of a cell's values. Its batch is sorted in `sorted`.
    #[inline(always)]
    pub fn ranked<'s>(&'s self, cell: usize, sorted: &'s mut Sorted) -> Ranked<impl Entries> {
        sorted.fill(self.weights.len(), |run| self.batch[run * self.stride + cell]);
        let summary = self.summaries.get(cell * ENTRIES..(cell + 1) * ENTRIES).unwrap_or_default();
        sketch::summary(summary).merged(sorted.ranked(self.weights))
    }

    /// Hands `store` a cell's quantile at each of `shares`, and then the largest bound on their errors.
    #[inline(always)]
    pub fn quantiles(
        &self,
        cell: usize,
        shares: &[f64],
        is_weighted: bool,
        mut store: impl FnMut(usize, f64),
    ) {
        let mut sorted = Sorted::EMPTY;
        let (ranked, mut worst) = (self.ranked(cell, &mut sorted), 0.0_f64);
        for (index, &share) in shares.iter().enumerate() {
            let (quantile, bound) = ranked.quantile(share, is_weighted);
            store(index, quantile);
            worst = worst.max(bound);
        }
        store(shares.len(), worst);
    }
}

/// [`Sketches`] on the card.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct OnCard<'a> {
    pub batch: In<'a, f64>,
    pub stride: usize,
    pub weights: In<'a, f64>,
    pub summaries: In<'a, Packed>,
}

impl<'a> OnCard<'a> {
    #[inline(always)]
    fn sketches(self) -> Sketches<'a> {
        let Self { batch, stride, weights, summaries } = self;
        Sketches {
            batch: batch.as_slice(),
            stride,
            weights: weights.as_slice(),
            summaries: summaries.as_slice(),
        }
    }
}

/// Folds each cell's batch into its summary. Thread `i` writes the [`ENTRIES`] of cell `i` in `summaries`.
///
/// A cell's 8 bytes a run are read once. Its summary is read and written about three times, until the new one fits.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Summarise<'a> {
    pub from: OnCard<'a>,
    pub summaries: Out<'a, Packed>,
}
kernel!(summarise_batch(Summarise<'_>), threads = THREADS);

impl Summarise<'_> {
    fn run(self) {
        let (i, sketches) = (index_1d(), self.from.sketches());
        if i < self.summaries.len() / ENTRIES {
            let store = |index, entry| self.summaries.set(i * ENTRIES + index, entry);
            let mut sorted = Sorted::EMPTY;
            sketches.ranked(i, &mut sorted).summarise(store);
        }
    }
}

/// [`Sketches::quantiles`] of every cell. Thread `i` writes cell `i`'s, one more than `shares`, side by side.
///
/// A cell's 8 bytes a run are read once, and its summary up to each quantile.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ReadQuantiles<'a> {
    pub from: OnCard<'a>,
    pub shares: In<'a, f64>,
    pub quantiles: Out<'a, f64>,
    pub is_weighted: bool,
}
kernel!(read_quantiles(ReadQuantiles<'_>), threads = THREADS);

impl ReadQuantiles<'_> {
    fn run(self) {
        let (i, width) = (index_1d(), self.shares.len() + 1);
        if i * width < self.quantiles.len() {
            let store = |index, value| self.quantiles.set(i * width + index, value);
            self.from.sketches().quantiles(i, self.shares.as_slice(), self.is_weighted, store);
        }
    }
}

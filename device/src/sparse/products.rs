//! Sparse products, fused with what follows them. Their reference is `LinearMap::multiply`.

use super::reduction::{self, Reduction, Start, is_halted};
use super::tiles::{self, Rounded, Stored, Tiles, take_products};
use super::{get_or, in_order};
use crate::intrinsics::thread::{count_1d, index_1d, sync_threads};
use crate::{In, Out, Shared, SharedMemory};

const THREADS: usize = 256;
const FUSED_THREADS: usize = 768;

/// `y = A x`, with the sums `DOT` of `y` and `other`, and `SQUARES` of `y`.
///
/// Any grid; `x` has an element for each column, `y` and `other` for each row, which one lane owns. Moves the
/// matrix, `x`, `y`, and `other` unless that is `x`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub a: Tiles<'a>,
    pub x: In<'a, f64>,
    pub other: In<'a, f64>,
    pub y: Out<'a, f64>,
    pub sums: Reduction<'a>,
}
kernel!(
    product(Product<'_>),
    threads = THREADS,
    shared = tiles::shared_bytes(THREADS) + reduction::SHARED_BYTES,
    resident = 4
);

impl Product<'_> {
    fn run(self) {
        let Some(start @ Start { scale, .. }) = self.sums.begin() else { return };
        let mut shared = SharedMemory::of_block();
        let mut sums = [0.0; 2];
        let finish = |row, other: f64, y: f64| {
            self.y.set(row, y);
            sums = [sums[0] + scale * y * other, sums[1] + (scale * y) * (scale * y)];
        };
        self.a.for_each_row(self.x, take_products(&mut shared, THREADS), |row| self.other.get(row), finish);
        self.sums.finish(start, sums, &mut shared);
    }
}

/// `y = base + factor weights (b - A x)`, element by element: a product, a residual, a smoothing step or a
/// coarse correction. The matrix, `base` and `b` are zero if absent, and `weights` is one.
///
/// Any grid; `x` has an element for each column, and the other vectors for each row, which one thread owns.
/// Moves the matrix, and each vector once.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Relax<'a, V = f64> {
    pub a: Tiles<'a, V>,
    pub x: In<'a, f64>,
    pub b: In<'a, f64>,
    pub weights: In<'a, f64>,
    pub base: In<'a, f64>,
    pub y: Out<'a, f64>,
    pub gate: In<'a, u32>,
    pub factor: f64,
}
kernel!(relax(Relax<'_>), threads = THREADS, shared = tiles::shared_bytes(THREADS), resident = 4);
kernel!(
    relax_rounded(Relax<'_, Rounded>),
    threads = THREADS,
    shared = tiles::shared_bytes(THREADS),
    resident = 5
);

impl<V: Stored> Relax<'_, V> {
    fn run(self) {
        if !is_halted(self.gate) {
            self.apply(take_products(&mut SharedMemory::of_block(), THREADS));
        }
    }

    #[inline(always)]
    fn apply(self, products: Shared<f64>) {
        let fetch =
            |row| [get_or(self.base, row, 0.0), get_or(self.weights, row, 1.0), get_or(self.b, row, 0.0)];
        let finish = |row, [base, weight, b]: [f64; 3], sum: f64| {
            self.y.set(row, base + self.factor * weight * (b - sum))
        };
        if !self.a.tiles.is_empty() {
            return self.a.for_each_row(self.x, products, fetch, finish);
        }
        // Four rows at a time, since a grid sized for products has too few threads to keep memory busy.
        let (rows, mut first) = (self.y.len(), index_1d());
        while first < rows {
            let row =
                |k: usize| in_order((first + k * count_1d()).min(rows - 1), rows, self.a.backwards as u32);
            let fetched: [_; 4] = core::array::from_fn(|k| fetch(row(k)));
            for (k, &fetched) in fetched.iter().enumerate() {
                if first + k * count_1d() < rows {
                    finish(row(k), fetched, 0.0);
                }
            }
            first += 4 * count_1d();
        }
    }
}

/// Thread `k` rounds two values, from `2 k` on. 12 bytes a value.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RoundValues<'a> {
    pub values: In<'a, f64>,
    pub rounded: Out<'a, Rounded>,
}
kernel!(round_values(RoundValues<'_>), threads = THREADS);

impl RoundValues<'_> {
    fn run(self) {
        let places = [0, 1].map(|k| (2 * index_1d() + k).min(self.values.len() - 1));
        let values = places.map(|at| self.values.get(at));
        if 2 * index_1d() < self.values.len() {
            (0..2).for_each(|k| self.rounded.set(places[k], tiles::rounded(values[k])));
        }
    }
}

/// A [`Relax`] as plain words, to be stored on the card.
pub type StoredRelax = [u64; size_of::<Relax>() / 8];

impl Relax<'_> {
    pub fn stored(self) -> StoredRelax {
        // SAFETY: the struct has no padding, and the size is the same.
        unsafe { core::mem::transmute(self) }
    }
}

/// Runs small [`Relax`] steps one after another in a single block: the bottom of a multigrid cycle.
///
/// Each step must meet its own contract, its buffers must be alive, and it may have no huge row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RelaxMany<'a> {
    pub steps: In<'a, StoredRelax>,
    pub gate: In<'a, u32>,
}
kernel!(relax_many(RelaxMany<'_>), threads = FUSED_THREADS, shared = tiles::shared_bytes(FUSED_THREADS));

impl RelaxMany<'_> {
    fn run(self) {
        if is_halted(self.gate) {
            return;
        }
        let products = take_products(&mut SharedMemory::of_block(), FUSED_THREADS);
        for step in 0..self.steps.len() {
            // SAFETY: the words are those of a `Relax` whose views are alive, by this kernel's contract.
            unsafe { core::mem::transmute::<StoredRelax, Relax>(self.steps.get(step)) }.apply(products);
            sync_threads();
        }
    }
}

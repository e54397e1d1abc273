//! What a factorisation found, and what it cost.

use serde::{Deserialize, Serialize};

use super::Kind;
use super::factoriser::{Factoriser, Factors};
use super::front::Front;
use super::problem::Problem;
use crate::accuracy::{Conditioning, NullPivots};
use crate::matrix::Scalar;

/// How many eigenvalues have each sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Inertia {
    pub positive: usize,
    pub negative: usize,
    pub zero: usize,
}

/// The fronts at one distance from the root. The small subtrees at the bottom are factored together, and are the last level.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Level {
    pub level: usize,
    pub fronts: usize,
    /// The most rows in any of them.
    pub largest: usize,
    pub operations: f64,
    pub seconds: f64,
    pub gflop_s: f64,
}

/// The description of a finished factorisation.
#[derive(Clone, Debug)]
pub struct Summary {
    pub kind: Kind,
    /// Whether the factors are in single precision.
    pub is_single: bool,
    /// The stages of its block triangular form, or one if that is not used.
    pub stages: usize,
    /// Whether the diagonal was weak enough to need matching.
    pub is_matched: bool,
    /// For Cholesky and LDLt of a real or Hermitian matrix.
    pub inertia: Option<Inertia>,
    /// The order, less the number of free unknowns.
    pub rank: usize,
    /// For each null vector, an unknown that it moves, ascending. With these held, the matrix has an inverse.
    pub free_unknowns: Vec<usize>,
    /// As many equations, which follow from the others.
    pub dependent_rows: Vec<usize>,
    /// An estimate, in the infinity norm, for the scaled matrix with its free unknowns held.
    pub condition: f64,
    /// The significant digits that the values were found to have, if fewer than a double's.
    pub digits: Option<u32>,
    /// The entries of `L`, or for LU of `L` and `U`, with the zeros inside fronts, and any entries between diagonal blocks.
    pub factor_nnz: usize,
    /// How often a pivot was passed up to a parent.
    pub delayed_pivots: usize,
    /// The bytes of factors that are kept on the host for want of room on the card.
    pub streamed_bytes: usize,
    /// The root first. A refactorisation that a GPU replays keeps the times of the last that it did not.
    pub levels: Vec<Level>,
}

/// The sizes of a factorisation's fronts, added up.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Census {
    levels: Vec<Level>,
    entries: usize,
    delayed: usize,
}

impl Census {
    pub fn level(&mut self, level: usize) -> &mut Level {
        while self.levels.len() <= level {
            self.levels.push(Level { level: self.levels.len(), ..Level::default() });
        }
        &mut self.levels[level]
    }

    pub fn count<'a>(&mut self, level: usize, kind: Kind, fronts: impl Iterator<Item = &'a Front>) {
        let mut sums = *self.level(level);
        for front in fronts {
            (sums.fronts, sums.largest) =
                (sums.fronts + 1, sums.largest.max(front.eliminated() + front.passed()));
            sums.operations += front.operations(kind);
            self.entries += entries(front, kind);
            self.delayed += front.handed_on().len();
        }
        *self.level(level) = sums;
    }

    pub fn add(&mut self, other: &Self) {
        (self.entries, self.delayed) = (self.entries + other.entries, self.delayed + other.delayed);
        for part in &other.levels {
            let sums = self.level(part.level);
            (sums.fronts, sums.largest) = (sums.fronts + part.fronts, sums.largest.max(part.largest));
            (sums.operations, sums.seconds) =
                (sums.operations + part.operations, sums.seconds + part.seconds);
        }
    }

    /// Adds work that was done at the same time as this.
    pub fn add_alongside(&mut self, other: &Self) {
        let longest =
            Vec::from_iter(other.levels.iter().map(|part| self.level(part.level).seconds.max(part.seconds)));
        self.add(other);
        other.levels.iter().zip(longest).for_each(|(part, seconds)| self.level(part.level).seconds = seconds);
    }

    pub fn as_one_level(&self, level: usize, seconds: f64) -> Self {
        let mut one = Self::default();
        one.add(&Self { levels: self.levels.iter().map(|part| Level { level, ..*part }).collect(), ..*self });
        one.level(level).seconds = seconds;
        one
    }

    pub fn delayed(&self) -> usize {
        self.delayed
    }
}

/// A front's entries in `L`, or in `L` and `U`.
pub(super) fn entries(front: &Front, kind: Kind) -> usize {
    let pivots = front.eliminated();
    let lower = pivots * (pivots + 1) / 2 + pivots * front.passed();
    if kind == Kind::Lu { 2 * lower - pivots } else { lower }
}

impl Summary {
    pub(super) fn new<T: Scalar>(
        problem: &Problem<T>,
        factoriser: &dyn Factoriser<T>,
        factors: &Factors,
        null_pivots: &NullPivots,
        conditioning: &Conditioning,
    ) -> Self {
        // A complex multiplication and addition are four real ones.
        let weight = if T::IS_COMPLEX { 4.0 } else { 1.0 };
        let level = |level: &Level| {
            let operations = weight * level.operations;
            Level { operations, gflop_s: operations / level.seconds.max(1e-9) / 1e9, ..*level }
        };
        let (kind, Census { levels, entries, delayed }) = (problem.kind, &factors.census);
        let zero = null_pivots.columns.len();
        let rank = problem.column_variables.len() - zero;
        let is_negated = problem.scaling.rows.first().is_some_and(|&scale| scale < 0.0);
        let negative = if is_negated { rank - factors.negative } else { factors.negative };
        let has_inertia = problem.is_hermitian() || kind != Kind::Lu && !T::IS_COMPLEX;
        Self {
            kind,
            is_single: factoriser.is_single(),
            stages: problem.stages.as_ref().map_or(1, |stages| stages.count),
            is_matched: problem.is_matched,
            inertia: has_inertia.then(|| Inertia { positive: rank - negative, negative, zero }),
            rank,
            free_unknowns: null_pivots.columns.clone(),
            dependent_rows: null_pivots.rows.clone(),
            condition: conditioning.condition(),
            digits: conditioning.rounding.digits(),
            factor_nnz: entries + problem.stages.as_ref().map_or(0, |stages| stages.couplings),
            delayed_pivots: *delayed,
            streamed_bytes: factoriser.streamed_bytes(),
            levels: levels.iter().filter(|level| level.fronts > 0).map(level).collect(),
        }
    }

    pub fn fronts(&self) -> usize {
        self.levels.iter().map(|level| level.fronts).sum()
    }

    pub fn operations(&self) -> f64 {
        self.levels.iter().map(|level| level.operations).sum()
    }
}

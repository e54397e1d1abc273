//! What refinement asks of the processor that holds its vectors. Only norms come back.

mod cpu;
mod gpu;

pub(super) use cpu::CpuVectors;
pub(crate) use gpu::{GpuVectors, MatrixOnCard, Operands};
use hotloop_device::refinement::{Columns, MAXIMA, SAMPLES, SolutionNorms};

use crate::Result;

/// The columns that are refined together. A set of them is a bit for each.
pub(crate) const MOST_COLUMNS: usize = Columns::MOST;

pub(super) fn members(columns: u128) -> impl Iterator<Item = usize> {
    (0..MOST_COLUMNS).filter(move |column| columns >> column & 1 == 1)
}

/// Some columns of `b` and of `x`. Each has a trial solution, and a slot that holds a residual or a step. At first the
/// slots hold the columns' residuals.
pub(super) trait Vectors {
    fn columns(&self) -> usize;

    /// Replaces these columns' residuals by the steps that the factors make of them. The other slots are lost.
    fn solve(&mut self, columns: u128) -> Result<()>;

    /// Forms trial solutions, and leaves their residuals, in doubled precision, in their slots.
    fn evaluate(&mut self, trial: Trial) -> Result<Vec<Norms>>;

    /// Makes these columns of `x` their trial solutions.
    fn accept(&mut self, columns: u128) -> Result<()>;

    /// The largest element of `A^-1 sum_c weights[c][k] (db_c - dA x_c)`, over the samples `k` of the rounding errors
    /// `dA` and `db`. All slots are lost.
    fn effect_of_rounding(&mut self, weights: &[[f64; SAMPLES]]) -> Result<f64>;
}

/// How to form trial solutions from columns of `x`, and what to keep of their residuals.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub columns: u128,
    /// Whether to add what their slots hold.
    pub has_step: bool,
    /// For every column, or for none: elements up to this size, with the unknowns scaled, become zero.
    pub negligible: &'a [f64],
    /// Whether rows that are satisfied to round-off get zero there.
    pub only_unmet: bool,
}

impl Trial<'_> {
    /// The columns as they are.
    pub fn of(columns: u128) -> Self {
        Self { columns, has_step: false, negligible: &[], only_unmet: false }
    }
}

/// The infinity norms of a trial. Each is NaN if an element is.
pub(super) struct Norms {
    /// Of the step as it is, and with the unknowns scaled.
    pub step: [f64; 2],
    pub solution: SolutionNorms,
    /// Of each row's `RowResidual::errors`.
    pub rows: [f64; MAXIMA],
}

impl Norms {
    /// From the largest `trial_sizes`, and the largest errors of a row.
    fn new([step, scaled_step, x, scaled_x, b]: [f64; MAXIMA], rows: [f64; MAXIMA]) -> Self {
        Self { step: [step, scaled_step], solution: SolutionNorms { x, scaled_x, b }, rows }
    }
}

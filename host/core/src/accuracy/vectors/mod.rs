//! What refinement asks of the processor that holds its vectors. Only norms come back.

mod cpu;
mod gpu;

pub(super) use cpu::CpuVectors;
pub(crate) use gpu::{GpuVectors, MatrixOnCard, Operands};
use hotloop_device::refinement::{MAXIMA, SAMPLES, SolutionNorms};

use super::Precision;
use crate::Result;

/// Some columns of `b` and of `x`, one trial solution, and a slot for each column that holds a residual or a step. At
/// first the slots hold the columns' residuals.
pub(super) trait Vectors {
    fn columns(&self) -> usize;

    /// Replaces the residuals in the first `count` slots by the steps that the factors make of them. The other slots are
    /// lost.
    fn solve(&mut self, count: usize) -> Result<()>;

    /// Forms a trial solution, and leaves its residual in a slot.
    fn evaluate(&mut self, trial: Trial) -> Result<Norms>;

    /// Makes the trial solution this column of `x`.
    fn accept(&mut self, column: usize) -> Result<()>;

    /// The largest element of `A^-1 sum_c weights[c][k] (db_c - dA x_c)`, over the samples `k` of the rounding errors
    /// `dA` and `db`. All slots are lost.
    fn effect_of_rounding(&mut self, weights: &[[f64; SAMPLES]]) -> Result<f64>;
}

/// How to form a trial solution from a column of `x`, and what to keep of its residual.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    pub column: usize,
    /// The slot of a step to add.
    pub step: Option<usize>,
    /// Elements up to this size, with the unknowns scaled, become zero.
    pub negligible: f64,
    pub precision: Precision,
    /// Where the residual goes. It may be the step's slot.
    pub slot: usize,
    /// Whether rows that are satisfied to round-off get zero there.
    pub only_unmet: bool,
}

impl Trial {
    /// The column as it is, with its residual in doubled precision in the first slot.
    pub fn of(column: usize) -> Self {
        Self {
            column,
            step: None,
            negligible: 0.0,
            precision: Precision::Doubled,
            slot: 0,
            only_unmet: false,
        }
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

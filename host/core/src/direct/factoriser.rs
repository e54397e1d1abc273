//! What the solver asks of a backend.

use serde::{Deserialize, Serialize};

use super::delay::Pivoting;
use super::determinant::PivotProduct;
use super::distributed::RankNeeds;
use super::front::Slot;
use super::gpu::MatrixBuffers;
use super::problem::Problem;
use super::summary::Census;
use crate::Result;
use crate::accuracy::GpuVectors;
use crate::matrix::{Csr, Dense};

/// What a factoriser reads while it works.
#[derive(Clone, Copy)]
pub(super) struct FactorInput<'a, T> {
    pub problem: &'a Problem<T>,
    /// Only the CPU reads its values. Those on a card may be newer.
    pub matrix: &'a Csr<T>,
}

/// The description of finished factors, whose values the factoriser holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Factors {
    pub census: Census,
    /// The negative eigenvalues of `D`.
    pub negative: usize,
    /// The row and column variables that had no pivot. Solves ignore the first, and make the second zero.
    pub null: Vec<Slot>,
}

/// How the next factorisation goes.
pub(super) struct Run<'a> {
    pub pivoting: Pivoting,
    /// Whether the pivots that the last one delayed may start where they ended.
    pub keeps_delays: bool,
    /// Work for the host while a card is busy. It may not be called.
    pub meanwhile: &'a mut dyn FnMut(),
}

/// Computes and holds the factors of one problem, whose scalar is `T`. Theirs may be another.
pub(super) trait Factoriser<T>: Send {
    fn is_single(&self) -> bool;

    /// Takes the matrix's values and the problem's scales.
    fn load(&mut self, input: FactorInput<T>) -> Result<()>;

    /// `None` if Cholesky meets a pivot that is not positive.
    fn factor(&mut self, input: FactorInput<T>, run: Run) -> Result<Option<Factors>>;

    /// Solves in place, in the user's numbering and units, with no refinement.
    fn solve(&mut self, input: FactorInput<T>, block: &mut Dense<T>, transposed: bool) -> Result<()>;

    /// Of the scaled matrix. The factors are in double precision.
    fn pivot_product(&self, problem: &Problem<T>) -> Result<PivotProduct>;

    /// What the last factorisation left for the kept variables, if the problem has any: the sum of its roots' update
    /// matrices, in scaled units.
    fn take_complement(&mut self) -> Option<Dense<T>>;

    /// The matrix, if the factors are on a card.
    fn matrix_on_card(&mut self) -> Option<&mut MatrixBuffers<T>> {
        None
    }

    /// Vectors beside the factors, if those are on a card, for so many right-hand sides of the matrix or of its transpose.
    fn vectors_on_card<'a>(
        &'a mut self,
        _: &'a Problem<T>,
        _transposed: bool,
        _columns: usize,
    ) -> Result<Option<GpuVectors<'a, T>>> {
        Ok(None)
    }

    /// The bytes of factors that are kept on the host for want of room on the card.
    fn streamed_bytes(&self) -> usize {
        0
    }

    /// Empty unless it works on ranks.
    fn needs_by_rank(&self) -> &[RankNeeds] {
        &[]
    }
}

//! The matrix, as a Krylov method sees it.

use super::kernels::{Kernels, Purpose, Recurrence, Vector};
use super::near_null_space::NearNullSpace;
use crate::Result;

/// A square linear map `A` on a backend's vectors.
pub trait Operator<K: Kernels> {
    /// `y = A x`. In the same pass it makes the sums of `y` with `other`, for `then`.
    fn apply(
        &self,
        k: &mut K,
        x: &Vector<K>,
        y: &mut Vector<K>,
        other: &Vector<K>,
        then: Recurrence,
    ) -> Result<()>;

    /// `D^-1`, by which the stopping rule weighs the rows.
    fn inverse_diagonal(&self) -> &Vector<K>;
}

/// An operator whose entries are stored.
pub struct Assembled<K: Kernels> {
    pub pattern: K::Pattern,
    pub matrix: K::Matrix,
    /// As of the last [`Assembled::invert_diagonal`].
    pub inverse_diagonal: Vector<K>,
    /// For multigrid. Without one it takes the constant vector.
    pub near_null_space: Option<NearNullSpace>,
}

impl<K: Kernels> Assembled<K> {
    /// A matrix of zeros.
    pub fn new(k: &mut K, pattern: K::Pattern) -> Result<Self> {
        let (matrix, inverse_diagonal) =
            (k.matrix(&pattern, Purpose::Vectors)?, k.zeros(K::own_rows(&pattern))?);
        Ok(Self { pattern, matrix, inverse_diagonal, near_null_space: None })
    }

    /// The rows on this rank.
    pub fn rows(&self) -> usize {
        K::own_rows(&self.pattern)
    }

    /// The rows on all ranks.
    pub fn order(&self) -> usize {
        K::all_rows(&self.pattern)
    }

    pub fn invert_diagonal(&mut self, k: &mut K) -> Result<()> {
        k.invert_diagonal(&self.matrix, &mut self.inverse_diagonal)
    }
}

impl<K: Kernels> Operator<K> for Assembled<K> {
    fn apply(
        &self,
        k: &mut K,
        x: &Vector<K>,
        y: &mut Vector<K>,
        other: &Vector<K>,
        then: Recurrence,
    ) -> Result<()> {
        k.product(&self.matrix, x, y, other, then)
    }

    fn inverse_diagonal(&self) -> &Vector<K> {
        &self.inverse_diagonal
    }
}

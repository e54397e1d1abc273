//! The seam between the solvers and the processor that runs them.
//!
//! The solvers never wait for a sum: each operation that makes some takes the [`Recurrence`] that is to follow. So a
//! backend that spans several ranks has two things to add: a halo exchange before a product, and a global sum before
//! the recurrence.

use std::sync::Arc;

use hotloop_device::Plain;
pub use hotloop_device::sparse::recurrence::{Recurrence, Register};
pub use hotloop_device::sparse::scalars::Scalars;
use hotloop_device::sparse::tiles::Rounded;
pub use hotloop_device::sparse::vectors::NormSums;

use super::pattern::Pattern;
use crate::Result;
use crate::matrix::{Csr, zeroed};

pub type Vector<K> = <K as Kernels>::Array<f64>;
/// A matrix's values in 32 bits, if they are kept so too.
pub type RoundedValues<K> = Option<<K as Kernels>::Array<Rounded>>;

/// What a matrix is laid out for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Products with vectors, and with other matrices.
    Vectors,
    /// Only products with other matrices.
    Matrices,
}

/// `base + factor weights (b - A x)`. What is absent is zero, but for `weights`, which is one.
pub struct Relaxation<'a, K: Kernels> {
    pub product: Option<(&'a K::Matrix, &'a Vector<K>)>,
    /// Stands in for the values of `A`.
    pub rounded: Option<&'a K::Array<Rounded>>,
    pub b: Option<&'a Vector<K>>,
    pub weights: Option<&'a Vector<K>>,
    pub base: Option<&'a Vector<K>>,
    pub factor: f64,
}

impl<'a, K: Kernels> Relaxation<'a, K> {
    /// `A x`.
    pub fn product(a: &'a K::Matrix, x: &'a Vector<K>) -> Self {
        Self { product: Some((a, x)), rounded: None, b: None, weights: None, base: None, factor: -1.0 }
    }

    /// `b - A x`.
    pub fn residual(a: &'a K::Matrix, x: &'a Vector<K>, b: &'a Vector<K>) -> Self {
        Self { b: Some(b), factor: 1.0, ..Self::product(a, x) }
    }

    /// `factor weights b`.
    pub fn scaled(factor: f64, weights: Option<&'a Vector<K>>, b: &'a Vector<K>) -> Self {
        Self { product: None, rounded: None, b: Some(b), weights, base: None, factor }
    }

    pub fn with(self, rounded: &'a RoundedValues<K>) -> Self {
        Self { rounded: rounded.as_ref(), ..self }
    }
}

/// `x += alpha p`, then `p = weights z + beta (p - omega v)`. What is absent is left out.
pub struct DirectionUpdate<'a, V> {
    pub x_and_alpha: Option<(&'a mut V, Register)>,
    pub p: &'a mut V,
    pub weights: Option<&'a V>,
    pub z: &'a V,
    pub beta: Register,
    pub omega_and_v: Option<(Register, &'a V)>,
}

/// `r -= step v` and `x += step d`, then the sums of `r`. Its partner in `DOT` is `other`, or else `D^-1 r`.
pub struct ResidualUpdate<'a, V> {
    pub r: &'a mut V,
    pub step: Register,
    pub v: &'a V,
    pub x_and_d: Option<(&'a mut V, &'a V)>,
    pub inverse_diagonal: &'a V,
    pub other: Option<&'a V>,
}

/// What the rows of a prolongator are computed from, besides the matrix.
pub struct Interpolation<Bytes> {
    /// For each entry of the matrix, a place in the prolongator's row, or `LUMPED`.
    pub slots: Bytes,
    /// For each row, the place of its own aggregate.
    pub own: Bytes,
}

/// How many entries of a diagonal have each sign. The others cannot be inverted.
#[derive(Clone, Copy)]
pub struct Signs {
    pub positive: usize,
    pub negative: usize,
}

/// Iterations that are queued with no wait in between.
#[derive(Clone, Copy)]
pub struct Batches {
    pub count: usize,
    pub iterations_each: usize,
}

/// The operations of the iterative solvers. The kernels of the same names document their formulas.
///
/// On a backend that spans ranks, a vector or a matrix is this rank's rows of it, and sums are over all ranks.
pub trait Kernels: Sized + Send + 'static {
    type Array<T: Plain>: Send;
    /// Where a matrix has entries.
    type Pattern: Send;
    type Matrix: Send;
    /// An iteration, kept to be run again.
    type Recording: Send;

    fn upload<T: Plain>(&self, values: &[T]) -> Result<Self::Array<T>>;
    fn zeros(&self, length: usize) -> Result<Vector<Self>>;
    fn length(vector: &Vector<Self>) -> usize;
    fn fill(&mut self, to: &mut Vector<Self>, value: f64) -> Result<()>;
    /// Overwrites the elements of `to` from `start` on.
    fn write(&mut self, to: &mut Vector<Self>, start: usize, values: &[f64]) -> Result<()>;
    fn read(&mut self, to: &mut [f64], from: &Vector<Self>) -> Result<()>;
    fn download(&mut self, from: &Vector<Self>) -> Result<Vec<f64>> {
        let mut values = zeroed(Self::length(from))?;
        self.read(&mut values, from).map(|()| values)
    }
    /// A matrix of zeros.
    fn matrix(&mut self, pattern: &Self::Pattern, purpose: Purpose) -> Result<Self::Matrix>;
    fn own_rows(pattern: &Self::Pattern) -> usize;
    /// The rows on all ranks.
    fn all_rows(pattern: &Self::Pattern) -> usize {
        Self::own_rows(pattern)
    }

    /// Waits for all operations so far.
    fn scalars(&mut self) -> Result<Scalars>;
    fn set_scalars(&mut self, scalars: Scalars) -> Result<()>;

    /// Runs `iteration` for up to so many batches, and gives the scalars. Inside it, operations do nothing once the
    /// solve has ended.
    ///
    /// While `recording` is kept, `iteration` and the size of a batch must stay the same, on the same arrays.
    fn iterate(
        &mut self,
        recording: &mut Option<Self::Recording>,
        batches: Batches,
        iteration: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<Scalars>;

    /// Runs `work` to its end. A GPU's report then lists it under `name`.
    fn measured(&mut self, name: &'static str, work: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()>;

    /// Whether products with `a` are faster with its values in 32 bits.
    fn gains_by_rounding(&self, _a: &Self::Matrix) -> bool {
        false
    }
    /// Brings `rounded` up to date, for a matrix that gains by it.
    fn round(&mut self, _a: &Self::Matrix, _rounded: &mut RoundedValues<Self>) -> Result<()> {
        Ok(())
    }

    fn relax(&mut self, step: Relaxation<Self>, y: &mut Vector<Self>) -> Result<()>;
    /// `y = A x`, then the sums of `y` with `other`.
    fn product(
        &mut self,
        a: &Self::Matrix,
        x: &Vector<Self>,
        y: &mut Vector<Self>,
        other: &Vector<Self>,
        then: Recurrence,
    ) -> Result<()>;
    fn update_direction(&mut self, step: DirectionUpdate<Vector<Self>>) -> Result<()>;
    fn update_residual(&mut self, step: ResidualUpdate<Vector<Self>>, then: Recurrence) -> Result<()>;
    fn dot(&mut self, r: &Vector<Self>, u: &Vector<Self>, then: Recurrence) -> Result<()>;
    /// Of `x`, `b` and `r`, in that order.
    fn sum_norms(
        &mut self,
        vectors: [&Vector<Self>; 3],
        y: Option<&Vector<Self>>,
        scale: f64,
    ) -> Result<NormSums>;

    /// Until the next operation that makes sums, [`Kernels::signs`] tells of this diagonal.
    fn invert_diagonal(&mut self, a: &Self::Matrix, inverses: &mut Vector<Self>) -> Result<()>;
    fn signs(&mut self) -> Result<Signs> {
        let [positive, negative] = self.scalars()?.sums().map(|count| count as usize);
        Ok(Signs { positive, negative })
    }
    fn weigh(&mut self, a: &Self::Matrix, inverses: &Vector<Self>, weights: &mut Vector<Self>) -> Result<()>;
    fn interpolate(
        &mut self,
        a: &Self::Matrix,
        inverses: &Vector<Self>,
        plan_and_damping: (&Interpolation<Self::Array<u8>>, f64),
        p: &mut Self::Matrix,
    ) -> Result<()>;
    /// `s` has the pattern of `a`.
    fn jacobi_matrix(
        &mut self,
        a: &Self::Matrix,
        weights: &Vector<Self>,
        damping: f64,
        s: &mut Self::Matrix,
    ) -> Result<()>;
    /// The inverse of a matrix of at most `DENSE_ORDER` rows, into one with a full pattern.
    fn invert(&mut self, a: &Self::Matrix, inverse: &mut Self::Matrix) -> Result<()>;
}

/// A matrix on one processor, with its values in CSR order.
pub struct Sparse<K: Local> {
    pub layout: K::Layout,
    pub values: Vector<K>,
}

/// A backend of one processor. Those that span ranks are built from it.
pub trait Local: Kernels<Matrix = Sparse<Self>> {
    /// A pattern, in the form that this backend reads.
    type Layout: Send;

    /// About how many multigrid iterations take as long as setting up a hierarchy on the host.
    const HOST_SETUP_ITERATIONS: f64;
    /// After so many on a shuffled mesh, renumbering it would have paid for itself.
    const RENUMBERING_ITERATIONS: u32;

    /// Another on the same processor.
    fn sibling(&self) -> Result<Self>;

    fn place(&self, pattern: &Arc<Pattern>) -> Result<Self::Pattern>;
    fn place_pattern_of(&self, a: &Csr) -> Result<Self::Pattern>;
    fn place_matrix(&mut self, a: &Csr, purpose: Purpose) -> Result<(Self::Pattern, Sparse<Self>)> {
        let pattern = self.place_pattern_of(a)?;
        let mut matrix = self.matrix(&pattern, purpose)?;
        self.write(&mut matrix.values, 0, a.values()).map(|()| (pattern, matrix))
    }
    fn fetch<T: Plain>(&self, array: &Self::Array<T>) -> Result<Vec<T>>;
    fn fetch_matrix(&self, a: &Sparse<Self>) -> Result<Csr>;

    /// A matrix of zeros. With a `width`, it can multiply vectors of that length. Rows with a column past it then add
    /// nothing to the sums, and their elements of the result are left for the caller to overwrite.
    fn sparse(&mut self, pattern: &Self::Pattern, width: Option<usize>) -> Result<Sparse<Self>>;
    /// Overwrites the start of `to`.
    fn copy(&mut self, to: &mut Vector<Self>, from: &Vector<Self>) -> Result<()>;
    /// `to[i] = from[sources[i]]`, where sources from `used` on are first moved back by `fold`.
    fn gather(
        &mut self,
        sources: &Self::Array<u32>,
        from: &Vector<Self>,
        used_and_fold: (usize, usize),
        to: &mut Vector<Self>,
    ) -> Result<()>;
    /// The values of `c = a b`, each of whose rows is empty or has the pattern of the product. The rows of `b` need not
    /// ascend.
    fn multiply_matrices(&mut self, a: &Sparse<Self>, b: &Sparse<Self>, c: &mut Sparse<Self>) -> Result<()>;
    /// Waits for all operations so far.
    fn wait(&mut self) -> Result<()>;

    /// [`Kernels::iterate`] for a backend that is the `part` of a larger `whole`.
    fn iterate_within<W>(
        whole: &mut W,
        part: fn(&mut W) -> &mut Self,
        recording: &mut Option<Self::Recording>,
        batches: Batches,
        iteration: &mut dyn FnMut(&mut W) -> Result<()>,
    ) -> Result<Scalars>;
}

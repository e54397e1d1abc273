//! What a rank's backend does beyond a whole factorisation: subtrees whose roots have parents elsewhere, and blocks of a split front.
//!
//! Vectors are by slot or by variable, with `width` neighbouring columns.

use hotloop_device::direct::{PivotLimits, Side, WindowPivots};

use crate::Result;
use crate::direct::Kind;
use crate::direct::factoriser::{FactorInput, Factoriser};
use crate::direct::front::Front;
use crate::matrix::FactorScalar;

/// The way up the tree and down again, with the matrix if the side is `Row`, and else with its transpose.
#[derive(Clone, Copy)]
pub(in crate::direct) struct Pass {
    pub side: Side,
    /// A power of two.
    pub width: usize,
}

/// The factoriser of a portion of the tree.
pub(in crate::direct) trait Subtrees<F: FactorScalar>: Factoriser<F::Double> {
    fn front(&self, f: u32) -> Front;

    /// A root's square update matrix. It can be had once, between factoring and solving.
    fn take_update(&mut self, root: u32) -> Result<Vec<F>>;

    /// The widest pass, up to `width`, that there is memory for.
    fn widest(&mut self, input: FactorInput<F::Double>, width: usize) -> Result<usize>;

    /// Gives what each of these `roots` passes on.
    fn forward(
        &mut self,
        input: FactorInput<F::Double>,
        pass: Pass,
        loads: &[F],
        roots: &[u32],
    ) -> Result<Vec<Vec<F>>>;

    /// `solved` has the variables that those roots pass on, and zeros.
    fn backward(
        &mut self,
        input: FactorInput<F::Double>,
        pass: Pass,
        solved: &mut [F],
        roots: &[u32],
    ) -> Result<()>;
}

/// Some columns of a front, from their diagonal down: the lower panel of a front that has them for its pivots. For LU the
/// upper panel follows, with the same rows of the matrix, transposed.
#[derive(Clone, Copy, Default)]
pub(in crate::direct) struct Shape {
    pub height: usize,
    pub columns: usize,
}

impl Shape {
    pub fn panel_len(self) -> usize {
        self.height * self.columns
    }

    pub fn len(self, kind: Kind) -> usize {
        self.panel_len() * if kind == Kind::Lu { 2 } else { 1 }
    }

    /// Its variables are its slots.
    pub fn front(self) -> Front {
        Front::new(0..self.columns as u32, self.columns..self.height)
    }
}

/// What the later blocks need of one that has been eliminated: `L`, and then, but for Cholesky, `U^T` or `L D`.
#[derive(Default)]
pub(in crate::direct) struct Multipliers<F> {
    pub shape: Shape,
    pub values: Vec<F>,
}

impl<F: FactorScalar> Multipliers<F> {
    pub fn reshape(&mut self, shape: Shape, kind: Kind) {
        self.shape = shape;
        self.values.resize(shape.panel_len() * if kind == Kind::Cholesky { 1 } else { 2 }, F::ZERO);
    }

    /// Where the second panel starts, which for Cholesky is the first.
    pub fn second(&self) -> usize {
        self.values.len() - self.shape.panel_len()
    }
}

/// Holds blocks, which are numbered in the order of their coming.
pub(in crate::direct) trait Blocks<F>: Send {
    fn len(&self) -> usize;

    /// Drops those from this number on.
    fn truncate(&mut self, first: usize);

    fn push(&mut self, shape: Shape, values: Vec<F>) -> Result<()>;

    /// The values of a block that has not been eliminated, which is then of no more use.
    fn take(&mut self, block: usize) -> Result<Vec<F>>;

    /// Factors all of a block's columns, and fills `multipliers`, which has its shape.
    fn eliminate(
        &mut self,
        block: usize,
        limits: PivotLimits,
        multipliers: &mut Multipliers<F>,
    ) -> Result<Vec<WindowPivots>>;

    /// Subtracts the product of the `multipliers` from later blocks of their front.
    fn update(&mut self, multipliers: &Multipliers<F>, blocks: std::ops::Range<usize>) -> Result<()>;

    /// Takes the right-hand sides of the pivots, and zeros. Leaves what [`Blocks::backward`] needs, and what the other slots gain.
    fn forward(&mut self, block: usize, pass: Pass, vector: &mut [F]) -> Result<()>;

    /// Takes that, and the solutions of the other slots. Leaves those of the pivots.
    fn backward(&mut self, block: usize, pass: Pass, vector: &mut [F]) -> Result<()>;

    /// The bytes that are kept on the host for want of room on the card.
    fn streamed_bytes(&self) -> usize {
        0
    }
}

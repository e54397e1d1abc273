//! Refinement's vectors on a card, for a sparse matrix with no null pivot.
//!
//! Right-hand sides are refined a group at a time, so the memory does not grow with their number.

use std::array::from_fn;

use hotloop_device::refinement::{CompensatedResidual, CsrRows, MAXIMA, Perturb, Propose, SAMPLES};
use hotloop_device::{In, Kernel, Out};

use super::{Norms, Trial, Vectors};
use crate::Result;
use crate::accuracy::refine::refine;
use crate::accuracy::{Accuracy, Conditioning, Precision};
use crate::gpu::Stream;
use crate::matrix::{Dense, Scalar};
use crate::report::Cost;

/// The columns of a group. Its slots also hold the samples of the rounding errors.
const GROUP: usize = SAMPLES;
/// As many as the residual's registers allow.
const BLOCKS_PER_MULTIPROCESSOR: usize = 4;

/// Where a solve's right-hand sides are, and where its solutions go.
pub(crate) enum Operands<'a, T> {
    /// `x` is replaced.
    Host {
        b: &'a Dense<T>,
        x: &'a mut Dense<T>,
    },
    Card {
        gpu: &'a Stream,
        b: In<'a, T>,
        x: Out<'a, T>,
    },
}

/// A matrix in the user's numbering and units, with its `Scaling` and the row sums of its [`Conditioning`].
#[derive(Clone, Copy)]
pub(crate) struct MatrixOnCard<'a, T> {
    pub rows: CsrRows<'a, T>,
    pub row_sums: In<'a, [f64; 2]>,
    pub row_scales: In<'a, f64>,
    pub column_scales: In<'a, f64>,
}

/// Queues a solve with the factors, in place, for some columns.
type Solve<'a, T> = Box<dyn FnMut(Out<T>) -> Result<()> + 'a>;

pub(crate) struct GpuVectors<'a, T> {
    gpu: &'a Stream,
    a: MatrixOnCard<'a, T>,
    solve: Solve<'a, T>,
    /// How often `solve` has been called.
    pub solves: usize,
    /// Of the present group.
    columns: usize,
    b: Out<'a, T>,
    x: Out<'a, T>,
    slots: Out<'a, T>,
    trial: Out<'a, T>,
    /// The bits of the norms that [`Propose`] takes, and then of those of the residual.
    maxima: Out<'a, u64>,
}

impl<'a, T: Scalar> GpuVectors<'a, T> {
    /// The elements of work space for a matrix of this order.
    pub fn work_len(order: usize) -> usize {
        (3 * GROUP + 1) * order + 2 * MAXIMA
    }

    /// The order is not zero.
    pub fn new(gpu: &'a Stream, a: MatrixOnCard<'a, T>, solve: Solve<'a, T>, work: Out<'a, T>) -> Self {
        let order = a.rows.order();
        let [b, x, slots, rest] = from_fn(|k| work.skip(k * GROUP * order));
        let (trial, maxima) = (rest.slice(0..order), rest.skip(order).cast().slice(0..2 * MAXIMA));
        Self { gpu, a, solve, solves: 0, columns: 0, b, x, slots, trial, maxima }
    }

    /// Solves and refines every column. The solutions are complete on return, and yet to be [`Accuracy::verified`].
    pub fn refine(&mut self, conditioning: &Conditioning, operands: &mut Operands<T>) -> Result<Accuracy> {
        let (gpu, order) = (self.gpu, self.trial.len());
        let len = match operands {
            Operands::Host { b, x } => {
                **x = Dense::try_filled_with_zeros(order, b.cols())?;
                b.values().len()
            }
            Operands::Card { b, .. } => b.len(),
        };
        let mut accuracy = Accuracy::EXACT;
        for start in (0..len).step_by(GROUP * order) {
            let group = start..len.min(start + GROUP * order);
            let [own_b, own_x, slots] = [self.b, self.x, self.slots].map(|all| all.slice(0..group.len()));
            match operands {
                Operands::Host { b, .. } => gpu.send(own_b, &b.values()[group.clone()]),
                Operands::Card { b, .. } => gpu.copy(own_b, b.slice(group.clone())),
            }?;
            gpu.copy(slots, own_b.as_input())?;
            gpu.fill_bytes(own_x, 0)?;
            self.columns = group.len() / order;
            accuracy = accuracy.worse(refine(self, conditioning)?);
            match operands {
                Operands::Host { x, .. } => gpu.read(&mut x.values_mut()[group], own_x.as_input()),
                Operands::Card { x, .. } => gpu.copy(x.slice(group), own_x.as_input()),
            }?;
        }
        gpu.synchronize().map(|()| accuracy)
    }

    fn column(&self, of: Out<'a, T>, column: usize) -> Out<'a, T> {
        of.skip(column * self.trial.len()).slice(0..self.trial.len())
    }

    /// For kernels that take any number of blocks.
    fn launch<K: Kernel>(&self, most_blocks: usize, arguments: K) -> Result<()> {
        self.gpu
            .launch(most_blocks.min(BLOCKS_PER_MULTIPROCESSOR * self.gpu.card().multiprocessors), arguments)
    }

    fn propose(&self, trial: Trial) -> Result<()> {
        let propose = Propose {
            x: self.column(self.x, trial.column).as_input(),
            step: trial.step.map_or(In::empty(), |slot| self.column(self.slots, slot).as_input()),
            b: self.column(self.b, trial.column).as_input(),
            column_scales: self.a.column_scales,
            negligible: trial.negligible,
            trial: self.trial,
            norms: self.maxima,
        };
        self.launch(self.trial.len().div_ceil(Propose::<T>::THREADS), propose)
    }

    fn read_norms(&self) -> Result<Norms> {
        let bits = self.gpu.download(self.maxima.as_input())?;
        let [sizes, rows] = [0, MAXIMA].map(|first| from_fn(|k| f64::from_bits(bits[first + k])));
        Ok(Norms::new(sizes, rows))
    }
}

impl<T: Scalar> Vectors for GpuVectors<'_, T> {
    fn columns(&self) -> usize {
        self.columns
    }

    fn solve(&mut self, count: usize) -> Result<()> {
        self.solves += 1;
        (self.solve)(self.slots.slice(0..count * self.trial.len()))
    }

    fn evaluate(&mut self, trial: Trial) -> Result<Norms> {
        let residual = CompensatedResidual {
            a: self.a.rows,
            x: self.trial.as_input(),
            b: self.column(self.b, trial.column).as_input(),
            row_sums: self.a.row_sums,
            row_scales: self.a.row_scales,
            norms: self.maxima.as_input(),
            residual: self.column(self.slots, trial.slot),
            errors: self.maxima.skip(MAXIMA),
            is_doubled: (trial.precision == Precision::Doubled).into(),
            only_unmet: trial.only_unmet.into(),
        };
        let (entries, order) = (self.a.rows.values.len(), self.trial.len());
        let bytes = (size_of::<T>() + 4) * entries + (7 * size_of::<T>() + 36) * order;
        self.gpu.measure("residual", Cost { bytes: bytes as f64, flops: 2.0 * entries as f64 }, || {
            self.gpu.fill_bytes(self.maxima, 0)?;
            self.propose(trial)?;
            self.launch(self.a.rows.tasks(), residual)
        })?;
        self.read_norms()
    }

    fn accept(&mut self, column: usize) -> Result<()> {
        self.gpu.copy(self.column(self.x, column), self.trial.as_input())
    }

    fn effect_of_rounding(&mut self, weights: &[[f64; SAMPLES]]) -> Result<f64> {
        let changes = self.slots.slice(0..SAMPLES * self.trial.len());
        self.gpu.fill_bytes(changes, 0)?;
        for (column, &weights) in weights.iter().enumerate() {
            let [x, b] = [self.x, self.b].map(|all| self.column(all, column).as_input());
            self.launch(self.a.rows.tasks(), Perturb { a: self.a.rows, x, b, weights, changes })?;
        }
        self.solve(SAMPLES)?;
        // Trials that are never accepted measure their steps.
        self.gpu.fill_bytes(self.maxima, 0)?;
        (0..SAMPLES).try_for_each(|slot| self.propose(Trial { step: Some(slot), ..Trial::of(0) }))?;
        Ok(self.read_norms()?.step[0])
    }
}

//! Refinement's vectors on a card, for a sparse matrix with no null pivot.
//!
//! Right-hand sides are refined a group at a time, so the memory does not grow with their number.

use std::array::from_fn;

use hotloop_device::refinement::{
    Columns, CompensatedResidual, CopyColumns, CsrRows, Interleave, Interleaving, MAXIMA, MixColumns,
    Perturb, ProbeLoads, ProbePeaks, Propose, SAMPLES, Separate, TakeSigns, UnitLoad,
};
use hotloop_device::{In, Kernel, Out};

use super::{MOST_COLUMNS, Norms, Trial, Vectors, members};
use crate::Result;
use crate::accuracy::condition::{Contraction, Probes, Response};
use crate::accuracy::refine::refine;
use crate::accuracy::{Accuracy, Conditioning};
use crate::gpu::Stream;
use crate::matrix::{Dense, Scalar, norm_inf};
use crate::report::Cost;

/// The doubles for each column's norms, and then for a few more that the host sends.
const NORMS: usize = 2 * MAXIMA * MOST_COLUMNS;
const SENT: usize = SAMPLES * MOST_COLUMNS;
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

impl<T: Scalar> Operands<'_, T> {
    /// The elements of all the right-hand sides.
    pub fn len(&self) -> usize {
        match self {
            Self::Host { b, .. } => b.values().len(),
            Self::Card { b, .. } => b.len(),
        }
    }
}

/// A matrix in the user's numbering and units, with its `Scaling` and the row sums of its [`Conditioning`].
#[derive(Clone, Copy)]
pub(crate) struct MatrixOnCard<'a, T> {
    pub rows: CsrRows<'a, T>,
    pub row_sums: In<'a, [f64; 2]>,
    pub row_scales: In<'a, f64>,
    pub column_scales: In<'a, f64>,
    /// Those of the last estimate of its condition.
    pub signs: Out<'a, T>,
}

impl<T: Scalar> MatrixOnCard<'_, T> {
    /// For a kernel that takes any number of blocks, and has work for this many.
    pub fn blocks(gpu: &Stream, most: usize) -> usize {
        most.min(BLOCKS_PER_MULTIPROCESSOR * gpu.card().multiprocessors)
    }
}

/// Queues a solve with the factors, or with their transposes, in place, for some interleaved columns.
type Solve<'a, T> = Box<dyn FnMut(Out<T>, bool) -> Result<()> + 'a>;

pub(crate) struct GpuVectors<'a, T> {
    gpu: &'a Stream,
    a: MatrixOnCard<'a, T>,
    solve: Solve<'a, T>,
    /// How often `solve` has been called.
    pub solves: usize,
    order: usize,
    /// The most columns of a group, and those of the present one. The vectors are interleaved as [`Columns`].
    group: usize,
    columns: usize,
    b: Out<'a, T>,
    x: Out<'a, T>,
    slots: Out<'a, T>,
    trial: Out<'a, T>,
    /// For each column, the bits of the norms that [`Propose`] takes, and then of those of the residual.
    maxima: Out<'a, u64>,
    sent: Out<'a, f64>,
}

impl<'a, T: Scalar> GpuVectors<'a, T> {
    /// The fewest columns of a group, whose vectors also hold the samples of the rounding errors.
    pub const LEAST_GROUP: usize = SAMPLES;

    /// The elements of work space for a matrix of this order.
    pub fn work_len(order: usize, group: usize) -> usize {
        4 * group * order + NORMS + SENT
    }

    /// The order is not zero, and `group` is a width of [`Columns`].
    pub fn new(
        gpu: &'a Stream,
        a: MatrixOnCard<'a, T>,
        solve: Solve<'a, T>,
        work: Out<'a, T>,
        group: usize,
    ) -> Self {
        let order = a.rows.order();
        let [b, x, slots, trial, rest] = from_fn(|k| work.skip(k * group * order));
        let (maxima, sent) = (rest.cast().slice(0..NORMS), rest.cast().slice(NORMS..NORMS + SENT));
        Self { gpu, a, solve, solves: 0, order, group, columns: 0, b, x, slots, trial, maxima, sent }
    }

    /// Solves and refines every column; if it `conjugates`, with the conjugate of the matrix. The solutions are complete
    /// on return, and yet to be [`Accuracy::verified`].
    pub fn refine(
        &mut self,
        conditioning: &Conditioning,
        operands: &mut Operands<T>,
        conjugates: bool,
    ) -> Result<Accuracy> {
        let (gpu, order, len) = (self.gpu, self.order, operands.len());
        if let Operands::Host { b, x } = operands {
            **x = Dense::try_filled_with_zeros(order, b.cols())?;
        }
        let mut accuracy = Accuracy::EXACT;
        for start in (0..len).step_by(self.group * order) {
            let group = start..len.min(start + self.group * order);
            let staged = self.trial.slice(0..group.len());
            let (given, columns) = match operands {
                Operands::Host { b, .. } => {
                    (gpu.send(staged, &b.values()[group.clone()]).map(|()| staged.as_input())?, staged)
                }
                Operands::Card { b, x, .. } => (b.slice(group.clone()), x.slice(group.clone())),
            };
            self.columns = group.len() / order;
            let interleaving = Interleaving { order, width: self.width(), conjugates: conjugates.into() };
            gpu.launch_for(
                interleaving.threads(),
                Interleave { interleaving, given, b: self.b, residual: self.slots, x: self.x },
            )?;
            accuracy = accuracy.worse(refine(self, conditioning)?);
            gpu.launch_for(interleaving.threads(), Separate { interleaving, x: self.x.as_input(), columns })?;
            if let Operands::Host { x, .. } = operands {
                gpu.read(&mut x.values_mut()[group], staged.as_input())?;
            }
        }
        gpu.synchronize().map(|()| accuracy)
    }

    fn width(&self) -> usize {
        Columns::width_for(self.columns)
    }

    /// The blocks that share the vectors' elements, and the matrix's rows.
    fn vector_blocks(&self, columns: Columns) -> usize {
        let most = (self.order << columns.span_log2()).div_ceil(Propose::<T>::THREADS);
        MatrixOnCard::<T>::blocks(self.gpu, most * columns.tiles()).next_multiple_of(columns.tiles())
    }

    fn row_blocks(&self, columns: Columns) -> usize {
        MatrixOnCard::<T>::blocks(self.gpu, self.a.rows.tasks(columns) * columns.tiles())
            .next_multiple_of(columns.tiles())
    }

    fn send(&self, values: &[f64]) -> Result<In<'a, f64>> {
        let to = self.sent.slice(0..values.len());
        if !values.is_empty() {
            self.gpu.send(to, values)?;
        }
        Ok(to.as_input())
    }

    fn solve_in_place(&mut self, columns: Out<T>, transposed: bool) -> Result<()> {
        self.solves += 1;
        (self.solve)(columns, transposed)
    }

    /// Clears the norms first.
    fn propose(&self, columns: Columns, step: In<T>, negligible: In<f64>) -> Result<()> {
        let column_scales = self.a.column_scales;
        let (x, b, trial, norms) = (self.x.as_input(), self.b.as_input(), self.trial, self.maxima);
        self.gpu.fill_bytes(norms, 0)?;
        self.gpu.launch(
            self.vector_blocks(columns),
            Propose { columns, x, step, b, column_scales, negligible, trial, norms },
        )
    }

    fn read_norms(&self, columns: u128) -> Result<Vec<Norms>> {
        let bits = self
            .gpu
            .download(self.maxima.as_input().slice(0..2 * MAXIMA * (columns.ilog2() as usize + 1)))?;
        let half = |half: usize| from_fn(|k| f64::from_bits(bits[MAXIMA * half + k]));
        Ok(members(columns).map(|column| Norms::new(half(2 * column), half(2 * column + 1))).collect())
    }
}

impl<T: Scalar> Vectors for GpuVectors<'_, T> {
    fn columns(&self) -> usize {
        self.columns
    }

    fn solve(&mut self, _: u128) -> Result<()> {
        self.solve_in_place(self.slots.slice(0..self.width() * self.order), false)
    }

    fn evaluate(&mut self, trial: Trial) -> Result<Vec<Norms>> {
        let (columns, negligible) = (Columns::new(trial.columns, self.width()), self.send(trial.negligible)?);
        let residual = CompensatedResidual {
            columns,
            a: self.a.rows,
            x: self.trial.as_input(),
            b: self.b.as_input(),
            row_sums: self.a.row_sums,
            row_scales: self.a.row_scales,
            norms: self.maxima,
            residual: self.slots,
            only_unmet: trial.only_unmet.into(),
        };
        let (entries, count) = (self.a.rows.values.len(), f64::from(trial.columns.count_ones()));
        let bytes =
            ((size_of::<T>() + 4) * entries + (36 + 7 * size_of::<T>() * self.width()) * self.order) as f64;
        self.gpu.measure("residual", Cost { bytes, flops: 2.0 * count * entries as f64 }, || {
            self.propose(
                columns,
                if trial.has_step { self.slots.as_input() } else { In::empty() },
                negligible,
            )?;
            self.gpu.launch(self.row_blocks(columns), residual)
        })?;
        self.read_norms(trial.columns)
    }

    fn accept(&mut self, columns: u128) -> Result<()> {
        let (columns, order) = (Columns::new(columns, self.width()), self.order);
        self.gpu.launch(
            self.vector_blocks(columns),
            CopyColumns { columns, order, from: self.trial.as_input(), to: self.x },
        )
    }

    fn effect_of_rounding(&mut self, weights: &[[f64; SAMPLES]]) -> Result<f64> {
        let [changes, mixed] = [self.slots, self.trial].map(|all| all.slice(0..SAMPLES * self.order));
        let (weights, mixed) = (self.send(weights.as_flattened())?.cast(), mixed.cast());
        self.gpu.launch(
            self.vector_blocks(Columns::ONE),
            MixColumns {
                x: self.x.as_input(),
                b: self.b.as_input(),
                weights,
                width: self.width(),
                mixed,
                changes: changes.cast(),
            },
        )?;
        self.gpu.launch(
            self.row_blocks(Columns::ONE),
            Perturb { a: self.a.rows, mixed: mixed.as_input(), changes: changes.cast() },
        )?;
        self.solve_in_place(changes, false)?;
        // Trials that are never accepted measure their steps.
        let samples = (1 << SAMPLES) - 1;
        self.propose(Columns::new(samples, SAMPLES), changes.as_input(), In::empty())?;
        Ok(norm_inf(&Vec::from_iter(self.read_norms(samples)?.iter().map(|norms| norms.step[0]))))
    }
}

impl<T: Scalar> Probes for GpuVectors<'_, T> {
    fn take_signs(&mut self, row: Option<usize>) -> Result<()> {
        let load = self.slots.slice(0..if row.is_some() { self.order } else { 0 });
        if let Some(index) = row {
            self.gpu.launch_for(self.order, UnitLoad { scales: self.a.column_scales, index, load })?;
            self.solve_in_place(load, true)?;
        }
        self.gpu.launch_for(self.order, TakeSigns { row: load.as_input(), signs: self.a.signs })
    }

    fn respond(&mut self, row: usize, blur: f64, contraction: Contraction) -> Result<Response> {
        let MatrixOnCard { rows: a, row_scales, column_scales, signs, .. } = self.a;
        let (rest, peaks) = (self.x.slice(0..self.order), self.maxima.slice(0..MAXIMA));
        let x = if contraction == Contraction::Next { rest.as_input() } else { In::empty() };
        let loads = self.slots.slice(0..self.order * if contraction == Contraction::None { 1 } else { 2 });
        self.gpu.launch(
            self.row_blocks(Columns::ONE),
            ProbeLoads { a, row_scales, column_scales, signs: signs.as_input(), blur, x, loads },
        )?;
        self.gpu.fill_bytes(peaks, 0)?;
        self.solve_in_place(loads, false)?;
        self.gpu.launch(
            self.vector_blocks(Columns::ONE),
            ProbePeaks { solutions: loads.as_input(), column_scales, x, row, rest, peaks },
        )?;
        let bits = self.gpu.download(peaks.as_input())?;
        let [peak, at_row, rest] = [bits[3], bits[1], bits[2]].map(f64::from_bits);
        Ok(Response { peak, peak_row: bits[0] as u32 as usize, at_row, rest })
    }
}

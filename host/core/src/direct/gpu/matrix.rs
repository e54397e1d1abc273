//! The matrix on the card, with its permutations and scales. Assembly and refinement read the same values.

use std::array::from_fn;
use std::marker::PhantomData;

use hotloop_device::direct::{Entries, Entry, Permutation, Side};
use hotloop_device::refinement::{
    Columns, CsrRows, MAXIMA, OrderScales, Rescale, SampleValues, Survey, Symmetry,
};
use hotloop_device::{In, Out};
use rayon::prelude::*;

use crate::accuracy::{MOST_COLUMNS, MatrixOnCard, Rounding, Scaling, Sizes};
use crate::direct::entries::{EntryLists, Listed};
use crate::direct::factoriser::FactorInput;
use crate::direct::problem::Problem;
use crate::gpu::{Buffer, Stream};
use crate::matrix::{Csr, FactorScalar, Scalar, transpose_pattern};
use crate::{Result, memory};

/// The rows of the matrix, or of its transpose, with what refinement keeps for them.
struct Rows<T> {
    offsets: Buffer<u32>,
    columns: Buffer<u32>,
    /// As in [`CsrRows`].
    sources: Buffer<u32>,
    long: Buffer<u32>,
    lanes_log2: u32,
    sums: Buffer<[f64; 2]>,
    signs: Buffer<T>,
}

impl<T: Scalar> Rows<T> {
    fn new(gpu: &Stream, offsets: &[u32], columns: &[u32], sources: &[u32]) -> Result<Self> {
        let order = offsets.len() - 1;
        // A lane takes about four entries of an average row.
        let lanes_log2 = (columns.len() / order / 3).clamp(1, 32).ilog2();
        let is_long = |&i: &u32| {
            offsets[i as usize + 1] - offsets[i as usize] > CsrRows::<T>::longest_short(lanes_log2)
        };
        let long: Vec<u32> =
            (0..order as u32).into_par_iter().with_min_len(1 << 14).filter(is_long).collect();
        Ok(Self {
            offsets: gpu.upload(offsets)?,
            columns: gpu.upload(columns)?,
            sources: gpu.upload(sources)?,
            long: gpu.upload(&long)?,
            lanes_log2,
            sums: gpu.allocate(order)?,
            signs: gpu.allocate(order)?,
        })
    }

    fn open<'a>(&'a mut self, values: In<'a, T>) -> (CsrRows<'a, T>, Out<'a, [f64; 2]>, Out<'a, T>) {
        let [offsets, columns, sources, long] =
            [&self.offsets, &self.columns, &self.sources, &self.long].map(Buffer::input);
        (
            CsrRows { offsets, columns, values, sources, long, lanes_log2: self.lanes_log2 },
            self.sums.output(),
            self.signs.output(),
        )
    }
}

struct Lists {
    starts: Buffer<u32>,
    entries: Buffer<Entry>,
}

impl Lists {
    fn new(gpu: &Stream, lists: &EntryLists) -> Result<Self> {
        Ok(Self { starts: gpu.upload(&lists.starts)?, entries: gpu.upload(&lists.entries)? })
    }

    fn with<'a, F: FactorScalar>(
        &'a self,
        values: &'a Buffer<F::Double>,
        scales: &'a Buffer<[f64; 2]>,
    ) -> Entries<'a, F> {
        Entries {
            starts: self.starts.input(),
            entries: self.entries.input(),
            values: values.input(),
            scales: scales.input(),
        }
    }
}

/// What a solve needs of the matrix. Pairs are by [`Side`].
#[derive(Clone, Copy)]
pub(super) struct Boundary<'a, F: FactorScalar> {
    variables: [In<'a, u32>; 2],
    scales: [In<'a, f64>; 2],
    peaks: Out<'a, u64>,
    pub couplings: [Entries<'a, F>; 2],
}

impl<'a, F: FactorScalar> Boundary<'a, F> {
    pub fn permutation(
        self,
        side: Side,
        (width, is_interleaved): (usize, bool),
        conjugates: bool,
    ) -> Permutation<'a> {
        let (variables, scales) = (self.variables[side as usize], self.scales[side as usize]);
        Permutation {
            variables,
            scales,
            peaks: self.peaks,
            width: width as u32,
            is_interleaved: is_interleaved.into(),
            conjugates: conjugates.into(),
        }
    }
}

/// Pairs are by [`Side`], and in the user's numbering.
pub(in crate::direct) struct MatrixBuffers<T> {
    gpu: Stream,
    rows: Rows<T>,
    transposed: Option<Rows<T>>,
    values: Buffer<T>,
    /// Those of the larger matrix that the fronts assemble for a Schur complement.
    whole_values: Option<Buffer<T>>,
    in_fronts: Lists,
    couplings: [Lists; 2],
    variables: [Buffer<u32>; 2],
    scales: [Buffer<f64>; 2],
    variable_scales: Buffer<[f64; 2]>,
    row_peaks: Buffer<f64>,
    /// A survey's maxima and its sample, or the peaks of a solve's columns.
    findings: Buffer<u64>,
}

impl<T: Scalar> MatrixBuffers<T> {
    /// The most that they take without the transpose.
    pub(super) fn bytes(FactorInput { problem, matrix }: FactorInput<T>) -> usize {
        let values =
            matrix.nnz() + problem.structure.whole.as_ref().map_or(0, |whole| whole.nnz()) + matrix.rows();
        size_of::<T>() * values
            + 4 * matrix.nnz()
            + 72 * problem.tree.order.len()
            + Listed::bytes(problem, matrix)
            + 8 * (MAXIMA + Rounding::SAMPLE)
    }

    /// Uploads the pattern and the permutations.
    pub(super) fn new(
        gpu: &Stream,
        FactorInput { problem, matrix }: FactorInput<T>,
        listed: Listed,
    ) -> Result<Self> {
        let (order, Listed { in_fronts, couplings }) = (matrix.rows(), listed);
        Ok(Self {
            gpu: gpu.clone(),
            rows: Rows::new(gpu, matrix.offsets(), matrix.columns(), &[])?,
            transposed: None,
            values: gpu.allocate(matrix.nnz())?,
            whole_values: problem
                .structure
                .whole
                .as_ref()
                .map(|whole| gpu.upload(whole.values()))
                .transpose()?,
            in_fronts: Lists::new(gpu, &in_fronts)?,
            couplings: [Lists::new(gpu, &couplings[0])?, Lists::new(gpu, &couplings[1])?],
            variables: [gpu.upload(&problem.row_variables)?, gpu.upload(&problem.column_variables)?],
            scales: [gpu.allocate(order)?, gpu.allocate(order)?],
            variable_scales: gpu.allocate(order + problem.kept())?,
            row_peaks: gpu.allocate(order)?,
            findings: gpu.allocate(MAXIMA + Rounding::SAMPLE)?,
        })
    }

    /// Uploads the values and the scales.
    pub(super) fn load(&mut self, FactorInput { problem, matrix }: FactorInput<T>) -> Result<()> {
        self.send_values(matrix.values())?;
        self.gpu.send(self.scales[0].output(), &problem.scaling.rows)?;
        self.gpu.send(self.scales[1].output(), &problem.scaling.columns)?;
        self.gpu.send(self.variable_scales.output(), &problem.variable_scales())
    }

    pub fn send_values(&mut self, values: &[T]) -> Result<()> {
        self.gpu.send(self.values.output(), values)
    }

    /// Queues the copy.
    pub fn copy_values(&mut self, values: In<T>) -> Result<()> {
        self.gpu.copy(self.values.output(), values)
    }

    pub fn fetch_values(&self, values: &mut [T]) -> Result<()> {
        self.gpu.read(values, self.values.input())
    }

    /// Sums the rows for refinement, of the matrix or of its transpose, which is first uploaded if need be. Gives their
    /// sizes, and a sample of the values.
    pub fn survey(
        &mut self,
        FactorInput { problem, matrix }: FactorInput<T>,
        symmetry: Symmetry,
        transposed: bool,
    ) -> Result<(Sizes, Vec<f64>)> {
        let gpu = &self.gpu;
        if transposed && self.transposed.is_none() {
            self.transposed = Some(Self::transpose(gpu, matrix)?);
        }
        let rows = self.transposed.as_mut().filter(|_| transposed).unwrap_or(&mut self.rows);
        let ((a, row_sums, _), findings) = (rows.open(self.values.input()), self.findings.output());
        let (row_scales, column_scales) = oriented(&self.scales, problem, transposed);
        let (maxima, peaks, has_symmetric_pattern) =
            (findings.slice(0..MAXIMA), self.row_peaks.output(), problem.has_symmetric_pattern.into());
        gpu.fill_bytes(maxima, 0)?;
        let survey =
            Survey { a, row_scales, column_scales, row_sums, peaks, maxima, symmetry, has_symmetric_pattern };
        gpu.launch(MatrixOnCard::<T>::blocks(gpu, a.tasks(Columns::ONE)), survey)?;
        gpu.launch_for(
            Rounding::SAMPLE,
            SampleValues::<T> {
                parts: a.values.cast(),
                sample: findings.skip(MAXIMA).cast(),
                scalar: PhantomData,
            },
        )?;
        let mut found: Vec<f64> = gpu.download(findings.as_input().cast())?;
        Ok((Sizes::new(from_fn(|k| found[k])), found.split_off(MAXIMA)))
    }

    fn transpose(gpu: &Stream, matrix: &Csr<T>) -> Result<Rows<T>> {
        memory::ensure(16 * matrix.nnz() + 8 * matrix.rows(), "the transpose")?;
        let [offsets, rows, sources] = transpose_pattern(matrix.cols(), matrix.offsets(), matrix.columns());
        Rows::new(gpu, &offsets, &rows, &sources)
    }

    /// Moves the scales toward those of the values last surveyed.
    pub fn rescale(&mut self, symmetry: Symmetry) -> Result<()> {
        let (peaks, [row_scales, column_scales]) =
            (self.row_peaks.input(), self.scales.each_mut().map(Buffer::output));
        self.gpu.launch_for(
            peaks.len(),
            Rescale::<T> { peaks, row_scales, column_scales, symmetry, scalar: PhantomData },
        )
    }

    /// Has the factorisation use the new scales, and gives them.
    pub fn adopt_scales(&mut self) -> Result<Scaling> {
        let (scales, variables) =
            (self.scales.each_ref().map(Buffer::input), self.variables.each_ref().map(Buffer::input));
        let by_variable = self.variable_scales.output().cast();
        self.gpu.launch_for(
            scales[0].len(),
            OrderScales::<T> { scales, variables, by_variable, scalar: PhantomData },
        )?;
        Ok(Scaling::new(self.gpu.download(scales[0])?, self.gpu.download(scales[1])?))
    }

    pub(super) fn entries<F: FactorScalar<Double = T>>(&self) -> Entries<'_, F> {
        self.in_fronts.with(self.whole_values.as_ref().unwrap_or(&self.values), &self.variable_scales)
    }

    /// For a solve, and for its refinement with the matrix or with its transpose, if that is here.
    pub(super) fn open<F: FactorScalar<Double = T>>(
        &mut self,
        problem: &Problem<T>,
        transposed: bool,
    ) -> (Boundary<'_, F>, Option<MatrixOnCard<'_, T>>) {
        let boundary = Boundary {
            variables: self.variables.each_ref().map(Buffer::input),
            scales: self.scales.each_ref().map(Buffer::input),
            peaks: self.findings.output().slice(0..MOST_COLUMNS),
            couplings: self.couplings.each_ref().map(|lists| lists.with(&self.values, &self.variable_scales)),
        };
        let (row_scales, column_scales) = oriented(&self.scales, problem, transposed);
        let on_card = if transposed { self.transposed.as_mut() } else { Some(&mut self.rows) }.map(|rows| {
            let (rows, sums, signs) = rows.open(self.values.input());
            MatrixOnCard { rows, row_sums: sums.as_input(), row_scales, column_scales, signs }
        });
        (boundary, on_card)
    }
}

/// The scales of the rows and of the columns, of the matrix or of its transpose.
fn oriented<'a, T: Scalar>(
    scales: &'a [Buffer<f64>; 2],
    problem: &Problem<T>,
    transposed: bool,
) -> (In<'a, f64>, In<'a, f64>) {
    let swaps = problem.swaps_scales(transposed);
    (scales[usize::from(swaps)].input(), scales[usize::from(!swaps)].input())
}

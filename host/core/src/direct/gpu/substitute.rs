//! Solves on the GPU, in the memory that the update matrices have left.

use std::ops::Range;

use hotloop_device::direct::{
    FrontTable, Kind, PeakLoads, PermuteIn, PermuteOut, Side, SolveArrays, Substitute, SubstituteWide,
};
use hotloop_device::refinement::Columns;
use hotloop_device::{Out, Scalar};

use super::GpuFactoriser;
use super::matrix::Boundary;
use super::memory::FactorStore;
use super::tasks::Tasks;
use crate::Result;
use crate::accuracy::{GpuVectors, MatrixOnCard};
use crate::direct::distributed::Pass;
use crate::direct::problem::Problem;
use crate::gpu::Stream;
use crate::matrix::{Dense, FactorScalar};
use crate::report::Cost;

/// The most right-hand sides that are better off without the tensor cores.
const NARROW: usize = 4;

/// The tasks of narrow and of wide solves, with the matrix and with its transpose, once they have been needed.
#[derive(Default)]
pub(super) struct Solving([[Option<Tasks>; 2]; 2]);

/// The values of the [`SolveArrays`] for this many slots and columns, in whole 32 bytes.
fn arrays_len<T: crate::matrix::Scalar>(problem: &Problem<T>, slots: usize, width: usize) -> usize {
    (width * (slots + 2 * problem.order() + problem.kept())).next_multiple_of(8)
}

/// The values that a refined solve needs.
pub(super) fn work_len<F: FactorScalar>(problem: &Problem<F::Double>, slots: usize, width: usize) -> usize {
    let for_refinement = GpuVectors::<F::Double>::work_len(problem.order(), width) * size_of::<F::Double>();
    arrays_len(problem, slots, width) + for_refinement.div_ceil(size_of::<F>())
}

/// A value that no block would wait for.
pub(super) fn not_pending<F: FactorScalar>(value: F) -> F {
    if value.is_pending() { F::from_double(F::Double::from_real(f64::NAN)) } else { value }
}

/// The factors, with the work space of a solve.
pub(super) struct Substitution<'a, F: FactorScalar> {
    gpu: &'a Stream,
    problem: &'a Problem<F::Double>,
    boundary: Boundary<'a, F>,
    table: FrontTable<'a>,
    solving: &'a Solving,
    store: &'a mut FactorStore<F>,
    /// The values in each segment.
    used: Vec<usize>,
    slots: usize,
    progress: Out<'a, u32>,
    tickets: Out<'a, u32>,
    /// The most columns of a pass, which `work` has room for.
    width: usize,
    work: Out<'a, F>,
}

/// What is left of the work space, for vectors in the user's numbering.
type Lent<'a, F> =
    (Substitution<'a, F>, Option<MatrixOnCard<'a, <F as Scalar>::Double>>, Out<'a, <F as Scalar>::Double>);

impl<F: FactorScalar> GpuFactoriser<F> {
    /// The widest pass for so many columns that memory allows, with the work space for it.
    pub(super) fn choose_width(
        &mut self,
        problem: &Problem<F::Double>,
        slots: usize,
        columns: usize,
    ) -> Result<usize> {
        let mut width = Columns::width_for(columns.clamp(NARROW, SubstituteWide::<F>::WIDEST));
        loop {
            let (len, held) =
                (work_len::<F>(problem, slots, width), self.wide_work.as_ref().map_or(0, |work| work.len()));
            if len <= held.max(self.arena.stacks.buffer.len()) {
                return Ok(width);
            }
            let (is_affordable, is_least) = (len <= held + self.arena.store.spare(), width == NARROW);
            if is_affordable || is_least {
                self.drop_wide_work();
                self.arena.store.charge(len)?;
                match self.gpu.allocate(len) {
                    Ok(work) => self.wide_work = Some(work),
                    // The program may have taken the memory since it was planned.
                    Err(error) => {
                        self.arena.store.refund(len);
                        if is_least {
                            return Err(error);
                        }
                    }
                }
            }
            if self.wide_work.as_ref().is_none_or(|work| work.len() < len) {
                width = (width.next_power_of_two() / 2).max(NARROW);
            }
        }
    }

    /// For `columns` right-hand sides of the matrix or of its transpose, and for single ones of the other.
    pub(super) fn substitution<'a>(
        &'a mut self,
        problem: &'a Problem<F::Double>,
        transposed: bool,
        columns: usize,
    ) -> Result<Lent<'a, F>> {
        let slots = self.layout.as_ref().expect("it has factored").tables.slots;
        let width = self.choose_width(problem, slots, columns)?;
        let Self { gpu, matrix, borders, forest, arena, tickets, layout, wide_work, .. } = self;
        let layout = layout.as_mut().expect("it has factored");
        let sides = if problem.stages.is_some() { &[false, true][..] } else { &[false] };
        for (is_wide, &transposed) in
            [false, true].into_iter().flat_map(|is_wide| sides.iter().map(move |side| (is_wide, side)))
        {
            let tasks = &mut layout.solving.0[usize::from(is_wide)][usize::from(transposed)];
            if tasks.is_none() && (!is_wide || width > NARROW) {
                *tasks = Some(Tasks::new(
                    gpu,
                    problem,
                    (forest, &layout.tables, &arena.store),
                    transposed,
                    is_wide,
                )?);
            }
        }
        let last = layout.tables.batches.last().map_or(0, |batch| arena.store.segment_of(batch.number));
        let used = (0..=last).map(|segment| arena.used(segment)).collect();
        let stacks = &mut arena.stacks.buffer;
        let work = wide_work.as_mut().filter(|work| work.len() > stacks.len()).unwrap_or(stacks).output();
        let ((table, progress, _), (boundary, matrix)) =
            (layout.tables.open(borders.input()), matrix.open(problem, transposed));
        let (solving, store, tickets) = (&layout.solving, &mut arena.store, tickets.output());
        let substitution = Substitution {
            gpu,
            problem,
            boundary,
            table,
            solving,
            store,
            used,
            slots,
            progress,
            tickets,
            width,
            work,
        };
        Ok((substitution, matrix, work.skip(arrays_len(problem, slots, width)).cast()))
    }

    pub(super) fn solve_from_host(
        &mut self,
        problem: &Problem<F::Double>,
        block: &mut Dense<F::Double>,
        transposed: bool,
    ) -> Result<()> {
        let (mut substitution, _, spare) = self.substitution(problem, transposed, block.cols())?;
        for columns in block.values_mut().chunks_mut(substitution.width * problem.order()) {
            let on_card = spare.slice(0..columns.len());
            substitution.gpu.send(on_card, columns)?;
            substitution.solve(on_card, false, transposed)?;
            substitution.gpu.read(columns, on_card.as_input())?;
        }
        Ok(())
    }

    pub(super) fn refinement_vectors<'a>(
        &'a mut self,
        problem: &'a Problem<F::Double>,
        transposed: bool,
        columns: usize,
    ) -> Result<GpuVectors<'a, F::Double>> {
        let (mut substitution, matrix, spare) = self.substitution(problem, transposed, columns)?;
        let Substitution { gpu, width, .. } = substitution;
        let solve = Box::new(move |columns: Out<_>, again: bool| {
            substitution.solve(columns, true, transposed != again)
        });
        Ok(GpuVectors::new(gpu, matrix.expect("it has been surveyed"), solve, spare, width))
    }
}

impl<'a, F: FactorScalar> Substitution<'a, F> {
    /// The arrays `reduced`, `solved` and `loads`, for so many columns.
    pub fn arrays(&self, width: usize) -> [Out<'a, F>; 3] {
        let Self { problem, slots, work, .. } = *self;
        let [of_reduced, of_solved] =
            [slots, slots + problem.order() + problem.kept()].map(|len| len * width);
        [0..of_reduced, of_reduced..of_solved, of_solved..of_solved + problem.order() * width]
            .map(|part| work.slice(part))
    }

    pub fn tasks(&self, Pass { side, width }: Pass) -> &'a Tasks {
        let is_reversed = side == Side::Column && self.problem.stages.is_some();
        let tasks = &self.solving.0[usize::from(width > NARROW)][usize::from(is_reversed)];
        tasks.as_ref().expect("they were listed for this width")
    }

    /// Queues what makes everything pending.
    pub fn clear(&self, width: usize) -> Result<()> {
        let [reduced, solved, _] = self.arrays(width);
        if width <= NARROW {
            return self.gpu.fill_bytes(self.work.slice(0..reduced.len() + solved.len()), u8::MAX);
        }
        self.gpu.fill_bytes(solved, u8::MAX)?;
        self.gpu.fill_bytes(self.progress, 0)
    }

    /// Queues some launches of these [`Substitution::tasks`].
    pub fn launch(&mut self, pass: Pass, launches: &[(usize, Range<usize>)]) -> Result<()> {
        let Self { gpu, boundary, table, tickets, progress, .. } = *self;
        let Pass { side, width } = pass;
        let ([reduced, solved, loads], Tasks { tasks, members, .. }) = (self.arrays(width), self.tasks(pass));
        for (segment, range) in launches {
            self.store.fetch(*segment, self.used[*segment])?;
            let arrays = SolveArrays {
                table,
                tasks: tasks.input().slice(range.clone()),
                members: members.input(),
                factors: self.store.on_card(*segment).input(),
                couplings: boundary.couplings[side as usize],
                loads: loads.as_input(),
                reduced,
                solved,
                tickets,
                width: width as u32,
                side,
            };
            match width {
                1 => gpu.launch(range.len(), Substitute::<F, 1> { arrays }),
                2..=NARROW => gpu.launch(range.len() * width / 2, Substitute::<F, 2> { arrays }),
                _ => gpu.launch(
                    range.len() * SubstituteWide::<F>::groups(width),
                    SubstituteWide { arrays, progress },
                ),
            }?;
            self.store.close(*segment)?;
        }
        Ok(())
    }

    /// Queues the solve, in place, for at most a pass of columns.
    fn solve(&mut self, columns: Out<F::Double>, is_interleaved: bool, transposed: bool) -> Result<()> {
        let Self { gpu, problem, boundary, table, .. } = *self;
        let side = if transposed { Side::Column } else { Side::Row };
        let width = Columns::width_for(columns.len() / problem.order());
        let (pass, [_, solved, loads]) = (Pass { side, width }, self.arrays(width));

        // The transpose of a Hermitian matrix is its conjugate, and the way down conjugates once.
        let permutation =
            boundary.permutation(side, (width, is_interleaved), problem.is_hermitian() && transposed);
        if F::IS_SINGLE {
            gpu.fill_bytes(permutation.peaks, 0)?;
            gpu.launch_for(
                permutation.threads(),
                PeakLoads::<F> { permutation, columns: columns.as_input() },
            )?;
        }
        gpu.launch_for(permutation.threads(), PermuteIn { permutation, columns: columns.as_input(), loads })?;

        let entries = self.used.iter().sum::<usize>() as f64 * if table.kind == Kind::Lu { 1.0 } else { 2.0 };
        let flops = entries * width as f64 * if F::IS_COMPLEX { 8.0 } else { 2.0 };
        gpu.measure("substitution", Cost { bytes: size_of::<F>() as f64 * entries, flops }, || {
            self.clear(width)?;
            self.launch(pass, &self.tasks(pass).launches)
        })?;
        let permutation = boundary.permutation(
            side.other(),
            (width, is_interleaved),
            problem.is_hermitian() && !transposed,
        );
        gpu.launch_for(permutation.threads(), PermuteOut { permutation, solved: solved.as_input(), columns })
    }
}

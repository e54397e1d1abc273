//! `hotloop solve`

mod check;
mod ranks;

use std::path::{Path, PathBuf};

use crate::report::Report;
use clap::ValueEnum;
use hotloop_core::direct::{OnSingular, Precision, Solver, Summary, Transpose};
use hotloop_core::formats::output::Staged;
use hotloop_core::formats::{read_any_block, read_unknowns, stage_block};
use hotloop_core::matrix::{AnyBlock, AnySystem, Complex, Csr, Dense, LinearMap, Scalar, System};
use hotloop_core::report::{Phase, Phases};
use hotloop_core::{Backend, Error, Result, Singularity};
use serde_json::json;

use super::factored::{Files, judge, note_rounding};
use super::multifrontal::{self, LIKELY_GPU_ENTRIES, Multifrontal};
use super::session::while_showing;
use super::{Session, files, rhs};

#[derive(Clone, Copy, ValueEnum)]
enum PrecisionChoice {
    /// Single for a large problem on a card that is slow in double
    Auto,
    /// Half the memory; goes on to double if refinement does not converge
    Single,
    Double,
}

/// Solve a sparse system, real or complex, by multifrontal factorisation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop solve cylinder.sti --rhs forces.mtx -o displacements.mtx")]
pub struct Arguments {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    multifrontal: Multifrontal,
    /// Solve with the transpose of the matrix
    #[arg(long, conflicts_with_all = ["conjugate_transpose", "null_space"])]
    transpose: bool,
    /// Solve with the conjugate transpose of the matrix
    #[arg(long, conflicts_with = "null_space")]
    conjugate_transpose: bool,
    /// A list of every unknown, from 1, in the order of elimination
    #[arg(long, value_name = "FILE")]
    ordering: Option<PathBuf>,
    /// That of the factors; the solution is refined to double in either
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    precision: PrecisionChoice,
    /// Solve a singular system that has solutions, holding its free unknowns at zero
    #[arg(long)]
    allow_singular: bool,
    /// Where to write a basis of the null space, a column for each free unknown
    #[arg(long, value_name = "FILE")]
    null_space: Option<PathBuf>,
    /// Report the determinant of the matrix as given: its sign, and the logarithm of its size
    #[arg(long)]
    log_determinant: bool,
    /// Stop after the analysis, and report the memory and the operations that factoring would take
    #[arg(long, conflicts_with_all = ["output", "null_space", "log_determinant"])]
    analyse_only: bool,
    #[command(flatten)]
    shares: ranks::Shares,
}

/// Stages a solution, which may have been computed in another form than it is written in.
type Stage<T> = fn(&Path, &Dense<T>) -> Result<Staged>;

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        self.shares.check(session)?;
        if session.ranks.as_ref().is_some_and(|ranks| ranks.rank() > 0) {
            let (_, workers) = self.shares.open(session, None)?;
            return workers
                .iter()
                .try_for_each(|workers| workers.lead(|| Ok(())).map(drop))
                .map(|()| Report::default());
        }
        self.files.protect(self.ordering.as_deref(), self.null_space.as_deref())?;
        let advice = "hold what is free, or pass --allow-singular to solve a consistent system, and --null-space to see \
                      the motions";
        let mut report = Report::default();
        self.read_and_solve(session, &mut report)
            .map_err(|error| files::explain(error, &self.files.matrix, "the matrix", advice))?;
        Ok(report)
    }

    fn read_and_solve(&self, session: &Session, report: &mut Report) -> Result<()> {
        let system = ranks::alone(session, || self.multifrontal.load(&self.files.matrix, report))?;
        let read = |path| report.seconds.time(Phase::Read, || read_any_block(path, system.shape().0));
        let b = self.files.rhs_file().map(read).transpose()?;
        match (system, b) {
            (AnySystem::Complex(system), b) => {
                self.solve(system, b.map(AnyBlock::into_complex).transpose()?, stage_block, session, report)
            }
            (AnySystem::Real(system), None) => self.solve(system, None, stage_block, session, report),
            (AnySystem::Real(system), Some(AnyBlock::Real(b))) => {
                self.solve(system, Some(b), stage_block, session, report)
            }
            // Real factors take a quarter of the work, and serve both parts.
            (AnySystem::Real(system), Some(AnyBlock::Complex(b))) => {
                self.solve(system, Some(split(&b)), |path, x| stage_block(path, &join(x)), session, report)?;
                report.facts.entry("right_hand_sides").and_modify(|count| *count = b.cols().into());
                Ok(())
            }
        }
    }

    fn solve<T: Scalar>(
        &self,
        system: System<T>,
        b: Option<Dense<T>>,
        stage: Stage<T>,
        session: &Session,
        report: &mut Report,
    ) -> Result<()> {
        let a = self.multifrontal.sparse(system.matrix, &self.files.matrix, report)?;
        report.fact("entries", a.nnz());
        let ordering = report.seconds.time(Phase::Read, || self.read_ordering(a.rows()))?;
        let ordering = ordering.as_deref();
        if self.analyse_only {
            return self.report_needs(a, ordering, session, report);
        }
        session.expect(a.nnz() >= LIKELY_GPU_ENTRIES);
        // A times ones has the solution ones, also where it is round-off because that is a null vector.
        let (held, transpose) =
            (T::one_if(self.files.rhs.is_none() && system.rhs.is_none()), self.transpose());
        let b = b.unwrap_or_else(|| Dense::from_column(self.rhs_without_file(&a, system.rhs, report)));

        // The analysis tells how large the job is, so it comes before the choice of backend.
        let mut first = Phases::default();
        let mut solver = first.time(Phase::Analyse, || self.analyse(a, ordering, session))?;
        let (backend, workers) = self.shares.open(session, Some(solver.repays_gpu()))?;
        let mut first = Some(first);
        let mut once = |solver: &mut Solver<T>, report: &mut Report| {
            if let Some(first) = first.take() {
                report.seconds = first;
            } else {
                let a = solver.matrix().clone();
                solver.move_to(&backend);
                *solver = report.seconds.time(Phase::Analyse, || self.analyse(a, ordering, session))?;
            }
            let seconds = &mut report.seconds;
            match &workers {
                Some(workers) => seconds.time(Phase::Analyse, || solver.move_to_workers(workers))?,
                None => solver.move_to(&backend),
            }
            seconds.time(Phase::Setup, || solver.prepare())?;
            seconds.time(Phase::Factor, || while_showing("factoring", || solver.factor().map(drop)))?;
            seconds
                .time(Phase::Solve, || while_showing("solving", || solver.solve_holding(&b, transpose, held)))
        };
        let (solution, basis, summary) = ranks::lead(workers.as_ref(), || {
            let solution = session.measure(&backend, report, |report| once(&mut solver, report))?;
            let basis = self
                .null_space
                .as_ref()
                .map(|_| while_showing("solving", || solver.null_space()))
                .transpose()?;
            Ok((solution, basis, self.describe(&mut solver, held.real(), report)?))
        })?;

        let check = || check::second(&mut solver, &backend, &summary, transpose, (&b, &solution.x));
        let second = session.options.check.then(|| while_showing("checking", check)).transpose()?;
        judge(&solution, summary.condition, second, report);
        if report.failure.is_some() || (self.files.output.is_none() && basis.is_none()) {
            return Ok(());
        }
        report.seconds.time(Phase::Write, || {
            let x = self.files.output.as_deref().map(|path| stage(path, &solution.x));
            let basis = self.null_space.as_deref().zip(basis).map(|(path, basis)| stage_block(path, &basis));
            Staged::commit_all(x.into_iter().chain(basis).collect::<Result<_>>()?)
        })
    }

    /// Reports the factors, and gives their summary for the matrix that was solved with.
    fn describe<T: Scalar>(&self, solver: &mut Solver<T>, held: f64, report: &mut Report) -> Result<Summary> {
        let mut summary = solver.summary()?.clone();
        if self.transpose() != Transpose::No {
            std::mem::swap(&mut summary.free_unknowns, &mut summary.dependent_rows);
        }
        multifrontal::describe(&summary, T::IS_COMPLEX, report);
        report.fact("substitutions", solver.substitutions());
        list_ranks(solver, report)?;
        self.note_doubts(&summary, held, report);
        if self.log_determinant {
            let found = report.seconds.time(Phase::Factor, || solver.log_determinant())?;
            report.fact("log_determinant", found.log);
            let (real, imaginary) = (found.sign.real(), found.sign.imaginary());
            report
                .fact("determinant_sign", if T::IS_COMPLEX { json!([real, imaginary]) } else { json!(real) });
        }
        Ok(summary)
    }

    fn transpose(&self) -> Transpose {
        match (self.transpose, self.conjugate_transpose) {
            (true, _) => Transpose::Yes,
            (_, true) => Transpose::Conjugate,
            _ => Transpose::No,
        }
    }

    fn read_ordering(&self, order: usize) -> Result<Option<Vec<u32>>> {
        let Some(path) = &self.ordering else { return Ok(None) };
        let ordering = read_unknowns(path, order)?;
        if ordering.len() < order {
            let cause =
                format!("an ordering must list all {order} unknowns, and this has {}", ordering.len());
            return Err(Error::in_file(path, cause));
        }
        Ok(Some(ordering))
    }

    fn rhs_without_file<T: Scalar>(&self, a: &Csr<T>, own: Option<Vec<T>>, report: &mut Report) -> Vec<T> {
        if self.transpose() == Transpose::No || self.files.rhs.is_some() || own.is_some() {
            return rhs::without_file(self.files.rhs.as_deref(), own, a, a.rows(), report);
        }
        let name = if self.transpose { "transpose" } else { "conjugate transpose" };
        report.note(format!("no right-hand side was given, so b = the {name} of A times ones"));
        check::oriented(a, self.transpose()).multiply(&vec![T::ONE; a.rows()])
    }

    fn analyse<T: Scalar>(
        &self,
        a: Csr<T>,
        ordering: Option<&[u32]>,
        session: &Session,
    ) -> Result<Solver<T>> {
        let options = self.multifrontal.options();
        let analyse = || match ordering {
            Some(ordering) => Solver::analyse_in_order(&Backend::Cpu, a, options, ordering),
            None => Solver::analyse(&Backend::Cpu, a, options),
        };
        let mut solver = while_showing("analysing", || ranks::alone(session, analyse))?;
        // A null space alone delivers no solution that could be mistaken for the only one.
        let is_allowed = self.allow_singular || (self.null_space.is_some() && self.files.output.is_none());
        solver.on_singular(if is_allowed { OnSingular::Allow } else { OnSingular::Refuse });
        solver.precision(match self.precision {
            // A determinant would have single factors made again in double.
            PrecisionChoice::Auto if !self.log_determinant => Precision::Auto,
            PrecisionChoice::Single => Precision::Single,
            PrecisionChoice::Auto | PrecisionChoice::Double => Precision::Double,
        });
        Ok(solver)
    }

    fn report_needs<T: Scalar>(
        &self,
        a: Csr<T>,
        ordering: Option<&[u32]>,
        session: &Session,
        report: &mut Report,
    ) -> Result<()> {
        let mut solver = session.measure(&Backend::Cpu, report, |report| {
            let a = a.clone();
            report.seconds.time(Phase::Analyse, || self.analyse(a, ordering, session))
        })?;
        let needs = solver.needs();
        report.fact("factor_nnz", needs.factor_nnz);
        report.fact("operations", needs.operations);
        report.fact("cpu_bytes", needs.cpu_bytes);
        report.fact("gpu_bytes", needs.gpu_bytes);
        report.fact("least_gpu_bytes", needs.least_gpu_bytes);
        if session.ranks.is_some()
            && let (_, Some(workers)) = self.shares.open(session, Some(solver.repays_gpu()))?
        {
            workers.lead(|| solver.move_to_workers(&workers).and_then(|()| list_ranks(&solver, report)))?;
        }
        report.note(
            "nothing was solved or checked; these needs are for double precision, with no pivot delayed",
        );
        Ok(())
    }

    /// Says if the matrix is singular, or too near that for the digits that it has.
    fn note_doubts(&self, summary: &Summary, held: f64, report: &mut Report) {
        let &Summary { rank, digits, condition, ref free_unknowns, .. } = summary;
        if !free_unknowns.is_empty() {
            let (order, free_unknowns) = (rank + free_unknowns.len(), free_unknowns.clone());
            let cause =
                files::describe(&self.files.matrix, &Singularity { order, rank, free_unknowns, digits });
            report.note(format!(
                "the matrix is singular: {cause}; x is the solution that holds each at {held}"
            ));
        }
        note_rounding(digits, condition, report);
    }
}

fn list_ranks<T: Scalar>(solver: &Solver<T>, report: &mut Report) -> Result<()> {
    let needs = solver.needs_by_rank()?;
    if !needs.is_empty() {
        report.fact("ranks", needs);
    }
    Ok(())
}

/// Each column's real parts, and then its imaginary ones.
fn split(block: &Dense<Complex>) -> Dense {
    Dense::from_fn(block.rows(), 2 * block.cols(), |i, c| [block[(i, c / 2)].re, block[(i, c / 2)].im][c % 2])
}

/// Undoes [`split`].
fn join(parts: &Dense) -> Dense<Complex> {
    Dense::from_fn(parts.rows(), parts.cols() / 2, |i, c| {
        Complex::new(parts[(i, 2 * c)], parts[(i, 2 * c + 1)])
    })
}

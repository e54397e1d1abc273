//! `hotloop solve`

use clap::ValueEnum;
use hotloop::direct::{Kind, Options, Solver, Summary, load_kernels};
use hotloop::formats::load_system;
use hotloop::report::{Phase, Phases, Report};
use hotloop::{Backend, Error, Result};

use super::Session;
use super::factored::Files;
use super::session::while_showing;

/// The entries from which the driver is started behind the analysis, in case it is wanted.
const LIKELY_GPU_ENTRIES: usize = 1_000_000;

#[derive(Clone, Copy, ValueEnum)]
enum KindChoice {
    /// The cheapest that suits the matrix
    Auto,
    /// Symmetric and definite, of either sign
    Cholesky,
    /// Symmetric
    Ldlt,
    /// Any
    Lu,
}

/// Solve a sparse system by multifrontal factorisation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop solve cylinder.sti --rhs forces.mtx -o displacements.mtx")]
pub struct Arguments {
    #[command(flatten)]
    files: Files,
    /// The factorisation
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    kind: KindChoice,
    /// The most to take on the card, such as 8GB or 512MiB; factors beyond it stream to host memory
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    gpu_memory: Option<u64>,
}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        let mut report = Report::default();
        let system = report
            .seconds
            .time(Phase::Read, || while_showing("reading", || load_system(&self.files.matrix)))?;
        let matrix = report.seconds.time(Phase::Read, || system.matrix.into_sparse())?;
        let (order, columns) = (matrix.rows(), matrix.cols());
        if order != columns {
            return Err(Error::in_file(
                &self.files.matrix,
                format!("`solve` takes a square matrix, not {order} x {columns}"),
            ));
        }
        session.expect_kernels(matrix.nnz() >= LIKELY_GPU_ENTRIES, load_kernels);
        let b = self.files.right_hand_sides(&matrix, order, system.rhs, &mut report)?;
        report.fact("rows", order);
        report.fact("entries", matrix.nnz());

        let kind = [None, Some(Kind::Cholesky), Some(Kind::Ldlt), Some(Kind::Lu)][self.kind as usize];
        let options = Options { kind, gpu_memory: self.gpu_memory.map(|bytes| bytes as usize) };
        let analyse = |matrix| while_showing("analysing", || Solver::analyse(&Backend::Cpu, matrix, options));
        // The analysis tells how large the job is, so it comes before the choice of backend.
        let mut first = Phases::default();
        let mut solver = first.time(Phase::Analyse, || analyse(matrix))?;
        let backend = session.backend(solver.repays_gpu())?;
        let mut first = Some(first);
        let solution = session.measure(&backend, &mut report, |report| {
            if let Some(first) = first.take() {
                report.seconds = first;
            } else {
                let matrix = solver.matrix().clone();
                solver.move_to(&backend);
                solver = report.seconds.time(Phase::Analyse, || analyse(matrix))?;
            }
            solver.move_to(&backend);
            report.seconds.time(Phase::Setup, || solver.prepare())?;
            report
                .seconds
                .time(Phase::Factor, || while_showing("factoring", || solver.factor().map(drop)))?;
            report.seconds.time(Phase::Solve, || while_showing("solving", || solver.solve(&b)))
        })?;
        let summary = solver.summary()?.clone();
        describe(&summary, &mut report);
        report.fact("substitutions", solver.substitutions());

        let mut on_cpu = None;
        if session.options.check {
            solver.move_to(&Backend::Cpu);
            if while_showing("checking", || solver.factor())?.inertia != summary.inertia {
                return Err(Error::Numerical("the CPU finds another inertia".into()));
            }
            on_cpu = Some(solver.solve(&b)?);
        }
        self.files.deliver(&solution, summary.condition, on_cpu, &mut report)?;
        Ok(report)
    }
}

fn describe(summary: &Summary, report: &mut Report) {
    report.fact("kind", format!("{:?}", summary.kind).to_lowercase());
    report.fact("matching", summary.is_matched);
    if let Some(inertia) = summary.inertia {
        report.fact("inertia", inertia);
    }
    report.fact("fronts", summary.fronts());
    report.fact("factor_nnz", summary.factor_nnz);
    report.fact("operations", summary.operations());
    report.fact("delayed_pivots", summary.delayed_pivots);
    if summary.streamed_bytes > 0 {
        report.fact("factors_on_host_gb", summary.streamed_bytes as f64 / 1e9);
    }
    report.fact("levels", &summary.levels);
}

//! `hotloop lu`

use crate::check::direct_reference;
use crate::report::Report;
use hotloop_core::accuracy::Rounding;
use hotloop_core::dense::Solver;
use hotloop_core::formats::{load_system, read_block, write_block};
use hotloop_core::matrix::Dense;
use hotloop_core::report::Phase;
use hotloop_core::{Backend, Error, Result};

use super::factored::{Files, Second, judge, note_rounding};
use super::session::while_showing;
use super::{Session, files, rhs};

/// The cube of the order, for each CPU thread, from which the GPU repays its start.
const GPU_CUBE: f64 = 6.5e9;
/// 80 GB of values.
const LARGEST_ORDER: usize = 100_000;

/// Solve a dense system by blocked LU with partial pivoting
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop lu dense:4096 --rhs ones -o x.mtx")]
pub struct Arguments {
    #[command(flatten)]
    files: Files,
}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        let mut report = Report::default();
        self.files.protect(None, None)?;
        let system = report.seconds.time(Phase::Read, || load_system(&self.files.matrix))?;
        let order = files::order(&self.files.matrix, system.matrix.shape())?;
        if order > LARGEST_ORDER {
            let cause = format!(
                "`lu` takes an order of up to {LARGEST_ORDER}, not {order}; use `hotloop solve`, which keeps it sparse"
            );
            return Err(Error::in_file(&self.files.matrix, cause));
        }
        let is_large = (order as f64).powi(3) >= GPU_CUBE * rayon::current_num_threads() as f64;
        session.expect(is_large);
        let matrix = report.seconds.time(Phase::Read, || system.matrix.into_dense())?;
        let b = match self.files.rhs_file() {
            Some(path) => report.seconds.time(Phase::Read, || read_block(path, order))?,
            None => Dense::from_column(rhs::without_file(
                self.files.rhs.as_deref(),
                system.rhs,
                &matrix,
                order,
                &mut report,
            )),
        };
        report.fact("rows", order);

        let advice = "`hotloop solve --allow-singular` solves a consistent system";
        let explain = |error| files::explain(error, &self.files.matrix, "the matrix", advice);
        let solve = |backend: &Backend, report: &mut Report| {
            let factor = || while_showing("factoring", || Solver::new(backend, &matrix));
            let mut solver = report.seconds.time(Phase::Factor, factor).map_err(explain)?;
            Ok((report.seconds.time(Phase::Solve, || solver.solve(&b)).map_err(explain)?, solver.condition()))
        };
        let backend = session.backend(is_large)?;
        let (solution, condition) =
            session.measure(&backend, &mut report, |report| solve(&backend, report))?;
        report.fact("rank", order);
        note_rounding(Rounding::of(matrix.values()).digits(), condition, &mut report);
        let second = match backend {
            _ if !session.options.check => None,
            Backend::Gpu(_) => Some(Second::OnCpu(solve(&Backend::Cpu, &mut Report::default())?.0)),
            Backend::Cpu => Some(Second::Reference(direct_reference(&matrix.to_sparse()?, &b, false))),
        };
        judge(&solution, condition, second, &mut report);
        if let Some(path) = self.files.output.as_deref().filter(|_| report.failure.is_none()) {
            report.seconds.time(Phase::Write, || write_block(path, &solution.x))?;
        }
        Ok(report)
    }
}

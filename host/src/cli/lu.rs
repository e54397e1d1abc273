//! `hotloop lu`

use hotloop::dense::Solver;
use hotloop::formats::load_system;
use hotloop::report::{Phase, Report};
use hotloop::{Backend, Error, Result};

use super::Session;
use super::factored::Files;
use super::session::while_showing;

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
        let system = report.seconds.time(Phase::Read, || load_system(&self.files.matrix))?;
        let (order, columns) = system.matrix.shape();
        if order != columns || order > LARGEST_ORDER {
            let advice = if order == columns { "; use `hotloop solve`, which keeps it sparse" } else { "" };
            let cause = format!(
                "`lu` takes a square matrix of order up to {LARGEST_ORDER}, not {order} x {columns}{advice}"
            );
            return Err(Error::in_file(&self.files.matrix, cause));
        }
        let is_large = (order as f64).powi(3) >= GPU_CUBE * rayon::current_num_threads() as f64;
        session.expect(is_large);
        let matrix = report.seconds.time(Phase::Read, || system.matrix.into_dense())?;
        let b = self.files.right_hand_sides(&matrix, order, system.rhs, &mut report)?;
        report.fact("rows", order);

        let solve = |backend: &Backend, report: &mut Report| {
            let factor = || while_showing("factoring", || Solver::new(backend, &matrix));
            let mut solver = report.seconds.time(Phase::Factor, factor)?;
            Ok((report.seconds.time(Phase::Solve, || solver.solve(&b))?, solver.condition()))
        };
        let backend = session.backend(is_large)?;
        let (solution, condition) =
            session.measure(&backend, &mut report, |report| solve(&backend, report))?;
        let on_cpu =
            session.options.check.then(|| solve(&Backend::Cpu, &mut Report::default())).transpose()?;
        self.files.deliver(&solution, condition, on_cpu.map(|(solution, _)| solution), &mut report)?;
        Ok(report)
    }
}

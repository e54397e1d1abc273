//! What `lu` and `solve` share: their files, and the report of a verified solution.

use std::path::{Path, PathBuf};

use hotloop::Result;
use hotloop::accuracy::{BACKWARD_ERROR_LIMIT, Solution};
use hotloop::check::relative_difference;
use hotloop::formats::{read_block, write_block};
use hotloop::matrix::{Dense, LinearMap};
use hotloop::report::{Phase, Report};

#[derive(clap::Args)]
pub struct Files {
    /// A matrix file, plain or gzipped, or a generator such as poisson:100 or dense:4096
    pub matrix: PathBuf,
    /// The right-hand sides, a column each, or `ones`. By default the matrix file's own, or A times ones
    #[arg(long, value_name = "FILE|ones")]
    rhs: Option<PathBuf>,
    /// Where to write the solution, as a Matrix Market array
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Files {
    pub fn right_hand_sides(
        &self,
        matrix: &impl LinearMap,
        order: usize,
        own: Option<Vec<f64>>,
        report: &mut Report,
    ) -> Result<Dense> {
        let mut count = 1;
        let read = |path: &Path, rows| {
            read_block(path, rows).inspect(|block| count = block.cols()).map(Dense::into_values)
        };
        let values = super::rhs::choose(self.rhs.as_deref(), own, matrix, (order, order), report, read)?;
        Dense::new(order, count, values)
    }

    /// Reports the solution, compares it with the CPU's if that was asked for, and writes it unless they differ.
    pub fn deliver(
        &self,
        solution: &Solution,
        condition: f64,
        on_cpu: Option<Solution>,
        report: &mut Report,
    ) -> Result<()> {
        report.fact("right_hand_sides", solution.x.cols());
        report.fact("condition", condition);
        report.fact("refinement_steps", solution.refinement_steps);
        report.fact("backward_error", solution.backward_error);
        if condition > 1e12 {
            let digits = (16.0 - condition.log10()).max(0.0);
            report.note(format!(
                "the matrix is ill-conditioned: as few as {digits:.0} digits of x may be right"
            ));
        }
        if let Some(on_cpu) = on_cpu {
            let difference = relative_difference(solution.x.values(), on_cpu.x.values());
            report.fact("difference_from_cpu", difference);
            // The condition is that of the scaled matrix, so the limit leaves room for uneven unknowns.
            if difference > (1e3 * condition * BACKWARD_ERROR_LIMIT).max(1e-6) {
                report.failure =
                    Some(format!("the CPU's solution differs by {difference:.1e} of its largest value"));
                return Ok(());
            }
        }
        match &self.output {
            Some(path) => report.seconds.time(Phase::Write, || write_block(path, &solution.x)),
            None => Ok(()),
        }
    }
}

//! What `lu` and `solve` share: their files, and the report of a verified solution.

use std::path::{Path, PathBuf};

use crate::check::relative_difference;
use crate::report::Report;
use hotloop_core::Result;
use hotloop_core::accuracy::Solution;
use hotloop_core::matrix::{Dense, Scalar};

/// From this error on, the report says in words how many digits are left.
pub const NOTABLE_ERROR: f64 = 1e-6;
/// A second result that differs by no more than this passes `--check`, however small the errors were estimated.
pub const AGREEMENT: f64 = 1e-10;
pub const NOT_CHECKED: &str =
    "not checked: the reference solver, faer, finds no accurate solution of this system";

#[derive(clap::Args)]
pub struct Files {
    /// A matrix file, plain or gzipped, or a generator such as poisson:100 or dense:4096
    pub matrix: PathBuf,
    /// The right-hand sides, a column each, or `ones`. By default the matrix file's own, or A times ones
    #[arg(long, value_name = "FILE|ones")]
    pub rhs: Option<PathBuf>,
    /// Where to write the solution: as .npy or .npz by that ending, and else as a Matrix Market array
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Files {
    pub fn rhs_file(&self) -> Option<&Path> {
        super::rhs::file(self.rhs.as_deref())
    }

    /// Refuses to write over an input. The command may have one further `input` and `output`.
    pub fn protect(&self, input: Option<&Path>, output: Option<&Path>) -> Result<()> {
        super::files::protect(&self.matrix, &[self.rhs_file(), input], &[self.output.as_deref(), output])
    }
}

/// A second solution, for `--check`.
pub enum Second<T> {
    OnCpu(Solution<T>),
    /// By another library, if it found one.
    Reference(Option<Dense<T>>),
}

/// Reports the solution, and a failure if a `second` differs from it.
pub fn judge<T: Scalar>(
    solution: &Solution<T>,
    condition: f64,
    second: Option<Second<T>>,
    report: &mut Report,
) {
    report.fact("right_hand_sides", solution.x.cols());
    report.fact("condition", condition);
    report.fact("refinement_steps", solution.refinement_steps);
    report.fact("backward_error", solution.backward_error);
    report.fact("componentwise_error", solution.componentwise_error);
    report.fact("forward_error", solution.forward_error);
    if solution.forward_error > NOTABLE_ERROR {
        report.note(digits_left(solution.forward_error));
    }
    let (name, x, own_error) = match &second {
        None => return,
        Some(Second::OnCpu(other)) => ("cpu", &other.x, other.forward_error),
        // Its residual is not ours, where that of a singular system has been spread.
        Some(Second::Reference(Some(x))) => ("reference", x, condition * solution.componentwise_error),
        Some(Second::Reference(None)) => return report.note(NOT_CHECKED),
    };
    let columns = (0..x.cols()).map(|c| relative_difference(solution.x.column(c), x.column(c)));
    let difference = columns.fold(0.0, f64::max);
    report.fact(&format!("difference_from_{name}"), difference);
    if difference > (10.0 * (solution.forward_error + own_error)).max(AGREEMENT) {
        report.failure =
            Some(format!("the {name} solution differs by {difference:.1e} of its largest value"));
    }
}

/// Says if the matrix is too near singular for the `digits` that its values have.
pub fn note_rounding(digits: Option<u32>, condition: f64, report: &mut Report) {
    if let Some(digits) = digits.filter(|&digits| condition > 10f64.powi(digits as i32 - 1)) {
        report.note(format!(
            "the values of the matrix have only {digits} digits; if they were rounded, x has far fewer"
        ));
    }
}

fn digits_left(forward_error: f64) -> String {
    match -forward_error.log10().round() as i32 {
        ..1 => "the system is ill-conditioned: rounding A and b to doubles may have changed every digit of some unknowns".into(),
        1 => "the system is ill-conditioned: about 1 digit of x is right".into(),
        digits => format!("the system is ill-conditioned: about {digits} digits of x are right"),
    }
}

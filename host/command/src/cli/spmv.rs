//! `hotloop spmv`

use std::path::PathBuf;

use crate::check::product_error;
use crate::report::Report;
use hotloop_core::Result;
use hotloop_core::formats::{load_system, read_vector, write_block};
use hotloop_core::iterative::Spmv;
use hotloop_core::matrix::{Dense, norm_2};
use hotloop_core::report::{KernelTime, Phase};

use super::Session;
use super::session::while_showing;

/// Multiply a sparse matrix with a vector
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop spmv poisson:160 --backend gpu --repeat 20")]
pub struct Arguments {
    /// A matrix file, plain or gzipped, or a generator such as poisson:160
    matrix: PathBuf,
    /// A file with the vector; ones by default
    #[arg(long, value_name = "FILE")]
    x: Option<PathBuf>,
    /// Where to write the product: as .npy or .npz by that ending, and else as a Matrix Market array
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        super::files::protect(&self.matrix, &[self.x.as_deref()], &[self.output.as_deref()])?;
        let mut report = Report::default();
        let load = || while_showing("reading", || load_system(&self.matrix)?.matrix.into_sparse());
        let a = report.seconds.time(Phase::Read, load)?;
        let x = match &self.x {
            Some(path) => report.seconds.time(Phase::Read, || read_vector(path, a.cols()))?,
            None => {
                report.note("no vector was given, so x is ones");
                vec![1.0; a.cols()]
            }
        };
        // The CPU finishes one product before the matrix would have reached a GPU.
        let backend = session.backend(false)?;
        let mut spmv = report.seconds.time(Phase::Setup, || Spmv::new(&backend, &a))?;
        let y = session.measure(&backend, &mut report, |report| {
            report.seconds.time(Phase::Solve, || spmv.multiply(&x))
        })?;
        if let Some(seconds) = report.seconds.get(Phase::Solve).filter(|_| report.kernels.is_empty()) {
            report.kernels.push(KernelTime { name: "spmv".into(), seconds, cost: spmv.cost() });
        }

        report.fact("rows", a.rows());
        report.fact("columns", a.cols());
        report.fact("nnz", a.nnz());
        report.fact("norm", norm_2(&y));
        if let Some(row) = y.iter().position(|value| !value.is_finite()) {
            report.failure = Some(format!("row {} of the product is too large for a double", row + 1));
        } else if session.options.check {
            let error = product_error(&a, &x, &y);
            report.fact("error_over_round_off_bound", error);
            report.failure =
                (error > 1.0).then(|| "the product differs from the CPU's by more than round-off".into());
        }
        if let Some(path) = self.output.filter(|_| report.failure.is_none()) {
            report.seconds.time(Phase::Write, || write_block(&path, &Dense::from_column(y)))?;
        }
        Ok(report)
    }
}

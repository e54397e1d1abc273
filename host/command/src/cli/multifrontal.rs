//! What `solve` and `schur` share: their options, their matrix, and the report of its factors.

use std::path::Path;

use crate::report::Report;
use clap::ValueEnum;
use hotloop_core::Result;
use hotloop_core::direct::{Kind, Options, Summary};
use hotloop_core::matrix::{AnySystem, Csr, Matrix, Scalar};
use hotloop_core::report::Phase;

use super::session::while_showing;
use super::triangle::Triangle;

/// The entries from which the driver is started behind the analysis, in case it is wanted.
pub const LIKELY_GPU_ENTRIES: usize = 1_000_000;

#[derive(Clone, Copy, ValueEnum)]
enum KindChoice {
    /// The cheapest that suits the matrix
    Auto,
    /// Symmetric or Hermitian, and definite of either sign
    Cholesky,
    /// Symmetric or Hermitian
    Ldlt,
    /// Any
    Lu,
}

#[derive(clap::Args)]
pub struct Multifrontal {
    #[command(flatten)]
    triangle: Triangle,
    /// The factorisation
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    kind: KindChoice,
    /// The most to take on the card, such as 8GB or 512MiB; factors beyond it stream to host memory
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    gpu_memory: Option<u64>,
}

impl Multifrontal {
    pub fn options(&self) -> Options {
        let kind = [None, Some(Kind::Cholesky), Some(Kind::Ldlt), Some(Kind::Lu)][self.kind as usize];
        Options { kind, gpu_memory: self.gpu_memory.map(|bytes| bytes as usize) }
    }

    /// The whole of a `matrix` from [`Self::load`], in the form that the solver takes. Its sizes go into the report.
    pub fn sparse<T: Scalar>(&self, matrix: Matrix<T>, path: &Path, report: &mut Report) -> Result<Csr<T>> {
        let a = report.seconds.time(Phase::Read, || self.triangle.complete(matrix.into_sparse()?, path))?;
        report.fact("rows", a.rows());
        report.fact("nnz", a.nnz());
        if T::IS_COMPLEX {
            report.fact("complex", true);
        }
        Ok(a)
    }

    /// A square system, real or complex.
    pub fn load(&self, path: &Path, report: &mut Report) -> Result<AnySystem> {
        let system =
            report.seconds.time(Phase::Read, || while_showing("reading", || self.triangle.load(path)))?;
        super::files::order(path, system.shape()).map(|_| system)
    }
}

pub fn describe(summary: &Summary, is_complex: bool, report: &mut Report) {
    report.fact("kind", format!("{:?}", summary.kind).to_lowercase());
    if is_complex && summary.kind != Kind::Lu {
        // Of complex matrices, only the Hermitian ones have real eigenvalues to count.
        report.fact("symmetry", if summary.inertia.is_some() { "hermitian" } else { "symmetric" });
    }
    report.fact("precision", if summary.is_single { "single" } else { "double" });
    report.fact("matching", summary.is_matched);
    if summary.stages > 1 {
        report.fact("stages", summary.stages);
    }
    report.fact("rank", summary.rank);
    if !summary.free_unknowns.is_empty() {
        report.fact("free_unknowns", Vec::from_iter(summary.free_unknowns.iter().map(|unknown| unknown + 1)));
    }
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

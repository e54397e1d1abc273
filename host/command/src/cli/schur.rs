//! `hotloop schur`

mod check;

use std::path::PathBuf;

use crate::report::Report;
use hotloop_core::direct::Schur;
use hotloop_core::formats::{read_unknowns, write_block};
use hotloop_core::matrix::{AnySystem, Matrix, Scalar};
use hotloop_core::report::{Phase, Phases};
use hotloop_core::{Backend, Result};

use super::factored::NOTABLE_ERROR;
use super::multifrontal::{self, LIKELY_GPU_ENTRIES, Multifrontal};
use super::session::while_showing;
use super::{Session, files};

/// Eliminate all but some unknowns of a sparse matrix, and write the Schur complement that is left
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop schur cylinder.sti --keep interface.txt -o condensed.mtx")]
pub struct Arguments {
    /// A matrix file, real or complex, or a generator such as poisson:100
    matrix: PathBuf,
    /// A list of the unknowns that stay, from 1. The complement has its rows and columns in this order
    #[arg(long, value_name = "FILE")]
    keep: PathBuf,
    /// Where to write the complement: as .npy or .npz by that ending, and else as a Matrix Market array
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    multifrontal: Multifrontal,
}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        files::protect(&self.matrix, &[Some(&self.keep)], &[Some(&self.output)])?;
        let mut report = Report::default();
        let done = match self.multifrontal.load(&self.matrix, &mut report)? {
            AnySystem::Real(system) => self.eliminate(system.matrix, session, &mut report),
            AnySystem::Complex(system) => self.eliminate(system.matrix, session, &mut report),
        };
        let (subject, advice) =
            ("the block to be eliminated", "hold what is free, or add it to the list of --keep");
        done.map(|()| report).map_err(|error| files::explain(error, &self.matrix, subject, advice))
    }

    fn eliminate<T: Scalar>(&self, matrix: Matrix<T>, session: &Session, report: &mut Report) -> Result<()> {
        let a = self.multifrontal.sparse(matrix, &self.matrix, report)?;
        session.expect(a.nnz() >= LIKELY_GPU_ENTRIES);
        let kept = report.seconds.time(Phase::Read, || read_unknowns(&self.keep, a.rows()))?;
        report.fact("kept", kept.len());

        let options = self.multifrontal.options();
        let analyse = || -> Result<(Schur<T>, Phases)> {
            let (mut seconds, work) =
                (Phases::default(), || Schur::analyse(&Backend::Cpu, &a, &kept, options));
            Ok((seconds.time(Phase::Analyse, || while_showing("analysing", work))?, seconds))
        };
        // The analysis tells how large the job is, so it comes before the choice of backend.
        let first = analyse()?;
        let backend = session.backend(first.0.repays_gpu())?;
        let mut first = Some(first);
        let complement = session.measure(&backend, report, |report| {
            let mut schur;
            (schur, report.seconds) = first.take().map_or_else(analyse, Ok)?;
            schur.move_to(&backend);
            report.seconds.time(Phase::Factor, || while_showing("eliminating", || schur.complement()))
        })?;
        multifrontal::describe(&complement.summary, T::IS_COMPLEX, report);
        report.fact("condition", complement.summary.condition);
        report.fact("error", complement.error);
        report.fact("forward_error", complement.forward_error);
        if complement.forward_error > NOTABLE_ERROR {
            report.note(format!(
                "the complement is what is left of far larger terms, so round-off may be {:.0e} of a row of it",
                complement.forward_error
            ));
        }
        if complement.is_solved_by_columns {
            report.note("the factorisation alone was not exact enough, so each column took a refined solve");
        }

        if session.options.check {
            while_showing("checking", || check::compare(&a, &kept, &complement, &backend, report))?;
        }
        if report.failure.is_none() {
            report.seconds.time(Phase::Write, || write_block(&self.output, &complement.matrix))?;
        }
        Ok(())
    }
}

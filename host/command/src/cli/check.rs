//! `hotloop check`

use crate::check::SUITES;
use crate::report::Report;
use clap::builder::PossibleValuesParser;
use hotloop_core::{Error, Result};

use super::Session;
use super::session::while_showing;

/// Hold every kernel to a plain reference, on awkward sizes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop check --backend gpu")]
pub struct Arguments {
    /// Which to check; all by default
    #[arg(value_parser = PossibleValuesParser::new(SUITES.iter().map(|(name, _)| name)))]
    workloads: Vec<String>,
}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        let backend = session.backend(true)?;
        let mut report = super::report_on(&backend);
        let (mut checks, mut skipped) = (Vec::new(), Vec::new());
        for (name, suite) in SUITES {
            if self.workloads.is_empty() || self.workloads.iter().any(|wanted| wanted == name) {
                match while_showing(format!("checking {name}"), || suite.run(&backend))? {
                    Some(done) => checks.extend(done),
                    None => skipped.push(*name),
                }
            }
        }
        if !skipped.is_empty() {
            let words = format!("not checked, since their kernels run only on a GPU: {}", skipped.join(", "));
            if checks.is_empty() {
                return Err(Error::Machine(words));
            }
            report.note(words);
        }
        let failed: Vec<_> =
            checks.iter().filter(|check| !check.passed).map(|check| check.name.as_str()).collect();
        report.failure = (!failed.is_empty()).then(|| format!("these checks failed: {}", failed.join("; ")));
        report.fact("passed", checks.len() - failed.len());
        report.fact("failed", failed.len());
        report.fact("checks", &checks);
        Ok(report)
    }
}

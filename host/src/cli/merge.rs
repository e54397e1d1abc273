//! `hotloop merge`

use std::path::PathBuf;

use hotloop::ensemble::Ensemble;
use hotloop::report::{Phase, Report};
use hotloop::{Backend, Result};

use super::Session;
use super::session::while_showing;
use super::summary::{OutputArguments, conclude};

/// Combine the state files of several `hotloop stats` into one summary, on the CPU
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop merge node1.state node2.state -o summary")]
pub struct Arguments {
    /// State files with the same tables and statistics, and no run in common
    #[arg(value_name = "STATE", required = true)]
    states: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArguments,
    /// Also save the merged state
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        if let Some(path) = self.state.as_ref().filter(|path| path.exists()) {
            // Only a state file may be replaced by one.
            Ensemble::load(path)?;
        }
        let inputs: Vec<_> = self.states.iter().chain(&self.state).map(PathBuf::as_path).collect();
        let mut report = Report::default();
        if let Backend::Gpu(_) = session.backend(false)? {
            report.note("merging has no kernel, and runs on the CPU");
        }
        let ensemble = session.measure(&Backend::Cpu, &mut report, |report| {
            let ensemble = report
                .seconds
                .time(Phase::Read, || while_showing("merging", || Ensemble::merge(&self.states)))?;
            self.output.write(&ensemble, &inputs, report)?;
            Ok(ensemble)
        })?;
        self.state.as_ref().map_or(Ok(()), |path| ensemble.save(path))?;
        conclude(&ensemble, session, &mut report)?;
        Ok(report)
    }
}

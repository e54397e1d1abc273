//! `hotloop merge`

use std::path::PathBuf;

use crate::report::Report;
use hotloop_core::ensemble::{Ensemble, StateLock};
use hotloop_core::report::Phase;
use hotloop_core::{Backend, Result};

use super::Session;
use super::session::while_showing;
use super::summary::{OutputArguments, conclude};

/// Combine the state files of several `hotloop stats` into one summary, on the CPU
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop merge node1.state node2.state -o summary")]
pub struct Arguments {
    /// State files with the same rows and statistics, and no run in common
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
        let (output, state) = (self.output.output(), self.state.as_deref());
        let states: Vec<_> = self.states.iter().map(PathBuf::as_path).collect();
        output.probe(state, &[], &states)?;
        let _lock = state.map(StateLock::take).transpose()?;
        if let Some(path) = state.filter(|path| path.exists()) {
            // Only a state file may be replaced by one.
            Ensemble::load(path)?;
        }
        let inputs: Vec<_> = states.iter().copied().chain(state).collect();
        let mut report = Report::default();
        if let Backend::Gpu(_) = session.backend(false)? {
            report.note("merging has no kernel, and runs on the CPU");
        }
        let ensemble = session.measure(&Backend::Cpu, &mut report, |report| {
            let merge = || Ensemble::merge_for(&self.states, &self.output.quantiles);
            let ensemble = report.seconds.time(Phase::Read, || while_showing("merging", merge))?;
            ensemble.record.require_runs(self.output.min_runs)?;
            output.probe(
                state,
                &ensemble.record.tables.iter().map(|table| &*table.name).collect::<Vec<_>>(),
                &states,
            )?;
            self.output.write(&ensemble, &inputs, report)?;
            Ok(ensemble)
        })?;
        state.map_or(Ok(()), |path| ensemble.save(path))?;
        conclude(&ensemble, session, &mut report)?;
        Ok(report)
    }
}

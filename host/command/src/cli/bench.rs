//! `hotloop bench`

use std::path::PathBuf;
use std::time::Instant;

use crate::bench::{Ceilings, Page, Study, WORKLOADS};
use crate::report::Report;
use clap::builder::PossibleValuesParser;
use hotloop_core::formats::output::Staged;
use hotloop_core::{Backend, Result};

use super::Session;
use super::session::while_showing;

/// Time each kernel, beside the card's measured ceilings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop bench spmv lu --html bench.html")]
pub struct Arguments {
    /// Which to time; all by default
    #[arg(value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|(name, _)| name)))]
    workloads: Vec<String>,
    /// Also time whole jobs on the GPU and the CPU, and write everything as one page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        let start = Instant::now();
        let backend = session.backend(true)?;
        let start_seconds = start.elapsed().as_secs_f64();
        let mut report = super::report_on(&backend);
        let gpu = if let Backend::Gpu(gpu) = &backend { Some(gpu) } else { None };
        let ceilings =
            gpu.map(|gpu| while_showing("measuring the card", || Ceilings::measure(gpu))).transpose()?;
        if let Some(ceilings) = ceilings {
            report.fact("ceilings", ceilings);
        }
        let is_wanted =
            |name: &str| self.workloads.is_empty() || self.workloads.iter().any(|wanted| wanted == name);
        let mut kernels = Vec::new();
        for &(name, workload) in WORKLOADS.iter().filter(|(name, _)| is_wanted(name)) {
            let times = while_showing(format!("timing {name}"), || workload(&backend))?;
            kernels.extend(times.into_iter().map(|time| (name, time)));
        }
        if let Some(path) = &self.html {
            let study = while_showing("timing whole jobs", || Study::measure(&backend, &is_wanted))?;
            let page = Page { backend: &backend, ceilings, start_seconds, kernels: &kernels, study: &study };
            Staged::write(path, |out| out.write_all(page.html().as_bytes()))?.commit()?;
            if session.options.json {
                report.fact("study", study);
            }
            report.note(format!("wrote {}", path.display()));
        }
        report.kernels = kernels.into_iter().map(|(_, time)| time).collect();
        Ok(report)
    }
}

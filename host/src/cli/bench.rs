//! `hotloop bench`

use clap::builder::PossibleValuesParser;
use hotloop::bench::{Ceilings, WORKLOADS};
use hotloop::report::Report;
use hotloop::{Backend, Result};

use super::Session;
use super::session::while_showing;

/// Time each kernel, beside the card's measured ceilings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop bench spmv lu")]
pub struct Arguments {
    /// Which to time; all by default
    #[arg(value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|(name, _)| name)))]
    workloads: Vec<String>,
}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        let backend = session.backend(true)?;
        let mut report =
            Report { backend: backend.name().into(), device: backend.device(), ..Report::default() };
        if let Backend::Gpu(gpu) = &backend {
            report.fact("ceilings", while_showing("measuring the card", || Ceilings::measure(gpu))?);
        }
        for (name, workload) in WORKLOADS {
            if self.workloads.is_empty() || self.workloads.iter().any(|wanted| wanted == name) {
                report.kernels.extend(while_showing(format!("timing {name}"), || workload(&backend))?);
            }
        }
        Ok(report)
    }
}

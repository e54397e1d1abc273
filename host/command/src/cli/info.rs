//! `hotloop info`

use crate::report::Report;
use hotloop_core::{Backend, Gpu, Result};

use super::Session;

/// Describe the GPU, or say why there is none
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop info --device 1")]
pub struct Arguments {}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        let backend = session.backend(true)?;
        let mut report = super::report_on(&backend);
        report.fact("version", env!("CARGO_PKG_VERSION"));
        report.fact("cpu_threads", rayon::current_num_threads());
        match Gpu::count() {
            Ok(count) => report.fact("gpus", count),
            Err(reason) => report.note(reason.to_string()),
        }
        if let Backend::Gpu(gpu) = &backend {
            let card = gpu.card();
            let dotted = |(major, minor)| format!("{major}.{minor}");
            report.fact("compute_capability", dotted(card.compute_capability));
            report.fact("driver_cuda_version", dotted(card.driver_version));
            report.fact("ptx", format!("sm_{}", card.arch as u32));
            report.fact("multiprocessors", card.multiprocessors);
            report.fact("memory_gb", card.memory_bytes as f64 / 1e9);
            report.fact("free_memory_gb", gpu.free_bytes()? as f64 / 1e9);
        }
        Ok(report)
    }
}

//! `hotloop demo`

use std::{env, fs};

use crate::report::Report;
use clap::Parser;
use hotloop_core::{Backend, Error, Result};
use serde_json::json;

use super::session::{Choice, Options};
use super::{Command, Session};

/// A file of `examples/`, built into the command.
macro_rules! sample {
    ($path:literal) => {
        ($path, include_bytes!(concat!("../../../../examples/", $path)))
    };
}

const SAMPLES: &[(&str, &[u8])] = &[
    sample!("openfoam/cavity_p.ldu.gz"),
    sample!("openfoam/damBreak2d_np2_p_rgh.rank0.ldu.gz"),
    sample!("openfoam/damBreak2d_np2_p_rgh.rank1.ldu.gz"),
    sample!("office/params.csv"),
    sample!("office/run01/hourly.csv.gz"),
    sample!("office/run02/hourly.csv.gz"),
    sample!("office/run03/hourly.csv.gz"),
    sample!("office/run04/hourly.csv.gz"),
    sample!("office/run05/hourly.csv.gz"),
    sample!("office/run06/hourly.csv.gz"),
    sample!("office/run07/hourly.csv.gz"),
    sample!("office/run08/hourly.csv.gz"),
];

/// Command lines. `examples/` stands for the folder that the samples are unpacked into.
const STEPS: &[&str] = &[
    "info",
    "stats examples/office/run01 examples/office/run02 examples/office/run03 examples/office/run04 \
     examples/office/run05 examples/office/run06 examples/office/run07 examples/office/run08 \
     --params examples/office/params.csv -o examples/summary",
    "spmv examples/openfoam/cavity_p.ldu.gz",
    "pcg examples/openfoam/damBreak2d_np2_p_rgh.rank0.ldu.gz --norm openfoam --precond jacobi",
    "pcg examples/openfoam/damBreak2d_np2_p_rgh.rank0.ldu.gz --norm openfoam --precond amg",
    "bicgstab examples/openfoam/cavity_p.ldu.gz",
    "lu examples/openfoam/cavity_p.ldu.gz",
    "solve examples/openfoam/damBreak2d_np2_p_rgh.rank0.ldu.gz",
];

#[derive(Parser)]
struct Step {
    #[command(subcommand)]
    command: Command,
}

/// Run every workload on small real samples, on the GPU if there is one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hotloop demo")]
pub struct Arguments {}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        let folder = tempfile::tempdir().map_err(|source| Error::writing(&env::temp_dir(), source))?;
        for (name, bytes) in SAMPLES {
            let path = folder.path().join(name);
            let unpack = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, bytes));
            unpack.map_err(|source| Error::writing(&path, source))?;
        }

        // The samples are too small for `auto` to take the GPU, which is what a demonstration is for.
        let backend = session.backend(true)?;
        let choice = if matches!(backend, Backend::Gpu(_)) { Choice::Gpu } else { Choice::Cpu };
        let session = Session::new(Options { backend: choice, check: true, ..session.options }, &[], None);
        let mut summary = super::report_on(&backend);
        let mut steps = Vec::new();
        for step in STEPS {
            let line = format!("hotloop {step}");
            let words = line.split(' ').map(|word| match word.strip_prefix("examples/") {
                Some(name) => folder.path().join(name).into_os_string(),
                None => word.into(),
            });
            let report = Step::parse_from(words).command.run(&session)?;
            summary.failure = summary.failure.or(report.failure.clone());
            if session.options.json {
                steps.push(json!({ "command": line, "report": report }));
            } else {
                super::print(&format!("$ {line}\n{report}\n"))?;
                steps
                    .push(json!({ "command": step.split(' ').next(), "verified": report.failure.is_none() }));
            }
        }
        summary.fact("steps", steps);
        Ok(summary)
    }
}

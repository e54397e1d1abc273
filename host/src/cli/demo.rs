//! `hotloop demo`

use std::{env, fs};

use clap::Parser;
use hotloop::report::Report;
use hotloop::{Backend, Error, Result};
use serde_json::json;

use super::session::{Choice, Options};
use super::{Cli, Session};

/// A file of `examples/`, built into the command.
macro_rules! sample {
    ($path:literal) => {
        ($path, include_bytes!(concat!("../../../examples/", $path)))
    };
}

const SAMPLES: &[(&str, &[u8])] = &[sample!("README.md")];

/// Command lines. `examples/` stands for the folder that the samples are unpacked into.
const STEPS: &[&str] = &["info"];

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
        let session = Session::new(Options { backend: choice, check: true, ..session.options });
        let mut summary =
            Report { backend: backend.name().into(), device: backend.device(), ..Report::default() };
        let mut steps = Vec::new();
        for step in STEPS {
            let line = format!("hotloop {step}");
            let words = line.split(' ').map(|word| match word.strip_prefix("examples/") {
                Some(name) => folder.path().join(name).into_os_string(),
                None => word.into(),
            });
            let report = Cli::parse_from(words).command.run(&session)?;
            summary.failure = summary.failure.or(report.failure.clone());
            if session.options.json {
                steps.push(json!({ "command": line, "report": report }));
            } else {
                super::print(&format!("$ {line}\n{report}\n"))?;
                steps.push(json!({ "command": line, "verified": report.failure.is_none() }));
            }
        }
        summary.fact("steps", steps);
        Ok(summary)
    }
}

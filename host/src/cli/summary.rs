//! What `stats` and `merge` share: their output, its report, and `--check`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use hotloop::Result;
use hotloop::ensemble::{Ensemble, Output, recount};
use hotloop::formats::table::Compression;
use hotloop::report::{Phase, Report};

use super::Session;
use super::session::while_showing;

/// The backends give the same bits. Merged states differ from one pass by rounding, which a fit can magnify.
const CHECK_LIMIT: f64 = 1e-9;

#[derive(clap::Args)]
pub struct OutputArguments {
    /// The folder for the results
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Divide the variance by n (0) or by n - 1 (1)
    #[arg(long, value_name = "0|1", default_value_t = 0, value_parser = clap::value_parser!(u32).range(0..=1))]
    ddof: u32,
    /// How to compress the results
    #[arg(long, value_enum, default_value = "gzip", ignore_case = true)]
    compress: Compression,
    /// Also write a page with each variable's mean, spread and ranked parameters
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl OutputArguments {
    pub fn output(&self) -> Output {
        Output {
            folder: self.output.clone(),
            ddof: self.ddof,
            compression: self.compress,
            html: self.html.clone(),
        }
    }

    /// Writes the results, and describes them in the report.
    pub fn write(&self, ensemble: &Ensemble, inputs: &[&Path], report: &mut Report) -> Result<()> {
        let write = || while_showing("writing", || self.output().write(ensemble, inputs));
        let files = report.seconds.time(Phase::Write, write)?;
        let record = &ensemble.record;
        report.fact("runs", record.members.len());
        report.fact("cells", record.tables.iter().map(|table| table.layout.cells()).sum::<usize>());
        report.fact("input_bytes", record.bytes());
        report.fact("ddof", self.ddof);
        report.fact("variance_divisor", if self.ddof == 0 { "n" } else { "n - 1" });
        if record.plan.parameters > 0 {
            report.fact("parameters", &record.parameter_names);
        }
        if record.plan.saltelli.is_some() {
            report.fact("saltelli_groups", record.members.len() / record.plan.group_len());
        }
        report.fact("output", self.output.to_string_lossy());
        report.fact("files_written", files);
        if !record.left_out.is_empty() {
            report.fact("left_out", &record.left_out);
        }
        Ok(())
    }
}

/// Adds a note to the report, and repeats it on standard error if the report is going elsewhere than a terminal.
pub fn caution(report: &mut Report, warning: String) {
    if !io::stdout().is_terminal() {
        super::warn(&warning);
    }
    report.note(warning);
}

/// Gives the ensemble's warnings and, with `--check`, compares it with a second reading of its runs.
pub fn conclude(ensemble: &Ensemble, session: &Session, report: &mut Report) -> Result<()> {
    let record = &ensemble.record;
    if !record.left_out.is_empty() {
        let (left_out, counted) = (record.left_out.len(), record.members.len());
        caution(
            report,
            format!("{left_out} of {} runs left out; manifest.csv gives each cause", left_out + counted),
        );
    }
    ensemble.warnings().into_iter().for_each(|warning| caution(report, warning));
    if session.options.check {
        let reference = while_showing("checking", || recount(record))?;
        let pairs = ensemble.moments.iter().zip(&reference.moments);
        let difference =
            pairs.map(|(ours, theirs)| ours.summary(0).difference(&theirs.summary(0))).fold(0.0, f64::max);
        report.fact("check_difference", difference);
        report.failure = (difference > CHECK_LIMIT).then(|| {
            format!("the statistics differ by {difference:.1e} from those of the CPU's reference reader")
        });
    }
    Ok(())
}

//! What `stats` and `merge` share: their output, its report, and `--check`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use crate::report::Report;
use crate::{advice, ensemble_page};
use hotloop_core::Result;
use hotloop_core::ensemble::{Ensemble, ExtraFile, Output};
use hotloop_core::formats::table::Compression;
use hotloop_core::report::Phase;
use serde_json::json;

use super::Session;
use super::session::while_showing;

/// One pass and the reference's two differ by rounding, as merged states do.
const CHECK_LIMIT: f64 = 1e-9;

#[derive(clap::Args)]
pub struct OutputArguments {
    /// The folder for the results; those of an earlier command there are replaced
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Add these quantiles of each cell, in percent, as in 5,50,95
    #[arg(long, value_name = "PERCENT,...", value_delimiter = ',', value_parser = percent)]
    pub quantiles: Vec<f64>,
    /// The fewest runs that make a result; by default half of the study's
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub min_runs: Option<usize>,
    /// Divide the variance by n (0) or by n - 1 (1)
    #[arg(long, value_name = "0|1", default_value_t = 0, value_parser = clap::value_parser!(u32).range(0..=1))]
    ddof: u32,
    /// How to compress the results
    #[arg(long, value_enum, default_value = "gzip", ignore_case = true)]
    compress: Compress,
    /// Also write a page with the study, its totals and peaks, their ranges and what drives them
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Compress {
    #[default]
    Gzip,
    Zstd,
    None,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent =
        text.trim().trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.ok_or("not a percentage from 0 to 100")
}

impl OutputArguments {
    pub fn output(&self) -> Output {
        Output {
            folder: self.output.clone(),
            ddof: self.ddof,
            compression: match self.compress {
                Compress::Gzip => Compression::Gzip,
                Compress::Zstd => Compression::Zstd,
                Compress::None => Compression::None,
            },
            extra: self.html.clone().map(|path| ExtraFile { path, write: ensemble_page::write }),
            remedy_words: Some(advice::words),
        }
    }

    /// Writes the results, and describes them in the report.
    pub fn write(&self, ensemble: &Ensemble, inputs: &[&Path], report: &mut Report) -> Result<()> {
        let write = || while_showing("writing", || self.output().write(ensemble, inputs));
        let files = report.seconds.time(Phase::Write, write)?;
        let (record, plan) = (&ensemble.record, &ensemble.record.plan);
        if record.is_interim {
            report.fact("interim", true);
        }
        report.fact("runs", record.members.len());
        report.fact("cells", record.tables.iter().map(|table| table.layout.cells()).sum::<usize>());
        report.fact("input_bytes", record.bytes());
        report.fact("ddof", self.ddof);
        let divisors = if plan.weighted { ["sum w", "sum w - sum w^2 / sum w"] } else { ["n", "n - 1"] };
        report.fact("variance_divisor", divisors[self.ddof as usize]);
        if plan.parameters > 0 {
            report.fact("parameters", &record.parameter_names);
            report.fact("design", &record.design);
        }
        if plan.has_design() {
            let groups = ensemble.moments.iter().map(|moments| moments.groups()).max();
            report
                .fact(if plan.morris.is_some() { "morris_trajectories" } else { "saltelli_groups" }, groups);
        }
        if !plan.quantiles.is_empty() {
            report.fact("quantile_rank_error", ensemble.quantile_error());
        }
        if !self.quantiles.is_empty() && self.quantiles.iter().all(|&percent| percent <= 1.0) {
            caution(
                report,
                "--quantiles takes percentages, so these are all in the lowest 1%; the median is 50".into(),
            );
        }
        report.fact("output", self.output.to_string_lossy());
        report.fact("files_written", files);
        if !record.missing.is_empty() {
            report.fact("missing", &record.missing);
        }
        if !record.left_out.is_empty() {
            let left_out = record
                .left_out
                .iter()
                .map(|run| json!({ "run": run.run, "cause": advice::reworded(&run.cause) }));
            report.fact("left_out", left_out.collect::<Vec<_>>());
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
    record.absences().iter().for_each(|line| super::warn(line));
    let (counted, planned) = (record.members.len(), record.planned());
    if record.is_interim {
        caution(report, format!("these results are interim: {counted} of {planned} runs are counted so far"));
    } else if counted < planned {
        caution(report, format!("{counted} of {planned} runs are counted; see manifest.csv"));
    }
    ensemble.warnings().into_iter().for_each(|warning| caution(report, warning));
    if session.options.check {
        let checked = while_showing("checking", || ensemble.check())?;
        report.fact("check_difference", checked.difference);
        report.fact("checked_cells", checked.cells);
        report.failure = (checked.difference > CHECK_LIMIT).then(|| {
            format!(
                "the statistics differ by {:.1e} from those of the plain two-pass reference",
                checked.difference
            )
        });
    }
    Ok(())
}

//! `hotloop stats`

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use hotloop::cluster;
use hotloop::ensemble::{Collector, Design, Job, LeftOut, Progress, Run, Sighting, Watch};
use hotloop::report::{Phase, Report};
use hotloop::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};

use super::Session;
use super::summary::{OutputArguments, caution};

/// Starting a GPU takes as long as a core needs for about this much text.
const GPU_BYTES_PER_THREAD: u64 = 160 << 20;

/// Reduce an ensemble of CSV tables to per-cell statistics and sensitivities
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hotloop stats runs/*/ --params params.csv -o summary --html summary.html\n  \
                        hotloop stats --watch runs --expect 64 --state runs.state -o summary"
)]
pub struct Arguments {
    /// CSV files, plain or gzipped, or the runs' folders
    #[arg(value_name = "RUN", required_unless_present = "watch", conflicts_with = "watch")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArguments,
    /// A table to read in each folder; by default every one with a Date/Time column
    #[arg(long = "file", value_name = "NAME")]
    files: Vec<String>,
    /// A row of parameters for each run: adds correlation, regression and, for a Saltelli design, Sobol indices
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// Add skewness and excess kurtosis
    #[arg(long)]
    higher_moments: bool,
    /// Add the share of runs above this value; may be repeated
    #[arg(long = "threshold", value_name = "VALUE", allow_hyphen_values = true, value_parser = finite)]
    thresholds: Vec<f64>,
    /// Fold in each subfolder of DIR as its run finishes
    #[arg(long, value_name = "DIR", requires = "expect")]
    watch: Option<PathBuf>,
    /// Stop watching when N runs have finished or failed
    #[arg(long, value_name = "N", requires = "watch", value_parser = clap::value_parser!(u32).range(1..))]
    expect: Option<u32>,
    /// Stop watching when no file has changed for this long, as after a run was killed
    #[arg(long, value_name = "SECONDS", requires = "watch", default_value_t = 3600)]
    timeout: u64,
    /// A checkpoint: resumed if it exists, kept up to date, and taken by `hotloop merge`
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("not a finite number")
}

impl Arguments {
    pub fn run(self, session: &Session) -> Result<Report> {
        if session.options.repeat.is_some() && (self.watch.is_some() || self.state.is_some()) {
            return Err(Error::Input(
                "--repeat reads the runs afresh each time, so it cannot go with --watch or --state".into(),
            ));
        }
        if session.ranks.is_some() && (self.watch.is_some() || self.state.is_some()) {
            return Err(Error::Input(
                "--watch and --state take one process; run one on each node, and join their states with `hotloop merge`"
                    .into(),
            ));
        }
        let (start, begun) = (Instant::now(), SystemTime::now());
        let output = self.output.output();
        let inputs: Vec<&Path> = self.params.iter().chain(&self.state).map(PathBuf::as_path).collect();
        let watch = self.watch.as_ref().zip(self.expect).map(|(folder, expected)| {
            Watch::new(
                folder,
                expected as usize,
                &self.files,
                &output.folder,
                Duration::from_secs(self.timeout),
            )
        });
        let others: Vec<_> =
            inputs.iter().copied().chain([&*output.folder]).chain(output.html.as_deref()).collect();
        let runs = watch.as_ref().map_or_else(|| Run::named(&self.runs, &others), Watch::runs)?;
        if !self.files.is_empty() && runs.iter().any(|run| !run.is_folder) {
            return Err(Error::Input(
                "--file picks a table in each run's folder, but these runs are files".into(),
            ));
        }
        let mut thresholds = self.thresholds;
        thresholds.sort_by(f64::total_cmp);
        thresholds.dedup();
        let job = Job {
            design: self.params.as_ref().map(|path| Design::read(path, &runs)).transpose()?,
            higher_moments: self.higher_moments,
            thresholds,
            state: self.state.clone(),
            expected: watch.as_ref().map_or(runs.len(), |watch| watch.expected),
        };
        let sightings = if watch.is_some() {
            output.probe().map(|()| Vec::new())
        } else {
            Sighting::of_all(runs, &self.files)
        }?;
        let sightings = match &session.ranks {
            Some(ranks) => cluster::own_runs(ranks, &job, sightings),
            None => sightings,
        };
        let mut report = Report::default();
        report.seconds.add(Phase::Read, start.elapsed().as_secs_f64());
        if let Some(design) = &job.design {
            for note in &design.table.notes {
                caution(&mut report, format!("{}: {note}", design.table.path.display()));
            }
        }

        // A watch takes the GPU, and leaves the cores to the simulations.
        let bytes: u64 = sightings.iter().map(Sighting::bytes).sum();
        let is_large = watch.is_some() || bytes > GPU_BYTES_PER_THREAD * rayon::current_num_threads() as u64;
        let backend = report.seconds.time(Phase::Setup, || session.backend(is_large))?;
        let ensemble = session.measure(&backend, &mut report, |report| {
            if let Some(Watch { folder, expected, .. }) = &watch {
                super::warn(&format_args!(
                    "watching {} for {expected} runs, each in a folder",
                    folder.display()
                ));
            }
            let meter =
                Meter::new(if watch.is_some() { job.expected } else { sightings.len() }, watch.is_some());
            let show = |progress| meter.show(progress);
            let (ensemble, resumed) = report.seconds.time(Phase::Ingest, || -> Result<_> {
                let mut collector = Collector::new(&job, &backend, &show)?;
                if let Some(ranks) = &session.ranks {
                    return Ok((cluster::reduce(ranks, collector, &sightings)?, 0));
                }
                let sightings = match &watch {
                    Some(watch) => &watch.run(&mut collector)?,
                    None => collector.offer(&sightings).map(|()| &sightings)?,
                };
                let resumed = collector.resumed();
                Ok((Some(collector.finish(sightings)?), resumed))
            })?;
            drop(meter);
            let Some(ensemble) = ensemble else { return Ok(None) };
            self.output.write(&ensemble, &inputs, report)?;
            let old = ensemble.record.members.iter().filter(|run| run.finished() < begun).count();
            if watch.is_some() && resumed == 0 && old > 0 {
                caution(report, format!("{old} of the runs had finished before the watch began"));
            }
            if self.state.is_some() {
                report.fact("resumed_runs", resumed);
            }
            Ok(Some(ensemble))
        })?;
        if let Some(ranks) = &session.ranks {
            super::launch::list_ranks(
                ranks,
                &backend,
                serde_json::json!({ "runs": sightings.len() }),
                &mut report,
            )?;
        }
        let Some(ensemble) = ensemble else { return Ok(report) };

        let seen = ensemble.record.members.len() + ensemble.record.left_out.len();
        if watch.is_some() && seen < job.expected {
            caution(
                &mut report,
                format!("only {seen} of {} runs had appeared when the watch timed out", job.expected),
            );
        }
        if let Some(unused) = job
            .design
            .as_ref()
            .and_then(|design| design.table.rows.len().checked_sub(seen))
            .filter(|&rows| rows > 0)
        {
            report.note(format!("{unused} rows of the parameters have no run here"));
        }
        super::summary::conclude(&ensemble, session, &mut report)?;
        Ok(report)
    }
}

/// A bar on a terminal. Elsewhere a watch, which may last for hours, writes a line for each change.
struct Meter {
    bar: ProgressBar,
    is_watch: bool,
    shown: Cell<Progress>,
}

impl Meter {
    fn new(expected: usize, is_watch: bool) -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(expected as u64)
            .with_style(style)
            .with_finish(indicatif::ProgressFinish::AndClear);
        Self { is_watch, bar, shown: Cell::default() }
    }

    fn show(&self, progress: Progress) {
        let (counted, left_out, expected) =
            (progress.counted, progress.left_out.len(), self.bar.length().unwrap_or(0));
        let message = format!("{counted} of {expected} runs counted, {left_out} left out");
        let earlier = self.shown.take();
        if self.is_watch && progress != earlier {
            for LeftOut { run, cause } in
                progress.left_out.iter().filter(|run| !earlier.left_out.contains(run))
            {
                self.bar.suspend(|| super::warn(&format_args!("leaving out {run} for now: {cause}")));
            }
            if self.bar.is_hidden() {
                super::warn(&message);
            }
        }
        self.shown.set(progress);
        self.bar.set_position((counted + left_out) as u64);
        self.bar.set_message(message);
    }
}

//! `hotloop stats`

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use crate::report::Report;
use hotloop_core::cluster;
use hotloop_core::ensemble::{
    Collector, Design, Ensemble, Job, LeftOut, Output, Progress, Run, RunSnapshot, Watch,
};
use hotloop_core::report::Phase;
use hotloop_core::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};

use super::Session;
use super::summary::{OutputArguments, caution};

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
    /// A table to read in each folder, as in run/eplusout.csv; by default every one with a Date/Time column
    #[arg(long = "file", value_name = "NAME")]
    files: Vec<String>,
    /// Take only the columns whose names hold this text, or match it with * and ?; may be repeated
    #[arg(long, value_name = "PATTERN")]
    columns: Vec<String>,
    /// A row of parameters for each run: adds correlation, regression, and the indices of a Saltelli or Morris design
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// Also give the results for each value of this column of the parameters
    #[arg(long, value_name = "PARAMETER", requires = "params")]
    by: Option<String>,
    /// Weight each run by this column of the parameters
    #[arg(long, value_name = "COLUMN", requires = "params")]
    weights: Option<String>,
    /// Add skewness and excess kurtosis
    #[arg(long)]
    higher_moments: bool,
    /// Add the share of runs above this value, and each run's time above it; may be repeated
    #[arg(long = "threshold", value_name = "VALUE", allow_hyphen_values = true, value_parser = finite)]
    thresholds: Vec<f64>,
    /// Take a run to have ended only when its folder has this file
    #[arg(long, value_name = "NAME")]
    done_file: Option<String>,
    /// Fold in each subfolder of DIR as its run finishes
    #[arg(long, value_name = "DIR", requires = "expect")]
    watch: Option<PathBuf>,
    /// Stop watching when N runs have finished or failed
    #[arg(long, value_name = "N", requires = "watch", value_parser = clap::value_parser!(u32).range(1..))]
    expect: Option<u32>,
    /// In a watch, take a run to have ended when its tables have not changed for this long
    #[arg(long, value_name = "SECONDS", requires = "watch", value_parser = seconds)]
    settle: Option<Duration>,
    /// In a watch, also take runs that ended before the parameters were written
    #[arg(long, requires = "watch")]
    existing: bool,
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

fn seconds(text: &str) -> Result<Duration, &'static str> {
    Duration::try_from_secs_f64(finite(text)?).map_err(|_| "not a number of seconds from 0")
}

impl Arguments {
    fn watch(&self, output: &Output) -> Option<Watch> {
        let (folder, expected) = self.watch.as_ref().zip(self.expect)?;
        let inputs = self.params.iter().chain(&self.state).cloned().collect();
        Some(Watch {
            done_file: self.done_file.clone(),
            settle: self.settle,
            takes_existing: self.existing,
            interim: Some((output.clone(), inputs)),
            stop: super::interruption::defer(),
            ..Watch::new(
                folder,
                expected as usize,
                &self.files,
                &output.folder,
                Duration::from_secs(self.timeout),
            )
        })
    }

    /// The runs as they are now. It is an error if a result would replace any input.
    fn look(&self, watch: Option<&Watch>, output: &Output) -> Result<Vec<RunSnapshot>> {
        // An output that is named among the runs is passed over only if it is what it should be.
        let is_empty = std::fs::read_dir(&output.folder).is_ok_and(|mut entries| entries.next().is_none());
        let state = self.state.iter().filter(|path| Ensemble::is_state_file(path));
        let others: Vec<_> = self
            .params
            .iter()
            .chain(state)
            .chain(is_empty.then_some(&output.folder))
            .map(PathBuf::as_path)
            .collect();
        let snapshots = match watch {
            Some(watch) => watch.first_look()?,
            None => {
                let runs = Run::named(&self.runs, &others)?;
                if !self.files.is_empty() && runs.iter().any(|run| !run.is_folder) {
                    return Err(Error::Input(
                        "--file picks a table in each run's folder, but these runs are files".into(),
                    ));
                }
                RunSnapshot::of_all_done(runs, &self.files, self.done_file.as_deref())?
            }
        };
        let inputs: Vec<_> =
            snapshots.iter().flat_map(RunSnapshot::files).chain(self.params.as_deref()).collect();
        let tables: BTreeSet<_> = snapshots.iter().flat_map(RunSnapshot::table_names).collect();
        output.probe(self.state.as_deref(), &Vec::from_iter(tables), &inputs)?;
        watch.map_or(Ok(()), |_| output.try_writing())?;
        Ok(snapshots)
    }

    fn job(&self, output: &Output, expected: usize) -> Result<Job> {
        let mut thresholds = self.thresholds.clone();
        thresholds.sort_by(f64::total_cmp);
        thresholds.dedup();
        let read = |path: &PathBuf| Design::read_with(path, self.by.as_deref(), self.weights.as_deref());
        Ok(Job {
            design: self.params.as_ref().map(read).transpose()?,
            higher_moments: self.higher_moments,
            thresholds,
            quantiles: self.output.quantiles.clone(),
            keeps_band: output.extra.is_some(),
            columns: self.columns.clone(),
            min_runs: self.output.min_runs,
            state: self.state.clone(),
            expected,
        })
    }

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
        let watch = self.watch(&output);
        let snapshots = self.look(watch.as_ref(), &output)?;
        let job = self.job(&output, watch.as_ref().map_or(snapshots.len(), |watch| watch.expected))?;
        let snapshots = match &session.ranks {
            Some(ranks) => cluster::own_runs(ranks, &job, snapshots),
            None => snapshots,
        };
        let mut report = Report::default();
        report.seconds.add(Phase::Read, start.elapsed().as_secs_f64());

        // A watch takes the GPU, and leaves the cores to the simulations.
        let is_large = watch.is_some() || RunSnapshot::repay_gpu(&snapshots);
        let backend = report.seconds.time(Phase::Setup, || session.backend(is_large))?;
        let ensemble = session.measure(&backend, &mut report, |report| {
            if let Some(Watch { folder, expected, .. }) = &watch {
                super::warn(&format_args!(
                    "watching {} for {expected} runs, each in a folder",
                    folder.display()
                ));
            }
            let meter = Meter::new(job.expected, watch.is_some());
            let show = |progress| meter.show(progress);
            let mut snapshots = Cow::from(&snapshots);
            let (ensemble, resumed) = report.seconds.time(Phase::Ingest, || -> Result<_> {
                let mut collector = Collector::new(&job, &backend, &show)?;
                if let Some(ranks) = &session.ranks {
                    return Ok((cluster::reduce(ranks, collector, &snapshots)?, 0));
                }
                match &watch {
                    Some(watch) => snapshots = watch.run(&mut collector)?.into(),
                    None => collector.offer(&snapshots)?,
                }
                let resumed = collector.resumed();
                if watch.as_ref().is_some_and(|watch| watch.stop.load(Ordering::Relaxed)) {
                    return Ok((
                        Some(collector.interrupt(&snapshots)?).filter(|so_far| !so_far.moments.is_empty()),
                        resumed,
                    ));
                }
                Ok((Some(collector.finish(&snapshots)?), resumed))
            })?;
            drop(meter);
            let Some(ensemble) = ensemble else { return Ok(None) };
            let others = self.params.iter().chain(&self.state).map(PathBuf::as_path);
            self.output.write(
                &ensemble,
                &snapshots.iter().flat_map(RunSnapshot::files).chain(others).collect::<Vec<_>>(),
                report,
            )?;
            let old = ensemble.record.members.iter().filter(|run| run.finished() < begun).count();
            if watch.is_some() && !self.existing && resumed == 0 && old > 0 {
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
                serde_json::json!({ "runs": snapshots.iter().filter(|run| run.bytes() > 0).count() }),
                &mut report,
            )?;
        }
        let Some(ensemble) = ensemble else { return Ok(report) };

        let seen = ensemble.record.members.len() + ensemble.record.left_out.len();
        if watch.is_some() && seen < job.expected && !ensemble.record.is_interim {
            caution(
                &mut report,
                format!("only {seen} of {} runs had appeared when the watch timed out", job.expected),
            );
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
            for LeftOut { run, cause, .. } in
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

//! The options that every subcommand takes: the choice of backend, and repeated timing.

use std::cell::{Cell, OnceCell};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::report::{Report, median};
use clap::{Args, ValueEnum};
use hotloop_core::cluster::Ranks;
use hotloop_core::gpu::Workload;
use hotloop_core::report::{KernelTime, Phases};
use hotloop_core::{Backend, Gpu, Result};
use indicatif::ProgressBar;

use super::launcher::Sharing;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Choice {
    /// The GPU, if there is one and the job is large enough to gain
    Auto,
    /// The GPU, or an error
    Gpu,
    Cpu,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// Where to run
    #[arg(long, global = true, value_enum, default_value = "auto", ignore_case = true)]
    pub backend: Choice,
    /// Which GPU, counted from 0
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    pub device: u32,
    /// Get the result a second way, and compare: the GPU's on the CPU, the CPU's by independent code
    #[arg(long, global = true)]
    pub check: bool,
    /// Print the report as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Warm up once, run N times, and report each phase's median
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: Option<u32>,
    /// Whether processes that were started together share one job
    #[arg(long, global = true, value_enum, default_value = "auto", ignore_case = true)]
    pub mpi: Sharing,
}

pub struct Session {
    pub options: Options,
    /// Under `mpirun`, for the commands that share their work.
    pub ranks: Option<Ranks>,
    /// The kernels that a GPU must be able to run.
    workloads: &'static [Workload],
    starting: Cell<Option<JoinHandle<Result<Gpu>>>>,
    gpu: OnceCell<Gpu>,
}

impl Session {
    /// With `--backend gpu`, the driver starts at once, behind the reading of input.
    pub fn new(options: Options, workloads: &'static [Workload], ranks: Option<Ranks>) -> Self {
        let session = Self { options, ranks, workloads, starting: Cell::new(None), gpu: OnceCell::new() };
        session.expect(false);
        session
    }

    fn wants_gpu(&self, large: bool) -> bool {
        self.options.backend == Choice::Gpu || (self.options.backend == Choice::Auto && large)
    }

    /// Starts the driver and compiles the kernels in the background, if a job that is `large`, or is not, would take the GPU.
    pub fn expect(&self, large: bool) {
        if self.wants_gpu(large) && self.gpu.get().is_none() {
            let (ordinal, workloads) = (self.options.device, self.workloads);
            let open = move || Gpu::open(ordinal)?.load(workloads);
            self.starting.set(self.starting.take().or_else(|| Some(thread::spawn(open))));
        }
    }

    /// The backend for a job that is, or is not, `large` enough to repay starting the GPU.
    pub fn backend(&self, large: bool) -> Result<Backend> {
        if !self.wants_gpu(large) {
            return Ok(Backend::Cpu);
        }
        self.expect(large);
        if let Some(starting) = self.starting.take() {
            match starting.join().expect("opening a GPU does not panic") {
                Ok(gpu) => drop(self.gpu.set(gpu)),
                Err(error) if self.options.backend == Choice::Gpu || error.exit_status() == 2 => {
                    return Err(error);
                }
                // Having no GPU is ordinary; having one that fails deserves a word.
                Err(error) if !Gpu::is_absent() => super::warn(&format_args!("{error}; running on the CPU")),
                Err(_) => {}
            }
        }
        Ok(self.gpu.get().cloned().map_or(Backend::Cpu, Backend::Gpu))
    }

    /// Runs `work` as `--repeat` asks, and gives its last result. `work` times its phases in the report it
    /// is handed; `report` gets the medians of those and of the kernels, and the last run's other findings.
    pub fn measure<T>(
        &self,
        backend: &Backend,
        report: &mut Report,
        mut work: impl FnMut(&mut Report) -> Result<T>,
    ) -> Result<T> {
        let mut run = || -> Result<(T, Report)> {
            let mut report = Report::default();
            let (result, kernels) = backend.measuring(|| work(&mut report))?;
            report.kernels.extend(kernels);
            Ok((result, report))
        };
        let mut runs = Vec::new();
        if let Some(repeats) = self.options.repeat {
            run()?;
            for _ in 1..repeats {
                runs.push(run()?.1);
            }
        }
        let (result, last) = run()?;
        runs.push(last.clone());

        (report.backend, report.device) = (backend.name().into(), backend.device());
        report.facts.extend(last.facts);
        report.notes.extend(last.notes);
        report.failure = report.failure.take().or(last.failure);
        for (phase, _) in last.seconds.iter() {
            report.seconds.add(
                phase,
                median(runs.iter().map(|run| &run.seconds).filter_map(|seconds: &Phases| seconds.get(phase))),
            );
        }
        for kernel in last.kernels {
            let same = runs.iter().flat_map(|run| &run.kernels).filter(|other| other.name == kernel.name);
            report.kernels.push(KernelTime { seconds: median(same.map(|other| other.seconds)), ..kernel });
        }
        Ok(result)
    }
}

/// Shows `activity` on standard error while `work` runs, if that is a terminal.
pub fn while_showing<T>(activity: impl Into<String>, work: impl FnOnce() -> T) -> T {
    let spinner = ProgressBar::new_spinner().with_message(activity.into());
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(200));
    }
    let result = work();
    spinner.finish_and_clear();
    result
}

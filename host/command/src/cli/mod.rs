//! The command line: a file for each subcommand, each returning a report.

mod bench;
mod check;
mod completions;
mod demo;
mod factored;
mod files;
mod info;
mod interruption;
mod krylov;
mod launch;
mod launcher;
mod lu;
mod merge;
mod multifrontal;
mod rhs;
mod schur;
mod session;
mod solve;
mod spmv;
mod stats;
mod summary;
mod triangle;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::advice;
use crate::report::Report;
use clap::{Parser, Subcommand};
use hotloop_core::gpu::Workload;
use hotloop_core::iterative::Method;
use hotloop_core::report::Phase;
use hotloop_core::{Backend, Error, Result};

use self::files::point_to_solve;
use self::launch::World;
use self::session::{Options, Session};

/// Set on every rank but 0, which speaks for all.
static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// The hot loops of engineering simulation, on the GPU.
#[derive(Parser)]
#[command(
    name = "hotloop",
    version,
    after_help = "Exit status: 0 verified result, 1 numerical failure, 2 bad input, 3 the machine."
)]
struct Cli {
    #[command(subcommand)]
    command: Request,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Request {
    #[command(flatten)]
    Report(Box<Command>),
    Completions(completions::Arguments),
}

/// The subcommands that end in a report.
#[derive(Subcommand)]
enum Command {
    Stats(Box<stats::Arguments>),
    Merge(merge::Arguments),
    Spmv(spmv::Arguments),
    /// Solve a symmetric definite system by preconditioned conjugate gradients
    #[command(
        after_help = "Example:\n  hotloop pcg examples/openfoam/cavity_p.ldu.gz --norm openfoam -o p.mtx"
    )]
    Pcg(krylov::Arguments),
    /// Solve an asymmetric system by preconditioned BiCGStab
    #[command(after_help = "Example:\n  hotloop bicgstab Ux.mtx --rhs Ux_b.mtx --tol 1e-9 -o Ux_new.mtx")]
    Bicgstab(krylov::Arguments),
    Lu(lu::Arguments),
    Solve(solve::Arguments),
    Schur(schur::Arguments),
    Bench(bench::Arguments),
    Check(check::Arguments),
    Info(info::Arguments),
    Demo(demo::Arguments),
}

impl Command {
    /// The kernels that the driver must compile for a GPU to be of use. One module stands for all where the command
    /// is about the card.
    fn workloads(&self) -> &'static [Workload] {
        match self {
            Self::Stats(_) => &[Workload::Stats],
            Self::Spmv(_) | Self::Pcg(_) | Self::Bicgstab(_) => &[Workload::Iterative],
            Self::Lu(_) => &[Workload::Dense],
            Self::Solve(_) | Self::Schur(_) => &[Workload::Direct],
            Self::Merge(_) | Self::Bench(_) | Self::Check(_) | Self::Info(_) | Self::Demo(_) => {
                &[Workload::Probe]
            }
        }
    }

    fn run(self, session: &Session) -> Result<Report> {
        let start = Instant::now();
        let mut report = match self {
            Self::Stats(arguments) => arguments.run(session),
            Self::Merge(arguments) => arguments.run(session),
            Self::Spmv(arguments) => arguments.run(session).map_err(point_to_solve),
            Self::Pcg(arguments) => arguments.run(Method::Pcg, session).map_err(point_to_solve),
            Self::Bicgstab(arguments) => arguments.run(Method::BiCgStab, session).map_err(point_to_solve),
            Self::Lu(arguments) => arguments.run(session).map_err(point_to_solve),
            Self::Solve(arguments) => arguments.run(session),
            Self::Schur(arguments) => arguments.run(session),
            Self::Bench(arguments) => arguments.run(session),
            Self::Check(arguments) => arguments.run(session),
            Self::Info(arguments) => arguments.run(session),
            Self::Demo(arguments) => arguments.run(session),
        }?;
        report.seconds.add(Phase::Total, start.elapsed().as_secs_f64());
        Ok(report)
    }
}

/// Runs the command, and gives its exit status. It takes over the process's signals, and may end the process.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let (command, options) = match Cli::parse_from(arguments) {
        Cli { command: Request::Report(command), options } => (*command, options),
        Cli { command: Request::Completions(arguments), .. } => return arguments.print(),
    };
    #[cfg(unix)]
    interruption::listen();
    let is_shared =
        matches!(command, Command::Stats(_) | Command::Pcg(_) | Command::Bicgstab(_) | Command::Solve(_));
    let workloads = command.workloads();
    match if is_shared { launcher::join(options.mpi) } else { Ok(None) } {
        Ok(Some(world)) => run_as_rank(command, options, world),
        Ok(None) => interruption::obey_after(status(
            command.run(&Session::new(options, workloads, None)).and_then(|report| conclude(report, options)),
        )),
        Err(error) => status(Err(error)),
    }
}

fn run_as_rank(command: Command, mut options: Options, world: World) -> u8 {
    let ranks = world.ranks().clone();
    IS_QUIET.store(ranks.rank() > 0, Ordering::Relaxed);
    let workloads = command.workloads();
    let report = launch::settle(&world, &mut options)
        .and_then(|()| command.run(&Session::new(options, workloads, Some(ranks.clone()))))
        .unwrap_or_else(|error| launch::fail(&world, &error));
    let status = if ranks.rank() == 0 { status(conclude(report, options)) } else { 0 };
    world.leave();
    status
}

/// Prints the report, and gives its failure.
fn conclude(mut report: Report, options: Options) -> Result<()> {
    for message in report.failure.iter_mut().chain(&mut report.notes) {
        *message = advice::reworded(&message);
    }
    if options.json {
        print(&format!("{}\n", serde_json::json!(report)))?;
    } else {
        print(&report.to_string())?;
    }
    report.failure.map_or(Ok(()), |cause| Err(Error::Numerical(cause)))
}

fn status(outcome: Result<()>) -> u8 {
    outcome.inspect_err(|error| warn(error)).map_or_else(|error| error.exit_status(), |()| 0)
}

/// An empty report that names what runs.
fn report_on(backend: &Backend) -> Report {
    Report { backend: backend.name().into(), device: backend.device(), ..Report::default() }
}

/// Writes to standard output. A reader that has left, as `head` does, is no failure.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::writing(Path::new("the report"), error))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error, if that can be done.
fn tell(message: &dyn std::fmt::Display) {
    // In one piece, so that the lines of several ranks do not mingle.
    let _ = io::stderr().write_all(format!("hotloop: {}\n", advice::reworded(message)).as_bytes());
}

/// As [`tell`], unless another rank speaks for this one.
fn warn(message: &dyn std::fmt::Display) {
    if !IS_QUIET.load(Ordering::Relaxed) {
        tell(message);
    }
}

//! The command line: a file for each subcommand, each returning a report.

mod allocator;
mod bench;
mod check;
mod completions;
mod demo;
mod factored;
mod info;
mod interruption;
mod krylov;
mod launch;
mod lu;
mod merge;
mod rhs;
mod session;
mod solve;
mod spmv;
mod stats;
mod summary;

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use clap::{Parser, Subcommand};
use hotloop::iterative::Method;
use hotloop::report::{Phase, Report};
use hotloop::{Backend, Error, Result};

use self::launch::World;
use self::session::{Options, Session};

/// Set on every rank but 0, which speaks for all.
static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// The hot loops of engineering simulation, on the GPU.
#[derive(Parser)]
#[command(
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
        after_help = "Example:\n  hotloop pcg examples/openfoam/cavity_p.ldu.gz --norm openfoam --precond amg -o p.mtx"
    )]
    Pcg(krylov::Arguments),
    /// Solve an asymmetric system by preconditioned BiCGStab
    #[command(after_help = "Example:\n  hotloop bicgstab Ux.mtx --rhs Ux_b.mtx --tol 1e-9 -o Ux_new.mtx")]
    Bicgstab(krylov::Arguments),
    Lu(lu::Arguments),
    Solve(solve::Arguments),
    Bench(bench::Arguments),
    Check(check::Arguments),
    Info(info::Arguments),
    Demo(demo::Arguments),
}

impl Command {
    fn run(self, session: &Session) -> Result<Report> {
        let start = Instant::now();
        let mut report = match self {
            Self::Stats(arguments) => arguments.run(session),
            Self::Merge(arguments) => arguments.run(session),
            Self::Spmv(arguments) => arguments.run(session),
            Self::Pcg(arguments) => arguments.run(Method::Pcg, session),
            Self::Bicgstab(arguments) => arguments.run(Method::BiCgStab, session),
            Self::Lu(arguments) => arguments.run(session),
            Self::Solve(arguments) => arguments.run(session),
            Self::Bench(arguments) => arguments.run(session),
            Self::Check(arguments) => arguments.run(session),
            Self::Info(arguments) => arguments.run(session),
            Self::Demo(arguments) => arguments.run(session),
        }?;
        report.seconds.add(Phase::Total, start.elapsed().as_secs_f64());
        Ok(report)
    }
}

pub fn main() -> ExitCode {
    let (command, options) = match Cli::parse() {
        Cli { command: Request::Report(command), options } => (*command, options),
        Cli { command: Request::Completions(arguments), .. } => return arguments.print(),
    };
    #[cfg(unix)]
    interruption::listen();
    let is_shared = matches!(command, Command::Stats(_) | Command::Pcg(_) | Command::Bicgstab(_));
    ExitCode::from(if is_shared && launch::has_ranks() {
        World::join().map_or_else(|error| status(Err(error)), |world| run_as_rank(command, options, world))
    } else {
        let outcome = command.run(&Session::new(options, None)).and_then(|report| conclude(report, options));
        interruption::obey_after(status(outcome))
    })
}

fn run_as_rank(command: Command, mut options: Options, world: World) -> u8 {
    let ranks = world.ranks().clone();
    IS_QUIET.store(ranks.rank() > 0, Ordering::Relaxed);
    let report = launch::settle(&world, &mut options)
        .and_then(|()| command.run(&Session::new(options, Some(ranks.clone()))))
        .unwrap_or_else(|error| launch::fail(&world, &error));
    let status = if ranks.rank() == 0 { status(conclude(report, options)) } else { 0 };
    world.leave();
    status
}

/// Prints the report, and gives its failure.
fn conclude(report: Report, options: Options) -> Result<()> {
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
    let _ = io::stderr().write_all(format!("hotloop: {message}\n").as_bytes());
}

/// As [`tell`], unless another rank speaks for this one.
fn warn(message: &dyn std::fmt::Display) {
    if !IS_QUIET.load(Ordering::Relaxed) {
        tell(message);
    }
}

//! Running as one of the ranks that `mpirun` started: who takes which GPU and cores, and how the job ends.

use std::time::Duration;
use std::{env, fs, thread};

use crate::report::Report;
use hotloop_core::cluster::Ranks;
#[cfg(feature = "mpi")]
pub use hotloop_core::cluster::World;
use hotloop_core::{Backend, Error, Gpu, Result};
use serde_json::{Value, json};

#[cfg(not(feature = "mpi"))]
pub use self::absent::World;
use super::session::{Choice, Options};

/// How long other ranks hold an error back. Where rank 0 has met it too, it is then told once.
const PATIENCE: Duration = Duration::from_secs(1);

#[cfg(not(feature = "mpi"))]
mod absent {
    use hotloop_core::cluster::Ranks;
    use hotloop_core::{Error, Result};

    /// No job can be joined.
    pub enum World {}

    impl World {
        pub fn join() -> Result<Self> {
            Err(Error::Input(
                "this hotloop was built without MPI, so each rank would do the whole job; build it with \
                 `--features mpi`, or start one process, or pass `--mpi off` if each has a job of its own"
                    .into(),
            ))
        }

        pub fn library() -> Option<String> {
            None
        }

        pub fn ranks(&self) -> &Ranks {
            match *self {}
        }

        pub fn node(&self) -> String {
            match *self {}
        }

        pub fn leave(self) {}

        pub fn abort(&self, _: u8) -> ! {
            match *self {}
        }
    }
}

/// The arguments that all ranks must have in common.
fn common_arguments() -> Vec<String> {
    let (mut common, mut arguments) = (Vec::new(), env::args_os().skip(1));
    while let Some(argument) = arguments.next().map(|argument| argument.to_string_lossy().into_owned()) {
        match argument.split('=').next() {
            Some(name @ ("--backend" | "--device")) if name == argument => drop(arguments.next()),
            Some("--backend" | "--device") => {}
            _ => common.push(argument),
        }
    }
    common
}

/// Gives this rank its GPU, if any, and its part of the cores that it shares with other ranks.
pub fn settle(world: &World, options: &mut Options) -> Result<()> {
    let ranks = world.ranks();
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let cores = status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap_or_default().to_owned();
    let wants_gpu = options.backend != Choice::Cpu;
    let all = ranks.all_records(&(common_arguments(), world.node(), cores, wants_gpu, options.device))?;
    if let Some(odd) = all.iter().position(|rank| rank.0 != all[0].0) {
        return Err(Error::Input(format!(
            "ranks 0 and {odd} were given different arguments; only --backend and --device may differ"
        )));
    }
    let (_, node, cores, ..) = &all[ranks.rank()];
    if env::var_os("RAYON_NUM_THREADS").is_none() {
        let sharers = all.iter().filter(|rank| (&rank.1, &rank.2) == (node, cores)).count();
        let threads = thread::available_parallelism().map_or(1, usize::from) / sharers;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.max(1)).build_global();
        pool.map_err(|cause| Error::Machine(format!("cannot start threads: {cause}")))?;
    }
    if wants_gpu && let Some(cards) = Gpu::count().ok().filter(|&cards| cards > options.device) {
        let rivals = all[..ranks.rank()]
            .iter()
            .filter(|rank| (&rank.1, rank.3, rank.4) == (node, true, options.device));
        let (turn, cards) = (rivals.count() as u32, cards - options.device);
        if options.backend == Choice::Auto && turn >= cards {
            options.backend = Choice::Cpu;
        }
        options.device += turn % cards;
    }
    Ok(())
}

/// Refuses shares that were meant for another number of `ranks`.
pub fn check_shares(shares: &[f64], ranks: usize) -> Result<()> {
    let processes = if ranks == 1 { "one process".into() } else { format!("{ranks} processes") };
    match shares.len() {
        count if count == 0 || count == ranks => Ok(()),
        count => Err(Error::Input(format!(
            "there are {count} shares for {processes}; start it with `mpirun -n {count}`"
        ))),
    }
}

/// Ends all ranks with the error of this one, since they may be waiting for it.
pub fn fail(world: &World, error: &Error) -> ! {
    match world.ranks().rank() {
        0 => super::tell(error),
        rank => {
            thread::sleep(PATIENCE);
            super::tell(&format_args!("rank {rank} on {}: {error}", world.node()));
        }
    }
    world.abort(error.exit_status())
}

/// Adds a table of what each rank ran on, with the fields of its `details`.
pub fn list_ranks(ranks: &Ranks, backend: &Backend, details: Value, report: &mut Report) -> Result<()> {
    let mut own = json!({ "rank": ranks.rank(), "backend": backend.name(), "device": backend.device() });
    details.as_object().into_iter().flatten().for_each(|(name, value)| own[name] = value.clone());
    report.fact("ranks", ranks.all_records(&own)?);
    Ok(())
}

//! What the environment's variables choose: the backend, the threads and the trace.

use std::env;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use hotloop::gpu::{Placement, Preference, Workload};
use hotloop::{Backend, process};

use crate::failure::{Failure, INTERNAL, Result, say};
use crate::handles::locked;

static ASKED_THREADS: AtomicUsize = AtomicUsize::new(0);

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_lowercase();
    (!value.is_empty()).then_some(value)
}

pub fn is_tracing() -> bool {
    env::var_os("HOTLOOP_TRACE").is_some()
}

pub fn ask_for_threads(threads: usize) {
    ASKED_THREADS.store(threads, Ordering::Relaxed);
}

/// As many as MKL would start. The first call settles it.
pub fn start_threads() -> Result<()> {
    static STARTED: OnceLock<()> = OnceLock::new();
    if STARTED.get().is_none() {
        // OpenMP allows a list, for nested regions.
        let count = |name| variable(name)?.split(',').next()?.parse().ok();
        let asked =
            [Some(ASKED_THREADS.load(Ordering::Relaxed)), count("MKL_NUM_THREADS"), count("OMP_NUM_THREADS")];
        if let Some(threads) = asked.into_iter().flatten().find(|&threads| threads > 0) {
            process::start_threads(threads)?;
        }
        STARTED.get_or_init(|| ());
    }
    Ok(())
}

fn placement() -> Result<Placement> {
    let preference = match variable("HOTLOOP_BACKEND").as_deref() {
        None | Some("auto") => Preference::Auto,
        Some("gpu") => Preference::Gpu,
        Some("cpu") => Preference::Cpu,
        Some(other) => {
            return Err(Failure::input(format!("HOTLOOP_BACKEND is \"{other}\", not auto, gpu or cpu")));
        }
    };
    let number = |text: String| {
        text.parse().map_err(|_| Failure::input(format!("HOTLOOP_DEVICE is \"{text}\", not a number from 0")))
    };
    Ok(Placement { preference, device: variable("HOTLOOP_DEVICE").map_or(Ok(0), number)? })
}

/// The backend for a matrix that is, or is not, large enough for a GPU. Says where it runs, once for each place.
pub fn backend(is_large: bool) -> Result<Backend> {
    /// With the process, since a forked child has no use of its parent's GPU.
    type Key = (u32, Placement, bool);
    static OPENED: Mutex<Vec<(Key, Backend)>> = Mutex::new(Vec::new());
    let placement = placement()?;
    let key = (std::process::id(), placement, is_large && placement.preference == Preference::Auto);
    let mut opened = locked(&OPENED);
    if let Some((_, backend)) = opened.iter().find(|known| known.0 == key) {
        return Ok(backend.clone());
    }
    let (backend, place) = placement
        .open(Workload::Direct, is_large)
        .map_err(|error| Failure { code: INTERNAL, ..error.into() })?;
    say(format_args!("PARDISO's calls run on the {place}"));
    opened.push((key, backend.clone()));
    Ok(backend)
}

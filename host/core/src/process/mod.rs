//! Living through the host program's forks. A child has none of its parent's threads, and no use of its GPU.

mod cores;
mod shelter;

use std::error::Error as _;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use rayon::{BroadcastContext, ThreadPool, ThreadPoolBuilder};

pub(crate) use self::cores::{host_name, own_cores};
pub use self::shelter::sheltered;
pub use crate::interruption::interruptible;
use crate::{Error, Result, interruption, memory};

/// How many forks lie between this process and the one that first asked.
pub(crate) fn generation() -> u32 {
    static FORKS: AtomicU32 = AtomicU32::new(0);
    #[cfg(unix)]
    {
        static WATCHING: std::sync::Once = std::sync::Once::new();
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        // SAFETY: the handler only counts, which is allowed between a fork and an exec.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
    FORKS.load(Ordering::Relaxed)
}

/// Runs `work` on rayon's current pool or, where a fork has left that without threads, on a new one.
///
/// The solvers, the statistics and the matrices' constructors do this themselves. A program that forks puts its other
/// calls of this library, and its own use of rayon, in here.
pub fn with_threads<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static HAS_GLOBAL_POOL: OnceLock<bool> = OnceLock::new();
    if generation() == 0 {
        if rayon::current_thread_index().is_some() {
            return work();
        }
        let builder = HAS_GLOBAL_POOL.get().is_none().then(builder).transpose()?;
        // Rayon would panic if it could not start its threads. An error with no source means that they are running.
        let start = || match builder.map(ThreadPoolBuilder::build_global) {
            Some(Err(error)) => error.source().is_none(),
            _ => !rayon::broadcast(settle).is_empty(),
        };
        if *HAS_GLOBAL_POOL.get_or_init(start) {
            return work();
        }
    }
    if interruption::is_in_own_pool() {
        work()
    } else if interruption::is_watching() {
        interruption::hand_over(work)
    } else {
        own_pool()?.install(work)
    }
}

/// As [`with_threads`], on one of the pool's own threads. A caller outside the pool sleeps through each parallel step, and
/// has to be woken after it.
pub(crate) fn in_pool<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if interruption::is_watching() {
        interruption::hand_over(work)
    } else {
        with_threads(|| rayon::scope(|_| work()))
    }
}

fn builder() -> Result<ThreadPoolBuilder> {
    let asked = std::env::var("RAYON_NUM_THREADS")
        .ok()
        .and_then(|text| text.parse().ok())
        .filter(|&threads| threads > 0);
    let planned = asked.or(PLAN.get().map(|plan| plan.0));
    let wanted = planned.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    let builder = ThreadPoolBuilder::new().num_threads(memory::threads_that_fit(wanted)?);
    Ok(builder.start_handler(|_| PLAN.get().into_iter().for_each(|plan| cores::run_on(&plan.1))))
}

/// The threads of any pool that is yet to start, and their cores.
static PLAN: OnceLock<(usize, Vec<usize>)> = OnceLock::new();

/// Starts so many threads on these cores, unless the threads have started already.
pub(crate) fn plan_threads(threads: usize, cores: Vec<usize>) -> Result<()> {
    PLAN.get_or_init(|| (threads, cores));
    with_threads(|| Ok(()))
}

/// Starts so many threads, unless they have started already or `RAYON_NUM_THREADS` says otherwise.
pub fn start_threads(threads: usize) -> Result<()> {
    plan_threads(threads.max(1), own_cores())
}

/// Has a new thread take its allocator's arena now, and not behind the back of a later estimate.
fn settle(_: BroadcastContext) {
    drop(std::hint::black_box(Box::new(0u8)));
}

pub(crate) fn new_pool() -> Result<ThreadPool> {
    let pool =
        builder()?.build().map_err(|cause| Error::Machine(format!("cannot start threads: {cause}")))?;
    pool.broadcast(settle);
    Ok(pool)
}

/// This generation's pool. There is no lock, since a thread that did not survive the fork might hold it.
fn own_pool() -> Result<&'static ThreadPool> {
    static POOL: AtomicPtr<(u32, ThreadPool)> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: the pointer is null, or to a box that was leaked below.
    match unsafe { POOL.load(Ordering::Acquire).as_ref() } {
        Some((made_in, pool)) if *made_in == generation() => Ok(pool),
        _ => {
            let own: &'static _ = Box::leak(Box::new((generation(), new_pool()?)));
            POOL.store(std::ptr::from_ref(own).cast_mut(), Ordering::Release);
            Ok(&own.1)
        }
    }
}

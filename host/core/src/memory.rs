//! Asking for host memory before taking it.
//!
//! An allocation that fails ends a Rust program, and one past a control group's limit succeeds and has the process
//! killed later. So each phase first states the most that it will take.

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

pub use crate::pages::HugePages;
use crate::{Error, Result};

/// For the small allocations that no estimate counts.
const SLACK: usize = 4 << 20;
/// Less than this is not worth reading the system's accounts for.
const LARGE: usize = 32 << 20;

/// The address space that glibc's allocator takes at a time for each thread. It needs twice that for a moment.
const ARENA: usize = 64 << 20;

static IS_FAILURE_HANDLED: AtomicBool = AtomicBool::new(false);

/// For a program whose own allocator deals with a refusal: memory is then never taken on trial.
pub fn leave_refusals_to_the_allocator() {
    IS_FAILURE_HANDLED.store(true, Ordering::Relaxed);
}

/// A number of bytes, rounded up.
pub(crate) fn size_text(bytes: usize) -> String {
    let bytes = bytes as f64;
    let (unit, name) =
        [(1e9, "GB"), (1e6, "MB")].into_iter().find(|&(unit, _)| bytes >= unit).unwrap_or((1e3, "kB"));
    format!("{:.2} {name}", (100.0 * bytes / unit).ceil() / 100.0)
}

/// Fails with [`Error::Machine`] unless the process can take `bytes` more for `purpose`, by the free memory, the
/// limits of its control groups, and its own.
pub fn ensure(bytes: usize, purpose: &str) -> Result<()> {
    match (bytes >= LARGE).then(|| available(Path::new("/"))).flatten() {
        Some(free) if free < bytes => {
            Err(refusal(bytes, purpose, &format!("and {} are available", size_text(free))))
        }
        _ => ensure_granted(bytes.saturating_add(slack(bytes)), purpose),
    }
}

/// What [`ensure`] would allow now, as far as the system tells.
pub(crate) fn free_bytes() -> usize {
    available(Path::new("/")).unwrap_or(usize::MAX / 2)
}

/// As [`ensure`], for memory that will mostly stay untouched.
pub(crate) fn ensure_granted(bytes: usize, purpose: &str) -> Result<()> {
    if is_granted(bytes.saturating_add(SLACK)) {
        Ok(())
    } else {
        Err(refusal(bytes, purpose, "which the system refuses"))
    }
}

/// As many of the `wanted` threads as leave half of a limited address space for the work.
pub(crate) fn threads_that_fit(wanted: usize) -> Result<usize> {
    let fits = |&threads: &usize| !is_address_space_limited() || is_granted(2 * threads * ARENA + SLACK);
    let refused = || refusal(2 * ARENA, "starting a thread", "which the system refuses");
    std::iter::successors(Some(wanted), |&threads| (threads > 1).then_some(threads / 2))
        .find(fits)
        .ok_or_else(refused)
}

/// For the arenas that threads may start while they take `bytes`.
fn slack(bytes: usize) -> usize {
    if !is_address_space_limited() {
        return 0;
    }
    (std::thread::available_parallelism().map_or(1, usize::from) * ARENA).min(bytes.saturating_mul(4))
}

/// As by `ulimit -v`.
pub(crate) fn is_address_space_limited() -> bool {
    #[cfg(unix)]
    {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call only fills `limit`.
        unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    }
    #[cfg(not(unix))]
    false
}

/// The pages of the trial are never touched, so it costs next to nothing.
fn is_granted(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let is_granted = IS_FAILURE_HANDLED.load(Ordering::Relaxed) || trial.try_reserve_exact(bytes).is_ok();
    drop(black_box(trial));
    is_granted
}

fn refusal(bytes: usize, purpose: &str, rest: &str) -> Error {
    Error::Machine(format!("out of memory: {purpose} needs {} of host memory, {rest}", size_text(bytes)))
}

/// The number after `name` at the start of a line.
fn field(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// The bytes that can still be taken, by the accounts that Linux keeps under `root`.
fn available(root: &Path) -> Option<usize> {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let system = read(&root.join("proc/meminfo"));
    let free =
        field(&system, "MemAvailable:").map(|free| 1024 * (free + field(&system, "SwapFree:").unwrap_or(0)));

    let groups = read(&root.join("proc/self/cgroup"));
    let rooms = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, [limit, usage], prefix) = match controllers {
            "" => ("sys/fs/cgroup", ["memory.max", "memory.current"], ""),
            "memory" => {
                ("sys/fs/cgroup/memory", ["memory.limit_in_bytes", "memory.usage_in_bytes"], "total_")
            }
            _ => return None,
        };
        // Every group above limits this one too. A container sees its own at the top.
        let room = |group: &Path| {
            let folder = root.join(mount).join(group);
            let (limit, usage) =
                (field(&read(&folder.join(limit)), "")?, field(&read(&folder.join(usage)), "")?);
            let kinds = read(&folder.join("memory.stat"));
            let cached =
                ["active_file ", "inactive_file "].map(|kind| field(&kinds, &format!("{prefix}{kind}")));
            Some(limit.saturating_sub(usage.saturating_sub(cached.into_iter().flatten().sum())))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(room).min()
    });
    rooms.chain(free).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn available_with(files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in
            [("proc/meminfo", "MemAvailable:  900 kB\nSwapFree:  100 kB\n")].iter().chain(files)
        {
            let path = root.path().join(name);
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, text)).unwrap();
        }
        available(root.path())
    }

    #[test]
    fn the_tightest_control_group_counts_and_its_cache_is_free() {
        assert_eq!(available_with(&[]), Some(1_024_000));
        let version_2 = [
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/step/memory.current", "100\n"),
            ("sys/fs/cgroup/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/job/memory.current", "4000\n"),
            ("sys/fs/cgroup/job/memory.stat", "anon 3300\ninactive_file 500\nactive_file 200\n"),
        ];
        assert_eq!(available_with(&version_2), Some(1700));
        let version_1_in_a_container = [
            ("proc/self/cgroup", "5:cpu,cpuacct:/a\n4:memory:/outside/a\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 1000\n"),
        ];
        assert_eq!(available_with(&version_1_in_a_container), Some(7000));
    }

    #[test]
    fn too_much_is_a_fault_of_the_machine() {
        assert!(
            matches!(ensure(1 << 60, "this"), Err(Error::Machine(cause)) if cause.contains("this needs"))
        );
    }
}

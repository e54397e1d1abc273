//! Stopping a long call when the host program asks for that, as on Ctrl-C.
//!
//! Work on the calling thread asks the program between its steps. Work that moves to a pool takes one of this thread's own,
//! whose threads share a flag, so that the calls of other threads go on.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use crate::{Error, Result, process};

const PERIOD: Duration = Duration::from_millis(50);

struct Poll {
    should_stop: Box<dyn FnMut() -> bool>,
    next: Instant,
    has_stopped: bool,
}

struct Pool {
    generation: u32,
    threads: Option<ThreadPool>,
    is_stopped: Arc<AtomicBool>,
}

impl Drop for Pool {
    /// After a fork, its locks may be held by threads that are gone.
    fn drop(&mut self) {
        if self.generation != process::generation() {
            std::mem::forget(self.threads.take());
        }
    }
}

thread_local! {
    /// Of a thread that is in [`interruptible`].
    static POLL: Cell<Option<Poll>> = const { Cell::new(None) };
    static POOL: Cell<Option<Rc<Pool>>> = const { Cell::new(None) };
    /// Of a thread in such a pool.
    static FLAG: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Runs `work`, and meanwhile calls `should_stop` on this thread up to 20 times a second. Once that is true, the solver or
/// collector that is at work soon fails with [`Error::Input`]. A solver can be used again; a direct one must first factor again.
///
/// A thread that does this keeps a pool of threads of its own.
pub fn interruptible<T>(should_stop: impl FnMut() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Poll>);
    impl Drop for Restore {
        fn drop(&mut self) {
            POLL.set(self.0.take());
        }
    }
    let poll = Poll { should_stop: Box::new(should_stop), next: Instant::now() + PERIOD, has_stopped: false };
    let _outer = Restore(POLL.replace(Some(poll)));
    work()
}

/// `None` on a thread that is not in [`interruptible`].
fn with_poll<T>(work: impl FnOnce(&mut Poll) -> T) -> Option<T> {
    let mut poll = POLL.try_with(Cell::take).ok()??;
    let result = work(&mut poll);
    POLL.set(Some(poll));
    Some(result)
}

fn flag() -> Option<bool> {
    FLAG.try_with(|flag| flag.get().map(|flag| flag.load(Ordering::Relaxed))).ok()?
}

pub(crate) fn is_watching() -> bool {
    with_poll(|_| ()).is_some()
}

pub(crate) fn is_in_own_pool() -> bool {
    flag().is_some()
}

pub(crate) fn is_due() -> bool {
    let ask = |poll: &mut Poll| {
        if !poll.has_stopped && Instant::now() >= poll.next {
            (poll.has_stopped, poll.next) = ((poll.should_stop)(), Instant::now() + PERIOD);
        }
        poll.has_stopped
    };
    flag().or_else(|| with_poll(ask)).unwrap_or(false)
}

/// A place where work may end.
pub(crate) fn check() -> Result<()> {
    if is_due() { Err(Error::Input("the call was interrupted".into())) } else { Ok(()) }
}

fn own_pool() -> Result<Rc<Pool>> {
    let generation = process::generation();
    let pool = match POOL.take().filter(|pool| pool.generation == generation) {
        Some(pool) => pool,
        None => {
            let (threads, is_stopped) = (process::new_pool()?, Arc::<AtomicBool>::default());
            threads.broadcast(|_| FLAG.with(|flag| _ = flag.set(is_stopped.clone())));
            Rc::new(Pool { generation, threads: Some(threads), is_stopped })
        }
    };
    POOL.set(Some(pool.clone()));
    Ok(pool)
}

/// Has this thread's pool run `work`, and passes on a request to stop.
pub(crate) fn hand_over<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    check()?;
    let (pool, (sender, receiver)) = (own_pool()?, mpsc::channel());
    let result = pool.threads.as_ref().expect("it has threads until it is dropped").in_place_scope(|scope| {
        scope.spawn(move |_| _ = sender.send(work()));
        loop {
            match receiver.recv_timeout(PERIOD) {
                Err(RecvTimeoutError::Timeout) => pool.is_stopped.store(is_due(), Ordering::Relaxed),
                result => break result,
            }
        }
    });
    pool.is_stopped.store(false, Ordering::Relaxed);
    result.expect("the scope has passed on any panic")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn until_stopped() -> Result<()> {
        std::iter::repeat_with(check).find(Result::is_err).expect("it has no end")
    }

    #[test]
    fn work_ends_on_the_calling_thread_and_in_its_pool_but_nowhere_else() {
        assert!(interruptible(|| true, until_stopped).is_err());
        let in_pool = || {
            let (one, other) = rayon::join(until_stopped, until_stopped);
            let stranger = std::thread::spawn(|| process::in_pool(check)).join().unwrap();
            Ok([one, other, stranger].map(|result| result.is_ok()))
        };
        assert_eq!(interruptible(|| true, || process::in_pool(in_pool)).unwrap(), [false, false, true]);
        assert!(interruptible(|| false, || process::in_pool(check)).is_ok() && check().is_ok());
    }
}

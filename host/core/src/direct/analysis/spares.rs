//! Scratch that is too large to make for each task.

use std::sync::Mutex;

pub struct Spares<S>(Mutex<Vec<S>>);

impl<S> Spares<S> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Runs `task` with scratch that an earlier one has left, or else with a `fresh` one.
    pub fn lend<R>(&self, fresh: impl FnOnce() -> S, task: impl FnOnce(&mut S) -> R) -> R {
        let spares = || self.0.lock().expect("no thread panics while it holds the lock");
        let spare = spares().pop();
        let mut scratch = spare.unwrap_or_else(fresh);
        let result = task(&mut scratch);
        spares().push(scratch);
        result
    }
}

//! The seam between the accumulator and its backends.

use std::io::{ErrorKind, Read};

use hotloop_device::stats::fields::{Dialect, Position, Shape};

use rayon::prelude::*;

use crate::pages::{self, HUGE_PAGE_BYTES};
use crate::{Error, Result};

/// The rows of one run's table, below its header.
pub type Text = (Dialect, Box<dyn Read + Send>);

/// Gives the text for a slot, if there is any for the fast path. It is called on the thread that reads the text.
pub type Open<'a> = &'a (dyn Fn(usize) -> Option<Text> + Sync);

/// The moments of a table's cells, and slots in which runs wait until they are known to be whole.
pub(super) trait Store: Send + Sync {
    fn set_words(&mut self, words: &[f64]) -> Result<()>;
    fn words(&self) -> Result<Vec<f64>>;
    fn into_words(self: Box<Self>) -> Result<Vec<f64>> {
        self.words()
    }

    fn load(&mut self, slot: usize, values: &[f64]) -> Result<()>;
    /// Parses a text into each of the first `slots` slots, and says which were not declined.
    fn parse(&mut self, slots: usize, shape: Shape, open: Open) -> Result<Vec<bool>>;

    /// Adds the runs in these slots in order, each with the inputs of `cell::update`.
    fn update(&mut self, runs: &[(usize, Vec<f64>)]) -> Result<()>;
    /// Adds a parameter's Sobol terms from the slots of runs A, B and AB.
    fn update_sobol(&mut self, parameter: usize, slots: [usize; 3]) -> Result<()>;
}

/// A large array, ready for use.
pub(super) fn zeros(len: usize) -> Result<Vec<f64>> {
    let mut words = Vec::<f64>::new();
    words.try_reserve_exact(len).map_err(|_| {
        let gigabytes = len as f64 * 8e-9;
        Error::Machine(format!(
            "not enough memory for {gigabytes:.1} GB of statistics; split the table's columns"
        ))
    })?;
    pages::take(words.spare_capacity_mut());
    words.par_extend(rayon::iter::repeat_n(0.0, len).with_min_len(HUGE_PAGE_BYTES / size_of::<f64>()));
    Ok(words)
}

/// Cuts a text into chunks that end with a field.
pub(super) struct Chunks {
    text: Text,
    carried: Vec<u8>,
}

impl Chunks {
    pub fn new(text: Text) -> Self {
        Self { text, carried: Vec::new() }
    }

    /// Fills `buffer` with the next chunk and gives its length, which is 0 after the last. `None` declines a text
    /// that cannot be read, ends inside a field, or has a field longer than the buffer.
    pub fn next(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let (dialect, text) = &mut self.text;
        let mut filled = self.carried.len();
        buffer[..filled].copy_from_slice(&self.carried);
        while filled < buffer.len() {
            match text.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(length) => filled += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => return None,
            }
        }
        let end =
            if filled == 0 { 0 } else { memchr::memrchr2(dialect.separator, b'\n', &buffer[..filled])? + 1 };
        buffer[end..filled].clone_into(&mut self.carried);
        Some(end)
    }
}

/// Where a whole table's text ends.
pub(super) fn end_of(shape: Shape) -> Position {
    Position { row: shape.rows() as u32, field: 0 }
}

/// The table that `decimal::parse` rounds with.
pub(super) static POWERS: &[u64] = &hotloop_device::stats::decimal::powers_of_ten();

//! Simulation CSV: a header, then rows of one label and some numbers.
//!
//! [`read`] is the reference reader and takes every spelling that is not ambiguous. [`open_plain`] hands the rows
//! of a plain file to a backend's fast path.

mod energyplus;
mod head;
mod layout;
mod numbers;
mod parameters;
mod plain;
mod read;
mod write;

pub use head::is_time_series;
pub use layout::{Layout, MAX_CELLS};
pub use parameters::ParameterTable;
pub use plain::{open_plain, outline};
pub use read::{Table, read};
pub use write::{Compression, as_text, write};

/// A name, label or cell as a message shows it: short, and without control characters.
pub(crate) fn quoted(text: &[u8]) -> String {
    const LONGEST: usize = 120;
    let text = String::from_utf8_lossy(text.trim_ascii());
    let shown: String =
        text.chars().take(LONGEST).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().nth(LONGEST).is_some() { "..." } else { "" })
}

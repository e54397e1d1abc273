//! Ensemble statistics: text to numbers, and numbers to moments. The CPU backend shares the scalar parts.

pub mod cell;
pub mod decimal;
pub mod fields;
mod parse;
mod update;

pub use parse::{Locate, Parse, Progress, SPAN};
pub use update::{UpdateMoments, UpdateSobol};

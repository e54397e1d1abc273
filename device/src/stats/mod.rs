//! Ensemble statistics: text to numbers, and numbers to moments and to each run's figures. The CPU backend shares
//! the scalar parts.

pub mod cell;
pub mod decimal;
pub mod fields;
pub mod figures;
mod parse;
mod update;

pub use parse::{Locate, Parse, Progress, SPAN};
pub use update::{UpdateMoments, UpdateMorris, UpdateSobol};

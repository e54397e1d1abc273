//! Ensemble statistics: text to numbers, and numbers to moments and to each run's figures. The CPU backend shares
//! the scalar parts.

pub mod cell;
pub mod decimal;
pub mod fields;
#[cfg(not(module = "designs"))]
pub mod figures;
#[cfg(not(module = "designs"))]
mod parse;
#[cfg(not(module = "designs"))]
mod update;

#[cfg(not(module = "designs"))]
pub use {
    parse::{Locate, Parse, Progress, SPAN},
    update::UpdateMoments,
};

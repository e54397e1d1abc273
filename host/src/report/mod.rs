//! What a command measured, and its text and JSON forms.

mod metrics;

pub use metrics::{Cost, KernelTime, Phase, Phases};

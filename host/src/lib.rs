//! The hot loops of engineering simulation on the GPU, each checked against a CPU path.

pub mod error;

pub mod formats;

pub mod matrix;

pub mod report;

pub use error::{Error, Result};

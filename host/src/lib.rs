//! The hot loops of engineering simulation on the GPU, each checked against a CPU path.

pub mod accuracy;
pub mod bench;
pub mod check;
pub mod cluster;
pub mod dense;
pub mod direct;
pub mod ensemble;
pub mod error;
pub mod formats;
pub mod gpu;
pub mod iterative;
pub mod matrix;
pub mod memory;
mod pages;
pub mod process;
mod products;
pub mod report;
pub mod stats;

pub use error::{Error, Result, Singularity};
pub use gpu::{Backend, Gpu};

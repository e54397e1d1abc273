//! The `hotloop` command, for its program, its tests and benchmarks, and the Python package.

pub mod advice;
pub mod bench;
pub mod check;
pub mod cli;
pub mod ensemble_page;
mod html;
pub mod report;

//! Per-cell statistics of an ensemble, one run at a time, in memory that does not grow with the runs.
//!
//! ```
//! use hotloop::Backend;
//! use hotloop::stats::{Accumulator, Plan, Statistic};
//!
//! let mut ensemble = Accumulator::new(&Backend::Cpu, 2, Plan { parameters: 1, ..Plan::default() })?;
//! ensemble.push(&[20.0, 5.0], &[0.1])?;
//! ensemble.push(&[22.0, f64::NAN], &[0.2])?; // NaN: absent from this run
//! let moments = ensemble.into_moments()?;
//! let summary = moments.summary(0);
//! assert_eq!(summary.values(Statistic::Mean), [21.0, 5.0]);
//! assert_eq!(summary.values(Statistic::Count), [2.0, 1.0]);
//! assert!(summary.value(Statistic::Pearson(0), 0) > 0.999);
//! # Ok::<(), hotloop::Error>(())
//! ```

mod accumulator;
mod cpu;
mod gpu;
mod gpu_parser;
mod moments;
mod plan;
mod store;
mod summary;

pub use accumulator::{Accumulator, Engine};
pub use moments::{Moments, Tally};
pub use plan::{Plan, Saltelli};
pub use summary::{Statistic, Summary};

//! Ensembles on disk: finding runs, feeding them to [`crate::stats`], checkpoints, and results.

mod collector;
mod completion;
mod design;
mod intake;
mod page;
mod results;
mod run;
mod state;
mod watch;

pub use collector::{Collector, Job, Progress};
pub use design::Design;
pub use intake::recount;
pub use results::Output;
pub use run::{Run, Sighting};
pub use state::{Ensemble, LeftOut, Member, Record, TableRecord};
pub use watch::Watch;

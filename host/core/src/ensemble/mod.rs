//! Ensembles on disk: finding runs, feeding them to [`crate::stats`], checkpoints, and results.

pub mod analysis;
mod check;
mod collector;
mod completion;
mod design;
mod figure_files;
mod figures;
mod folder;
mod identity;
mod job;
mod lock;
mod merge;
mod read_outcome;
mod record;
mod reducer;
mod results;
mod run;
mod snapshot;
mod state;
mod table_reducer;
mod version1;
mod warnings;
mod watch;

pub use check::Checked;
pub use collector::{Collector, Progress};
pub use design::Design;
pub use job::Job;
pub use lock::StateLock;
pub use record::{Ensemble, LeftOut, Member, Record, TableRecord};
pub use results::{ExtraFile, Output};
pub use run::Run;
pub use snapshot::RunSnapshot;
pub use warnings::shortener;
pub use watch::Watch;

//! Folding runs in as they finish.
//!
//! The folder is polled: on a cluster's file system, no notice comes of what other nodes write.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::completion::{Completion, Entry};
use super::run::identity;
use super::{Collector, Run, Sighting};
use crate::{Error, Result};

/// A folder with a subfolder for each run.
pub struct Watch {
    pub folder: PathBuf,
    /// The watch ends when this many runs have finished, well or badly.
    pub expected: usize,
    /// The tables to read; all time series if empty.
    pub names: Vec<String>,
    /// Where results go, which may be inside the folder and is no run.
    pub output: PathBuf,
    /// How long a finished run's tables must stay unchanged before they are read.
    pub settle: Duration,
    /// How long a run that has ended may take to complete its tables.
    pub grace: Duration,
    /// The watch gives up when nothing has changed for this long.
    pub timeout: Duration,
}

struct Watched {
    files: Vec<Entry>,
    last_change: Instant,
    sighting: Sighting,
    /// When the sighting became what it is.
    since: Instant,
}

impl Watch {
    pub fn new(folder: &Path, expected: usize, names: &[String], output: &Path, timeout: Duration) -> Self {
        Self {
            folder: folder.to_owned(),
            expected,
            names: names.to_vec(),
            output: output.to_owned(),
            settle: Duration::from_secs(1),
            grace: Duration::from_secs(15).min(timeout),
            timeout,
        }
    }

    /// The runs that have a folder so far.
    pub fn runs(&self) -> Result<Vec<Run>> {
        let entries = Entry::list(&self.folder).map_err(|cause| Error::in_file(&self.folder, cause))?;
        let output = PathBuf::from(identity(&self.output));
        let runs = entries.iter().filter(|entry| entry.is_folder).map(|entry| Run::at(&entry.path, true));
        Ok(runs.filter(|run| !output.starts_with(&run.id)).collect())
    }

    /// Feeds the collector until the expected runs have finished, or the timeout. Returns the runs as last seen.
    pub fn run(&self, collector: &mut Collector) -> Result<Vec<Sighting>> {
        let mut watched = BTreeMap::new();
        let (mut last_change, mut was_complete) = (Instant::now(), false);
        loop {
            let now = Instant::now();
            watched = self.look(watched, now)?;
            let pause = (self.settle / 4).max(5 * now.elapsed());
            last_change = watched.values().map(|run| run.last_change).fold(last_change, Instant::max);
            let mut sightings: Vec<_> = watched.values().map(|run| run.sighting.clone()).collect();
            Sighting::hold_to_markers(&mut sightings);
            for (sighting, run) in sightings.iter_mut().zip(watched.values()) {
                let wait = if sighting.completion == Completion::Unmarked { self.grace } else { self.settle };
                sighting.is_settled = now - run.since >= wait;
            }
            collector.offer(&sightings)?;

            let has_ended = |(sighting, run): &(&Sighting, &Watched)| {
                // With no second run to compare it with, a table that is still growing looks complete.
                let is_sound = sighting.is_ready()
                    && collector.fault(sighting).is_none()
                    && collector.members().len() != 1;
                let is_overdue = sighting.is_ready() && now - run.last_change >= self.grace;
                is_sound
                    || is_overdue
                    || (sighting.is_settled && matches!(sighting.completion, Completion::Failed(_)))
            };
            let ended = sightings
                .iter()
                .zip(watched.values())
                .filter(has_ended)
                .map(|(sighting, _)| &sighting.run.id);
            let with_tables = sightings.iter().filter(|sighting| !sighting.tables.is_empty());
            let with_tables: HashSet<_> = with_tables.map(|sighting| &sighting.run.id).collect();
            let cleared =
                collector.members().iter().map(|member| &member.path).filter(|id| !with_tables.contains(id));
            let is_complete = ended.chain(cleared).collect::<HashSet<_>>().len() >= self.expected;
            // One more look shows whether a run changed while it was read.
            if (is_complete && was_complete) || now - last_change > self.timeout.max(self.settle) {
                return Ok(sightings);
            }
            was_complete = is_complete;
            if !is_complete {
                thread::sleep(pause);
            }
        }
    }

    /// Looks again at each run whose folder has changed.
    fn look(
        &self,
        mut before: BTreeMap<PathBuf, Watched>,
        now: Instant,
    ) -> Result<BTreeMap<PathBuf, Watched>> {
        let look = |run: Run| {
            let (path, files) = (run.path.clone(), Entry::list(&run.path).unwrap_or_default());
            let watched = match before.remove(&path) {
                Some(unchanged) if unchanged.files == files => unchanged,
                earlier => {
                    let sighting = Sighting::of(run, &self.names, true);
                    let is_same = |earlier: &Watched| {
                        (&earlier.sighting.tables, &earlier.sighting.completion)
                            == (&sighting.tables, &sighting.completion)
                    };
                    let since = earlier.filter(is_same).map_or(now, |earlier| earlier.since);
                    Watched { files, last_change: now, sighting, since }
                }
            };
            (path, watched)
        };
        Ok(self.runs()?.into_iter().map(look).collect())
    }
}

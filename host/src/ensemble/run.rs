//! Runs, their names, and the tables in their folders.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::completion::{Completion, Entry, judge};
use crate::formats::table;
use crate::{Error, Result};

/// One simulation's output: a table, or a folder of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// As much of the path's end as tells it from the other runs.
    pub name: String,
    pub path: PathBuf,
    pub is_folder: bool,
    pub(super) id: String,
}

/// The same text for every way to spell a path. Links to one file stay distinct.
pub(super) fn identity(path: &Path) -> String {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = match (absolute.parent(), absolute.file_name()) {
        (Some(parent), Some(name)) => parent.canonicalize().map(|parent| parent.join(name)),
        _ => absolute.canonicalize(),
    };
    resolved.unwrap_or(absolute).to_string_lossy().into_owned()
}

/// The last `count` components of a path.
pub(super) fn suffix(path: &str, count: usize) -> String {
    let parts: Vec<_> = Path::new(path).iter().map(|part| part.to_string_lossy()).collect();
    parts[parts.len().saturating_sub(count)..].join("/")
}

/// A table's file name without `.csv`, `.tab`, `.tsv` and `.gz`, if it has one of the first three.
pub(super) fn stem(name: &str) -> Option<&str> {
    fn without<'a>(name: &'a str, end: &str) -> Option<&'a str> {
        name.rsplit_once('.').filter(|(_, found)| found.eq_ignore_ascii_case(end)).map(|(rest, _)| rest)
    }
    let name = without(name, "gz").unwrap_or(name);
    ["csv", "tab", "tsv"].iter().find_map(|end| without(name, end))
}

impl Run {
    pub(super) fn at(path: &Path, is_folder: bool) -> Self {
        let id = identity(path);
        Self { name: suffix(&id, 1), path: path.to_owned(), is_folder, id }
    }

    /// The runs at these paths, which must be all files or all folders. Those among `others` are passed over,
    /// since a pattern such as `runs/*` also finds the parameters and the results.
    pub fn named(paths: &[PathBuf], others: &[&Path]) -> Result<Vec<Self>> {
        let others: Vec<_> = others.iter().map(|path| identity(path)).collect();
        let (mut runs, mut ids) = (Vec::<Self>::new(), HashSet::new());
        for path in paths {
            let entry = Entry::at(path.clone()).map_err(|cause| Error::in_file(path, cause))?;
            let run = Self::at(path, entry.is_folder);
            if paths.len() > 1 && others.contains(&run.id) {
                continue;
            }
            if !entry.is_folder && !path.is_file() {
                return Err(Error::in_file(
                    path,
                    "a run is read more than once, so it cannot be a pipe; save it first",
                ));
            }
            if !ids.insert(run.id.clone()) {
                return Err(Error::in_file(path, "this run is named twice"));
            }
            if let Some(first) = runs.first().filter(|first| first.is_folder != run.is_folder) {
                let cause = format!(
                    "the runs must be all files or all folders, and {} is not like this one",
                    first.path.display()
                );
                return Err(Error::in_file(path, cause));
            }
            runs.push(run);
        }
        let tells_apart = |&count: &usize| {
            runs.iter().map(|run| suffix(&run.id, count)).collect::<HashSet<_>>().len() == runs.len()
        };
        let count = (1..).find(tells_apart).unwrap_or(1);
        runs.iter_mut().for_each(|run| run.name = suffix(&run.id, count));
        Ok(runs)
    }
}

/// The size of a run's tables and the time of their last change, by which a change is noticed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub bytes: u64,
    pub nanoseconds: u64,
}

/// A run as it was found at one moment.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub(super) run: Run,
    /// Each table's file, by its stem. A run that is a file has one table, with an empty name.
    pub(super) tables: Vec<(String, Entry)>,
    /// Whether the tables were asked for by name.
    pub(super) are_named: bool,
    /// One that was, and is not there.
    pub(super) missing: Option<String>,
    pub(super) completion: Completion,
    pub(super) has_marker: bool,
    /// Whether it was found in a watch.
    pub(super) is_live: bool,
    /// Unset while the run's files may still be changing.
    pub(super) is_settled: bool,
}

impl Sighting {
    /// Looks at finished runs. `names` picks the tables in a folder; if empty, every time series is taken.
    pub fn of_all(runs: Vec<Run>, names: &[String]) -> Result<Vec<Self>> {
        let mut sightings: Vec<_> = runs.into_par_iter().map(|run| Self::of(run, names, false)).collect();
        if let [only] = &sightings[..]
            && only.run.is_folder
            && !only.has_marker
            && !only
                .tables
                .iter()
                .any(|(_, file)| !names.is_empty() || table::is_time_series(&file.path).unwrap_or(true))
            && Entry::list(&only.run.path).is_ok_and(|entries| entries.iter().any(|entry| entry.is_folder))
        {
            let cause = format!(
                "this folder holds folders; if they are the runs, name them: {}",
                only.run.path.join("*/").display()
            );
            return Err(Error::in_file(&only.run.path, cause));
        }
        Self::hold_to_markers(&mut sightings);
        Ok(sightings)
    }

    /// Where some runs say how they ended, one that does not was killed.
    pub(super) fn hold_to_markers(sightings: &mut [Self]) {
        if sightings.iter().any(|sighting| sighting.has_marker) {
            for sighting in
                sightings.iter_mut().filter(|sighting| sighting.completion == Completion::Unmarked)
            {
                let cause = "it was killed or is still running: it has no .end file, as other runs have";
                sighting.completion = Completion::Unfinished(cause.into());
            }
        }
    }

    pub(super) fn of(run: Run, names: &[String], is_live: bool) -> Self {
        let are_named = !run.is_folder || !names.is_empty();
        let look = || -> std::io::Result<_> {
            if !run.is_folder {
                return Ok((
                    vec![(String::new(), Entry::at(run.path.clone())?)],
                    Completion::Unmarked,
                    false,
                ));
            }
            let files = Entry::list(&run.path)?;
            let has_marker = files.iter().any(|file| file.has_extension("end"));
            let tables = if are_named { named_tables(&files, names) } else { all_tables(&files, has_marker) };
            let completion = judge(&files, &tables.iter().map(|(_, file)| file).collect::<Vec<_>>(), is_live);
            Ok((tables, completion, has_marker))
        };
        let unreadable =
            |cause| (Vec::new(), Completion::Unfinished(format!("it cannot be read: {cause}")), false);
        let (tables, completion, has_marker) = look().unwrap_or_else(unreadable);
        let is_missing =
            |name: &&String| !tables.iter().any(|(found, _)| found == stem(name).unwrap_or(name));
        let missing = names.iter().find(is_missing).filter(|_| run.is_folder).cloned();
        Self { run, tables, are_named, missing, completion, has_marker, is_live, is_settled: true }
    }

    /// The size of the run's tables on disk.
    pub fn bytes(&self) -> u64 {
        self.tables.iter().map(|(_, file)| file.bytes).sum()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_settled && matches!(self.completion, Completion::Finished | Completion::Unmarked)
    }

    pub(super) fn table(&self, name: &str) -> Option<&Path> {
        self.tables.iter().find(|(stem, _)| stem == name).map(|(_, file)| file.path.as_path())
    }

    pub(super) fn stamp(&self) -> Stamp {
        let latest =
            self.tables.iter().filter_map(|(_, file)| file.modified.duration_since(UNIX_EPOCH).ok()).max();
        Stamp { bytes: self.bytes(), nanoseconds: latest.unwrap_or_default().as_nanos() as u64 }
    }

    /// A checksum of the tables' sizes and ends, by which a copy of the run is known.
    pub(super) fn digest(&self) -> u32 {
        let samples = self
            .tables
            .iter()
            .flat_map(|(_, file)| [file.bytes.to_le_bytes().into(), file.sample(0), file.tail()]);
        samples.fold(0, |sum, sample: Vec<u8>| zlib_rs::crc32::crc32(sum, &sample))
    }
}

/// Sorts tables by name, and keeps the first file of each.
fn distinct(mut tables: Vec<(String, Entry)>) -> Vec<(String, Entry)> {
    tables.sort_by(|a, b| a.0.cmp(&b.0));
    tables.dedup_by(|a, b| a.0 == b.0);
    tables
}

fn named_tables(files: &[Entry], names: &[String]) -> Vec<(String, Entry)> {
    let find = |name: &String| {
        let wanted = stem(name).unwrap_or(name);
        let by_stem = || files.iter().find(|file| stem(&file.name()) == Some(wanted));
        Some((wanted.to_owned(), files.iter().find(|file| file.name() == *name).or_else(by_stem)?.clone()))
    };
    distinct(names.iter().filter_map(find).collect())
}

/// EnergyPlus's folders hold sizing tables and reports too, which have no `Date/Time`. In others, every table counts.
fn all_tables(files: &[Entry], has_marker: bool) -> Vec<(String, Entry)> {
    let tables = files.iter().filter(|file| !file.is_folder);
    let tables =
        distinct(tables.filter_map(|file| Some((stem(&file.name())?.to_owned(), file.clone()))).collect());
    let are_series: Vec<_> = tables.iter().map(|(_, file)| table::is_time_series(&file.path).ok()).collect();
    let is_energyplus = has_marker
        || are_series.contains(&Some(true))
        || files.iter().any(|file| file.name().starts_with("eplus"));
    let kept = tables
        .into_iter()
        .zip(are_series)
        .filter(|(_, is_series)| !is_energyplus || *is_series != Some(false));
    kept.map(|(table, _)| table).collect()
}

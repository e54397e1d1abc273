//! A run's tables, and the evidence of how it ended, at one moment.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::completion::{Completion, Entry, Logs};
use super::run::{stem, suffix};
use super::{Member, Run, folder};
use crate::formats::table;
use crate::{Error, Result};

/// The size of a run's tables and their latest times, in nanoseconds. While it stays the same, so do they.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub bytes: u64,
    pub modified: u64,
    pub changed: u64,
}

pub(super) fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// A run's tables, and the evidence of how it ended, as they were at one moment.
#[derive(Clone, Debug)]
pub struct RunSnapshot {
    pub(super) run: Run,
    /// Each table's file, by its stem. A run that is a file has one table, with an empty name.
    pub(super) tables: Vec<(String, Entry)>,
    /// Whether the tables were asked for by name.
    pub(super) are_named: bool,
    /// One that was, and is not there.
    pub(super) missing: Option<String>,
    /// The folders that were looked in.
    pub(super) folders: Vec<PathBuf>,
    pub(super) logs: Vec<Logs>,
    pub(super) done_file: Option<Entry>,
    pub(super) completion: Completion,
    /// Whether it was found in a watch.
    pub(super) is_live: bool,
    /// Whether it must have ended after its parameters were written.
    pub(super) must_be_new: bool,
    /// Unset while the run's files may still be changing.
    pub(super) is_settled: bool,
    /// Unset if another rank reads it.
    pub(crate) is_own: bool,
}

impl RunSnapshot {
    /// Looks at finished runs. `names` picks the tables in a folder; if empty, every time series is taken.
    pub fn of_all(runs: Vec<Run>, names: &[String]) -> Result<Vec<Self>> {
        Self::of_all_done(runs, names, None)
    }

    /// As [`RunSnapshot::of_all`], where a run has ended only if it has the file `done_file`.
    pub fn of_all_done(runs: Vec<Run>, names: &[String], done_file: Option<&str>) -> Result<Vec<Self>> {
        let mut snapshots: Vec<_> = runs.into_par_iter().map(|run| Self::of(run, names)).collect();
        if let [only] = &snapshots[..]
            && only.run.is_folder
            && only.logs.is_empty()
            && !only
                .tables
                .iter()
                .any(|(_, file)| !names.is_empty() || table::is_time_series(&file.path).unwrap_or(true))
            && Entry::list(&only.run.path).is_ok_and(|entries| entries.iter().any(|entry| entry.is_folder))
        {
            let pattern = only.run.path.join("*/");
            let cause =
                format!("this folder holds folders; if they are the runs, name them: {}", pattern.display());
            return Err(Error::in_file(&only.run.path, cause));
        }
        if let Some(name) = names
            .iter()
            .find(|name| snapshots.iter().all(|run| run.table(&table_name(name, names)).is_none()))
            && snapshots.iter().any(Self::is_ready)
        {
            return Err(Error::Input(format!("there is no {name} in any run's folder")));
        }
        match done_file {
            Some(name) => snapshots.par_iter_mut().for_each(|snapshot| snapshot.require(name)),
            None => Self::hold_to_markers(&mut snapshots),
        }
        Ok(snapshots)
    }

    /// Takes the run to have ended if it has this file, and not before, unless it has failed.
    pub(super) fn require(&mut self, done_file: &str) {
        self.done_file = self.folders.iter().find_map(|folder| Entry::at(folder.join(done_file)).ok());
        self.completion = match (self.completion.clone(), &self.done_file) {
            (Completion::Unmarked, Some(_)) => Completion::Finished,
            (Completion::Unmarked | Completion::Finished, None) => {
                Completion::Unconfirmed(format!("it was killed or is still running: it has no {done_file}"))
            }
            (other, _) => other,
        };
    }

    /// EnergyPlus writes an `.end` file unless it is killed. So where some runs have one, those that say nothing were.
    pub(super) fn hold_to_markers(snapshots: &mut [Self]) {
        let kind = |snapshot: &Self| {
            if snapshot.run.is_folder { String::new() } else { suffix(&snapshot.run.id, 1).into() }
        };
        let marked: HashSet<_> =
            snapshots.iter().filter(|snapshot| snapshot.marker().is_some()).map(kind).collect();
        for snapshot in snapshots.iter_mut().filter(|snapshot| snapshot.completion == Completion::Unmarked) {
            if marked.contains(&kind(snapshot)) {
                let cause = "it was killed or is still running: it has no .end file, as other runs have";
                snapshot.completion = Completion::Unconfirmed(cause.into());
            }
        }
    }

    fn unseen(run: Run, are_named: bool) -> Self {
        Self {
            run,
            tables: Vec::new(),
            are_named,
            missing: None,
            folders: Vec::new(),
            logs: Vec::new(),
            done_file: None,
            completion: Completion::Unmarked,
            is_live: false,
            must_be_new: false,
            is_settled: true,
            is_own: true,
        }
    }

    pub(super) fn of(run: Run, names: &[String]) -> Self {
        let are_named = !run.is_folder || !names.is_empty();
        let mut snapshot = Self::unseen(run, are_named);
        let looked =
            if snapshot.run.is_folder { snapshot.look_in_folder(names) } else { snapshot.look_at_file() };
        let tables: Vec<_> = snapshot.tables.iter().map(|(_, file)| file).collect();
        snapshot.completion = match (looked, snapshot.logs.iter().map(|logs| logs.judge(&tables)).max()) {
            (Err(cause), _) => Completion::Unconfirmed(format!("it cannot be read: {cause}")),
            (_, Some(completion)) => completion,
            _ if tables.is_empty() => Completion::Unconfirmed("it has no tables".into()),
            _ => Completion::Unmarked,
        };
        snapshot
    }

    /// The tables of a counted run, where it had them.
    pub(super) fn of_member(member: &Member) -> Result<Self> {
        if member.sample.is_some() {
            return Self::of_version_1(member)
                .ok_or_else(|| Error::in_file(member.place.as_ref(), "its tables are gone"));
        }
        let table = |(name, path): (&String, PathBuf)| {
            Ok((name.clone(), Entry::at(path.clone()).map_err(|cause| Error::in_file(&path, cause))?))
        };
        let tables = member.tables.keys().zip(member.files()).map(table).collect::<Result<_>>()?;
        Ok(Self { tables, ..Self::unseen(member.run(), true) })
    }

    fn look_at_file(&mut self) -> io::Result<()> {
        let (file, place) = (Entry::at(self.run.path.clone())?, Path::new(&self.run.place));
        let (folder, name) = (place.parent().unwrap_or(place), suffix(&self.run.place, 1));
        self.logs.extend(Logs::of_table(folder, stem(name).unwrap_or(name)));
        self.folders.push(folder.to_owned());
        self.tables.push((String::new(), file));
        Ok(())
    }

    fn look_in_folder(&mut self, names: &[String]) -> io::Result<()> {
        let mut home = self.run.path.clone();
        let mut files = Entry::list(&home)?;
        self.folders.push(home.clone());
        // Workflows such as OpenStudio's run the simulation in a subfolder.
        let has_output = |files: &[Entry]| {
            files.iter().any(|file| stem(&file.name()).is_some() || file.name().starts_with("eplusout."))
        };
        if !has_output(&files) && !names.iter().any(|name| home.join(name).exists()) {
            let folders =
                files.iter().filter(|entry| entry.is_folder && !folder::holds_only_results(&entry.path));
            let listed =
                folders.filter_map(|entry| Some((entry.path.clone(), Entry::list(&entry.path).ok()?)));
            let mut inner: Vec<_> = listed.filter(|(_, files)| has_output(files)).collect();
            if inner.len() > 1 {
                inner.retain(|(folder, files)| !Logs::all_in(folder, files).is_empty());
            }
            if inner.len() == 1 && names.iter().all(|name| Path::new(name).iter().count() == 1) {
                (home, files) = inner.remove(0);
                self.folders.push(home.clone());
            }
        }

        let in_folder = Logs::all_in(&home, &files);
        if names.is_empty() {
            self.tables = all_tables(&files, !in_folder.is_empty());
        }
        for name in names {
            let path = home.join(name);
            self.folders.extend(path.parent().map(Path::to_owned));
            match find_table(&path) {
                Some(file) => self.tables.push((table_name(name, names), file)),
                None => self.missing = Some(name.clone()),
            }
        }
        self.tables.sort_by(|a, b| a.0.cmp(&b.0));
        self.tables.dedup_by(|a, b| a.0 == b.0);
        self.folders.dedup();

        let of_table = |(_, file): &(String, Entry)| Logs::of_table(file.path.parent()?, stem(&file.name())?);
        self.logs = self.tables.iter().filter_map(of_table).collect();
        self.logs.dedup();
        if self.logs.is_empty() {
            let inner = self.folders.iter().skip(1).filter(|&folder| *folder != home);
            self.logs = inner.flat_map(|folder| Logs::all_in(folder, &[])).chain(in_folder).collect();
        }
        Ok(())
    }

    /// The size on disk of the tables that this process is to read.
    pub fn bytes(&self) -> u64 {
        if self.is_own { self.stamp().bytes } else { 0 }
    }

    /// Whether these runs are large enough to repay starting a GPU.
    pub fn repay_gpu(snapshots: &[Self]) -> bool {
        /// The start takes as long as a core needs for about this much text.
        const BYTES_A_THREAD: u64 = 160 << 20;
        snapshots.iter().map(Self::bytes).sum::<u64>() > BYTES_A_THREAD * rayon::current_num_threads() as u64
    }

    /// Every file that is read: the tables, and those that tell how the run ended.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let tables = self.tables.iter().map(|(_, file)| file);
        tables.chain(self.logs.iter().flat_map(Logs::files)).chain(&self.done_file).map(|file| &*file.path)
    }

    /// What its tables are called; nothing, where the run is a file.
    pub fn table_names(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().map(|(name, _)| &**name)
    }

    /// Where a table's file is in the run's folder; empty if the run is the file.
    pub(super) fn file_of(&self, name: &str) -> String {
        let inner = self.table(name).and_then(|path| path.strip_prefix(&self.run.path).ok());
        inner.map_or(String::new(), |path| path.to_string_lossy().into_owned())
    }

    pub(super) fn marker(&self) -> Option<&Entry> {
        self.logs.iter().find_map(|logs| logs.end.as_ref())
    }

    /// When the run ended, as far as its files' times tell.
    pub(super) fn ended(&self) -> u64 {
        self.done_file
            .as_ref()
            .or(self.marker())
            .map_or(self.stamp().modified, |file| nanoseconds(file.modified))
    }

    /// Whether anything shows that this is a run, and not some other folder.
    pub(super) fn is_run(&self) -> bool {
        self.files().next().is_some()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_settled && self.completion <= Completion::Finished
    }

    pub(super) fn has_failed(&self) -> bool {
        self.is_settled && matches!(self.completion, Completion::Failed(_))
    }

    pub(super) fn table(&self, name: &str) -> Option<&Path> {
        self.tables.iter().find(|(stem, _)| stem == name).map(|(_, file)| file.path.as_path())
    }

    pub(super) fn stamp(&self) -> Stamp {
        self.tables.iter().fold(Stamp::default(), |stamp, (_, file)| Stamp {
            bytes: stamp.bytes + file.bytes,
            modified: stamp.modified.max(nanoseconds(file.modified)),
            changed: stamp.changed.max(file.changed),
        })
    }
}

/// What the table at `name` is called: its stem, with its folders if another of `names` has the same.
fn table_name(name: &str, names: &[String]) -> String {
    let short = |name: &str| stem(suffix(name, 1)).unwrap_or(suffix(name, 1)).to_owned();
    let long = |name: &str| stem(name).unwrap_or(name).to_owned();
    if names.iter().any(|other| short(other) == short(name) && long(other) != long(name)) {
        long(name)
    } else {
        short(name)
    }
}

/// The file at `path`, or the table beside it with the same stem.
fn find_table(path: &Path) -> Option<Entry> {
    Entry::at(path.to_owned()).ok().filter(|file| !file.is_folder).or_else(|| {
        let name = path.file_name()?.to_str()?;
        let wanted = stem(name).unwrap_or(name);
        Entry::list(path.parent()?).ok()?.into_iter().find(|file| stem(&file.name()) == Some(wanted))
    })
}

/// EnergyPlus's folders hold sizing tables and reports too, which have no `Date/Time`. In others, every table counts.
fn all_tables(files: &[Entry], has_logs: bool) -> Vec<(String, Entry)> {
    let tables = files.iter().filter(|file| !file.is_folder);
    let tables: Vec<_> =
        tables.filter_map(|file| Some((stem(&file.name())?.to_owned(), file.clone()))).collect();
    let are_series: Vec<_> = tables.iter().map(|(_, file)| table::is_time_series(&file.path).ok()).collect();
    let is_energyplus = has_logs
        || are_series.contains(&Some(true))
        || files.iter().any(|file| file.name().starts_with("eplus"));
    // A time series that was cut short in its header is still one.
    let is_kept = |name: &str, is_series| {
        !is_energyplus || is_series != Some(false) || ["eplusout", "eplusmtr"].contains(&name)
    };
    tables
        .into_iter()
        .zip(are_series)
        .filter(|((name, _), is_series)| is_kept(name, *is_series))
        .map(|(table, _)| table)
        .collect()
}

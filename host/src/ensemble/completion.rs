//! Whether the simulation in a folder has finished, from what EnergyPlus leaves there.
//!
//! The `.end` file alone proves nothing: a reused folder keeps the old one, and the old tables, through a new run.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use memchr::memmem;

use crate::formats::table::quoted;

const SUCCESS: &str = "EnergyPlus Completed Successfully";
const FAILURE: &str = "EnergyPlus Terminated";
/// The coarsest clock of a common file system.
const CLOCK_STEP: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Completion {
    Finished,
    /// There are tables, and nothing says how the run ended.
    Unmarked,
    Unfinished(String),
    Failed(String),
}

/// A file or folder, as listed.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub path: PathBuf,
    pub is_folder: bool,
    pub bytes: u64,
    pub modified: SystemTime,
}

impl Entry {
    pub fn at(path: PathBuf) -> io::Result<Self> {
        let metadata = fs::metadata(&path)?;
        Ok(Self { path, is_folder: metadata.is_dir(), bytes: metadata.len(), modified: metadata.modified()? })
    }

    /// What a folder holds, by name, without what is hidden or has just gone.
    pub fn list(folder: &Path) -> io::Result<Vec<Self>> {
        let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        let mut entries: Vec<_> =
            paths.flat_map(Self::at).filter(|entry| !entry.name().starts_with('.')).collect();
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case(extension))
    }

    /// Up to 4 KiB from the end.
    pub fn tail(&self) -> Vec<u8> {
        self.sample(self.bytes.saturating_sub(4096))
    }

    /// Up to 4 KiB from `start`; nothing if the file cannot be read.
    pub fn sample(&self, start: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        let read = |mut file: File| {
            file.seek(SeekFrom::Start(start))?;
            file.take(4096).read_to_end(&mut bytes)
        };
        let _ = File::open(&self.path).and_then(read);
        bytes
    }
}

/// The run's length, from `Elapsed Time=00hr 00min  1.83sec`.
fn elapsed(line: &str) -> Option<Duration> {
    let (hours, rest) = line.split_once("Elapsed Time=")?.1.split_once("hr")?;
    let (minutes, rest) = rest.split_once("min")?;
    let parts = [hours, minutes, rest.split_once("sec")?.0];
    let seconds =
        parts.iter().try_fold(0.0, |sum, part| Some(60.0 * sum + part.trim().parse::<f64>().ok()?))?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// Judges a folder by its files, of which `tables` are to be read. While `is_live`, a run may be yet to start.
pub(super) fn judge(files: &[Entry], tables: &[&Entry], is_live: bool) -> Completion {
    let marker = files.iter().filter(|file| file.has_extension("end")).max_by_key(|file| file.modified);
    let beside_marker = |extension: &str| {
        let path = marker.map(|marker| marker.path.with_extension(extension));
        let is_it = |file: &&Entry| {
            path.as_ref().map_or(file.name() == format!("eplusout.{extension}"), |path| file.path == *path)
        };
        files.iter().find(is_it)
    };
    let records = beside_marker("eso");
    let is_open = |(log, closing_lines): &(&Entry, &[&str])| {
        let tail = log.tail();
        marker.is_none_or(|marker| log.modified > marker.modified)
            && !closing_lines.iter().any(|line| memmem::find(&tail, line.as_bytes()).is_some())
    };
    let logs =
        [beside_marker("err").zip(Some(&[SUCCESS, FAILURE][..])), records.zip(Some(&["End of Data"][..]))];
    if let Some((log, _)) = logs.iter().flatten().find(|log| is_open(log)) {
        let stale =
            marker.map_or(String::new(), |marker| format!(", and {} is from an earlier run", marker.name()));
        return Completion::Unfinished(format!(
            "it was killed or is still running: {} breaks off{stale}",
            log.name()
        ));
    }
    let Some(marker) = marker else {
        return if tables.is_empty() {
            Completion::Unfinished("it has no tables".into())
        } else {
            Completion::Unmarked
        };
    };

    let (models, outputs): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| file.has_extension("idf") || file.has_extension("epjson"));
    let is_new = |model: &&&Entry| outputs.iter().all(|file| file.modified + CLOCK_STEP < model.modified);
    if is_live && let Some(model) = models.iter().find(is_new) {
        return Completion::Unfinished(format!("{} is newer than every result beside it", model.name()));
    }
    let line = marker.sample(0);
    let text = String::from_utf8_lossy(&line);
    if text.contains(FAILURE) {
        return Completion::Failed(format!("it failed: {} says {}", marker.name(), quoted(&line)));
    }
    if !text.contains(SUCCESS) {
        return Completion::Unfinished(format!("{} does not report success", marker.name()));
    }
    // Tables are made from the records, after them. Copying a folder can undo that order, but not by a whole run.
    let start = elapsed(&text).and_then(|elapsed| marker.modified.checked_sub(elapsed));
    let is_old = |table: &&&Entry| {
        records.zip(start).is_some_and(|(records, start)| table.modified < records.modified.min(start))
    };
    match tables.iter().find(is_old) {
        Some(table) => {
            Completion::Unfinished(format!("{} is from an earlier run than {}", table.name(), marker.name()))
        }
        None => Completion::Finished,
    }
}

//! An ensemble's moments with the record of what went into them: the state file, and merging.
//!
//! The file's layout is in docs/formats.md.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use zlib_rs::crc32::crc32;

use super::run::Stamp;
use crate::formats::output::Staged;
use crate::formats::table::Layout;
use crate::stats::{Moments, Plan, Tally};
use crate::{Error, Result};

const MAGIC: &[u8; 12] = b"hotloopstate";
const VERSION: u32 = 1;
const _: () = assert!(cfg!(target_endian = "little"), "doubles are stored as they lie in memory");

/// A run that is counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub(super) path: String,
    pub(super) stamp: Stamp,
    pub(super) digest: u32,
    pub parameters: Vec<f64>,
    /// What the reader had to interpret or leave out.
    pub notes: Vec<String>,
}

impl Member {
    /// When its last table was written.
    pub fn finished(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.stamp.nanoseconds)
    }
}

/// A run that is not counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub run: String,
    pub cause: String,
}

/// One kind of table. Its name is its file's stem, or empty where the runs are files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableRecord {
    pub name: String,
    pub layout: Layout,
}

/// What an ensemble is made of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub plan: Plan,
    pub parameter_names: Vec<String>,
    pub tables: Vec<TableRecord>,
    /// In the order in which they were added.
    pub members: Vec<Member>,
    pub left_out: Vec<LeftOut>,
}

impl Record {
    /// The size on disk of the tables that were read.
    pub fn bytes(&self) -> u64 {
        self.members.iter().fold(0, |sum, member| sum.saturating_add(member.stamp.bytes))
    }

    /// How this record's statistics differ from those asked for.
    pub(super) fn other_statistics(&self, plan: &Plan, parameter_names: &[String]) -> Option<String> {
        let describe = |plan: &Plan, names: &[String]| {
            let parts = [
                (!names.is_empty()).then(|| format!("the parameters {}", names.join(", "))),
                plan.saltelli.map(|_| format!("Saltelli groups of {}", plan.group_len())),
                plan.higher_moments.then(|| "--higher-moments".to_owned()),
            ];
            let thresholds = plan.thresholds.iter().map(|threshold| format!("--threshold {threshold}"));
            let parts: Vec<_> = parts.into_iter().flatten().chain(thresholds).collect();
            if parts.is_empty() { "the basic statistics alone".to_owned() } else { parts.join(" and ") }
        };
        ((&self.plan, &self.parameter_names[..]) != (plan, parameter_names)).then(|| {
            format!(
                "it was made with {}, not with {}",
                describe(&self.plan, &self.parameter_names),
                describe(plan, parameter_names)
            )
        })
    }

    /// Why `other` cannot be merged into this record, which is from `source`.
    fn conflict(&self, other: &Self, source: &str) -> Option<String> {
        if let Some(difference) = other.other_statistics(&self.plan, &self.parameter_names) {
            return Some(format!("{difference}, as {source} was"));
        }
        let names = |record: &Self| record.tables.iter().map(|table| table.name.clone()).collect::<Vec<_>>();
        if names(self) != names(other) {
            return Some(format!("its tables are {:?}, where {source} has {:?}", names(other), names(self)));
        }
        self.tables.iter().zip(&other.tables).find_map(|(ours, theirs)| {
            let cause = match ours.layout.columns_in(&theirs.layout, source) {
                Ok(order) if order.is_sorted() => return None,
                Ok(_) => format!("its columns are in another order than in {source}"),
                Err(cause) => cause,
            };
            Some(if ours.name.is_empty() { cause } else { format!("in {}, {cause}", ours.name) })
        })
    }
}

/// The moments of each table, and their record.
#[derive(Clone, Debug, PartialEq)]
pub struct Ensemble {
    pub record: Record,
    pub moments: Vec<Moments>,
}

#[derive(Serialize, Deserialize)]
struct Header<R, T> {
    record: R,
    /// Each table's tally, and the number of its doubles.
    tallies: Vec<(T, usize)>,
}

impl Ensemble {
    /// Replaces the state file at `path`, whole or not at all.
    pub fn save(&self, path: &Path) -> Result<()> {
        let parts = || self.moments.iter().map(Moments::parts);
        let header = Header {
            record: &self.record,
            tallies: parts().map(|(tally, words)| (tally, words.len())).collect(),
        };
        let staged = Staged::write(path, |file| {
            let header = serde_json::to_vec(&header)?;
            let (version, length) = (VERSION.to_le_bytes(), (header.len() as u64).to_le_bytes());
            let words = parts().map(|(_, words)| bytemuck::cast_slice(words));
            let mut checksum = 0;
            for bytes in [&MAGIC[..], &version, &length, &header].into_iter().chain(words) {
                checksum = crc32(checksum, bytes);
                file.write_all(bytes)?;
            }
            file.write_all(&checksum.to_le_bytes())
        });
        staged?.commit()
    }

    /// Reads a state file, and refuses one that is damaged.
    pub fn load(path: &Path) -> Result<Self> {
        let refuse = |cause: String| Error::in_file(path, cause);
        let open = || {
            File::open(path).and_then(|file| Ok(Checked { left: file.metadata()?.len(), file, checksum: 0 }))
        };
        let mut file = open().map_err(|cause| refuse(cause.to_string()))?;
        if !file.take::<u8>(MAGIC.len()).is_ok_and(|start| start == MAGIC) {
            return Err(refuse("this is not a state file of hotloop, or its start is damaged".into()));
        }
        let damaged = |cause| {
            refuse(format!("the state file is damaged ({cause}); remove it to start again from the runs"))
        };
        match file.take::<u32>(1).map_err(damaged)?[0] {
            VERSION => Self::read(&mut file).map_err(damaged),
            other => Err(refuse(format!(
                "the state file has version {other}, and this hotloop reads version {VERSION}; it is damaged, or needs a newer hotloop"
            ))),
        }
    }

    fn read(file: &mut Checked) -> io::Result<Self> {
        let length = file.take::<u64>(1)?[0];
        let Header::<Record, Tally> { record, tallies } =
            serde_json::from_slice(&file.take(length as usize)?)?;
        let moments = tallies
            .into_iter()
            .map(|(tally, words)| Moments::from_parts(tally, file.take(words)?).map_err(io::Error::other));
        let moments = moments.collect::<io::Result<Vec<_>>>()?;
        let checksum = file.checksum;
        if file.take::<u32>(1)?[0] != checksum || file.left != 0 {
            return Err(io::Error::other("its checksum is wrong"));
        }
        let fits = |(table, moments): (&TableRecord, &Moments)| {
            table.layout.is_sound()
                && (moments.cells(), moments.plan()) == (table.layout.cells(), &record.plan)
                && moments.runs() == record.members.len() as u64
        };
        let is_sound = record.tables.len() == moments.len()
            && record.tables.iter().zip(&moments).all(fits)
            && record.parameter_names.len() == record.plan.parameters
            && (!record.tables.is_empty() || record.members.is_empty())
            && record.members.len() % record.plan.group_len() == 0;
        is_sound
            .then_some(Self { record, moments })
            .ok_or_else(|| io::Error::other("its parts do not fit each other"))
    }

    /// Merges state files in this order. They must have the same tables and statistics, and share no run.
    pub fn merge(paths: &[PathBuf]) -> Result<Self> {
        let mut merged: Option<(Self, &Path)> = None;
        let mut left_out = Vec::new();
        let mut seen: HashMap<(String, Vec<u64>), &Path> = HashMap::new();
        for path in paths {
            let mut state = Self::load(path)?;
            left_out.append(&mut state.record.left_out);
            // A run is known by its path; a copy, by its name with its content or with its parameters.
            let marks = |member: &Member| {
                let parameters: Vec<_> = member.parameters.iter().map(|value| value.to_bits()).collect();
                let content =
                    if parameters.is_empty() { vec![member.digest.into()] } else { parameters.clone() };
                [(member.path.clone(), parameters), (member.name.clone(), content)]
            };
            for member in &state.record.members {
                if let Some(other) = marks(member).iter().find_map(|mark| seen.get(mark)) {
                    let cause =
                        format!("it overlaps {}: both count the run `{}`", other.display(), member.name);
                    return Err(Error::in_file(path, cause));
                }
            }
            seen.extend(state.record.members.iter().flat_map(marks).map(|mark| (mark, path.as_path())));
            match &mut merged {
                _ if state.record.members.is_empty() => {}
                None => merged = Some((state, path)),
                Some((merged, first)) => {
                    if let Some(cause) = merged.record.conflict(&state.record, &first.display().to_string()) {
                        return Err(Error::in_file(path, format!("it cannot be merged: {cause}")));
                    }
                    merged
                        .moments
                        .iter_mut()
                        .zip(&state.moments)
                        .try_for_each(|(ours, theirs)| ours.merge(theirs))?;
                    merged.record.members.append(&mut state.record.members);
                }
            }
        }
        let (mut merged, _) = merged.ok_or_else(|| Error::Input("the state files count no run".into()))?;
        merged.record.left_out = left_out;
        Ok(merged)
    }
}

/// Reads a file's parts, each only if the file is long enough for it, and sums them.
struct Checked {
    file: File,
    left: u64,
    checksum: u32,
}

impl Checked {
    fn take<T: bytemuck::Pod>(&mut self, count: usize) -> io::Result<Vec<T>> {
        let left = self.left.checked_sub((count as u64).saturating_mul(size_of::<T>() as u64));
        self.left = left.ok_or_else(|| io::Error::other("it is cut short"))?;
        let mut part = bytemuck::try_zeroed_vec(count).map_err(|()| io::ErrorKind::OutOfMemory)?;
        let bytes = bytemuck::cast_slice_mut(&mut part);
        self.file.read_exact(bytes)?;
        self.checksum = crc32(self.checksum, bytes);
        Ok(part)
    }
}

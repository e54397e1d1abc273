//! Reading a batch of runs into slots, and folding those that are whole: every table of a run, or none.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use hotloop_device::stats::fields::UNUSED;
use rayon::prelude::*;

use super::figures::Figures;
use super::job::matches;
use super::record::Reading;
use super::{Ensemble, Member, Record, Sighting, TableRecord};
use crate::formats::table::{self, Calendar, Digest, Layout, Opened, Plain, Table, Unreadable};
use crate::stats::{Engine, Moments, Plan, Reducer, Slots, Staged, Text, Wanted};
use crate::{Error, Result};

/// The most cells that wait in slots, unless one group of runs has more.
const STAGED_CELLS: usize = 1 << 27;

/// Why a run is not counted.
pub(super) enum Fault {
    /// Nothing shows that it failed, and yet it cannot be used.
    Refused(Error),
    CutShort(Error),
    /// It has only so many of this table's rows.
    Short(String, usize),
}

impl From<Unreadable> for Fault {
    fn from(Unreadable { error, is_cut_short }: Unreadable) -> Self {
        if is_cut_short { Self::CutShort(error) } else { Self::Refused(error) }
    }
}

/// What reading a run showed.
#[derive(Default)]
pub(super) struct Finding {
    pub fault: Option<Fault>,
    /// Its tables that go on after the ensemble's rows.
    pub longer: Vec<(String, Layout)>,
    pub tables: BTreeMap<String, Reading>,
    pub notes: Vec<String>,
}

impl Finding {
    /// Evidence that the run was cut short explains whatever else is wrong with it.
    fn blame(&mut self, fault: Fault) {
        if matches!(
            (&self.fault, &fault),
            (None, _) | (Some(Fault::Refused(_)), Fault::CutShort(_) | Fault::Short(..))
        ) {
            self.fault = Some(fault);
        }
    }

    fn note(&mut self, table: &str, notes: impl IntoIterator<Item = String>) {
        let prefix = if table.is_empty() { String::new() } else { format!("in {table}, ") };
        self.notes.extend(notes.into_iter().map(|note| format!("{prefix}{note}")));
    }
}

/// The columns of a layout that match any of the patterns, if there are any.
pub(super) fn selected(layout: &Layout, patterns: &[String]) -> Vec<usize> {
    let is_wanted = |&column: &usize| {
        patterns.is_empty() || patterns.iter().any(|pattern| matches(pattern, &layout.names()[column]))
    };
    (0..layout.columns()).filter(is_wanted).collect()
}

/// For each of `count` columns, the one of `columns` that has its place.
pub(super) fn sources(columns: &[usize], places: &[usize], count: usize) -> Vec<Option<usize>> {
    let mut sources = vec![None; count];
    columns.iter().zip(places).for_each(|(&column, &place)| sources[place] = Some(column));
    sources
}

/// One kind of table.
struct Inlet {
    record: TableRecord,
    /// Whether a counted run has each column.
    is_used: Vec<bool>,
    slots: Option<Slots>,
    /// The columns that the run in each slot has.
    staged: Vec<Vec<usize>>,
    /// That of all runs, and that of each scenario.
    reducers: BTreeMap<Option<String>, Reducer>,
}

pub(super) struct Intake {
    engine: Engine,
    /// About how many runs there will be.
    expected: usize,
    inlets: BTreeMap<String, Inlet>,
    /// Why a run's file, by the run's place and the file's name and time, is no table.
    no_tables: HashMap<(String, String, u64), Unreadable>,
}

impl Inlet {
    fn new(record: TableRecord) -> Self {
        Self { record, is_used: Vec::new(), slots: None, staged: Vec::new(), reducers: BTreeMap::new() }
    }

    /// Puts each run's table into the run's slot, of which there are to be at least `room`.
    fn stage(
        &mut self,
        engine: &Engine,
        record: &Record,
        room: usize,
        batch: &[&Sighting],
        findings: &mut [Finding],
    ) -> Result<()> {
        let name = &self.record.name.clone();
        let label_name = &self.record.layout.label_name().to_vec();
        let open = |sighting: &&Sighting| sighting.table(name).map(|path| Opened::at(path, Some(label_name)));
        let opened: Vec<_> = batch.par_iter().map(open).collect();

        let old_columns = self.record.layout.columns();
        let mut texts = Vec::new();
        self.staged = vec![Vec::new(); batch.len()];
        for (slot, (opened, finding)) in opened.into_iter().zip(&mut *findings).enumerate() {
            let unite = |opened: Opened| {
                let columns = selected(&opened.layout, &record.columns);
                let places = self.record.layout.unite(&opened.layout, &columns, &self.record.source);
                self.staged[slot] = places.map_err(|cause| {
                    Error::in_file(batch[slot].table(name).unwrap_or(&batch[slot].run.path), cause)
                })?;
                let mut places = vec![UNUSED; opened.layout.columns()];
                columns
                    .iter()
                    .zip(&self.staged[slot])
                    .for_each(|(&column, &place)| places[column] = place as u32);
                Ok((opened, places))
            };
            texts.push(
                opened.and_then(|opened| {
                    opened.and_then(unite).map_err(|fault| finding.blame(fault.into())).ok()
                }),
            );
        }
        if self.record.layout.columns() > old_columns {
            self.widen(engine, old_columns)?;
        }
        let (mut plain, mut waiting) = (Vec::new(), Vec::new());
        for (text, staged) in texts.into_iter().zip(&self.staged) {
            let notes = text.as_ref().map(|(opened, _)| (opened.notes.clone(), opened.layout.clone()));
            let text = text
                .filter(|_| !staged.is_empty())
                .and_then(|(opened, places)| opened.into_plain(&self.record.layout, &places));
            let (text, digest) = text
                .map(|Plain { dialect, places, rows, digest }| (Text { dialect, places, rows }, digest))
                .unzip();
            plain.push(text);
            waiting.push(notes.map(|(notes, header)| (notes, header, digest)));
        }
        let layout = &self.record.layout;
        if layout.columns() > 0 && self.slots.as_ref().is_none_or(|slots| slots.count() < batch.len()) {
            self.slots = None;
            self.slots = Some(Slots::new(engine, layout.cells(), room.max(batch.len()))?);
        }
        let parsed = self
            .slots
            .as_mut()
            .map_or(Ok(vec![false; batch.len()]), |slots| slots.parse(layout.shape(), plain))?;

        let finish = |(slot, (waiting, finding)): (usize, (Option<_>, &mut Finding))| {
            let ((notes, header, digest), sighting): (
                (_, Layout, Option<std::sync::Arc<std::sync::OnceLock<Digest>>>),
                _,
            ) = (waiting?, batch[slot]);
            let (path, is_used) = (sighting.table(name)?, !self.staged[slot].is_empty());
            let (digest, notes, values) = match digest
                .and_then(|digest| digest.get().copied())
                .filter(|_| parsed[slot])
            {
                Some(digest) => (digest, notes, None),
                None if !is_used => (
                    Digest::of_file(path).map_err(|error| finding.blame(Fault::Refused(error))).ok()?,
                    Vec::new(),
                    None,
                ),
                None => {
                    let table = read_whole(path, sighting, &self.record, &header, finding)
                        .map_err(|fault| finding.blame(fault))
                        .ok()??;
                    let sources =
                        sources(&selected(&header, &record.columns), &self.staged[slot], layout.columns());
                    (table.digest, table.notes.clone(), Some((slot, table.values(&sources))))
                }
            };
            finding.note(name, notes);
            let reading = Reading {
                file: sighting.file_of(name),
                digest: Some(digest),
                is_used,
                figures: Default::default(),
            };
            finding.tables.insert(name.clone(), reading);
            values
        };
        let read: Vec<_> = waiting
            .into_par_iter()
            .zip(&mut *findings)
            .enumerate()
            .with_max_len(1)
            .filter_map(finish)
            .collect();
        let Some(slots) = &mut self.slots else { return Ok(()) };
        read.iter().try_for_each(|(slot, values)| slots.load(*slot, values))?;

        let figures = Figures::new(&self.record, &record.plan.thresholds);
        let (pieces, mut rest) = (figures.pieces(), findings);
        slots.figures(batch.len(), &pieces, |of_runs| {
            let these = rest.split_off_mut(..of_runs.len() / pieces.len()).unwrap_or_default();
            these.par_iter_mut().zip(of_runs.par_chunks(pieces.len())).for_each(|(finding, of_run)| {
                let Some(reading) = finding.tables.get_mut(name).filter(|reading| reading.is_used) else { return };
                let leftovers;
                (reading.figures, leftovers) = figures.by_period(of_run);
                let note = "values for a month or more lie inside a month, as a sizing day's do, and are in no total";
                finding.note(name, (leftovers > 0).then(|| format!("{leftovers} {note}")));
            });
        })
    }

    /// Makes room in the moments for the columns after the first `old_columns`.
    fn widen(&mut self, engine: &Engine, old_columns: usize) -> Result<()> {
        let (columns, cells) = (self.record.layout.columns(), self.record.layout.cells());
        let source = |cell: usize| {
            (cell % columns < old_columns).then(|| cell / columns * old_columns + cell % columns)
        };
        self.slots = None;
        for (scenario, reducer) in std::mem::take(&mut self.reducers) {
            let moments = reducer.into_moments(Wanted::SKETCH)?.rearranged(cells, source)?;
            self.reducers.insert(scenario, Reducer::resume(engine, moments)?);
        }
        Ok(())
    }

    fn fold(
        &mut self,
        engine: &Engine,
        plan: &Plan,
        expected: usize,
        runs: &[(usize, &Member)],
        groups: &[Vec<(usize, &Member)>],
    ) -> Result<()> {
        let Some(slots) = &self.slots else { return Ok(()) };
        let has_table = |&(_, run): &(usize, &Member)| {
            run.tables.get(&self.record.name).is_some_and(|table| table.is_used)
        };
        let runs: Vec<_> = runs.iter().copied().filter(has_table).collect();
        self.is_used.resize(self.record.layout.columns(), false);
        runs.iter().flat_map(|(slot, _)| &self.staged[*slot]).for_each(|&column| self.is_used[column] = true);

        let mut parts: Vec<_> = runs.iter().flat_map(|(_, run)| [&None, &run.scenario]).collect();
        parts.sort();
        parts.dedup();
        for part in parts {
            let is_in =
                |run: &(usize, &Member)| has_table(run) && (part.is_none() || run.1.scenario == *part);
            let own: Vec<_> = runs.iter().copied().filter(is_in).collect();
            let groups: Vec<_> =
                groups.iter().filter(|group| group.iter().all(is_in)).map(|group| staged(group)).collect();
            let reducer = match self.reducers.remove(part) {
                Some(reducer) => reducer,
                None => Reducer::new(
                    engine,
                    slots.cells(),
                    plan.clone(),
                    if part.is_none() { expected } else { own.len() },
                )?,
            };
            self.reducers.entry(part.clone()).or_insert(reducer).fold(slots, &staged(&own), &groups)?;
        }
        Ok(())
    }
}

fn staged<'a>(runs: &[(usize, &'a Member)]) -> Vec<Staged<'a>> {
    runs.iter().map(|&(slot, run)| Staged { slot, parameters: &run.parameters, weight: run.weight }).collect()
}

/// A table that the fast path declined, if it has just the ensemble's rows. If it has more, the finding is told.
fn read_whole(
    path: &Path,
    sighting: &Sighting,
    expected: &TableRecord,
    header: &Layout,
    finding: &mut Finding,
) -> Result<Option<Table>, Fault> {
    let table = Opened::at(path, Some(expected.layout.label_name()))?.read()?;
    // EnergyPlus ends every line, though a script or a person may not.
    let is_series = || sighting.run.is_folder && table::is_time_series(path).unwrap_or(false);
    if table.is_unterminated && (!sighting.logs.is_empty() || is_series()) {
        return Err(Fault::CutShort(Error::in_file(path, "it is cut short: its last line has no line end")));
    }
    if table.layout.names() != header.names() {
        return Err(Fault::Refused(Error::in_file(path, "it changed while it was read")));
    }
    match table.layout.compare_rows(&expected.layout, &expected.source) {
        Ok(Ordering::Equal) => return Ok(Some(table)),
        Ok(Ordering::Less) => return Err(Fault::Short(expected.name.clone(), table.layout.rows())),
        Ok(Ordering::Greater) => finding.longer.push((expected.name.clone(), table.layout)),
        Err(cause) => return Err(Fault::Refused(Error::in_file(path, cause))),
    }
    Ok(None)
}

impl Intake {
    pub fn new(engine: Engine, expected: usize) -> Self {
        Self { engine, expected, inlets: BTreeMap::new(), no_tables: HashMap::new() }
    }

    /// Goes on from the tables and moments of an ensemble, and gives back its record.
    pub fn resume(&mut self, Ensemble { mut record, moments, scenarios }: Ensemble) -> Result<Record> {
        for ((table, moments), scenarios) in record.tables.drain(..).zip(moments).zip(scenarios) {
            let parts = [(None, moments)]
                .into_iter()
                .chain(scenarios.into_iter().map(|(name, moments)| (Some(name), moments)));
            let reducers = parts
                .map(|(part, moments)| Ok((part, Reducer::resume(&self.engine, moments)?)))
                .collect::<Result<_>>()?;
            let is_used = vec![true; table.layout.columns()];
            self.inlets.insert(table.name.clone(), Inlet { is_used, reducers, ..Inlet::new(table) });
        }
        Ok(record)
    }

    pub fn table(&self, name: &str) -> Option<&TableRecord> {
        self.inlets.get(name).map(|inlet| &inlet.record)
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableRecord> {
        self.inlets.values().map(|inlet| &inlet.record)
    }

    pub fn cells(&self) -> usize {
        self.tables().map(|table| table.layout.cells()).sum()
    }

    /// Forgets every run, but not the tables' rows.
    pub fn empty(&mut self) {
        self.inlets.values_mut().for_each(|inlet| (inlet.reducers, inlet.is_used) = Default::default());
    }

    pub fn forget_tables(&mut self) {
        self.inlets.clear();
    }

    /// The record of a table with these rows, which are from `source`, and with the columns that are asked for.
    pub fn describe(name: &str, layout: &Layout, source: &Sighting, patterns: &[String]) -> TableRecord {
        let (calendar, source) = (Calendar::of(layout), source.run.path.display().to_string());
        TableRecord {
            name: name.into(),
            layout: layout.with_columns(&selected(layout, patterns)),
            calendar,
            source,
        }
    }

    /// Starts a table, or starts it again with no runs.
    pub fn adopt(&mut self, table: TableRecord) {
        self.inlets.insert(table.name.clone(), Inlet::new(table));
    }

    /// Takes each table that is not yet known from the first of these runs in which it can be read.
    pub fn discover<'s>(
        &mut self,
        sightings: impl Iterator<Item = &'s Sighting>,
        patterns: &[String],
    ) -> Result<()> {
        for sighting in sightings {
            let is_new = |(name, file): &&(String, _)| {
                !self.inlets.contains_key(name) && !self.no_tables.contains_key(&key(sighting, name, file))
            };
            let new: Vec<_> = sighting.tables.iter().filter(is_new).collect();
            if new.is_empty() {
                continue;
            }
            let outline = |(name, file): &&(String, super::completion::Entry)| {
                Ok(Self::describe(name, &table::outline(&file.path)?, sighting, patterns))
            };
            let (outlines, prepared) = rayon::join(
                || new.par_iter().map(outline).collect::<Vec<_>>(),
                || self.engine.prepare_to_parse(),
            );
            prepared?;
            for ((name, file), outline) in new.into_iter().zip(outlines) {
                match outline {
                    Ok(table) => self.adopt(table),
                    Err(unreadable) => drop(self.no_tables.insert(key(sighting, name, file), unreadable)),
                }
            }
        }
        Ok(())
    }

    /// The most runs in a batch, unless one group has more.
    pub fn batch_len(&self) -> usize {
        self.engine.batch_runs().min(self.expected).min(STAGED_CELLS / self.cells().max(1)).max(1)
    }

    /// Reads each run into the slot of its number.
    pub fn stage(&mut self, batch: &[&Sighting], record: &Record) -> Result<Vec<Finding>> {
        let mut findings: Vec<_> = batch.iter().map(|sighting| self.other_files(sighting)).collect();
        let room = self.batch_len();
        self.inlets
            .values_mut()
            .try_for_each(|inlet| inlet.stage(&self.engine, record, room, batch, &mut findings))?;
        Ok(findings)
    }

    /// Looks at what a run lacks, and at its files that are no table in any run.
    fn other_files(&self, sighting: &Sighting) -> Finding {
        let mut finding = Finding::default();
        let (known, others): (Vec<_>, Vec<_>) =
            sighting.tables.iter().partition(|(name, _)| self.inlets.contains_key(name));
        for (_, file) in others {
            let Err(unreadable) = table::outline(&file.path) else { continue };
            // Among a folder's files, one that was not asked for by name need not be a table.
            if sighting.are_named || known.is_empty() || table::is_time_series(&file.path).unwrap_or(false) {
                finding.blame(unreadable.into());
            } else {
                finding.notes.push(format!("{} was passed over: {}", file.name(), unreadable.error));
            }
        }
        let lacking = sighting.missing.as_ref().map(|name| format!("it has no {name}"));
        let lacking = lacking.or_else(|| {
            sighting
                .tables
                .is_empty()
                .then(|| "it reported success, but wrote no table with Date/Time".into())
        });
        lacking.inspect(|cause| finding.blame(Fault::CutShort(Error::in_file(&sighting.run.path, cause))));
        finding
    }

    /// Adds these runs, each with its slot, and then the terms of these whole groups.
    pub fn fold(
        &mut self,
        plan: &Plan,
        runs: &[(usize, &Member)],
        groups: &[Vec<(usize, &Member)>],
    ) -> Result<()> {
        self.inlets
            .values_mut()
            .try_for_each(|inlet| inlet.fold(&self.engine, plan, self.expected, runs, groups))
    }

    /// The ensemble so far, of the runs in `record`.
    pub fn ensemble(&self, record: Record, wanted: Wanted) -> Result<Ensemble> {
        let table = |inlet: &Inlet| {
            let parts =
                inlet.reducers.iter().map(|(part, reducer)| Ok((part.clone(), reducer.moments(wanted)?)));
            Ok((inlet.record.clone(), inlet.is_used.clone(), parts.collect::<Result<_>>()?))
        };
        assemble(record, self.inlets.values().map(table))
    }

    pub fn into_ensemble(self, record: Record, wanted: Wanted) -> Result<Ensemble> {
        let table = |Inlet { record, is_used, reducers, slots, .. }| {
            drop(slots);
            let parts = reducers.into_iter().map(|(part, reducer)| Ok((part, reducer.into_moments(wanted)?)));
            Ok((record, is_used, parts.collect::<Result<_>>()?))
        };
        assemble(record, self.inlets.into_values().map(table))
    }
}

fn key(sighting: &Sighting, name: &str, file: &super::completion::Entry) -> (String, String, u64) {
    (sighting.run.place.clone(), name.into(), file.changed ^ file.bytes)
}

/// Leaves out the tables and columns that no counted run has.
fn assemble(
    record: Record,
    tables: impl Iterator<Item = Result<(TableRecord, Vec<bool>, BTreeMap<Option<String>, Moments>)>>,
) -> Result<Ensemble> {
    let mut ensemble = Ensemble { record, moments: Vec::new(), scenarios: Vec::new() };
    for table in tables {
        let (table, is_used, mut parts) = table?;
        let Some(moments) = parts.remove(&None) else { continue };
        let used: Vec<_> = (0..is_used.len()).filter(|&column| is_used[column]).collect();
        let layout = table.layout.with_columns(&used);
        ensemble.record.tables.push(table);
        ensemble.moments.push(moments);
        ensemble
            .scenarios
            .push(parts.into_iter().filter_map(|(scenario, moments)| Some((scenario?, moments))).collect());
        ensemble.set_columns(
            ensemble.moments.len() - 1,
            layout,
            &used.into_iter().map(Some).collect::<Vec<_>>(),
        )?;
    }
    Ok(ensemble)
}

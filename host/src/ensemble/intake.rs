//! Reading a batch of runs into accumulators: every table of a group of runs, or none.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use rayon::prelude::*;

use super::{Ensemble, Member, Record, Run, Sighting, TableRecord};
use crate::formats::table::{self, Layout};
use crate::stats::{Accumulator, Engine, Moments, Plan};
use crate::{Backend, Error, Result};

/// The most cells that wait in slots, unless one group of runs has more.
const STAGED_CELLS: usize = 1 << 27;

/// The tables and layouts that a run has. The ensemble takes those that most runs have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Form {
    pub cells: usize,
    signature: u64,
}

impl Form {
    fn of(name: &str, layout: &Layout) -> Self {
        let mut hasher = DefaultHasher::new();
        (name, layout.signature()).hash(&mut hasher);
        Self { cells: layout.cells(), signature: hasher.finish() }
    }

    fn together(forms: impl IntoIterator<Item = Self>) -> Self {
        let add = |a: Self, b: Self| Self { cells: a.cells + b.cells, signature: a.signature ^ b.signature };
        forms.into_iter().fold(Self { cells: 0, signature: 0 }, add)
    }
}

/// A run that is ready, and its parameters.
pub(super) type Candidate<'a> = (&'a Sighting, &'a [f64]);

/// What reading a run showed.
#[derive(Default)]
pub(super) struct Finding {
    /// Why the run cannot be counted.
    pub fault: Option<Error>,
    /// The form of each table that could be read.
    forms: Vec<Form>,
    is_damaged: bool,
    notes: Vec<String>,
}

impl Finding {
    pub fn form(&self) -> Option<Form> {
        (!self.is_damaged && !self.forms.is_empty()).then(|| Form::together(self.forms.iter().copied()))
    }
}

pub(super) struct Intake {
    pub tables: Vec<TableRecord>,
    accumulators: Vec<Accumulator>,
    forms: Vec<Form>,
    /// What messages call the origin of the layouts.
    pub source: String,
    group_len: usize,
    /// The runs in a batch: whole groups.
    pub batch_len: usize,
    uses_fast_path: bool,
}

/// The tables of a run that can be read, with their layouts.
pub(super) fn outline(sighting: &Sighting) -> Result<Vec<TableRecord>> {
    if let Some(name) = &sighting.missing {
        return Err(Error::in_file(&sighting.run.path, format!("it has no {name}")));
    }
    let outline = |(name, file): &(String, super::completion::Entry)| {
        Ok(TableRecord { name: name.clone(), layout: table::outline(&file.path)? })
    };
    let mut tables: Vec<Result<_>> = sighting.tables.par_iter().map(outline).collect();
    if !sighting.are_named && tables.iter().any(Result::is_ok) {
        tables.retain(Result::is_ok);
    }
    if tables.is_empty() {
        return Err(Error::in_file(
            &sighting.run.path,
            "it reported success, but wrote no table with Date/Time",
        ));
    }
    tables.into_iter().collect()
}

impl Intake {
    pub fn new(
        engine: &Engine,
        plan: &Plan,
        tables: Vec<TableRecord>,
        source: String,
        runs: usize,
    ) -> Result<Self> {
        let cells: usize = tables.iter().map(|table| table.layout.cells()).sum();
        let group_len = plan.group_len();
        let batch_len =
            (engine.batch_runs().min(runs).min(STAGED_CELLS / cells) / group_len).max(1) * group_len;
        let accumulator =
            |table: &TableRecord| engine.accumulator(table.layout.cells(), plan.clone(), batch_len);
        Ok(Self {
            accumulators: tables.iter().map(accumulator).collect::<Result<_>>()?,
            forms: tables.iter().map(|table| Form::of(&table.name, &table.layout)).collect(),
            tables,
            source,
            group_len,
            batch_len,
            uses_fast_path: true,
        })
    }

    pub fn form(&self) -> Form {
        Form::together(self.forms.iter().copied())
    }

    pub fn resume(&mut self, moments: &[Moments]) -> Result<()> {
        self.accumulators
            .iter_mut()
            .zip(moments)
            .try_for_each(|(accumulator, moments)| accumulator.resume(moments))
    }

    pub fn moments(&self) -> Result<Vec<Moments>> {
        self.accumulators.iter().map(Accumulator::moments).collect()
    }

    pub fn into_moments(self) -> Result<Vec<Moments>> {
        self.accumulators.into_iter().map(Accumulator::into_moments).collect()
    }

    /// Reads a batch, and folds in each group that has no fault. Returns a finding for each run, and those counted.
    pub fn take(&mut self, batch: &[Candidate]) -> Result<(Vec<Finding>, Vec<Member>)> {
        let mut findings: Vec<_> =
            batch.par_iter().map(|(sighting, _)| self.other_tables(sighting)).collect();
        for index in 0..self.tables.len() {
            self.stage(index, batch, &mut findings)?;
        }
        let is_whole = |&slot: &usize| {
            findings[slot - slot % self.group_len..][..self.group_len]
                .iter()
                .all(|finding| finding.fault.is_none())
        };
        let whole: Vec<_> = (0..batch.len()).filter(is_whole).map(|slot| (slot, batch[slot].1)).collect();
        self.accumulators.iter_mut().try_for_each(|accumulator| accumulator.fold(&whole))?;
        let member = |&(slot, parameters): &(usize, &[f64])| {
            let sighting = batch[slot].0;
            Member {
                name: sighting.run.name.clone(),
                path: sighting.run.id.clone(),
                stamp: sighting.stamp(),
                digest: sighting.digest(),
                parameters: parameters.to_vec(),
                notes: findings[slot].notes.clone(),
            }
        };
        let members = whole.par_iter().map(member).collect();
        Ok((findings, members))
    }

    /// Looks at the tables that the run has and the ensemble has not.
    fn other_tables(&self, sighting: &Sighting) -> Finding {
        let mut finding = Finding { is_damaged: sighting.missing.is_some(), ..Finding::default() };
        for (name, file) in
            sighting.tables.iter().filter(|(name, _)| self.tables.iter().all(|table| table.name != *name))
        {
            let outline = table::outline(&file.path);
            finding.forms.extend(outline.iter().map(|layout| Form::of(name, layout)));
            let cause =
                outline.err().map_or("most runs have no such table".into(), |error| error.to_string());
            finding.notes.push(format!("{} was passed over: {cause}", file.name()));
        }
        finding
    }

    /// Puts one table of each run into the run's slot.
    fn stage(&mut self, index: usize, batch: &[Candidate], findings: &mut [Finding]) -> Result<()> {
        let (TableRecord { name, layout }, accumulator) =
            (&self.tables[index], &mut self.accumulators[index]);
        let (form, source) = (self.forms[index], &self.source);
        let open = |slot: usize| {
            table::open_plain(batch[slot].0.table(name).filter(|_| self.uses_fast_path)?, layout)
        };
        let parsed = accumulator.stage_texts(batch.len(), layout.shape(), &open)?;

        let read = |((&(sighting, _), finding), is_parsed): ((&Candidate, &mut Finding), bool)| {
            if is_parsed {
                finding.forms.push(form);
                return None;
            }
            let lacking =
                || Error::in_file(&sighting.run.path, format!("it has no table `{name}`, as {source} has"));
            let values = sighting.table(name).ok_or_else(lacking).and_then(|path| {
                let table = read_whole(path, sighting, layout).inspect_err(|_| finding.is_damaged = true)?;
                let prefix = if name.is_empty() { String::new() } else { format!("in {name}, ") };
                finding.notes.extend(table.notes.iter().map(|note| format!("{prefix}{note}")));
                let order = layout.columns_in(&table.layout, source);
                finding.forms.push(if order.is_ok() { form } else { Form::of(name, &table.layout) });
                Ok(table.values(&order.map_err(|cause| Error::in_file(path, cause))?))
            });
            values.map_err(|fault| finding.fault.get_or_insert(fault)).ok()
        };
        let read: Vec<_> = batch.par_iter().zip(findings).zip(parsed).with_max_len(1).map(read).collect();
        read.iter().enumerate().try_for_each(|(slot, values)| {
            values.as_ref().map_or(Ok(()), |values| accumulator.stage(slot, values))
        })
    }
}

fn read_whole(path: &Path, sighting: &Sighting, expected: &Layout) -> Result<table::Table> {
    let table = table::read(path, Some(expected.label_name()))?;
    // EnergyPlus ends every line, though a script or a person may not.
    if table.is_unterminated
        && sighting.run.is_folder
        && (sighting.has_marker || table::is_time_series(path)?)
    {
        return Err(Error::in_file(path, "it is cut short: its last line has no line end"));
    }
    Ok(table)
}

/// Reads an ensemble's runs again, on the CPU with the reference reader alone.
pub fn recount(record: &Record) -> Result<Ensemble> {
    let names: Vec<_> = record.tables.iter().map(|table| format!("{}.csv", table.name)).collect();
    let are_folders = record.tables.iter().any(|table| !table.name.is_empty());
    let (engine, source) = (Engine::new(&Backend::Cpu), "the result".to_owned());
    let mut intake = Intake::new(&engine, &record.plan, record.tables.clone(), source, record.members.len())?;
    intake.uses_fast_path = false;
    for members in record.members.chunks(intake.batch_len) {
        let look =
            |member: &Member| Sighting::of(Run::at(Path::new(&member.path), are_folders), &names, false);
        let sightings: Vec<_> = members.iter().map(look).collect();
        let batch: Vec<_> = sightings
            .iter()
            .zip(members)
            .map(|(sighting, member)| (sighting, &member.parameters[..]))
            .collect();
        intake.take(&batch)?.0.into_iter().find_map(|finding| finding.fault).map_or(Ok(()), Err)?;
    }
    Ok(Ensemble { record: record.clone(), moments: intake.into_moments()? })
}

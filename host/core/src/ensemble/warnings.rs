//! What a reader of the results should know.

use std::collections::HashMap;
use std::path::Path;

use rayon::prelude::*;

use super::folder::MANIFEST;
use super::{Ensemble, Record};
use crate::stats::{Statistic, Summary};

/// The different notes on runs that are repeated among the warnings.
const NOTES_SHOWN: usize = 8;
/// The error in rank that quantiles should stay within.
const RANK_ERROR: f64 = 0.01;

/// Gives a message without the folders above the runs, for a page that is sent on.
pub fn shortener(record: &Record) -> impl Fn(&str) -> String {
    let places = record.members.iter().flat_map(|run| [&run.id, &run.place]);
    let above = |place: &String| {
        Vec::from_iter(Path::new(place).ancestors().skip(1).map(|folder| folder.display().to_string()))
    };
    let mut folders = Vec::from_iter(
        places.flat_map(above).filter(|folder| folder.len() > 1 && Path::new(folder).is_absolute()),
    );
    folders.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    folders.dedup();
    move |message| {
        folders.iter().fold(message.to_owned(), |message, folder| message.replace(&format!("{folder}/"), ""))
    }
}

impl Ensemble {
    /// What was interpreted in the runs, and why figures are blank or absent.
    pub fn warnings(&self) -> Vec<String> {
        let summaries: Vec<_> = self.moments.iter().map(|moments| moments.summary(0)).collect();
        [
            self.notes_on_runs(),
            self.record.notes.clone(),
            self.notes_on_tables(),
            self.notes_on_statistics(&summaries),
        ]
        .concat()
    }

    /// The most by which any quantile's rank can be off, as a share of the runs.
    pub fn quantile_error(&self) -> f64 {
        self.all_moments().map(|moments| moments.summary(0).quantile_error()).fold(0.0, f64::max)
    }

    fn notes_on_runs(&self) -> Vec<String> {
        let members = &self.record.members;
        let (mut notes, mut places) = (Vec::<(&str, &str, usize)>::new(), HashMap::new());
        for (run, note) in members.iter().flat_map(|run| run.notes.iter().map(move |note| (&run.name, note)))
        {
            let place = *places.entry(note).or_insert(notes.len());
            match notes.get_mut(place) {
                Some((.., more)) => *more += 1,
                None => notes.push((run, note, 0)),
            }
        }
        let line = |&(run, note, more): &(&str, &str, usize)| match more {
            0 => format!("{run}: {note}"),
            _ => format!("{run} and {more} more: {note}"),
        };
        let mut lines: Vec<_> = notes.iter().take(NOTES_SHOWN).map(line).collect();
        lines.extend(
            (notes.len() > NOTES_SHOWN)
                .then(|| format!("{MANIFEST} has {} more notes", notes.len() - NOTES_SHOWN)),
        );

        // With parameters, each run has a row of its own, so equal tables are no sign of a copy.
        let mut first_with = HashMap::new();
        let mut twins =
            members.iter().filter(|run| run.key.is_none() && run.sample.is_none()).filter_map(|run| {
                Some((*first_with.entry(run.content()).or_insert(run), run))
                    .filter(|(first, run)| first.place != run.place)
            });
        if let Some((first, twin)) = twins.next() {
            let count = 1 + twins.count();
            let subject = if count == 1 { "1 run has".into() } else { format!("{count} runs have") };
            lines.push(format!(
                "{subject} just the tables of another, as {} has those of {}; each counts",
                twin.name, first.name
            ));
        }
        lines
    }

    fn notes_on_tables(&self) -> Vec<String> {
        let (record, mut lines) = (&self.record, Vec::new());
        let mut calendars = Vec::<(&String, Vec<&str>)>::new();
        for (index, table) in record.tables.iter().enumerate() {
            let (runs, all) = (self.members_of(index, None).count(), record.members.len());
            let name = if table.name.is_empty() { "the table" } else { &table.name };
            lines.extend((runs < all).then(|| {
                format!("only {runs} of the {all} runs have {name}, or a column of it that was asked for")
            }));
            let Some(note) = table.calendar.note.as_ref().filter(|_| record.has_figures()) else { continue };
            match calendars.iter_mut().find(|(other, _)| *other == note) {
                Some((_, names)) => names.push(name),
                None => calendars.push((note, vec![name])),
            }
        }
        lines.extend(calendars.iter().map(|(note, names)| format!("in {}, {note}", names.join(", "))));
        let again = "count the runs again with a new state file to have them";
        if !record.has_figures() {
            lines.push(format!(
                "the runs' own figures are unavailable, since a state of version 1 never held them; {again}"
            ));
        }
        if !record.quantiles.is_empty() && !record.plan.has_quantiles() {
            lines.push(format!("quantiles are unavailable, since a state was made without them; {again}"));
        }
        lines
    }

    fn notes_on_statistics(&self, summaries: &[Summary]) -> Vec<String> {
        let (record, mut lines) = (&self.record, Vec::new());
        let count = |summary: &Summary| {
            let runs = summary.moments().runs() as f64;
            let of_cell = |cell| {
                [summary.overflows(cell), (1.0..runs).contains(&summary.value(Statistic::Count, cell))]
                    .map(usize::from)
            };
            (0..summary.moments().cells())
                .into_par_iter()
                .map(of_cell)
                .reduce(|| [0; 2], |a, b| [a[0] + b[0], a[1] + b[1]])
        };
        let [extreme, partial] = summaries.iter().map(count).fold([0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        if extreme > 0 {
            lines.push(format!("in {extreme} cells the values are too large or too small for their moments to be doubles, so those are blank"));
        }
        if partial > 0 {
            let more = if record.plan.parameters > 0 { ", so their sensitivities are blank" } else { "" };
            lines.push(format!(
                "{partial} cells are absent from some runs, and have the statistics of the others{more}"
            ));
        }
        if let error @ RANK_ERROR.. = self.quantile_error() {
            lines.push(format!(
                "the order of the runs was such that some quantiles are sure only to {:.1}% in rank",
                100.0 * error
            ));
        }
        let Some(summary) = summaries.iter().max_by_key(|summary| summary.moments().runs()) else {
            return lines;
        };
        let constant =
            record.parameter_names.iter().enumerate().filter(|&(index, _)| summary.is_constant(index));
        lines.extend(
            constant.map(|(_, name)| format!("`{name}` is the same in every run, so its figures are blank")),
        );
        if !summary.has_fit() {
            let runs = summary.moments().runs();
            lines.push(format!("src and r2 are blank: the parameters are collinear over these {runs} runs, or too large or small to square"));
        }
        let (in_cells, runs) = (summary.moments().groups() as usize, record.members.len());
        let whole = record.groups_among(&record.members.iter().collect::<Vec<_>>()).len();
        if record.plan.has_design() && in_cells * record.plan.group_len() < runs {
            let rest = runs - in_cells * record.plan.group_len();
            lines.push(format!("the indices come from {in_cells} whole groups; the other {rest} runs enter every figure but those"));
        }
        if whole > in_cells {
            lines.push(format!("the runs of {} groups were never read together, so they enter only the indices of the runs' own figures", whole - in_cells));
        }
        lines
    }
}

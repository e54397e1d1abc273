//! Writing an ensemble's statistics, and saying what a reader of them should know.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::run::identity;
use super::{Ensemble, Record, page};
use crate::formats::output::Staged;
use crate::formats::table::{self, Compression, Layout, as_text};
use crate::stats::{Statistic, Summary};
use crate::{Error, Result};

const MANIFEST: &str = "manifest.csv";
/// The runs whose notes are repeated among the warnings.
const NOTES_SHOWN: usize = 5;

/// Where and how results are written.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub folder: PathBuf,
    /// The variance divides by n - `ddof`.
    pub ddof: u32,
    pub compression: Compression,
    pub html: Option<PathBuf>,
}

/// A name from a user's file as part of one file name. Different names stay different.
fn file_part(name: &str) -> String {
    const LONGEST: usize = 180;
    let mut part = String::new();
    for c in name.chars() {
        if c.is_control() || r#"/\:*?"<>|%"#.contains(c) || (c == '.' && part.is_empty()) {
            let _ = write!(part, "%{:02X}", u32::from(c));
        } else {
            part.push(c);
        }
    }
    if part.len() > LONGEST {
        part.truncate(part.floor_char_boundary(LONGEST));
        let _ = write!(part, "-{:08x}", zlib_rs::crc32::crc32(0, name.as_bytes()));
    }
    part
}

fn file_stem(statistic: Statistic, record: &Record) -> String {
    use Statistic::*;
    let of_parameter = |kind, index: usize| format!("{kind}.{}", file_part(&record.parameter_names[index]));
    match statistic {
        Count => "count".into(),
        Sum => "sum".into(),
        Mean => "mean".into(),
        Variance => "variance".into(),
        Std => "std".into(),
        Min => "min".into(),
        Max => "max".into(),
        Skewness => "skewness".into(),
        Kurtosis => "kurtosis".into(),
        Exceedance(index) => {
            format!(
                "exceedance.{}",
                zmij::Buffer::new().format(record.plan.thresholds[index]).trim_end_matches(".0")
            )
        }
        Pearson(index) => of_parameter("pearson", index),
        Src(index) => of_parameter("src", index),
        R2 => "r2".into(),
        SobolFirst(index) => of_parameter("sobol_first", index),
        SobolTotal(index) => of_parameter("sobol_total", index),
    }
}

fn write_manifest(path: &Path, record: &Record) -> Result<Staged> {
    Staged::write(path, |file| {
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
        writer.write_record(["run", "status", "note"])?;
        let counted = record.members.iter().map(|run| (&run.name, "counted", run.notes.join("; ")));
        let left_out = record.left_out.iter().map(|run| (&run.run, "left out", run.cause.clone()));
        for (name, status, note) in counted.chain(left_out) {
            writer.write_record([name, status, &note].map(|field| as_text(field.as_bytes())))?;
        }
        writer.flush()
    })
}

impl Output {
    /// Fails now if the results could not be written later.
    pub fn probe(&self) -> Result<()> {
        [&self.folder.join(MANIFEST)].into_iter().chain(&self.html).try_for_each(|path| Staged::probe(path))
    }

    /// Writes every statistic, the manifest and the page, or none of them, and returns how many files that is.
    /// None may replace a run or one of the other `inputs`.
    pub fn write(&self, ensemble: &Ensemble, inputs: &[&Path]) -> Result<usize> {
        let record = &ensemble.record;
        let summaries: Vec<_> = ensemble.moments.iter().map(|moments| moments.summary(self.ddof)).collect();
        let mut tables = Vec::new();
        for (table, summary) in record.tables.iter().zip(&summaries) {
            for statistic in record.plan.statistics() {
                let name = format!("{}.{}", file_stem(statistic, record), self.compression.extension());
                tables.push((
                    self.folder.join(file_part(&table.name)).join(name),
                    &table.layout,
                    summary,
                    statistic,
                ));
            }
        }

        let manifest = self.folder.join(MANIFEST);
        let runs = record.members.iter().map(|member| member.path.clone());
        let inputs: HashSet<_> = inputs.iter().map(|path| identity(path)).chain(runs).collect();
        for path in tables.iter().map(|table| &table.0).chain([&manifest]).chain(&self.html) {
            if inputs.contains(&identity(path)) || path.is_dir() {
                return Err(Error::in_file(
                    path,
                    "a result would replace this input or folder; write results elsewhere",
                ));
            }
        }

        let write = |(path, layout, summary, statistic): &(PathBuf, &Layout, &Summary, Statistic)| {
            let value = |cell| summary.value(*statistic, cell);
            table::write(path, layout, self.compression, *statistic == Statistic::Count, &value)
        };
        let mut staged = tables.par_iter().with_max_len(1).map(write).collect::<Result<Vec<_>>>()?;
        staged.push(write_manifest(&manifest, record)?);
        if let Some(path) = &self.html {
            let page = page::render(record, &summaries, self.ddof, &ensemble.warnings());
            staged.push(Staged::write(path, |file| file.write_all(page.as_bytes()))?);
        }
        let files = staged.len();
        Staged::commit_all(staged)?;
        Ok(files)
    }
}

impl Ensemble {
    /// What was interpreted in the runs, and why figures are blank or infinite.
    pub fn warnings(&self) -> Vec<String> {
        let record = &self.record;
        let noted: Vec<_> = record.members.iter().filter(|member| !member.notes.is_empty()).collect();
        let shown = noted.iter().take(NOTES_SHOWN);
        let mut warnings: Vec<_> =
            shown.flat_map(|run| run.notes.iter().map(|note| format!("{}: {note}", run.name))).collect();
        if noted.len() > NOTES_SHOWN {
            warnings.push(format!("{} more runs have notes in {MANIFEST}", noted.len() - NOTES_SHOWN));
        }

        let runs = record.members.len();
        let (mut partial, mut overflowing) = (0, 0);
        for moments in &self.moments {
            let (summary, cells) = (moments.summary(0), || (0..moments.cells()).into_par_iter());
            overflowing += cells().filter(|&cell| summary.overflows(cell)).count();
            if record.plan.parameters > 0 {
                partial += cells()
                    .filter(|&cell| (1.0..runs as f64).contains(&summary.value(Statistic::Count, cell)))
                    .count();
            }
        }
        if overflowing > 0 {
            warnings.push(format!(
                "in {overflowing} cells the values are too large for their variance to be a double"
            ));
        }
        if partial > 0 {
            warnings
                .push(format!("{partial} cells are absent from some runs, so their sensitivities are blank"));
        }
        if let Some(summary) = self.moments.first().map(|moments| moments.summary(0)) {
            let constant =
                record.parameter_names.iter().enumerate().filter(|&(index, _)| summary.is_constant(index));
            warnings.extend(
                constant
                    .map(|(_, name)| format!("`{name}` is the same in every run, so its figures are blank")),
            );
            if !summary.has_fit() {
                warnings.push(format!(
                    "src and r2 are blank: the parameters are collinear over these {runs} runs"
                ));
            }
        }
        warnings
    }
}

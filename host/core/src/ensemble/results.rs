//! Writing an ensemble's statistics.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::analysis::TableResults;
use super::folder::{Folder, INTERIM, MANIFEST, MANIFEST_HEADER};
use super::{Ensemble, Member, Record, figure_files};
use crate::formats::output::{Staged, refuse_overlap};
use crate::formats::table::{self, Compression, as_text};
use crate::stats::{Plan, Statistic};
use crate::{Error, Remedy, Result};

/// Where and how results are written.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub folder: PathBuf,
    /// The variance divides by n - `ddof`.
    pub ddof: u32,
    pub compression: Compression,
    /// A file of your own, which is replaced only if all the results are.
    pub extra: Option<ExtraFile>,
    /// Your words for the remedies in the manifest; by default the library's.
    pub remedy_words: Option<fn(Remedy) -> &'static str>,
}

/// A further file that is made from the ensemble, such as a page.
#[derive(Clone, Debug)]
pub struct ExtraFile {
    pub path: PathBuf,
    /// Writes its content, given the ensemble and [`Output::ddof`].
    pub write: fn(&mut dyn Write, &Ensemble, u32) -> io::Result<()>,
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

/// A number in the fewest digits that read back exactly.
pub(super) fn shortest(value: f64) -> String {
    zmij::Buffer::new().format(value).trim_end_matches(".0").into()
}

/// What a statistic of `plan` is called, and what it is of, if anything.
pub(super) fn name_of(statistic: Statistic, record: &Record, plan: &Plan) -> (&'static str, String) {
    let (name, index) = statistic.name();
    let subject = |index: usize| match statistic {
        Statistic::Exceedance(_) => shortest(plan.thresholds[index]),
        Statistic::Quantile(_) => shortest(plan.quantiles[index]),
        _ if statistic.involves_design() => record.factor_name(index),
        _ => record.parameter_names[index].clone(),
    };
    (name, index.map(subject).unwrap_or_default())
}

/// Whether a file's name, with this extension, is one that a statistic could have.
pub(super) fn is_result_name(name: &str, extension: &str) -> bool {
    const ALONE: &str = "count sum mean variance std min max skewness kurtosis r2";
    const OF_SOMETHING: &str =
        "exceedance quantile pearson correlation_ratio src sobol_first sobol_total mu mu_star sigma";
    let Some(stem) = name.strip_suffix(extension).and_then(|rest| rest.strip_suffix('.')) else {
        return false;
    };
    let (kind, kinds) = stem.split_once('.').map_or((stem, ALONE), |(kind, _)| (kind, OF_SOMETHING));
    figure_files::STEMS.contains(&stem) || kinds.split(' ').any(|known| known == kind)
}

fn write_manifest(path: &Path, record: &Record, words: Option<fn(Remedy) -> &'static str>) -> Result<Staged> {
    Staged::write(path, |file| {
        file.write_all(MANIFEST_HEADER)?;
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
        let waiting = |cause: &str| ("waiting", format!("these results are interim; {cause}"));
        let counted = record.members.iter().map(|run| (&run.name, ("counted", run.notes.join("; "))));
        let left_out = record.left_out.iter().map(|run| {
            (&run.run, if run.is_waiting { waiting(&run.cause) } else { ("left out", run.cause.clone()) })
        });
        let unseen = "it has parameters, and was not among the runs";
        let missing = record
            .missing
            .iter()
            .map(|name| (name, if record.is_interim { waiting(unseen) } else { ("missing", unseen.into()) }));
        for (name, (status, note)) in counted.chain(left_out).chain(missing) {
            let note = Remedy::reword(&note, |remedy| words.map(|words| words(remedy)));
            writer.write_record([name, status, &note].map(|field| as_text(field.as_bytes())))?;
        }
        writer.flush()
    })
}

/// One table's results, and the files that they go to.
struct TableFiles<'a> {
    results: TableResults<'a>,
    /// The file of each statistic of the cells, and those of the runs' figures.
    cell_files: Vec<(Statistic, PathBuf)>,
    figure_files: Vec<PathBuf>,
}

impl Output {
    /// Fails now if the results could not be written later, or if one of them, or the state, would replace an input.
    /// `tables` has the names of the tables that are known.
    pub fn probe(&self, state: Option<&Path>, tables: &[&str], inputs: &[&Path]) -> Result<()> {
        let folder = Folder::look(&self.folder)?;
        let homes: Vec<_> =
            tables.iter().chain(&[""]).map(|name| self.folder.join(file_part(name))).collect();
        let mut outputs =
            folder.alike(&homes, self.compression, &[self.extra_path().map(PathBuf::as_path), state]);
        outputs.extend([MANIFEST, INTERIM].map(|name| self.folder.join(name)));
        let outputs =
            outputs.iter().map(PathBuf::as_path).chain(self.extra_path().map(PathBuf::as_path)).chain(state);
        refuse_overlap(outputs, inputs.iter().copied())?;
        self.extra_path().into_iter().try_for_each(|path| refuse_folder(path))
    }

    /// Fails now if the folder or the extra file cannot be written to.
    pub fn try_writing(&self) -> Result<()> {
        [&self.folder.join(MANIFEST)]
            .into_iter()
            .chain(self.extra_path())
            .try_for_each(|path| Staged::probe(path))
    }

    fn extra_path(&self) -> Option<&PathBuf> {
        self.extra.as_ref().map(|extra| &extra.path)
    }

    fn parts<'a>(&self, ensemble: &'a Ensemble) -> Vec<TableFiles<'a>> {
        let (record, mut parts) = (&ensemble.record, Vec::new());
        for results in TableResults::all_of(ensemble, self.ddof) {
            let (table, scenario, moments) = (results.table, results.scenario, results.summary.moments());
            let of_scenario = record
                .by
                .as_ref()
                .zip(scenario)
                .map_or(String::new(), |(by, level)| file_part(&format!("{by}={level}")));
            let home = self.folder.join(of_scenario).join(file_part(&record.tables[table].name));
            let path = |stem: &str| home.join(format!("{stem}.{}", self.compression.extension()));
            let is_written = |statistic: &Statistic| match *statistic {
                Statistic::Quantile(index) => record.quantiles.contains(&record.plan.quantiles[index]),
                _ => !statistic.involves_design() || moments.groups() > 0,
            };
            let file = |statistic| match name_of(statistic, record, &record.plan) {
                (kind, subject) if subject.is_empty() => (statistic, path(kind)),
                (kind, subject) => (statistic, path(&format!("{kind}.{}", file_part(&subject)))),
            };
            let stems = figure_stems(record).iter();
            parts.push(TableFiles {
                cell_files: record.plan.statistics().into_iter().filter(is_written).map(file).collect(),
                figure_files: stems.filter(|_| results.figures.is_some()).map(|stem| path(stem)).collect(),
                results,
            });
        }
        parts
    }

    /// Writes every statistic, the manifest and the extra file in place of all earlier results, or changes nothing.
    /// Returns how many files that is. None may replace a run or one of the other `inputs`.
    pub fn write(&self, ensemble: &Ensemble, inputs: &[&Path]) -> Result<usize> {
        let (record, parts) = (&ensemble.record, self.parts(ensemble));
        let (manifest, interim) =
            (self.folder.join(MANIFEST), record.is_interim.then(|| self.folder.join(INTERIM)));
        let of_part = |part: &TableFiles| {
            part.cell_files
                .iter()
                .map(|(_, path)| path)
                .chain(&part.figure_files)
                .cloned()
                .collect::<Vec<_>>()
        };
        let paths: Vec<_> =
            parts.iter().flat_map(of_part).chain([manifest.clone()]).chain(interim.clone()).collect();

        let folder = Folder::look(&self.folder)?;
        let runs: Vec<_> = record.members.iter().flat_map(Member::files).collect();
        let inputs = || inputs.iter().copied().chain(runs.iter().map(PathBuf::as_path));
        refuse_overlap(paths.iter().chain(self.extra_path()).map(PathBuf::as_path), inputs())?;
        refuse_overlap(folder.results().iter().map(PathBuf::as_path), inputs())?;
        paths.iter().chain(self.extra_path()).try_for_each(|path| refuse_folder(path))?;
        paths.iter().try_for_each(|path| folder.refuse_foreign(path))?;

        let write_part = |part: &TableFiles| {
            let figures = part
                .results
                .figures
                .as_ref()
                .map(|analysis| figure_files::Writer::new(analysis, self.compression));
            let of_figures = part.figure_files.par_iter().enumerate().with_max_len(1);
            let of_figures =
                of_figures.filter_map(|(index, path)| Some(figures.as_ref()?.write(index, path)));
            let of_cells = part.cell_files.par_iter().with_max_len(1).map(|&(statistic, ref path)| {
                let (layout, value) = (&record.tables[part.results.table].layout, |cell| {
                    part.results.summary.value(statistic, cell)
                });
                table::write(path, layout, self.compression, statistic == Statistic::Count, &value)
            });
            of_figures.chain(of_cells).collect::<Result<Vec<_>>>()
        };
        let others = || {
            let extra = |ExtraFile { path, write }: &ExtraFile| {
                Staged::write(path, |file| write(file, ensemble, self.ddof))
            };
            let words = format!(
                "These results are interim: {} of {} runs are counted so far.\n",
                record.members.len(),
                record.planned()
            );
            let note = |path: &PathBuf| Staged::write(path, |file| file.write_all(words.as_bytes()));
            [write_manifest(&manifest, record, self.remedy_words)]
                .into_iter()
                .chain(self.extra.iter().map(extra))
                .chain(interim.iter().map(note))
                .collect()
        };
        let write = |task: usize| parts.get(task).map_or_else(others, write_part);
        let staged =
            (0..parts.len() + 1).into_par_iter().with_max_len(1).map(write).collect::<Result<Vec<_>>>()?;
        let staged: Vec<_> = staged.into_iter().flatten().collect();
        let files = staged.len();
        folder.commit(staged).map(|()| files)
    }
}

impl Ensemble {
    /// Writes only the runs' figures of one table, over all runs or a scenario's, as plain CSV: `runs.csv` and its siblings. It
    /// replaces any such files in `folder`.
    pub fn write_figures(
        &self,
        table: usize,
        scenario: Option<&str>,
        ddof: u32,
        folder: &Path,
    ) -> Result<()> {
        let is_asked = |results: &TableResults| (results.table, results.scenario) == (table, scenario);
        let figures =
            TableResults::all_of(self, ddof).into_iter().find(is_asked).and_then(|results| results.figures);
        let figures = figures.ok_or_else(|| Error::Input("the ensemble has no such figures".into()))?;
        let writer = figure_files::Writer::new(&figures, Compression::None);
        let write = |(index, stem)| writer.write(index, &folder.join(format!("{stem}.csv")))?.commit();
        figure_stems(&self.record).iter().enumerate().try_for_each(write)
    }
}

fn figure_stems(record: &Record) -> &'static [&'static str] {
    &figure_files::STEMS[..if record.plan.parameters > 0 { 4 } else { 3 }]
}

fn refuse_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        Err(Error::in_file(path, "a result would replace this folder; write results elsewhere"))
    } else {
        Ok(())
    }
}

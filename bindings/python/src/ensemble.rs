//! Statistics of runs in files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hotloop::ensemble::{self, Collector, Design, ExtraFile, Job, Output, Run, RunSnapshot};
use hotloop::gpu::Workload;
use hotloop::{Error, Result};
use pyo3::prelude::*;

use crate::boundary::{released, reworded, words};
use crate::moments::Moments;
use crate::placement::Placement;

/// The arguments of `hotloop.stats`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    runs: Vec<PathBuf>,
    files: Vec<String>,
    done_file: Option<String>,
    params: Option<PathBuf>,
    by: Option<String>,
    weights: Option<String>,
    higher_moments: bool,
    thresholds: Vec<f64>,
    quantiles: Vec<f64>,
    columns: Vec<String>,
    min_runs: Option<usize>,
    state: Option<PathBuf>,
    ddof: u32,
    output: Option<PathBuf>,
    html: Option<PathBuf>,
}

impl Request {
    fn job(&self, expected: usize) -> Result<Job> {
        let read = |path: &PathBuf| Design::read_with(path, self.by.as_deref(), self.weights.as_deref());
        Ok(Job {
            design: self.params.as_ref().map(read).transpose()?,
            higher_moments: self.higher_moments,
            thresholds: self.thresholds.clone(),
            quantiles: self.quantiles.clone(),
            keeps_band: self.html.is_some(),
            columns: self.columns.clone(),
            min_runs: self.min_runs,
            state: self.state.clone(),
            expected,
        })
    }

    fn output(&self) -> Option<Output> {
        let extra =
            self.html.clone().map(|path| ExtraFile { path, write: hotloop_command::ensemble_page::write });
        let folder = self.output.clone()?;
        Some(Output { folder, ddof: self.ddof, extra, remedy_words: Some(words), ..Output::default() })
    }

    fn look(&self) -> Result<Vec<RunSnapshot>> {
        let state = self.state.iter().filter(|path| ensemble::Ensemble::is_state_file(path));
        let runs =
            Run::named(&self.runs, &Vec::from_iter(self.params.iter().chain(state).map(PathBuf::as_path)))?;
        if !self.files.is_empty() && runs.iter().any(|run| !run.is_folder) {
            return Err(Error::Input(
                "files picks a table in each run's folder, but these runs are files".into(),
            ));
        }
        RunSnapshot::of_all_done(runs, &self.files, self.done_file.as_deref())
    }
}

/// A table's name, the name of its labels, those labels, and its columns.
type Table = (String, String, Vec<String>, Vec<String>);

#[pyclass(module = "hotloop._native", frozen)]
pub struct Ensemble(ensemble::Ensemble);

#[pymethods]
impl Ensemble {
    #[new]
    fn new(py: Python, request: Request, placement: Placement) -> PyResult<Self> {
        let (snapshots, output) = (released(py, || request.look())?, request.output());
        let backend = placement.open(py, Workload::Stats, || RunSnapshot::repay_gpu(&snapshots))?;
        released(py, || {
            let mut inputs: Vec<&Path> =
                snapshots.iter().flat_map(RunSnapshot::files).chain(request.params.as_deref()).collect();
            let tables =
                Vec::from_iter(BTreeSet::from_iter(snapshots.iter().flat_map(RunSnapshot::table_names)));
            output.iter().try_for_each(|output| output.probe(request.state.as_deref(), &tables, &inputs))?;
            let job = request.job(snapshots.len())?;
            let mut collector = Collector::new(&job, &backend, &|_| {})?;
            collector.offer(&snapshots)?;
            let found = collector.finish(&snapshots)?;
            inputs.extend(request.state.as_deref());
            output.iter().try_for_each(|output| output.write(&found, &inputs).map(drop))?;
            Ok(Self(found))
        })
    }

    fn tables(&self) -> Vec<Table> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let describe = |ensemble::TableRecord { name, layout, .. }: &ensemble::TableRecord| {
            let labels = (0..layout.rows()).map(|row| text(layout.label(row))).collect();
            (
                name.clone(),
                text(layout.label_name()),
                labels,
                layout.names().iter().map(|name| text(name)).collect(),
            )
        };
        self.0.record.tables.iter().map(describe).collect()
    }

    fn scenarios(&self, table: usize) -> Vec<String> {
        self.0.scenarios[table].keys().cloned().collect()
    }

    fn moments(&self, table: usize, scenario: Option<&str>) -> Moments {
        Moments(
            scenario.map_or(&self.0.moments[table], |scenario| &self.0.scenarios[table][scenario]).clone(),
        )
    }

    /// The thresholds, quantiles, parameters and factors.
    fn subjects(&self) -> (Vec<f64>, Vec<f64>, Vec<String>, Vec<String>) {
        let (record, plan) = (&self.0.record, &self.0.record.plan);
        let factors = (0..plan.factor_count()).map(|factor| record.factor_name(factor)).collect();
        (plan.thresholds.clone(), plan.quantiles.clone(), record.parameter_names.clone(), factors)
    }

    fn runs(&self) -> Vec<String> {
        self.0.record.members.iter().map(|run| run.name.clone()).collect()
    }

    fn left_out(&self) -> BTreeMap<String, String> {
        let missing = self
            .0
            .record
            .missing
            .iter()
            .map(|run| (run.clone(), "it has parameters, and was not among the runs".into()));
        self.0
            .record
            .left_out
            .iter()
            .map(|run| (run.run.clone(), reworded(&run.cause)))
            .chain(missing)
            .collect()
    }

    fn warnings(&self, py: Python) -> PyResult<Vec<String>> {
        released(py, || {
            Ok(self.0.record.absences().iter().chain(&self.0.warnings()).map(|line| reworded(line)).collect())
        })
    }

    fn write_figures(
        &self,
        py: Python,
        table: usize,
        scenario: Option<&str>,
        ddof: u32,
        folder: PathBuf,
    ) -> PyResult<()> {
        released(py, || self.0.write_figures(table, scenario, ddof, &folder))
    }
}

//! Statistics of runs in memory.

use hotloop::gpu::Workload;
use hotloop::stats::{self, Plan};
use hotloop::{Error, Result};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::arrays::{Doubles, NewDoubles, copied, to_numpy};
use crate::boundary::{Exclusive, released};
use crate::placement::Placement;

fn unreadable(cause: serde_json::Error) -> Error {
    Error::Input(format!("the statistics that are asked for cannot be used: {cause}"))
}

#[pyclass(module = "hotloop._native", frozen)]
pub struct Moments(pub stats::Moments);

#[pymethods]
impl Moments {
    /// From what `__reduce__` gave.
    #[new]
    fn new(py: Python, tally: &str, arrays: [Doubles; 4]) -> PyResult<Self> {
        let [a, b, c, d] =
            [arrays[0].as_slice()?, arrays[1].as_slice()?, arrays[2].as_slice()?, arrays[3].as_slice()?];
        released(py, || {
            let arrays = [copied(a)?, copied(b)?, copied(c)?, copied(d)?];
            stats::Moments::from_arrays(serde_json::from_str(tally).map_err(unreadable)?, arrays).map(Self)
        })
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let tally = serde_json::json!(self.0.parts().0).to_string();
        let arguments = (tally, self.0.arrays().map(|array| PyArray1::from_slice(py, array)));
        Ok((py.get_type::<Self>(), arguments).into_pyobject(py)?.into_any())
    }

    #[getter]
    fn groups(&self) -> u64 {
        self.0.groups()
    }

    /// The name of each statistic, and the number of what it is of.
    fn statistics(&self) -> Vec<(&'static str, Option<usize>)> {
        self.0.plan().statistics().into_iter().map(stats::Statistic::name).collect()
    }

    /// Those with these places among [`Self::statistics`].
    fn values<'py>(&self, py: Python<'py>, places: Vec<usize>, ddof: u32) -> PyResult<Vec<NewDoubles<'py>>> {
        let values = released(py, || {
            hotloop::memory::ensure(size_of::<f64>() * places.len() * self.0.cells(), "the statistics")?;
            let (all, summary) = (self.0.plan().statistics(), self.0.summary(ddof));
            Ok(Vec::from_iter(places.iter().map(|&place| summary.values(all[place]))))
        })?;
        Ok(values.into_iter().map(|values| to_numpy(py, values)).collect())
    }
}

#[pyclass(module = "hotloop._native")]
pub struct Accumulator(Exclusive<stats::Accumulator>);

#[pymethods]
impl Accumulator {
    /// `plan` is a [`Plan`] as JSON. Runs that come from the host's memory gain nothing on a card.
    #[new]
    fn new(py: Python, cells: usize, plan: &str, placement: Placement) -> PyResult<Self> {
        let backend = placement.open(py, Workload::Stats, || false)?;
        let new = || -> Result<_> {
            stats::Accumulator::new(&backend, cells, serde_json::from_str::<Plan>(plan).map_err(unreadable)?)
        };
        released(py, new).map(|accumulator| Self(Exclusive::new(accumulator)))
    }

    /// One run with its weight, or a group of a design.
    fn push(&mut self, py: Python, runs: Vec<(Doubles, Vec<f64>)>, weight: f64) -> PyResult<()> {
        let runs = runs.iter().map(|(values, parameters)| Ok((values.as_slice()?, &parameters[..])));
        let (accumulator, runs) = (self.0.get(), runs.collect::<PyResult<Vec<_>>>()?);
        released(py, || match runs[..] {
            [(values, parameters)] => accumulator.push_weighted(values, parameters, weight),
            _ => accumulator.push_group(&runs),
        })
    }

    fn moments(&mut self, py: Python) -> PyResult<Moments> {
        let accumulator = self.0.get();
        released(py, move || accumulator.moments()).map(Moments)
    }

    fn merge(&mut self, py: Python, other: &Moments) -> PyResult<()> {
        let accumulator = self.0.get();
        released(py, || {
            let mut moments = accumulator.moments()?;
            moments.merge(&other.0)?;
            accumulator.resume(&moments)
        })
    }
}

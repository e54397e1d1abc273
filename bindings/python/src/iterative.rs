//! The iterative solvers.

use hotloop::gpu::{DeviceCsr, Workload};
use hotloop::iterative::{
    Controls, Method, Outcome, Preconditioner, Solver, many_solves_repay_gpu, one_solve_repays_gpu,
    rigid_body_modes,
};
use hotloop::matrix::Dense;
use hotloop::{Backend, Error, Result};
use numpy::{PyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use crate::arrays::{Card, CardArray, Doubles, HostMatrix, StreamHandle, copied};
use crate::boundary::{Exclusive, chosen, released, reworded};
use crate::placement::Placement;

/// Whether PCG is to be tried, and the preconditioner.
#[derive(FromPyObject)]
pub struct Choices(bool, String);

impl Choices {
    /// A matrix that PCG refuses gets BiCGStab.
    fn solver(
        &self,
        py: Python,
        new: impl Fn(Method, Preconditioner) -> Result<Solver> + Sync,
    ) -> PyResult<Solver> {
        let preconditioner =
            chosen("M", &self.1, &[("auto", Preconditioner::Auto), ("amg", Preconditioner::Amg)])?;
        released(py, || match self.0.then(|| new(Method::Pcg, preconditioner)) {
            None | Some(Err(Error::Numerical(_))) => new(Method::BiCgStab, preconditioner),
            Some(result) => result,
        })
    }
}

/// The tolerance, and the most iterations.
#[derive(FromPyObject)]
pub struct Limits(f64, u32);

impl Limits {
    fn controls(&self) -> Controls {
        Controls { tolerance: self.0, max_iterations: self.1, ..Controls::default() }
    }
}

/// Why a solve stopped, its iterations and residual, and its failure in words.
type Ending = (String, u32, f64, Option<String>);

fn ending(outcome: Outcome) -> Ending {
    let failure = outcome.failure().map(|cause| reworded(&cause));
    (format!("{:?}", outcome.stop), outcome.iterations, outcome.worst_residual(), failure)
}

/// Keeps the exception of a user's function, and ends the solve.
fn call_back(raised: &mut Option<PyErr>, call: impl FnOnce(Python) -> PyResult<Py<PyAny>>) -> Result<()> {
    *raised = Python::attach(|py| call(py).err());
    raised.as_ref().map_or(Ok(()), |_| Err(Error::Input("the callback raised".into())))
}

#[pyclass(module = "hotloop._native")]
pub struct Iterative {
    solver: Exclusive<Solver>,
    backend: Backend,
    device: u32,
}

#[pymethods]
impl Iterative {
    #[new]
    fn new(
        py: Python,
        matrix: HostMatrix,
        choices: Choices,
        is_reused: bool,
        placement: Placement,
    ) -> PyResult<Self> {
        let parts = matrix.parts()?;
        let a = released(py, || parts.checked())?;
        let is_large =
            || if is_reused { many_solves_repay_gpu(a.rows()) } else { one_solve_repays_gpu(a.nnz()) };
        let backend = placement.open(py, Workload::Iterative, is_large)?;
        let solver =
            choices.solver(py, |method, preconditioner| Solver::new(&backend, &a, method, preconditioner))?;
        Ok(Self { solver: Exclusive::new(solver), backend, device: placement.device() })
    }

    #[staticmethod]
    fn on_card(
        py: Python,
        matrix: (CardArray, CardArray, CardArray),
        choices: Choices,
        placement: Placement,
        stream: StreamHandle,
    ) -> PyResult<Self> {
        let (backend, device) = (placement.open(py, Workload::Iterative, || true)?, placement.device());
        let card = Card(&backend, device);
        let a = DeviceCsr {
            offsets: card.input(&matrix.0)?,
            columns: card.input(&matrix.1)?,
            values: card.input(&matrix.2)?,
        };
        let solver = choices.solver(py, |method, preconditioner| {
            Solver::new_on_device(&backend, a, method, preconditioner, stream.stream())
        })?;
        Ok(Self { solver: Exclusive::new(solver), backend, device })
    }

    #[getter]
    fn backend(&self) -> &'static str {
        self.backend.name()
    }

    fn is_symmetric(&mut self, py: Python) -> PyResult<bool> {
        let solver = self.solver.get();
        released(py, || solver.is_symmetric())
    }

    fn level_rows(&mut self) -> Vec<usize> {
        self.solver.get().level_rows()
    }

    fn set_near_null_space(
        &mut self,
        py: Python,
        values: Doubles,
        shape: (usize, usize),
        are_coordinates: bool,
    ) -> PyResult<()> {
        let (solver, values) = (self.solver.get(), values.as_slice()?);
        released(py, || {
            let given = Dense::new(shape.0, shape.1, copied(values)?)?;
            solver.set_near_null_space(if are_coordinates {
                rigid_body_modes(&given, solver.rows())?
            } else {
                given
            })
        })
    }

    fn set_values(&mut self, py: Python, values: Doubles) -> PyResult<()> {
        let (solver, values) = (self.solver.get(), values.as_slice()?);
        released(py, || solver.set_values(values))
    }

    fn set_values_on_card(&mut self, py: Python, values: CardArray, stream: StreamHandle) -> PyResult<()> {
        let (solver, values) = (self.solver.get(), Card(&self.backend, self.device).input(&values)?);
        released(py, || solver.set_values_on_device(values, stream.stream()))
    }

    /// `callback` gets a copy of each iterate.
    fn solve(
        &mut self,
        py: Python,
        b: Doubles,
        mut x: PyReadwriteArray1<f64>,
        limits: Limits,
        callback: Option<Py<PyAny>>,
    ) -> PyResult<Ending> {
        let (solver, b, x, controls, mut raised) =
            (self.solver.get(), b.as_slice()?, x.as_slice_mut()?, limits.controls(), None);
        let outcome = released(py, || match &callback {
            None => solver.solve(b, x, &controls),
            Some(callback) => solver.solve_observed(b, x, &controls, &mut |x| {
                call_back(&mut raised, |py| callback.call1(py, (PyArray1::from_slice(py, x),)))
            }),
        });
        raised.map_or(outcome.map(ending), Err)
    }

    /// `callback` finds each iterate in `x`.
    fn solve_on_card(
        &mut self,
        py: Python,
        b: CardArray,
        x: CardArray,
        limits: Limits,
        callback: Option<Py<PyAny>>,
        stream: StreamHandle,
    ) -> PyResult<Ending> {
        let (solver, card, controls, mut raised) =
            (self.solver.get(), Card(&self.backend, self.device), limits.controls(), None);
        let (b, x) = (card.input(&b)?, card.output(&x)?);
        let outcome = released(py, || match &callback {
            None => solver.solve_on_device(b, x, &controls, stream.stream()),
            Some(callback) => solver.solve_observed_on_device(b, x, &controls, stream.stream(), &mut || {
                call_back(&mut raised, |py| callback.call0(py))
            }),
        });
        raised.map_or(outcome.map(ending), Err)
    }

    fn precondition(&mut self, py: Python, r: Doubles, mut z: PyReadwriteArray1<f64>) -> PyResult<()> {
        let (solver, r, z) = (self.solver.get(), r.as_slice()?, z.as_slice_mut()?);
        released(py, || solver.precondition(r, z))
    }

    fn precondition_on_card(
        &mut self,
        py: Python,
        r: CardArray,
        z: CardArray,
        stream: StreamHandle,
    ) -> PyResult<()> {
        let (solver, card) = (self.solver.get(), Card(&self.backend, self.device));
        let (r, z) = (card.input(&r)?, card.output(&z)?);
        released(py, || solver.precondition_on_device(r, z, stream.stream()))
    }
}

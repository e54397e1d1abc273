//! Leaving Python and coming back: the GIL, Ctrl-C, and exceptions.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use hotloop::process::{interruptible, with_threads};
use hotloop::{Error, Remedy, Result};
use pyo3::import_exception;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

import_exception!(hotloop._errors, FileError);
import_exception!(hotloop._errors, InputError);
import_exception!(hotloop._errors, MachineError);
import_exception!(hotloop._errors, NumericalError);
import_exception!(hotloop._errors, SingularError);

pub fn words(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::CpuBackend => "pass backend=\"cpu\"",
        Remedy::MoreGpuMemory => "raise gpu_memory",
        Remedy::MoreIterations => "raise maxiter",
        Remedy::OtherPreconditioner => "pass another M to cg or bicgstab",
        Remedy::LargerTolerance => "raise rtol",
        Remedy::BiCgStab => "use bicgstab",
        Remedy::DirectSolver => "use spsolve or factorize",
        Remedy::AllowSingular => "use factorize(A, singular=\"allow\")",
        Remedy::Lu => "pass kind=\"lu\" or \"auto\"",
        Remedy::Ldlt => "pass kind=\"ldlt\" or \"auto\"",
        Remedy::ExistingRuns => "take them with the command's --existing",
        Remedy::SignOfEnd => "say what does, with done_file",
        Remedy::MinRuns => "min_runs",
        Remedy::HigherMoments => "higher_moments",
        Remedy::Thresholds => "thresholds",
        Remedy::Quantiles => "quantiles",
        Remedy::Columns => "columns",
        Remedy::Scenarios => "by",
        Remedy::Weights => "weights",
    }
}

pub fn reworded(message: &str) -> String {
    Remedy::reword(message, |remedy| Some(words(remedy)))
}

pub fn exception(error: Error) -> PyErr {
    let message = reworded(&error.to_string());
    match error {
        Error::Singular(found) => {
            let cause = format!("the matrix is singular: {}", found.describe(|unknown| unknown.to_string()));
            SingularError::new_err((cause, found.rank, found.free_unknowns))
        }
        Error::Numerical(_) => NumericalError::new_err(message),
        Error::Input(_) => InputError::new_err(message),
        Error::File { path, line, .. } => FileError::new_err((message, path, line)),
        Error::Write { .. } | Error::Cuda { .. } | Error::Machine(_) => MachineError::new_err(message),
    }
}

/// The choice that an argument names.
pub fn chosen<T: Copy>(argument: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(name)).map(|choice| choice.1).ok_or_else(
        || {
            let names = Vec::from_iter(choices.iter().map(|choice| format!("{:?}", choice.0)));
            InputError::new_err(format!("{argument} is {name:?}, and must be one of {}", names.join(", ")))
        },
    )
}

/// Python handles signals on no other.
fn is_main_thread(py: Python) -> PyResult<bool> {
    static MAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static CURRENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let main = MAIN.import(py, "threading", "main_thread")?.call0()?;
    Ok(main.is(&CURRENT.import(py, "threading", "current_thread")?.call0()?))
}

/// Runs `work` without the GIL. It ends early if a signal's handler raises.
pub fn released<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    if !is_main_thread(py)? {
        return py.detach(|| with_threads(work)).map_err(exception);
    }
    py.detach(|| {
        let raised = Rc::new(Cell::new(None));
        let noted = raised.clone();
        let should_stop =
            move || Python::attach(|py| py.check_signals()).map_err(|error| noted.set(Some(error))).is_err();
        let result = interruptible(should_stop, || with_threads(work));
        raised.take().map_or_else(|| result.map_err(exception), Err)
    })
}

/// Makes a value that only one thread may use fit for a class. PyO3 lends it to one call at a time.
pub struct Exclusive<T>(Mutex<T>);

impl<T> Exclusive<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn get(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

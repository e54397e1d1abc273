//! `hotloop._native`. It takes flat arrays of exactly the right type; the Python files beside it make them.

mod arrays;
mod boundary;
mod direct;
mod ensemble;
mod iterative;
mod moments;
mod placement;

use std::ffi::OsString;

use hotloop::memory::HugePages;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

/// The `hotloop` command.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| hotloop_command::cli::main(arguments))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(direct::schur, module)?)?;
    module.add_class::<direct::Direct>()?;
    module.add_class::<iterative::Iterative>()?;
    module.add_class::<moments::Accumulator>()?;
    module.add_class::<moments::Moments>()?;
    module.add_class::<ensemble::Ensemble>()
}

//! Where work runs.

use std::ffi::CString;

use hotloop::gpu::Workload;
use hotloop::{Backend, Gpu, Result};
use pyo3::import_exception;
use pyo3::prelude::*;

use crate::boundary::{chosen, released, reworded};

import_exception!(hotloop._errors, HotloopWarning);

/// The backend's name, and the number of a card.
#[derive(FromPyObject)]
pub struct Placement(String, u32);

impl Placement {
    pub fn device(&self) -> u32 {
        self.1
    }

    /// The backend for a problem that is, or is not, large enough for a GPU.
    pub fn open(
        &self,
        py: Python,
        workload: Workload,
        is_large: impl FnOnce() -> bool + Send,
    ) -> PyResult<Backend> {
        let Self(name, ordinal) = self;
        let asked = chosen("backend", name, &[("auto", None), ("gpu", Some(true)), ("cpu", Some(false))])?;
        let opened: Option<Result<Gpu>> = released(py, || {
            let opened = asked.unwrap_or_else(is_large).then(|| Gpu::open(*ordinal)?.load(&[workload]));
            if asked.is_some() { opened.transpose().map(|gpu| gpu.map(Ok)) } else { Ok(opened) }
        })?;
        match opened {
            Some(Ok(gpu)) => return Ok(Backend::Gpu(gpu)),
            // Having no GPU is ordinary; having one that fails deserves a word.
            Some(Err(error)) if !Gpu::is_absent() => {
                let message = CString::new(reworded(&format!("running on the CPU, because {error}")))?;
                PyErr::warn(py, &py.get_type::<HotloopWarning>(), &message, 1)?
            }
            _ => {}
        }
        Ok(Backend::Cpu)
    }
}

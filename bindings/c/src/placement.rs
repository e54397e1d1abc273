//! Where a handle's work runs.

use std::ffi::CString;

use hotloop::gpu::Workload;
use hotloop::{Backend, Gpu, Result};

use crate::boundary::{chosen, text};

pub type hotloop_backend = u32;
/// The GPU, if there is one that works and the problem is large enough to gain.
pub const HOTLOOP_BACKEND_AUTO: hotloop_backend = 0;
/// The GPU, or `HOTLOOP_MACHINE`.
pub const HOTLOOP_BACKEND_GPU: hotloop_backend = 1;
pub const HOTLOOP_BACKEND_CPU: hotloop_backend = 2;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct hotloop_placement {
    pub backend: hotloop_backend,
    /// Which GPU, counted from 0.
    pub device: u32,
}

impl hotloop_placement {
    /// The backend for a problem that is, or is not, large enough for a GPU, and its description.
    pub(crate) fn open(self, workload: Workload, is_large: bool) -> Result<(Backend, CString)> {
        let choices =
            [(HOTLOOP_BACKEND_AUTO, is_large), (HOTLOOP_BACKEND_GPU, true), (HOTLOOP_BACKEND_CPU, false)];
        let wants_gpu = chosen(self.backend, "the backend", &choices)?;
        let (backend, reason) = match wants_gpu.then(|| Gpu::open(self.device)?.load(&[workload])) {
            None => (Backend::Cpu, String::new()),
            Some(Ok(gpu)) => (Backend::Gpu(gpu), String::new()),
            Some(Err(error)) if self.backend == HOTLOOP_BACKEND_GPU => return Err(error),
            Some(Err(error)) => (Backend::Cpu, format!(", because {error}")),
        };
        let description = text(&format!("{} ({}){reason}", backend.name(), backend.device()));
        Ok((backend, description))
    }
}

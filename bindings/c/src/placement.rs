//! Where a handle's work runs.

use std::ffi::CString;

use hotloop::gpu::{Placement, Preference, Workload};
use hotloop::{Backend, Gpu, Result};

use crate::boundary::{chosen, hotloop_status, sheltered, text};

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
    pub(crate) fn read(self) -> Result<Placement> {
        let choices = [
            (HOTLOOP_BACKEND_AUTO, Preference::Auto),
            (HOTLOOP_BACKEND_GPU, Preference::Gpu),
            (HOTLOOP_BACKEND_CPU, Preference::Cpu),
        ];
        Ok(Placement { preference: chosen(self.backend, "the backend", &choices)?, device: self.device })
    }

    /// The backend for a problem that is, or is not, large enough for a GPU, and its description.
    pub(crate) fn open(self, workload: Workload, is_large: bool) -> Result<(Backend, CString)> {
        self.read()?.open(workload, is_large).map(|(backend, description)| (backend, text(&description)))
    }
}

/// Starts a GPU and has its driver compile the iterative solvers, which the first of them would otherwise wait for.
///
/// Call it on a thread of your own while the program reads its input.
#[unsafe(no_mangle)]
pub extern "C" fn hotloop_iterative_prepare_gpu(device: u32) -> hotloop_status {
    sheltered(|| Ok(Gpu::open(device)?.load(&[Workload::Iterative]).map(drop)?))
}

//! Choosing between a card and the CPU.

use serde::{Deserialize, Serialize};

use super::{Backend, Gpu, Workload};
use crate::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Preference {
    /// The GPU, if there is one that works and the problem is large enough to gain.
    #[default]
    Auto,
    /// The GPU, or an error.
    Gpu,
    Cpu,
}

/// Where work is to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub preference: Preference,
    /// Which GPU, counted from 0.
    pub device: u32,
}

impl Placement {
    pub(crate) fn wants_gpu(self, is_large: bool) -> bool {
        self.preference == Preference::Gpu || self.preference == Preference::Auto && is_large
    }

    /// The backend for a problem that is, or is not, large enough for a GPU, and a description such as `gpu (NVIDIA H200)`.
    /// That gives the cause if a GPU has failed.
    pub fn open(self, workload: Workload, is_large: bool) -> Result<(Backend, String)> {
        let opened = self.wants_gpu(is_large).then(|| Gpu::open(self.device)?.load(&[workload]));
        let (backend, reason) = match opened {
            None => (Backend::Cpu, String::new()),
            Some(Ok(gpu)) => (Backend::Gpu(gpu), String::new()),
            Some(Err(error)) if self.preference == Preference::Gpu => return Err(error),
            Some(Err(error)) => (Backend::Cpu, format!(", because {error}")),
        };
        let description = backend.description() + &reason;
        Ok((backend, description))
    }
}

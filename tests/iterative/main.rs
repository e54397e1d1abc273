//! Matrix files, sparse products and the iterative solvers.

/// Declares each function of a backend as a test on the CPU, in the emulator and on a GPU.
macro_rules! on_every_backend {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn on_the_cpu() {
                super::$name(&hotloop::Backend::Cpu);
            }

            #[test]
            fn in_the_emulator() {
                super::$name(&crate::emulator());
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_a_gpu() {
                super::$name(&crate::gpu());
            }
        }
    )*};
}

mod choosing;
mod command;
mod files;
mod observing;
mod on_device;
mod real;
mod renumbering;
mod solids;
mod solving;
mod structures;

use std::path::{Path, PathBuf};

use hotloop::gpu::Arch;
use hotloop::{Backend, Gpu};

fn emulator() -> Backend {
    Backend::Gpu(Gpu::emulated(Arch::Sm90))
}

fn gpu() -> Backend {
    Backend::Gpu(Gpu::open(0).unwrap())
}

/// A file of the real data sets.
fn data(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("HOTLOOP_DATA").expect("HOTLOOP_DATA is set")).join(name)
}

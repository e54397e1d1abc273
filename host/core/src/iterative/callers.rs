//! Where the vectors of a solve on one processor come from, and go to.

use hotloop_device::{In, Out};

use super::gpu::GpuKernels;
use super::kernels::{Local, Vector};
use super::multigrid::Coarsening;
use super::outer::Caller;
use crate::Result;
use crate::gpu::Buffer;

pub struct OnHost<'a> {
    pub b: &'a [f64],
    pub x: &'a mut [f64],
}

impl<K: Local + Coarsening> Caller<K> for OnHost<'_> {
    fn load(&mut self, k: &mut K, b: &mut Vector<K>, x: &mut Vector<K>) -> Result<()> {
        k.write(b, 0, self.b)?;
        k.write(x, 0, self.x)
    }

    fn store(&mut self, k: &mut K, x: &Vector<K>) -> Result<()> {
        k.read(self.x, x)
    }
}

/// The arrays are copied within the card, since a recorded iteration holds the addresses of the solver's own.
pub struct OnDevice<'a> {
    pub b: In<'a, f64>,
    pub x: Out<'a, f64>,
}

impl Caller<GpuKernels> for OnDevice<'_> {
    fn load(&mut self, k: &mut GpuKernels, b: &mut Buffer<f64>, x: &mut Buffer<f64>) -> Result<()> {
        k.stream().copy(b.output(), self.b)?;
        k.stream().copy(x.output(), self.x.as_input())
    }

    fn store(&mut self, k: &mut GpuKernels, x: &Buffer<f64>) -> Result<()> {
        k.stream().copy(self.x, x.input())?;
        k.wait()
    }
}

/// A caller whose `x` is brought up to date after each iteration, for `observe` to look at.
pub struct Observed<C, F> {
    pub caller: C,
    pub observe: F,
}

impl<K: Local + Coarsening, C: Caller<K>, F: FnMut(&C) -> Result<()>> Caller<K> for Observed<C, F> {
    fn load(&mut self, k: &mut K, b: &mut Vector<K>, x: &mut Vector<K>) -> Result<()> {
        self.caller.load(k, b, x)
    }

    fn store(&mut self, k: &mut K, x: &Vector<K>) -> Result<()> {
        self.caller.store(k, x)
    }

    fn wants_iterates(&self) -> bool {
        true
    }

    fn show(&mut self, k: &mut K, x: &Vector<K>) -> Result<()> {
        self.caller.store(k, x)?;
        (self.observe)(&self.caller)
    }
}

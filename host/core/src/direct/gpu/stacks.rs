//! The update matrices on the card: two stacks that grow toward each other, for even and for odd levels.

use hotloop_device::Plain;

use super::memory::FactorStore;
use crate::Result;
use crate::gpu::{Buffer, Stream};

/// A range of one stack, measured from that stack's own end of the buffer.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    stack: usize,
    start: usize,
    len: usize,
}

pub(super) struct Stacks<F> {
    pub buffer: Buffer<F>,
    pub heights: [usize; 2],
    /// The most that both have held since the last [`Stacks::settle`].
    peak: usize,
}

impl<F: Plain> Stacks<F> {
    pub fn new(gpu: &Stream, len: usize) -> Result<Self> {
        Ok(Self { buffer: gpu.allocate(len.next_multiple_of(2))?, heights: [0; 2], peak: 0 })
    }

    pub fn push(&mut self, level: isize, len: usize) -> Place {
        let stack = level.rem_euclid(2) as usize;
        self.heights[stack] += len;
        self.peak = self.peak.max(self.heights[0] + self.heights[1]);
        Place { stack, start: self.heights[stack] - len, len }
    }

    /// Frees `place` and all above it.
    pub fn pop_to(&mut self, place: Place) {
        self.heights[place.stack] = self.heights[place.stack].min(place.start);
    }

    pub fn offset(&self, place: Place) -> usize {
        if place.stack == 0 { place.start } else { self.buffer.len() - place.start - place.len }
    }

    pub fn is_overfull(&self) -> bool {
        self.peak > self.buffer.len()
    }

    /// Goes back to earlier heights, as if nothing had been pushed since.
    pub fn rewind(&mut self, heights: [usize; 2]) {
        (self.heights, self.peak) = (heights, 0);
    }

    /// Makes the buffer hold all that has been pushed, which only delayed pivots take past the plan. It keeps the values up
    /// to the heights `kept`.
    pub fn settle(
        &mut self,
        gpu: &Stream,
        store: &mut FactorStore<F>,
        [low, high]: [usize; 2],
    ) -> Result<()> {
        let (old, needed) = (self.buffer.len(), std::mem::take(&mut self.peak));
        if needed <= old {
            return Ok(());
        }
        let len = (needed + needed / 16).next_multiple_of(2);
        let overlap = if low + high > 0 { old } else { 0 };
        store.charge(len - old + overlap)?;
        let before = Some(std::mem::replace(&mut self.buffer, gpu.allocate(0)?)).filter(|_| overlap > 0);
        self.buffer = gpu.allocate(len)?;
        if let Some(before) = before {
            gpu.copy(self.buffer.output().slice(0..low), before.input().slice(0..low))?;
            gpu.copy(self.buffer.output().skip(len - high), before.input().skip(old - high))?;
        }
        store.refund(overlap);
        Ok(())
    }
}

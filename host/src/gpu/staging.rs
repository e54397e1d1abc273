//! Large copies between ordinary host memory and the card, faster than the driver's own.

use rayon::prelude::*;

use super::{Buffer, Event, Gpu, Pinned};
use crate::Result;
use crate::report::Cost;

const SLOTS: usize = 4;
/// Elements in a slot, and in one thread's share of it.
const SLOT: usize = 1 << 19;
const SHARE: usize = 1 << 15;

/// A ring of pinned slots. All threads fill or empty one while the card copies another, where the driver would
/// use one thread. The slots are pinned at the first copy that is large enough to gain.
pub struct Staging {
    gpu: Gpu,
    ring: Option<Ring>,
}

struct Ring {
    /// The same stream, but with no log: that gets each whole copy, not its pieces.
    gpu: Gpu,
    slots: Pinned<f64>,
    /// The end of the card's last copy from or to each slot.
    copied: [Option<Event>; SLOTS],
    next: usize,
}

fn copy(to: &mut [f64], from: &[f64]) {
    to.par_chunks_mut(SHARE).zip(from.par_chunks(SHARE)).for_each(|(to, from)| to.copy_from_slice(from));
}

impl Ring {
    /// The start of a slot, once the card has finished with it.
    fn claim(&mut self, slot: usize, len: usize) -> Result<&mut [f64]> {
        self.copied[slot].take().map_or(Ok(()), |event| event.wait())?;
        Ok(&mut self.slots[slot * SLOT..][..len])
    }

    fn write(&mut self, to: &mut Buffer<f64>, start: usize, from: &[f64]) -> Result<()> {
        for (at, piece) in (start..).step_by(SLOT).zip(from.chunks(SLOT)) {
            let slot = self.next;
            self.next = (slot + 1) % SLOTS;
            copy(self.claim(slot, piece.len())?, piece);
            self.gpu.queue_write(to.output().slice(at..at + piece.len()), &self.slots, slot * SLOT)?;
            self.copied[slot] = Some(self.gpu.event()?);
        }
        Ok(())
    }

    fn read(&mut self, to: &mut [f64], from: &Buffer<f64>) -> Result<()> {
        let mut queued = 0;
        for (piece, to) in to.chunks_mut(SLOT).enumerate() {
            while queued < from.len().div_ceil(SLOT).min(piece + SLOTS) {
                let part = from.input().slice(queued * SLOT..from.len().min((queued + 1) * SLOT));
                self.gpu.queue_read(&mut self.slots, queued % SLOTS * SLOT, part)?;
                self.copied[queued % SLOTS] = Some(self.gpu.event()?);
                queued += 1;
            }
            copy(to, self.claim(piece % SLOTS, to.len())?);
        }
        Ok(())
    }
}

impl Staging {
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), ring: None }
    }

    fn transfer(
        &mut self,
        name: &'static str,
        len: usize,
        work: impl FnOnce(&mut Ring) -> Result<()> + Send,
    ) -> Result<()> {
        let ring = match &mut self.ring {
            Some(ring) => ring,
            None => self.ring.insert(Ring {
                gpu: Gpu { driver: self.gpu.driver.clone(), log: Default::default() },
                slots: self.gpu.pinned(SLOTS * SLOT)?,
                copied: Default::default(),
                next: 0,
            }),
        };
        // Inside the pool, since a caller outside it would have to be woken after every piece.
        self.gpu.measure(name, Cost { bytes: 8.0 * len as f64, flops: 0.0 }, || rayon::scope(|_| work(ring)))
    }

    /// Queues a copy to `to[start..]`. `from` is free again on return.
    pub fn write(&mut self, to: &mut Buffer<f64>, start: usize, from: &[f64]) -> Result<()> {
        assert!(start + from.len() <= to.len());
        if from.len() < SLOT / 2 {
            return self.gpu.write(to.output().slice(start..start + from.len()), from);
        }
        self.transfer("upload", from.len(), |ring| ring.write(to, start, from))
    }

    /// As [`Gpu::read`].
    pub fn read(&mut self, to: &mut [f64], from: &Buffer<f64>) -> Result<()> {
        assert_eq!(to.len(), from.len());
        if to.len() < SLOT / 2 {
            return self.gpu.read(to, from.input());
        }
        self.transfer("download", to.len(), |ring| ring.read(to, from))
    }
}

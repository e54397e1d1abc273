//! Large copies between ordinary host memory and the card, at nearly the speed of the bus.

use hotloop_device::{In, Out};
use rayon::prelude::*;

use super::{Event, Gpu, Pinned};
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
    ring: Option<Pinned<f64>>,
}

fn copy(to: &mut [f64], from: &[f64]) {
    to.par_chunks_mut(SHARE).zip(from.par_chunks(SHARE)).for_each(|(to, from)| to.copy_from_slice(from));
}

fn slot_start(piece: usize) -> usize {
    piece % SLOTS * SLOT
}

impl Staging {
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), ring: None }
    }

    /// Runs `work` with a stream that logs nothing, and logs the whole as one transfer.
    fn transfer(
        &mut self,
        name: &'static str,
        len: usize,
        work: impl FnOnce(&Gpu, &mut Pinned<f64>) -> Result<()>,
    ) -> Result<()> {
        let ring = match &mut self.ring {
            Some(ring) => ring,
            None => self.ring.insert(self.gpu.pinned(SLOTS * SLOT)?),
        };
        let unlogged = Gpu { driver: self.gpu.driver.clone(), log: Default::default() };
        self.gpu.measure(name, Cost { bytes: 8.0 * len as f64, flops: 0.0 }, || work(&unlogged, ring))?;
        self.gpu.synchronize()
    }

    /// As [`Gpu::write`].
    pub fn write(&mut self, to: Out<f64>, from: &[f64]) -> Result<()> {
        if from.len() < SLOT / 2 {
            return self.gpu.write(to, from);
        }
        assert_eq!(to.len(), from.len());
        self.transfer("upload", from.len(), |gpu, ring| {
            let mut sent: Vec<Event> = Vec::new();
            for (piece, from) in from.chunks(SLOT).enumerate() {
                if let Some(earlier) = piece.checked_sub(SLOTS) {
                    sent[earlier].wait()?;
                }
                copy(&mut ring[slot_start(piece)..][..from.len()], from);
                gpu.queue_write(to.skip(piece * SLOT).slice(0..from.len()), ring, slot_start(piece))?;
                sent.push(gpu.event()?);
            }
            Ok(())
        })
    }

    /// As [`Gpu::read`].
    pub fn read(&mut self, to: &mut [f64], from: In<f64>) -> Result<()> {
        if to.len() < SLOT / 2 {
            return self.gpu.read(to, from);
        }
        assert_eq!(to.len(), from.len());
        self.transfer("download", to.len(), |gpu, ring| {
            let mut arrived: Vec<Event> = Vec::new();
            for (piece, to) in to.chunks_mut(SLOT).enumerate() {
                for ahead in arrived.len()..from.len().div_ceil(SLOT).min(piece + SLOTS) {
                    let part = from.slice(ahead * SLOT..from.len().min((ahead + 1) * SLOT));
                    gpu.queue_read(ring, slot_start(ahead), part)?;
                    arrived.push(gpu.event()?);
                }
                arrived[piece].wait()?;
                copy(to, &ring[slot_start(piece)..][..to.len()]);
            }
            Ok(())
        })
    }
}

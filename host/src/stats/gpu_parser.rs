//! Text to numbers on the card, with reading, uploading and parsing overlapped.
//!
//! Each host thread reads one text at a time into its two pinned buffers in turn. All chunks go up one stream and
//! are parsed on another, so a thread waits only for the buffer that it wants to fill again.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use hotloop_device::Kernel;
use hotloop_device::stats::fields::{Dialect, Position, Shape};
use hotloop_device::stats::{Locate, Parse, Progress, SPAN};
use rayon::prelude::*;

use super::store::{Chunks, Open, POWERS, end_of};
use crate::gpu::{Buffer, Event, Pinned};
use crate::report::Cost;
use crate::{Gpu, Result};

/// Large enough to hide the cost of queueing a chunk; pinning more memory takes longer than it saves.
const CHUNK_BYTES: usize = 2 << 20;

/// A chunk's room on both sides of the bus.
struct Berth {
    pinned: Pinned<u8>,
    text: Buffer<u8>,
    /// Passes once the last chunk here has been parsed.
    parsed: Option<Event>,
}

/// What the threads take turns with.
struct Queue {
    gpu: Gpu,
    uploads: Gpu,
    powers: Buffer<u64>,
    within_block: Buffer<Position>,
    blocks: Buffer<Position>,
    progress: Buffer<Progress>,
}

pub(super) struct Parser {
    queue: Queue,
    /// For each thread; made on first use.
    berths: Vec<[Option<Berth>; 2]>,
}

/// Where the numbers go.
pub(super) struct Target<'a> {
    pub shape: Shape<'a>,
    /// The shape's arrays, on the card.
    pub labels: &'a Buffer<u8>,
    pub label_bounds: &'a Buffer<u32>,
    /// Room for at least `slots` tables of the shape.
    pub values: &'a mut Buffer<f64>,
    pub slots: usize,
}

impl Target<'_> {
    fn cells(&self) -> usize {
        self.shape.rows() * self.shape.columns as usize
    }
}

impl Queue {
    /// Queues the upload and parsing of the berth's first `length` bytes, as the next chunk of a slot's text.
    fn push(
        &mut self,
        berth: &mut Berth,
        length: usize,
        dialect: Dialect,
        slot: usize,
        to: &mut Target,
    ) -> Result<()> {
        let gpu = &self.gpu;
        self.uploads.queue_write(berth.text.output().slice(0..length), &berth.pinned, 0)?;
        gpu.after(&self.uploads.event()?)?;

        let (text, spans, cells) = (berth.text.input().slice(0..length), length.div_ceil(SPAN), to.cells());
        let progress = self.progress.output().slice(slot..slot + 1).cast();
        gpu.measure("parse", Cost { bytes: 2.0 * length as f64, flops: 0.0 }, || {
            let (within_block, blocks) = (self.within_block.output(), self.blocks.output());
            let separator = dialect.separator;
            gpu.launch_for(
                spans,
                Locate { text, progress: progress.as_input(), within_block, blocks, separator },
            )?;
            let parse = Parse {
                text,
                within_block: within_block.as_input(),
                blocks: blocks.as_input(),
                labels: to.labels.input(),
                label_bounds: to.label_bounds.input(),
                powers: self.powers.input(),
                values: to.values.output().slice(slot * cells..(slot + 1) * cells),
                progress,
                columns: to.shape.columns,
                dialect,
            };
            gpu.launch_for(spans, parse)
        })?;
        berth.parsed = Some(gpu.event()?);
        Ok(())
    }
}

impl Parser {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let blocks = CHUNK_BYTES.div_ceil(SPAN * Locate::THREADS);
        let queue = Queue {
            gpu: gpu.clone(),
            uploads: gpu.fork(false)?,
            powers: gpu.upload(POWERS)?,
            within_block: gpu.allocate(blocks * Locate::THREADS)?,
            blocks: gpu.allocate(blocks + 1)?,
            progress: gpu.allocate(0)?,
        };
        Ok(Self { queue, berths: (0..rayon::current_num_threads()).map(|_| [None, None]).collect() })
    }

    /// Parses a text into each of the target's slots, and says which were not declined.
    pub fn parse(&mut self, target: Target, open: Open) -> Result<Vec<bool>> {
        let (gpu, slots, end) = (self.queue.gpu.clone(), target.slots, end_of(target.shape));
        if self.queue.progress.len() < slots {
            self.queue.progress = gpu.allocate(slots)?;
        }
        gpu.fill_bytes(self.queue.progress.output(), 0)?;
        let cells = target.cells();
        // All ones is NaN.
        gpu.fill_bytes(target.values.output().slice(0..slots * cells), u8::MAX)?;

        let shared = Mutex::new((&mut self.queue, target));
        let send = |slot: usize, berths: &mut [Option<Berth>; 2]| -> Result<bool> {
            let Some(text) = open(slot) else { return Ok(false) };
            let (dialect, mut chunks) = (text.0, Chunks::new(text));
            loop {
                berths.swap(0, 1);
                let berth = match &mut berths[0] {
                    Some(berth) => berth,
                    none => none.insert(Berth {
                        pinned: gpu.pinned(CHUNK_BYTES)?,
                        text: gpu.allocate(CHUNK_BYTES)?,
                        parsed: None,
                    }),
                };
                berth.parsed.take().map_or(Ok(()), |parsed| parsed.wait())?;
                let length = match chunks.next(&mut berth.pinned) {
                    Some(length @ 1..) => length,
                    ended => return Ok(ended.is_some()),
                };
                let (queue, target) = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
                queue.push(berth, length, dialect, slot, target)?;
            }
        };
        let next = AtomicUsize::new(0);
        let unread = self.berths.par_iter_mut().take(slots).with_max_len(1).map(|berths| {
            let mut unread = Vec::new();
            while let Some(slot) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&slot| slot < slots) {
                unread.extend((!send(slot, berths)?).then_some(slot));
            }
            Ok(unread)
        });
        let unread = unread.collect::<Result<Vec<_>>>()?.concat();

        let progress = gpu.download(self.queue.progress.input())?;
        Ok((0..slots)
            .map(|slot| progress[slot] == [end, Position::default()] && !unread.contains(&slot))
            .collect())
    }
}

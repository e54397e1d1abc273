//! The card's memory: planned before factoring, held under a cap, and eked out by the host's.

use hotloop_device::{Out, Plain};

use super::forest::Forest;
use super::schedule::Schedule;
use crate::direct::Kind;
use crate::gpu::{Buffer, Event, Pinned, Stream};
use crate::{Error, Remedy, Result, memory};

/// The most bytes of a segment that several batches share. One launch solves through all of them.
const SHARED_SEGMENT_BYTES: usize = 256 << 20;

/// A number of values, as the memory that they take.
fn size_text<F>(values: usize) -> String {
    memory::size_text(size_of::<F>() * values)
}

pub(in crate::direct) fn too_little(cause: String) -> Error {
    Error::Machine(Remedy::advise(cause, &[Remedy::MoreGpuMemory, Remedy::CpuBackend]))
}

/// How a problem is fitted into the card. Sizes are in values.
pub(super) struct MemoryPlan {
    pub schedule: Schedule,
    pub work_len: usize,
    /// The size of each of the two buffers through which factors travel, if any do.
    staging_len: usize,
    /// For each batch, whether its factors stay on the card.
    stays: Vec<bool>,
    /// What is left for delayed pivots, and for many right-hand sides.
    spare: usize,
    may_delay: bool,
}

/// What a problem takes on the card whatever the plan, and what a solve needs of its work space. Both are in values.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub fixed: usize,
    pub least_work: usize,
}

/// Where pivots can be delayed, one part in this many is kept back for them.
fn parts(kind: Kind) -> usize {
    if kind == Kind::Cholesky { usize::MAX } else { 16 }
}

impl MemoryPlan {
    /// The caps under which it all stays on the card with whole levels at a time, and under which it works at all.
    pub fn caps(forest: &Forest, kind: Kind, Needs { fixed, least_work }: Needs) -> [usize; 2] {
        let [factor_len, largest] = forest.factor_lens(kind);
        [(usize::MAX, factor_len), (0, factor_len.min(2 * largest))].map(|(work_limit, factors)| {
            let taken = fixed
                + factors
                + Schedule::new(forest, kind, work_limit, usize::MAX).work_len.max(least_work);
            taken + taken / (parts(kind) - 1) + 1
        })
    }

    pub fn new<F>(forest: &Forest, kind: Kind, cap: usize, needs: Needs) -> Result<Self> {
        let (Needs { fixed, least_work }, parts, may_delay) = (needs, parts(kind), kind != Kind::Cholesky);
        let room = (cap - cap / parts).saturating_sub(fixed);
        let [factor_len, largest] = forest.factor_lens(kind);
        let fit = |taken: usize, factor_limit| {
            let schedule = Schedule::new(forest, kind, room.checked_sub(taken)?, factor_limit);
            let work_len = schedule.work_len.max(least_work);
            (taken + work_len <= room).then_some((schedule, work_len))
        };
        if let Some((schedule, work_len)) = fit(factor_len, usize::MAX) {
            let (stays, spare) =
                (vec![true; schedule.batches.len()], cap.saturating_sub(fixed + factor_len + work_len));
            return Ok(Self { schedule, work_len, staging_len: 0, stays, spare, may_delay });
        }
        let Some((schedule, work_len)) = fit(2 * largest, largest) else {
            return Err(too_little(format!(
                "the factorisation needs at least {} on the card, with its {} of factors kept on the host, and may use {}",
                size_text::<F>(Self::caps(forest, kind, needs)[1]),
                size_text::<F>(factor_len),
                size_text::<F>(cap)
            )));
        };
        let mut left = room - 2 * largest - work_len;
        let stays: Vec<_> = schedule
            .factor_lens
            .iter()
            .map(|&len| left.checked_sub(len).inspect(|&rest| left = rest).is_some())
            .collect();
        let streamed =
            schedule.factor_lens.iter().zip(&stays).filter(|(_, stays)| !**stays).map(|(len, _)| len);
        memory::ensure(size_of::<F>() * streamed.sum::<usize>(), "the factorisation")?;
        Ok(Self { schedule, work_len, staging_len: largest, stays, spare: left + cap / parts, may_delay })
    }
}

/// Where the factors of one or more batches are kept.
enum Segment<F> {
    Card(Buffer<F>),
    Host(Pinned<F>),
}

struct Staging<F> {
    buffer: Buffer<F>,
    /// When its last uses end, on each stream.
    uses: Vec<Event>,
}

/// Every batch's factors. The segments that the plan foresaw come first.
pub(super) struct FactorStore<F> {
    gpu: Stream,
    copier: Stream,
    segments: Vec<Segment<F>>,
    /// For each batch of the plan, its segment.
    planned: Vec<usize>,
    /// Used in turn, so that one is filled while the other is copied.
    staging: [Staging<F>; 2],
    spare: usize,
}

impl<F: Plain> FactorStore<F> {
    pub fn new(gpu: &Stream, plan: &MemoryPlan) -> Result<Self> {
        // Growing a shared segment takes room for two of it.
        let shared_len = if plan.staging_len > 0 {
            0
        } else {
            (SHARED_SEGMENT_BYTES / size_of::<F>()).min(plan.spare / 4)
        };
        let (mut lens, mut planned) = (Vec::<(usize, bool)>::new(), Vec::new());
        for (&len, &stays) in plan.schedule.factor_lens.iter().zip(&plan.stays) {
            match lens.last_mut() {
                Some((last, _)) if *last + len <= shared_len => *last += len,
                _ => lens.push((len, stays)),
            }
            planned.push(lens.len() - 1);
        }
        // With slack, a front whose pivots fail gets a new place, and the rest of its batch stands.
        let total: usize = lens.iter().map(|segment| segment.0).sum();
        let has_slack = plan.may_delay && plan.staging_len == 0 && total / 4 <= plan.spare;
        let slack = |len: usize| if has_slack { len / 32 * 2 } else { 0 };
        let segment = |&(len, stays): &(usize, bool)| {
            if stays {
                gpu.allocate(len + slack(len)).map(Segment::Card)
            } else {
                gpu.pinned(len).map(Segment::Host)
            }
        };
        let staging = || gpu.allocate(plan.staging_len).map(|buffer| Staging { buffer, uses: Vec::new() });
        Ok(Self {
            gpu: gpu.clone(),
            copier: gpu.fork()?,
            segments: lens.iter().map(segment).collect::<Result<_>>()?,
            planned,
            staging: [staging()?, staging()?],
            spare: plan.spare - lens.iter().map(|segment| slack(segment.0)).sum::<usize>(),
        })
    }

    /// Each batch that the plan did not foresee has a segment of its own.
    pub fn segment_of(&self, batch: usize) -> usize {
        let unplanned = || self.planned.last().map_or(0, |last| last + 1) + batch - self.planned.len();
        self.planned.get(batch).copied().unwrap_or_else(unplanned)
    }

    pub fn spare(&self) -> usize {
        self.spare
    }

    /// Counts `len` more values against the cap.
    pub fn charge(&mut self, len: usize) -> Result<()> {
        self.spare = self.spare.checked_sub(len).ok_or_else(|| {
            too_little(format!(
                "delayed pivots need at least {} more on the card than it may use",
                size_text::<F>(len - self.spare)
            ))
        })?;
        Ok(())
    }

    pub fn refund(&mut self, len: usize) {
        self.spare += len;
    }

    /// The values that segment `index` has room for on the card.
    pub fn capacity(&mut self, index: usize) -> usize {
        if index < self.segments.len() { self.on_card(index).len() } else { 0 }
    }

    /// Gives it room for `len` values, and keeps the first `kept`. It may be the one after the last.
    pub fn reserve(&mut self, index: usize, len: usize, kept: usize) -> Result<()> {
        if index == self.segments.len() {
            self.segments.push(Segment::Card(self.gpu.allocate(0)?));
        }
        let (gpu, old) = (self.gpu.clone(), self.capacity(index));
        if len > old {
            let overlap = if kept > 0 { old } else { 0 };
            self.charge(len - old + overlap)?;
            let before = std::mem::replace(self.on_card(index), gpu.allocate(0)?);
            let before = (kept > 0).then_some(before);
            *self.on_card(index) = gpu.allocate(len)?;
            if let Some(before) = before {
                gpu.copy(self.on_card(index).output().slice(0..kept), before.input().slice(0..kept))?;
            }
            self.refund(overlap);
        }
        Ok(())
    }

    /// Segment `index`, to be written by the kernels queued next.
    pub fn open(&mut self, index: usize) -> Result<Out<'_, F>> {
        if let Segment::Host(_) = self.segments[index] {
            self.staging[0].uses.iter().try_for_each(|end| self.gpu.after(end))?;
        }
        Ok(self.on_card(index).output())
    }

    /// The buffer through which kernels reach segment `index` now.
    pub fn on_card(&mut self, index: usize) -> &mut Buffer<F> {
        match &mut self.segments[index] {
            Segment::Card(buffer) => buffer,
            Segment::Host(_) => &mut self.staging[0].buffer,
        }
    }

    /// The opened segment's values are final. If it is kept on the host, they start on their way there.
    pub fn send_back(&mut self, index: usize, len: usize) -> Result<()> {
        if let Segment::Host(kept) = &mut self.segments[index] {
            if kept.len() < len {
                *kept = self.gpu.pinned(len)?;
            }
            self.copier.after(&self.gpu.event()?)?;
            self.copier.queue_read(kept, 0, self.staging[0].buffer.input().slice(0..len))?;
        }
        Ok(())
    }

    /// Queues whatever brings segment `index` to the card, ahead of the kernels queued next.
    pub fn fetch(&mut self, index: usize, len: usize) -> Result<()> {
        if let Segment::Host(_) = self.segments[index] {
            self.reserve(index, len, 0)?;
        }
        if let Segment::Host(kept) = &self.segments[index] {
            let Staging { buffer, uses } = &mut self.staging[0];
            uses.iter().try_for_each(|end| self.copier.after(end))?;
            self.copier.queue_write(buffer.output().slice(0..len), kept, 0)?;
            self.gpu.after(&self.copier.event()?)?;
        }
        Ok(())
    }

    /// Everything that uses segment `index` has been queued.
    pub fn close(&mut self, index: usize) -> Result<()> {
        if let Segment::Host(_) = self.segments[index] {
            self.staging[0].uses = vec![self.copier.event()?, self.gpu.event()?];
            self.staging.swap(0, 1);
        }
        Ok(())
    }

    pub fn synchronize(&self) -> Result<()> {
        self.copier.synchronize()
    }

    pub fn streamed_bytes(&self) -> usize {
        self.segments
            .iter()
            .map(|segment| if let Segment::Host(kept) = segment { size_of::<F>() * kept.len() } else { 0 })
            .sum()
    }
}

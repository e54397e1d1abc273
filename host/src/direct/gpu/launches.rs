//! The launches that factor one batch and solve with it.

use hotloop_device::Out;
use hotloop_device::direct::{
    self as device, AddEntries, Assemble, Backward, Divide, FactorWindow, Forward, Kind, Outcome, Panels,
    Retract, Span, Update, WINDOW,
};

use super::tables::{Draft, Shares, Tables};
use crate::dense::gpu::suits_large_tiles;
use crate::gpu::Buffer;
use crate::{Gpu, Result};

/// One Schur update of every front, each in tiles of the size that suits it.
pub(super) struct Updates {
    step: u32,
    large: Shares,
    small: Shares,
}

impl Updates {
    fn new(gpu: &Gpu, draft: &mut Draft, count: usize, kind: Kind, step: u32) -> Self {
        // Narrow spans would waste much of a large tile.
        let is_wide = |front| Span::after(front, step).columns >= 6 * WINDOW as u32;
        let tiles_of = |front| if is_wide(front) { Update::<128>::blocks(front, kind, step) } else { 0 };
        let tiles = draft.fronts[..count].iter().map(|&front| tiles_of(front) as usize).sum();
        let is_large =
            |front| is_wide(front) && suits_large_tiles(gpu, tiles, Span::after(front, step).depth as usize);
        Self {
            step,
            large: draft.share(count, |front| if is_large(front) { tiles_of(front) } else { 0 }),
            small: draft.share(count, |front| {
                if is_large(front) { 0 } else { Update::<64>::blocks(front, kind, step) }
            }),
        }
    }
}

struct Step {
    windows: Shares,
    below: Shares,
    updates: Updates,
}

/// The shares of every launch for one batch.
pub(super) struct Launches {
    pub assemble: Shares,
    pub add_entries: Shares,
    steps: Vec<Step>,
    pub last: Updates,
    pub forward: Shares,
    pub backward: Shares,
}

impl Launches {
    /// The leading `count` fronts of the draft are the batch's, in descending order of pivots.
    pub fn new(gpu: &Gpu, draft: &mut Draft, count: usize, kind: Kind) -> Self {
        let windows = draft.fronts[0].pivots.div_ceil(WINDOW as u32);
        let step = |step: u32| {
            let count = draft.fronts[..count].partition_point(|front| front.pivots > step * WINDOW as u32);
            Step {
                windows: draft.share(count, |_| 1),
                below: draft.share(count, |front| Divide::blocks(front, step)),
                updates: Updates::new(gpu, draft, count, kind, step),
            }
        };
        Self {
            steps: (0..windows).map(step).collect(),
            assemble: draft.share(count, |front| Assemble::blocks(front, kind)),
            add_entries: draft.share(count, AddEntries::blocks),
            last: Updates::new(gpu, draft, count, kind, Span::LAST),
            forward: draft.share(count, Forward::<1>::blocks),
            backward: draft.share(count, Backward::<1>::blocks),
        }
    }
}

/// What the factoring kernels of one batch have in common.
pub(super) struct Launcher<'a> {
    pub gpu: &'a Gpu,
    pub tables: &'a Tables,
    pub borders: &'a Buffer<u32>,
    pub panels: Panels<'a>,
}

impl<'a> Launcher<'a> {
    pub fn batch(&self, shares: &Shares) -> device::Batch<'a> {
        self.tables.batch(self.borders, shares)
    }

    pub fn factor_panels(&self, launches: &Launches, outcomes: Out<Outcome>, limit: f64) -> Result<()> {
        let (gpu, panels) = (self.gpu, self.panels);
        for (Step { windows, below, updates }, step) in launches.steps.iter().zip(0..) {
            let (blocks, batch) = (windows.blocks, self.batch(windows));
            match batch.kind {
                Kind::Cholesky => gpu.launch(
                    blocks,
                    FactorWindow::<{ Kind::Cholesky as u32 }> { batch, panels, outcomes, step },
                ),
                Kind::Ldlt => gpu
                    .launch(blocks, FactorWindow::<{ Kind::Ldlt as u32 }> { batch, panels, outcomes, step }),
                Kind::Lu => {
                    gpu.launch(blocks, FactorWindow::<{ Kind::Lu as u32 }> { batch, panels, outcomes, step })
                }
            }?;
            let batch = self.batch(below);
            gpu.launch(below.blocks, Divide { batch, panels, outcomes, limit, step })?;
            if batch.kind != Kind::Cholesky {
                gpu.launch(below.blocks, Retract { batch, panels, outcomes, step })?;
            }
            self.update(updates)?;
        }
        Ok(())
    }

    pub fn update(&self, Updates { step, large, small }: &Updates) -> Result<()> {
        let (panels, step) = (self.panels, *step);
        self.gpu.launch(large.blocks, Update::<128> { batch: self.batch(large), panels, step })?;
        self.gpu.launch(small.blocks, Update::<64> { batch: self.batch(small), panels, step })
    }
}

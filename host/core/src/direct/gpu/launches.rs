//! The launches that factor a batch.

use std::ops::Range;

use hotloop_device::direct::{
    AddEntries, Assemble, BatchLayout, ClearFailed, Entries, FactorSmall, FactorWindow, FrontLayout,
    FrontTable, Kind, PanelSolve, Panels, PivotLimits, SchurUpdate, Tally, UpdateRange, WINDOW, WindowPivots,
};
use hotloop_device::{Out, Scalar};

use super::forest::Class;
use super::tables::{BlockRanges, HostTables, batch_layout};
use crate::Result;
use crate::gpu::Stream;
use crate::report::Cost;

struct WindowStep {
    windows: BlockRanges,
    below: BlockRanges,
    updates: BlockRanges,
}

/// The blocks of every launch for some tiled fronts.
pub(super) struct Tiled {
    assemble: BlockRanges,
    add_entries: BlockRanges,
    windows: Vec<WindowStep>,
    last: BlockRanges,
    clears: bool,
}

/// Fronts of one class, with the costs of their assembly, of their panels, and of their update matrices.
pub(super) struct Step {
    class: Class,
    fronts: BlockRanges,
    tiled: Option<Tiled>,
    costs: [Cost; 3],
}

fn costs<F: Scalar>(fronts: &[FrontLayout], kind: Kind) -> [Cost; 3] {
    let halves = if kind == Kind::Lu { 2.0 } else { 1.0 };
    let (bytes, flops) = (halves * size_of::<F>() as f64, halves * if F::IS_COMPLEX { 4.0 } else { 1.0 });
    let [mut assembly, mut panels, mut updates] = [Cost::default(); 3];
    for front in fronts {
        let (pivots, passed) = (f64::from(front.pivots), f64::from(front.update_order()));
        let (panel, update) = (bytes * pivots * (pivots + passed), bytes * passed * passed / 2.0);
        // Each update matrix is read once more, by the parent.
        assembly.bytes += panel + 2.0 * update;
        assembly.flops += update / size_of::<F::Real>() as f64;
        panels.bytes += 2.0 * panel;
        panels.flops += flops * pivots * pivots * (pivots / 3.0 + passed);
        updates.bytes += panel + 2.0 * update;
        updates.flops += flops * pivots * passed * passed;
    }
    [assembly, panels, updates]
}

impl Step {
    /// Tiled `fronts` are in descending order of pivots.
    pub fn new<F: Scalar>(
        tables: &mut HostTables,
        fronts: Range<usize>,
        class: Class,
        kind: Kind,
        clears: bool,
    ) -> Self {
        let tiled = (class == Class::Tiled).then(|| {
            let windows = tables.fronts[fronts.start].windows();
            let step = |step: u32| {
                let count = tables.fronts[fronts.clone()]
                    .partition_point(|front| front.pivots > step * WINDOW as u32);
                let fronts = || fronts.start..fronts.start + count;
                WindowStep {
                    windows: BlockRanges::one_each(fronts()),
                    below: tables.share(fronts(), |front| PanelSolve::<F>::blocks(front, step)),
                    updates: tables.share(fronts(), |front| SchurUpdate::<F>::blocks(front, kind, step)),
                }
            };
            Tiled {
                windows: (0..windows).map(step).collect(),
                assemble: tables.share(fronts.clone(), |front| Assemble::<F>::blocks(front, kind)),
                add_entries: tables.share(fronts.clone(), AddEntries::<F>::blocks),
                last: tables
                    .share(fronts.clone(), |front| SchurUpdate::<F>::blocks(front, kind, UpdateRange::LAST)),
                clears: clears && kind != Kind::Cholesky,
            }
        });
        Self {
            class,
            tiled,
            costs: costs::<F>(&tables.fronts[fronts.clone()], kind),
            fronts: BlockRanges::one_each(fronts),
        }
    }
}

/// What the kernels of one batch have in common.
#[derive(Clone, Copy)]
pub(super) struct Launcher<'a, F: Scalar> {
    pub gpu: &'a Stream,
    pub table: FrontTable<'a>,
    pub number: usize,
    pub panels: Panels<'a, F>,
    pub entries: Entries<'a, F>,
    pub window_pivots: Out<'a, WindowPivots>,
    /// For each front of the table. Zero at first.
    pub done: Out<'a, u32>,
    pub tickets: Out<'a, u32>,
    pub tally: Out<'a, Tally>,
    pub limits: PivotLimits,
}

/// Evaluates `$launch` with `$constant` as the number of `$kind`.
macro_rules! for_kind {
    ($kind:expr, $constant:ident => $launch:expr) => {
        for_kind!($kind, $constant => $launch, Cholesky Ldlt Lu)
    };
    ($kind:expr, $constant:ident => $launch:expr, $($name:ident)*) => {
        match $kind {$(
            Kind::$name => {
                const $constant: u32 = Kind::$name as u32;
                $launch
            }
        )*}
    };
}

impl<'a, F: Scalar> Launcher<'a, F> {
    fn batch(&self, ranges: &BlockRanges) -> BatchLayout<'a> {
        batch_layout(self.table, self.tally, self.number, ranges)
    }

    pub fn factor(&self, step: &Step) -> Result<()> {
        let (Self { gpu, panels, entries, .. }, [assembly, in_panels, updates]) = (*self, step.costs);
        let Some(tiled) = &step.tiled else {
            let cost =
                Cost { bytes: assembly.bytes, flops: assembly.flops + in_panels.flops + updates.flops };
            return gpu.measure("small fronts", cost, || self.factor_small(step));
        };
        gpu.measure("assembly", assembly, || {
            gpu.launch(tiled.assemble.blocks, Assemble { batch: self.batch(&tiled.assemble), panels })?;
            gpu.launch(
                tiled.add_entries.blocks,
                AddEntries { batch: self.batch(&tiled.add_entries), panels, entries },
            )
        })?;
        gpu.measure("panels", in_panels, || self.factor_panels(tiled))?;
        gpu.measure("schur updates", updates, || self.update(&tiled.last, UpdateRange::LAST))
    }

    /// Of tiled fronts that have been assembled, and have no update matrices.
    pub fn factor_panels_alone(&self, step: &Step) -> Result<()> {
        self.factor_panels(step.tiled.as_ref().expect("the step is of tiled fronts"))
    }

    fn factor_small(&self, Step { class, fronts, .. }: &Step) -> Result<()> {
        let Self { gpu, panels, entries, window_pivots, tickets, limits, .. } = *self;
        let (batch, blocks, done) =
            (self.batch(fronts), fronts.blocks, self.done.skip(fronts.first()).slice(0..fronts.blocks));
        for_kind!(self.table.kind, KIND => if *class == Class::HalfWindow {
            gpu.launch(blocks, FactorSmall::<F, KIND, 8> { batch, panels, entries, window_pivots, done, tickets, limits })
        } else {
            gpu.launch(blocks, FactorSmall::<F, KIND, 16> { batch, panels, entries, window_pivots, done, tickets, limits })
        })
    }

    fn factor_panels(&self, tiled: &Tiled) -> Result<()> {
        let Self { gpu, panels, window_pivots, limits, .. } = *self;
        for (WindowStep { windows, below, updates }, step) in tiled.windows.iter().zip(0..) {
            let (batch, negligible) = (self.batch(windows), limits.negligible);
            for_kind!(self.table.kind, KIND => {
                gpu.launch(windows.blocks, FactorWindow::<F, KIND> { batch, panels, window_pivots, negligible, step })
            })?;
            let batch = self.batch(below);
            gpu.launch(below.blocks, PanelSolve { batch, panels, window_pivots, limits, step })?;
            if tiled.clears {
                gpu.launch(below.blocks, ClearFailed { batch, panels, window_pivots, step })?;
            }
            self.update(updates, step)?;
        }
        Ok(())
    }

    fn update(&self, ranges: &BlockRanges, step: u32) -> Result<()> {
        let multiprocessors = self.gpu.card().multiprocessors as u32;
        self.gpu.launch(
            ranges.blocks,
            SchurUpdate { batch: self.batch(ranges), panels: self.panels, step, multiprocessors },
        )
    }
}

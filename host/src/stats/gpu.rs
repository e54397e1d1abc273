//! The GPU backend: cells that stay on the card, or that go through it in blocks where they do not fit.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use hotloop_device::stats::cell::{Planes, TILE};
use hotloop_device::stats::fields::Shape;
use hotloop_device::stats::{UpdateMoments, UpdateSobol};

use super::Tally;
use super::cpu::CpuStore;
use super::gpu_parser::{Parser, Target};
use super::store::{Open, Store, zeros};
use crate::gpu::Buffer;
use crate::report::Cost;
use crate::{Gpu, Result};

/// Made on first use, and shared by the tables of an ensemble.
#[derive(Clone, Default)]
pub(super) struct SharedParser(Arc<Mutex<Option<Parser>>>);

impl SharedParser {
    /// Lends the parser to `work`, and drops it if that fails.
    pub fn with<T>(&self, gpu: &Gpu, work: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
        let mut shared = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut parser = shared.take().map_or_else(|| Parser::new(gpu), Ok)?;
        work(&mut parser).inspect(|_| *shared = Some(parser))
    }
}

pub(super) struct GpuStore {
    gpu: Gpu,
    parser: SharedParser,
    cells: usize,
    planes: Planes,
    words: Buffer<f64>,
    /// One after another.
    slots: Buffer<f64>,
    /// The inputs of each slot's run, likewise.
    inputs: Buffer<f64>,
    /// The labels of the first shape that was parsed, and their bounds.
    labels: Option<(Buffer<u8>, Buffer<u32>)>,
}

fn cost(cells: usize, bytes: usize, flops: usize) -> Cost {
    Cost { bytes: (cells * bytes) as f64, flops: (cells * flops) as f64 }
}

impl GpuStore {
    /// The card's memory that a store takes for each cell.
    pub fn bytes_per_cell(planes: Planes, slots: usize) -> usize {
        (planes.count() + slots) * size_of::<f64>()
    }

    pub fn new(gpu: &Gpu, parser: SharedParser, cells: usize, planes: Planes, slots: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            parser,
            cells,
            planes,
            words: gpu.zeroed(cells.next_multiple_of(TILE) * planes.count())?,
            slots: gpu.allocate(slots * cells)?,
            inputs: gpu.allocate(slots * (planes.thresholds + planes.parameters) as usize)?,
            labels: None,
        })
    }

    fn range(&self, slot: usize) -> Range<usize> {
        slot * self.cells..(slot + 1) * self.cells
    }
}

impl Store for GpuStore {
    fn set_words(&mut self, words: &[f64]) -> Result<()> {
        self.gpu.write(self.words.output().slice(0..words.len()), words)
    }

    fn words(&self) -> Result<Vec<f64>> {
        let mut words = zeros(self.words.len())?;
        self.gpu.read(&mut words, self.words.input())?;
        Ok(words)
    }

    fn load(&mut self, slot: usize, values: &[f64]) -> Result<()> {
        let range = self.range(slot);
        self.gpu.write(self.slots.output().slice(range), values)
    }

    fn parse(&mut self, slots: usize, shape: Shape, open: Open) -> Result<Vec<bool>> {
        let (labels, label_bounds) = match &self.labels {
            Some(labels) => labels,
            None => {
                self.labels.insert((self.gpu.upload(shape.labels)?, self.gpu.upload(shape.label_bounds)?))
            }
        };
        let target = Target { shape, labels, label_bounds, values: &mut self.slots, slots };
        self.parser.with(&self.gpu, |parser| parser.parse(target, open))
    }

    fn update(&mut self, runs: &[(usize, Vec<f64>)]) -> Result<()> {
        let Self { gpu, cells, planes, .. } = &*self;
        let (gpu, cells, planes) = (gpu.clone(), *cells, *planes);
        let inputs: Vec<_> = runs.iter().flat_map(|(_, inputs)| inputs).copied().collect();
        if !inputs.is_empty() {
            gpu.write(self.inputs.output().slice(0..inputs.len()), &inputs)?;
        }
        let cost = cost(cells * runs.len(), UpdateMoments::bytes(planes), UpdateMoments::FLOPS);
        gpu.measure("welford", cost, || {
            runs.iter().enumerate().try_for_each(|(index, (slot, inputs))| {
                let values = self.slots.input().slice(self.range(*slot));
                let inputs = self.inputs.input().skip(index * inputs.len());
                gpu.launch_for(cells, UpdateMoments { cells: self.words.output(), values, inputs, planes })
            })
        })
    }

    fn update_sobol(&mut self, parameter: usize, slots: [usize; 3]) -> Result<()> {
        let runs = slots.map(|slot| self.range(slot)).map(|range| self.slots.input().slice(range));
        let kernel = UpdateSobol {
            cells: self.words.output(),
            runs,
            planes: self.planes,
            parameter: parameter as u32,
        };
        let cost = cost(self.cells, UpdateSobol::BYTES, UpdateSobol::FLOPS);
        self.gpu.measure("sobol", cost, || self.gpu.launch_for(self.cells, kernel))
    }
}

/// A table too large for the card. It stays on the host, where it is parsed, and is updated a block at a time.
pub(super) struct BlockStore {
    host: CpuStore,
    block: GpuStore,
    block_cells: usize,
}

impl BlockStore {
    /// Takes about `card_bytes` of the card's memory.
    pub fn new(gpu: &Gpu, tally: &Tally, slots: usize, card_bytes: usize) -> Result<Self> {
        let planes = tally.plan.planes();
        let block_cells = (card_bytes / GpuStore::bytes_per_cell(planes, slots) / TILE).max(1) * TILE;
        let block = GpuStore::new(gpu, SharedParser::default(), block_cells, planes, slots)?;
        Ok(Self { host: CpuStore::new(tally, slots)?, block, block_cells })
    }

    /// Brings each block of the moments and of these slots to the card, for `update`.
    fn for_each_block(
        &mut self,
        slots: &[usize],
        update: impl Fn(&mut GpuStore) -> Result<()>,
    ) -> Result<()> {
        let Self { host, block, block_cells } = self;
        for (index, words) in host.words.chunks_mut(*block_cells * host.planes.count()).enumerate() {
            let cells = index * *block_cells..host.cells.min((index + 1) * *block_cells);
            block.cells = cells.len();
            block.set_words(words)?;
            slots.iter().try_for_each(|&slot| block.load(slot, &host.slots[slot][cells.clone()]))?;
            update(block)?;
            block.gpu.read(words, block.words.input().slice(0..words.len()))?;
        }
        Ok(())
    }
}

impl Store for BlockStore {
    fn set_words(&mut self, words: &[f64]) -> Result<()> {
        self.host.set_words(words)
    }

    fn words(&self) -> Result<Vec<f64>> {
        self.host.words()
    }

    fn into_words(self: Box<Self>) -> Result<Vec<f64>> {
        Ok(self.host.words)
    }

    fn load(&mut self, slot: usize, values: &[f64]) -> Result<()> {
        self.host.load(slot, values)
    }

    fn parse(&mut self, slots: usize, shape: Shape, open: Open) -> Result<Vec<bool>> {
        self.host.parse(slots, shape, open)
    }

    fn update(&mut self, runs: &[(usize, Vec<f64>)]) -> Result<()> {
        let slots: Vec<_> = runs.iter().map(|(slot, _)| *slot).collect();
        self.for_each_block(&slots, |block| block.update(runs))
    }

    fn update_sobol(&mut self, parameter: usize, slots: [usize; 3]) -> Result<()> {
        self.for_each_block(&slots, |block| block.update_sobol(parameter, slots))
    }
}

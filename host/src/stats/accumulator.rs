//! Adding runs to an ensemble, on any backend.

use hotloop_device::stats::fields::Shape;

use super::cpu::CpuStore;
use super::gpu::{BlockStore, GpuStore, SharedParser};
use super::store::{Open, Store};
use super::{Moments, Plan, Tally};
use crate::{Backend, Error, Result};

/// Left free on the card, for the parser and for the blocks of tables that do not fit.
const RESERVE_BYTES: usize = 256 << 20;
const BLOCK_BYTES: usize = 32 << 20;

/// Makes accumulators that share one backend's buffers.
pub struct Engine {
    backend: Backend,
    parser: SharedParser,
    card_bytes: usize,
}

impl Engine {
    pub fn new(backend: &Backend) -> Self {
        Self { backend: backend.clone(), parser: SharedParser::default(), card_bytes: usize::MAX }
    }

    /// Keeps each accumulator within about this much of a card's memory, rather than within what is free.
    pub fn with_card_bytes(self, card_bytes: usize) -> Self {
        Self { card_bytes, ..self }
    }

    /// The runs that are best staged together: one for each thread, or two where a pause leaves the bus idle.
    pub(crate) fn batch_runs(&self) -> usize {
        let each = if matches!(self.backend, Backend::Cpu) { 1 } else { 2 };
        (each * rayon::current_num_threads()).clamp(4, 32)
    }

    /// Does now what the first parsing of a text would wait for.
    pub(crate) fn prepare_to_parse(&self) -> Result<()> {
        match &self.backend {
            Backend::Cpu => Ok(()),
            Backend::Gpu(gpu) => self.parser.with(gpu, |_| Ok(())),
        }
    }

    /// An empty accumulator with room for `slots` staged runs, or for one of the plan's groups if that is more.
    pub fn accumulator(&self, cells: usize, plan: Plan, slots: usize) -> Result<Accumulator> {
        let tally = Tally::new(cells, plan)?;
        let (planes, slots) = (tally.plan.planes(), slots.max(tally.plan.group_len()));
        let store: Box<dyn Store> = match &self.backend {
            Backend::Cpu => Box::new(CpuStore::new(&tally, slots)?),
            Backend::Gpu(gpu) => {
                let room = gpu.free_bytes()?.saturating_sub(RESERVE_BYTES).min(self.card_bytes);
                if cells * GpuStore::bytes_per_cell(planes, slots) <= room {
                    Box::new(GpuStore::new(gpu, self.parser.clone(), cells, planes, slots)?)
                } else {
                    Box::new(BlockStore::new(gpu, &tally, slots, BLOCK_BYTES.min(self.card_bytes))?)
                }
            }
        };
        Ok(Accumulator { tally, store, slots })
    }
}

/// The running moments of one table.
///
/// A run in memory is added with [`Accumulator::push`]. A run in files is first staged in a slot, so that all its
/// tables can be checked before any is folded in.
pub struct Accumulator {
    tally: Tally,
    store: Box<dyn Store>,
    slots: usize,
}

impl Accumulator {
    /// An empty ensemble of runs with `cells` values each.
    pub fn new(backend: &Backend, cells: usize, plan: Plan) -> Result<Self> {
        Engine::new(backend).accumulator(cells, plan, 1)
    }

    /// Adds a run: a value for each cell, where NaN means absent, and one for each of the plan's parameters.
    /// A run that is refused changes nothing.
    pub fn push(&mut self, values: &[f64], parameters: &[f64]) -> Result<()> {
        self.push_group(&[(values, parameters)])
    }

    /// Adds the values and parameters of each run in one group of the plan's Saltelli design.
    pub fn push_group(&mut self, runs: &[(&[f64], &[f64])]) -> Result<()> {
        let expected = self.tally.plan.group_len();
        if runs.len() != expected {
            return Err(Error::Input(format!(
                "this plan takes {expected} runs at a time, not {}",
                runs.len()
            )));
        }
        for (slot, (values, _)) in runs.iter().enumerate() {
            if let Some(cell) = values.iter().position(|value| value.is_infinite()) {
                return Err(Error::Input(format!(
                    "value {cell} of the run is infinite; pass NaN to leave it out"
                )));
            }
            self.stage(slot, values)?;
        }
        self.fold(&runs.iter().map(|(_, parameters)| *parameters).enumerate().collect::<Vec<_>>())
    }

    /// Puts a run's values, each finite or NaN, into a slot.
    pub(crate) fn stage(&mut self, slot: usize, values: &[f64]) -> Result<()> {
        let cells = self.tally.cells;
        if values.len() != cells {
            return Err(Error::Input(format!(
                "the run has {} values, where {cells} are expected",
                values.len()
            )));
        }
        self.store.load(slot, values)
    }

    /// Parses a text into each of the first `slots` slots, and says which the fast path took. Every call must
    /// pass the same shape.
    pub(crate) fn stage_texts(&mut self, slots: usize, shape: Shape, open: Open) -> Result<Vec<bool>> {
        assert!(slots <= self.slots && shape.rows() * shape.columns as usize == self.tally.cells);
        self.store.parse(slots, shape, open)
    }

    /// Adds the runs in these slots, with these parameters, in order. They must make whole groups.
    pub(crate) fn fold(&mut self, runs: &[(usize, &[f64])]) -> Result<()> {
        let Plan { parameters, saltelli, .. } = self.tally.plan;
        let groups = runs.chunks(self.tally.plan.group_len());
        assert!(runs.len() <= self.slots && runs.iter().all(|(slot, _)| *slot < self.slots));
        if runs
            .iter()
            .any(|(_, values)| values.len() != parameters || !values.iter().all(|value| value.is_finite()))
        {
            return Err(Error::Input(format!(
                "each run needs a finite value for each of {parameters} parameters"
            )));
        }
        if let Some(design) = saltelli
            && !groups
                .clone()
                .all(|group| design.is_group(&group.iter().map(|run| run.1).collect::<Vec<_>>()))
        {
            return Err(Error::Input("the runs' parameters are not those of a Saltelli group".into()));
        }

        let inputs: Vec<_> =
            runs.iter().map(|&(slot, parameters)| (slot, self.tally.count(parameters))).collect();
        self.store.update(&inputs)?;
        for group in groups.filter(|_| saltelli.is_some()) {
            let (a, b) = (group[0].0, group[group.len() - 1].0);
            (0..parameters).try_for_each(|i| self.store.update_sobol(i, [a, b, group[1 + i].0]))?;
        }
        Ok(())
    }

    /// Goes on from earlier moments of the same cells and plan, in place of what was accumulated here.
    pub fn resume(&mut self, moments: &Moments) -> Result<()> {
        if (moments.cells(), moments.plan()) != (self.tally.cells, &self.tally.plan) {
            return Err(Error::Input("these moments are of other cells or statistics".into()));
        }
        self.tally = moments.tally.clone();
        self.store.set_words(&moments.words)
    }

    /// A copy of the moments so far.
    pub fn moments(&self) -> Result<Moments> {
        Ok(Moments { tally: self.tally.clone(), words: self.store.words()? })
    }

    pub fn into_moments(self) -> Result<Moments> {
        Ok(Moments { tally: self.tally, words: self.store.into_words()? })
    }
}

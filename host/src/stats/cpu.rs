//! The CPU backend: a thread for each text, then a thread for each tile of cells.

use hotloop_device::stats::cell::{self, Planes, TILE};
use hotloop_device::stats::fields::{Position, Shape, parse_span};
use rayon::prelude::*;

use super::Tally;
use super::store::{Chunks, Open, POWERS, Store, Text, end_of, zeros};
use crate::Result;

/// Small enough to stay in a core's cache between reading and parsing.
const CHUNK_BYTES: usize = 1 << 19;
const TILES_PER_TASK: usize = 8;

pub(super) struct CpuStore {
    pub cells: usize,
    pub planes: Planes,
    pub words: Vec<f64>,
    pub slots: Vec<Vec<f64>>,
}

impl CpuStore {
    pub fn new(tally: &Tally, slots: usize) -> Result<Self> {
        let slots = (0..slots).into_par_iter().map(|_| zeros(tally.cells)).collect::<Result<_>>()?;
        Ok(Self { cells: tally.cells, planes: tally.plan.planes(), words: zeros(tally.words())?, slots })
    }

    /// Calls `visit` with each tile's words, the slots, and the tile's cells.
    fn for_each_tile(&mut self, visit: impl Fn(&mut [f64], &[Vec<f64>], std::ops::Range<usize>) + Sync) {
        let tiles =
            self.words.par_chunks_mut(TILE * self.planes.count()).enumerate().with_min_len(TILES_PER_TASK);
        tiles.for_each(|(tile, words)| {
            visit(words, &self.slots, tile * TILE..self.cells.min((tile + 1) * TILE))
        });
    }
}

fn parse_text(text: Text, shape: Shape, values: &mut [f64]) -> Option<()> {
    let (dialect, mut chunks) = (text.0, Chunks::new(text));
    let mut buffer = vec![0; CHUNK_BYTES];
    let mut position = Position::default();
    values.fill(f64::NAN);
    while let length @ 1.. = chunks.next(&mut buffer)? {
        let store = |cell, value| values[cell] = value;
        position = parse_span(&buffer[..length], 0..length, position, (dialect, shape), POWERS, store)?;
    }
    (position == end_of(shape)).then_some(())
}

impl Store for CpuStore {
    fn set_words(&mut self, words: &[f64]) -> Result<()> {
        self.words.copy_from_slice(words);
        Ok(())
    }

    fn words(&self) -> Result<Vec<f64>> {
        Ok(self.words.clone())
    }

    fn into_words(self: Box<Self>) -> Result<Vec<f64>> {
        Ok(self.words)
    }

    fn load(&mut self, slot: usize, values: &[f64]) -> Result<()> {
        self.slots[slot].copy_from_slice(values);
        Ok(())
    }

    fn parse(&mut self, slots: usize, shape: Shape, open: Open) -> Result<Vec<bool>> {
        let slots = self.slots[..slots].par_iter_mut().enumerate().with_max_len(1);
        Ok(slots
            .map(|(slot, values)| open(slot).and_then(|text| parse_text(text, shape, values)).is_some())
            .collect())
    }

    fn update(&mut self, runs: &[(usize, Vec<f64>)]) -> Result<()> {
        let planes = self.planes;
        self.for_each_tile(|words, slots, cells| {
            for (slot, inputs) in runs {
                for (lane, &value) in slots[*slot][cells.clone()].iter().enumerate() {
                    cell::update(&mut words[lane..], planes, value, |input| inputs[input]);
                }
            }
        });
        Ok(())
    }

    fn update_sobol(&mut self, parameter: usize, runs: [usize; 3]) -> Result<()> {
        let planes = self.planes;
        self.for_each_tile(|words, slots, cells| {
            for (lane, cell) in cells.enumerate() {
                cell::update_sobol(&mut words[lane..], planes, parameter, runs.map(|slot| slots[slot][cell]));
            }
        });
        Ok(())
    }
}

//! The CPU backend: a thread for each text, then a thread for each tile of cells.

use hotloop_device::stats::cell::{self, Planes, TILE};
use hotloop_device::stats::fields::{Position, Shape, parse_span};
use hotloop_device::stats::figures;
use rayon::prelude::*;

use super::Pieces;
use super::reducer::Update;
use super::text::{Chunks, POWERS, Text, end_of};

/// Small enough to stay in a core's cache between reading and parsing.
const CHUNK_BYTES: usize = 1 << 19;
const TILES_PER_TASK: usize = 8;

fn parse_text(Text { dialect, places, rows }: Text, shape: Shape, values: &mut [f64]) -> Option<()> {
    let mut chunks = Chunks::new(rows, dialect);
    let mut buffer = vec![0; CHUNK_BYTES];
    let mut position = Position::default();
    values.fill(f64::NAN);
    while let length @ 1.. = chunks.next(&mut buffer)? {
        let store = |cell, value| values[cell] = value;
        position =
            parse_span(&buffer[..length], 0..length, position, (dialect, shape, &places), POWERS, store)?;
    }
    (position == end_of(shape)).then_some(())
}

pub(super) fn parse(texts: Vec<Option<Text>>, shape: Shape, slots: &mut [f64]) -> Vec<bool> {
    let slots = slots.par_chunks_mut(shape.rows() * shape.columns as usize);
    let parse =
        |(text, values): (Option<Text>, _)| text.and_then(|text| parse_text(text, shape, values)).is_some();
    texts.into_par_iter().zip(slots).with_max_len(1).map(parse).collect()
}

pub(super) fn update(words: &mut [f64], planes: Planes, slots: &[f64], cells: usize, updates: &[Update]) {
    let tiles = words.par_chunks_mut(TILE * planes.count()).enumerate().with_min_len(TILES_PER_TASK);
    tiles.for_each(|(tile, words)| {
        let lanes = TILE.min(cells - tile * TILE);
        let values = |slot: usize| &slots[slot * cells + tile * TILE..][..lanes];
        for update in updates {
            match *update {
                // With the planes known to the compiler, the usual case has no loops and no tests of bounds.
                Update::Run { slot, .. } if planes == Planes::default() => {
                    let words = &mut words[..TILE * Planes::default().count()];
                    for (lane, &value) in (0..TILE).zip(values(slot)) {
                        cell::update(&mut words[lane..], Planes::default(), (value, 1.0), |_| 0.0);
                    }
                }
                Update::Run { slot, weight, ref inputs } => {
                    for (lane, &value) in values(slot).iter().enumerate() {
                        cell::update(&mut words[lane..], planes, (value, weight), |input| inputs[input]);
                    }
                }
                Update::Sobol { factor, slots, ba } => (0..lanes).for_each(|lane| {
                    let value = |slot| values(slot)[lane];
                    cell::update_sobol(&mut words[lane..], planes, factor, slots.map(value), ba.map(value));
                }),
                Update::Morris { factor, slots, earlier } => (0..lanes).for_each(|lane| {
                    let step = slots.map(|slot| values(slot)[lane]);
                    cell::update_morris(&mut words[lane..], planes, factor, step, earlier);
                }),
            }
        }
    });
}

pub(super) fn figures(values: &[f64], pieces: &Pieces) -> Vec<f64> {
    let (columns, count) = (pieces.is_timed.len(), pieces.rows.len());
    let cells = pieces.durations.len() * columns;
    let mut all = vec![0.0; values.len() / cells * pieces.len()];
    all.par_chunks_mut(columns * pieces.width()).enumerate().for_each(|(index, of_piece)| {
        for (column, of_column) in of_piece.chunks_mut(pieces.width()).enumerate() {
            let values = &values[index / count * cells + column..];
            figures::reduce(
                pieces.rows[index % count],
                |row| values[row * columns],
                pieces.thresholds.iter().copied(),
                |row| if pieces.is_timed[column] != 0 { pieces.durations[row].into() } else { 1.0 },
                |figure, value| of_column[figure] = value,
            );
        }
    });
    all
}

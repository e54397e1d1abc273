//! The kernels that turn a chunk of a table's text into numbers.
//!
//! Each thread owns [`SPAN`] bytes and the fields that start in them, whatever the table's shape. [`Locate`] finds
//! the row and field at which each span starts, by a scan; [`Parse`] then reads the fields. A chunk starts with a
//! field and ends with a separator or a line end. The reference is the host's `formats::table::read`.

use core::ops::Range;

use super::fields::{Dialect, Position, Shape, parse_span};
use crate::intrinsics::thread::{block_idx_x, index_1d, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, warp_id, warp_shuffle_idx, warp_shuffle_up};
use crate::{In, Out, Plain, SharedMemory};

/// The bytes of text that a thread owns.
pub const SPAN: usize = 64;
const THREADS: usize = 256;
const WARPS: usize = THREADS / WARP_SIZE;

// SAFETY: two `u32`s.
unsafe impl Plain for Position {}

/// How far a file has been read, and whether it was declined, which `row` 1 means. All zeros at its start.
pub type Progress = [Position; 2];

#[inline(always)]
fn span_of_thread(text: In<u8>) -> Range<usize> {
    let start = index_1d() * SPAN;
    start..text.len().min(start + SPAN)
}

/// The distances of the lower lanes joined, and those of the whole warp.
#[inline(always)]
fn scan_warp(mut distance: Position) -> (Position, Position) {
    for step in 0..WARP_SIZE.ilog2() {
        let lower = warp_shuffle_up(distance, 1 << step);
        if lane_id() >= 1 << step {
            distance = lower.then(distance);
        }
    }
    let lower = warp_shuffle_up(distance, 1);
    (if lane_id() == 0 { Position::default() } else { lower }, warp_shuffle_idx(distance, WARP_SIZE - 1))
}

/// Measures the text: a byte read for each byte.
///
/// `within_block[i]` receives the distance from the start of thread `i`'s block to its span, for every thread of
/// the launch. `blocks[0]` receives the position of the chunk from `progress`, and `blocks[b + 1]` the distance
/// across block `b`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Locate<'a> {
    pub text: In<'a, u8>,
    pub progress: In<'a, Position>,
    pub within_block: Out<'a, Position>,
    pub blocks: Out<'a, Position>,
    pub separator: u8,
}
kernel!(locate_fields(Locate<'_>), threads = THREADS, shared = SharedMemory::bytes::<Position>(WARPS));

impl Locate<'_> {
    fn run(self) {
        let span = span_of_thread(self.text);
        let step = |distance: Position, byte| distance.after(byte, self.separator);
        let distance = if span.len() == SPAN {
            let words = self.text.cast::<[u64; SPAN / 8]>().get(index_1d());
            words.iter().fold(Position::default(), |distance, word| {
                word.to_le_bytes().into_iter().fold(distance, step)
            })
        } else {
            span.map(|at| self.text.get(at)).fold(Position::default(), step)
        };

        let (within_warp, of_warp) = scan_warp(distance);
        let warps = SharedMemory::of_block().take(WARPS);
        if lane_id() == 0 {
            warps.set(warp_id(), of_warp);
        }
        sync_threads();
        let before = (0..warp_id()).fold(Position::default(), |sum, warp| sum.then(warps.get(warp)));
        self.within_block.set(index_1d(), before.then(within_warp));
        if thread_idx_x() == THREADS - 1 {
            self.blocks.set(block_idx_x() + 1, before.then(of_warp));
        }
        if index_1d() == 0 {
            self.blocks.set(0, self.progress.get(0));
        }
    }
}

/// Parses the text that [`Locate`] measured, on as many blocks: a byte read for each byte, and 8 written a number.
///
/// `values` has an element for each cell of the shape, and keeps what it had where a cell is blank. No two fields
/// have one position, nor one column in `places`, so no two threads write one cell.
/// `progress` is a [`Progress`], which the last span advances.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Parse<'a> {
    pub text: In<'a, u8>,
    pub within_block: In<'a, Position>,
    pub blocks: In<'a, Position>,
    pub labels: In<'a, u8>,
    pub label_bounds: In<'a, u32>,
    pub places: In<'a, u32>,
    pub powers: In<'a, u64>,
    pub values: Out<'a, f64>,
    pub progress: Out<'a, Position>,
    pub columns: u32,
    pub dialect: Dialect,
}
kernel!(parse_fields(Parse<'_>), threads = THREADS);

impl Parse<'_> {
    fn run(self) {
        let earlier = block_idx_x() + 1;
        let each = earlier.div_ceil(WARP_SIZE);
        let share = lane_id() * each..earlier.min((lane_id() + 1) * each);
        let (_, block_start) =
            scan_warp(share.fold(Position::default(), |sum, b| sum.then(self.blocks.get(b))));

        let span = span_of_thread(self.text);
        if span.is_empty() {
            return;
        }
        let is_last = span.end == self.text.len();
        let start = block_start.then(self.within_block.get(index_1d()));
        let shape = Shape {
            columns: self.columns,
            labels: self.labels.as_slice(),
            label_bounds: self.label_bounds.as_slice(),
        };
        let store = |cell, value| self.values.set(cell, value);
        let form = (self.dialect, shape, self.places.as_slice());
        if parse_span(self.text.as_slice(), span, start, form, self.powers.as_slice(), store).is_none() {
            self.progress.publish(1, Position { row: 1, field: 0 });
        }
        if is_last {
            self.progress.set(0, block_start.then(self.blocks.get(earlier)));
        }
    }
}

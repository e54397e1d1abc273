//! Cuts a pattern into the [tiles](super::tiles) that products read. The reference is a product through them.

use core::ops::RangeInclusive;

use super::rows::Structure;
use super::tiles::{BLOCK_ROWS, PAGE_BITS, PAGES, SLOTS, TILE_ENTRIES, Tile, kind};
use crate::intrinsics::thread::{block_idx_x, index_1d, sync_threads, thread_idx_x};
use crate::intrinsics::warp::{WARP_SIZE, lane_id};
use crate::{In, Out, SharedMemory, warp};

/// The rows that one block cuts. No tile spans two bands.
pub const BAND_ROWS: usize = 96 * 128;
/// A longer row is cut into pieces, a warp each.
pub const LONGEST_WHOLE_ROW: usize = 8192;
pub const PIECE_ENTRIES: usize = LONGEST_WHOLE_ROW / 4;
/// Rows of one pattern make a block if they are this long.
const BLOCK_LENGTHS: RangeInclusive<usize> = 40..=2048;
const CUT_THREADS: usize = 1024;

/// A row's mark has these bits, above the number of rows in a tile that would start there.
const STARTS_BLOCK: u8 = 64;
const LEFT_OUT: u8 = 128;
const ROW_COUNT: u8 = STARTS_BLOCK - 1;

/// Places in the tally of a layout.
pub mod tally {
    pub const PIECES: usize = 0;
    pub const SHORT_ROWS: usize = 1;
    pub const NARROW_TILES: usize = 2;
    /// The indices of each width that a product reads.
    pub const NARROW_INDICES: usize = 3;
    pub const WIDE_INDICES: usize = 4;
    pub const LENGTH: usize = 5;
}

/// Thread `i` writes the low byte of offset `i`, and the bits of row `i`. Rows with a column from `width` on are left out.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MarkRows<'a> {
    pub a: Structure<'a>,
    pub starts: Out<'a, u8>,
    pub marks: Out<'a, u8>,
    pub width: usize,
}
kernel!(mark_rows(MarkRows<'_>), threads = 256);

impl MarkRows<'_> {
    fn run(self) {
        let (Self { a, .. }, i) = (self, index_1d());
        if i <= a.rows() {
            self.starts.set(i, a.offsets.get(i) as u8);
        }
        if i < a.rows() {
            let span = a.span(i);
            let is_alike = |other: usize| {
                let shift = a.span(other).start - span.start;
                a.span(other).len() == span.len()
                    && span.clone().all(|k| a.columns.get(k) == a.columns.get(k + shift))
            };
            let starts_block = BLOCK_LENGTHS.contains(&span.len())
                && i + BLOCK_ROWS <= a.rows().min((i + 1).next_multiple_of(BAND_ROWS))
                && (i + 1..i + BLOCK_ROWS).all(is_alike);
            let is_left_out = !span.is_empty() && a.columns.get(span.end - 1) as usize >= self.width;
            self.marks.set(i, if is_left_out { LEFT_OUT } else { STARTS_BLOCK * u8::from(starts_block) });
        }
    }
}

/// Block `b` cuts band `b`. It completes the marks, and sets `counts[i]` to the number of tiles that start at row `i`.
///
/// All threads work out where a tile from each row would end. One then follows those steps from the band's first row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CutBands<'a> {
    pub offsets: In<'a, u32>,
    pub marks: Out<'a, u8>,
    pub counts: Out<'a, u32>,
}
kernel!(cut_bands(CutBands<'_>), threads = CUT_THREADS, shared = BAND_ROWS * size_of::<u32>());

impl CutBands<'_> {
    fn run(self) {
        const IS_REACHED: u32 = 256;
        let (first, steps) = (block_idx_x() * BAND_ROWS, SharedMemory::of_block().take::<u32>(BAND_ROWS));
        let end = self.marks.len().min(first + BAND_ROWS);
        let own_rows = || (0..BAND_ROWS / CUT_THREADS).map(|k| first + k * CUT_THREADS + thread_idx_x());
        for i in own_rows().take_while(|&i| i < end) {
            let (start, mark) = (self.offsets.get(i), self.marks.get(i));
            let fits = |&last: &usize| {
                self.marks.get(last) == 0 && (self.offsets.get(last + 1) - start) as usize <= TILE_ENTRIES
            };
            let short = (i..end.min(i + WARP_SIZE)).take_while(fits).count();
            let rows = if mark == STARTS_BLOCK { BLOCK_ROWS } else { short.max(1) };
            steps.set(i - first, u32::from(mark) | rows as u32);
        }
        sync_threads();
        let mut at = if thread_idx_x() == 0 { 0 } else { BAND_ROWS };
        while at < end - first {
            let step = steps.get(at);
            steps.set(at, step | IS_REACHED);
            at += usize::from(step as u8 & ROW_COUNT);
        }
        sync_threads();
        for i in own_rows().take_while(|&i| i < end) {
            let step = steps.get(i - first);
            self.marks.set(i, step as u8);
            self.counts.set(i, u32::from(step & IS_REACHED != 0 && step as u8 & LEFT_OUT == 0));
        }
    }
}

/// Thread `i` describes the tile that starts at row `i`, if the scanned counts in `numbers` say that one does. Short rows are
/// taken for wide. A huge row lists its pieces wherever the `tally` has room.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DescribeTiles<'a> {
    pub offsets: In<'a, u32>,
    pub marks: In<'a, u8>,
    pub numbers: In<'a, u32>,
    pub tiles: Out<'a, Tile>,
    pub pieces: Out<'a, [u32; 2]>,
    pub tally: Out<'a, u32>,
}
kernel!(describe_tiles(DescribeTiles<'_>), threads = 256);

impl DescribeTiles<'_> {
    fn run(self) {
        let i = index_1d();
        if i >= self.marks.len() || self.numbers.get(i) == self.numbers.get(i + 1) {
            return;
        }
        let (mark, first) = (self.marks.get(i), self.offsets.get(i));
        let rows = mark & ROW_COUNT;
        let entries = self.offsets.get(i + usize::from(rows)) - first;
        let tile = |kind: u8, first: u32, extra: u32, entries: u32| Tile {
            first_row: i as u32,
            first,
            extra,
            shape: u32::from_le_bytes([kind, rows, entries as u8, 0]),
        };
        let (tile, indices) = match entries as usize {
            _ if mark & STARTS_BLOCK != 0 => {
                let length = entries / BLOCK_ROWS as u32;
                (tile(kind::BLOCK, first, length, 0), length)
            }
            1..=TILE_ENTRIES => (tile(kind::WIDE, first, 0, entries), 0),
            length @ 1.. if length <= LONGEST_WHOLE_ROW => (tile(kind::LONG, first, entries, 0), entries),
            _ => {
                let (count, step) = (entries.div_ceil(PIECE_ENTRIES as u32), PIECE_ENTRIES as u32);
                let start = self.tally.atomic_add(tally::PIECES, count);
                for k in 0..count {
                    self.pieces.set((start + k) as usize, [first + k * step, step.min(entries - k * step)]);
                }
                (tile(kind::PIECES, start, count, 0), entries)
            }
        };
        self.tiles.set(self.numbers.get(i) as usize, tile);
        if indices > 0 {
            self.tally.atomic_add(tally::WIDE_INDICES, indices);
        }
    }
}

/// Warp `t` makes tile `t` narrow, if its rows are short and their columns lie in few enough pages.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NarrowTiles<'a> {
    pub columns: In<'a, u32>,
    pub tiles: Out<'a, Tile>,
    pub pages: Out<'a, u32>,
    pub narrow: Out<'a, u16>,
    pub tally: Out<'a, u32>,
}
kernel!(narrow_tiles(NarrowTiles<'_>), threads = 256);

impl NarrowTiles<'_> {
    fn run(self) {
        const PLACED: u32 = u32::MAX;
        let (number, lane) = (index_1d() / WARP_SIZE, lane_id());
        if number >= self.tiles.len() {
            return;
        }
        let tile = self.tiles.get(number);
        let (first, entries) = (tile.first as usize + lane, tile.entries() as usize);
        let mut columns: [u32; SLOTS] = core::array::from_fn(|slot| {
            if lane + slot * WARP_SIZE < entries {
                self.columns.get(first + slot * WARP_SIZE)
            } else {
                PLACED
            }
        });
        let least = |columns: &[u32; SLOTS]| {
            warp::reduce((0..SLOTS).fold(PLACED, |least, slot| least.min(columns[slot])), u32::min)
        };
        for place in 0..PAGES {
            let page = least(&columns) >> PAGE_BITS << PAGE_BITS;
            if lane == 0 {
                self.pages.set(number * PAGES + place, page);
            }
            for slot in 0..SLOTS {
                if columns[slot] != PLACED && columns[slot] >> PAGE_BITS << PAGE_BITS == page {
                    let index = (columns[slot] - page) as usize * PAGES + place;
                    self.narrow.set(first + slot * WARP_SIZE, index as u16);
                    columns[slot] = PLACED;
                }
            }
        }
        let is_narrow = least(&columns) == PLACED;
        if lane == 0 && tile.kind() == kind::WIDE {
            self.tally.atomic_add(tally::SHORT_ROWS, tile.rows());
            let indices = if is_narrow { tally::NARROW_INDICES } else { tally::WIDE_INDICES };
            self.tally.atomic_add(indices, entries as u32);
            if is_narrow {
                self.tally.atomic_add(tally::NARROW_TILES, 1);
                self.tiles.set(number, Tile { shape: tile.shape & !255 | u32::from(kind::NARROW), ..tile });
            }
        }
    }
}

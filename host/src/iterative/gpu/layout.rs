//! Cuts a pattern into the tiles that the product kernels read.

use std::ops::Range;

use hotloop_device::In;
use hotloop_device::sparse::hierarchy::Rows;
use hotloop_device::sparse::tiles::{PAGE_BITS, PAGES, TILE_ENTRIES, Tile, Tiles, kind};
use rayon::prelude::*;

use crate::gpu::Buffer;
use crate::iterative::pattern::{Pattern, join};
use crate::report::Cost;
use crate::{Gpu, Result};

/// The rows that one thread cuts. No tile spans two bands.
const BAND_ROWS: usize = 96 * 128;
const TILE_ROWS: usize = 32;
/// Rows of one pattern get a tile of their own if they fill this much of it.
const FEWEST_BLOCK_ENTRIES: usize = 128;
const SHORTEST_BLOCK_ROW: usize = 32;
/// A longer row is cut into pieces of a quarter of this, a warp each.
const LONGEST_WHOLE_ROW: usize = 8192;

/// The tiles of some rows. Their indices and pieces are counted from the band's first.
#[derive(Default)]
struct Band {
    tiles: Vec<Tile>,
    pages: Vec<u32>,
    narrow: Vec<u16>,
    pieces: Vec<[u32; 2]>,
    wide_entries: usize,
}

impl Band {
    fn cut(pattern: &Pattern, Range { start: mut row, end }: Range<usize>) -> Self {
        let mut band = Self::default();
        while row < end {
            let fits =
                |last: &usize| (pattern.offsets[last + 1] - pattern.offsets[row]) as usize <= TILE_ENTRIES;
            let candidates = (row..end.min(row + TILE_ROWS)).take_while(fits);
            let count = match (block_rows(pattern, row..end), candidates.clone().next()) {
                (_, None) => band.push_long(pattern, row),
                (Some(count), _) => band.push_short(pattern, row..row + count, true),
                (None, _) => {
                    let others = candidates.skip(1).take_while(|&i| block_rows(pattern, i..end).is_none());
                    band.push_short(pattern, row..row + 1 + others.count(), false)
                }
            };
            row += count;
        }
        band
    }

    fn push(
        &mut self,
        rows: Range<usize>,
        kind: u8,
        [first, extra]: [usize; 2],
        [entries, length]: [usize; 2],
    ) -> usize {
        let shape = u32::from_le_bytes([kind, rows.len() as u8, entries as u8, length as u8]);
        self.tiles.push(Tile {
            first_row: rows.start as u32,
            first: first as u32,
            extra: extra as u32,
            shape,
        });
        self.pages.resize(self.tiles.len() * PAGES, 0);
        rows.len()
    }

    fn push_long(&mut self, pattern: &Pattern, row: usize) -> usize {
        let span = pattern.span(row);
        self.wide_entries += span.len();
        if span.len() <= LONGEST_WHOLE_ROW {
            return self.push(row..row + 1, kind::LONG, [span.start, span.len()], [0, 0]);
        }
        let (first, step) = (self.pieces.len(), LONGEST_WHOLE_ROW / 4);
        self.pieces.extend(span.clone().step_by(step).map(|at| [at as u32, step.min(span.end - at) as u32]));
        self.push(row..row + 1, kind::PIECES, [first, self.pieces.len() - first], [0, 0])
    }

    fn push_short(&mut self, pattern: &Pattern, rows: Range<usize>, is_block: bool) -> usize {
        let span = pattern.offsets[rows.start] as usize..pattern.offsets[rows.end] as usize;
        if span.is_empty() {
            return self.push(rows, kind::PIECES, [0, 0], [0, 0]);
        }
        let stored = if is_block { pattern.row(rows.start) } else { &pattern.columns[span.clone()] };
        let first_index = self.narrow.len();
        let kind = match self.push_narrow(stored) {
            Some(()) if is_block => kind::BLOCK,
            Some(()) => kind::NARROW,
            None => {
                self.narrow.truncate(first_index);
                self.wide_entries += span.len();
                kind::WIDE
            }
        };
        self.push(rows, kind, [span.start, first_index], [span.len(), stored.len()])
    }

    /// Fails if the columns lie in too many pages.
    fn push_narrow(&mut self, columns: &[u32]) -> Option<()> {
        let (mut pages, mut used) = ([0; PAGES], 0);
        for &column in columns {
            let page = column >> PAGE_BITS;
            let number = pages[..used].iter().position(|&known| known == page).unwrap_or(used);
            *pages.get_mut(number)? = page;
            used = used.max(number + 1);
            self.narrow.push(((number as u32) << PAGE_BITS | column & ((1 << PAGE_BITS) - 1)) as u16);
        }
        self.pages.extend(
            (0..).zip(pages).map(|(number, page): (u32, u32)| page.wrapping_sub(number) << PAGE_BITS),
        );
        Some(())
    }
}

/// How many of the first `rows` make a block tile, if they do.
fn block_rows(pattern: &Pattern, rows: Range<usize>) -> Option<usize> {
    let first = pattern.row(rows.start);
    if first.len() < SHORTEST_BLOCK_ROW {
        return None;
    }
    let same = |&i: &usize| pattern.row(i).first() == first.first() && pattern.row(i) == first;
    let count = 1 + rows.take(TILE_ENTRIES / first.len()).skip(1).take_while(same).count();
    (count > 1 && count * first.len() >= FEWEST_BLOCK_ENTRIES).then_some(count)
}

/// A pattern on the card.
pub struct Layout {
    pub rows: usize,
    pub cols: usize,
    pub offsets: Buffer<u32>,
    pub columns: Buffer<u32>,
    /// The first entry and the length of each piece of the huge rows.
    pub pieces: Buffer<[u32; 2]>,
    tiles: Buffer<Tile>,
    pages: Buffer<u32>,
    narrow: Buffer<u16>,
    starts: Buffer<u8>,
    /// Of one product, with `x` but not its result.
    pub cost: Cost,
}

impl Layout {
    pub fn new(gpu: &Gpu, pattern: &Pattern, with_tiles: bool) -> Result<Self> {
        let tiled_rows = if with_tiles { pattern.rows() } else { 0 };
        let cut = |band| Band::cut(pattern, band * BAND_ROWS..tiled_rows.min((band + 1) * BAND_ROWS));
        let bands: Vec<_> = (0..tiled_rows.div_ceil(BAND_ROWS)).into_par_iter().map(cut).collect();
        let (mut all, mut narrow, mut indices) = (Band::default(), Vec::new(), 0);
        for band in bands {
            all.tiles.extend(band.tiles.into_iter().map(|tile| match tile.kind() {
                kind::NARROW | kind::BLOCK => Tile { extra: tile.extra + indices as u32, ..tile },
                kind::PIECES => Tile { first: tile.first + all.pieces.len() as u32, ..tile },
                _ => tile,
            }));
            all.pages.extend(band.pages);
            all.pieces.extend(band.pieces);
            all.wide_entries += band.wide_entries;
            indices += band.narrow.len();
            narrow.push(band.narrow);
        }
        let starts: Vec<_> = pattern.offsets[..=tiled_rows].iter().map(|&offset| offset as u8).collect();
        let index_bytes = 2 * indices + 4 * all.wide_entries + starts.len() + 48 * all.tiles.len();
        Ok(Self {
            rows: pattern.rows(),
            cols: pattern.cols,
            offsets: gpu.upload(&pattern.offsets)?,
            columns: gpu.upload(&pattern.columns)?,
            pieces: gpu.upload(&all.pieces)?,
            tiles: gpu.upload(&all.tiles)?,
            pages: gpu.upload(&all.pages)?,
            narrow: gpu.upload(&join(&narrow))?,
            starts: gpu.upload(&starts)?,
            cost: Cost {
                bytes: (8 * (pattern.nnz() + pattern.cols) + index_bytes) as f64,
                flops: 2.0 * pattern.nnz() as f64,
            },
        })
    }

    pub fn nnz(&self) -> usize {
        self.columns.len()
    }

    pub fn tile_count(&self) -> usize {
        self.tiles.len()
    }

    pub fn by_rows<'a>(&'a self, values: &'a Buffer<f64>) -> Rows<'a> {
        Rows { offsets: self.offsets.input(), columns: self.columns.input(), values: values.input() }
    }

    /// `pieces` has the sums of this matrix's pieces.
    pub fn by_tiles<'a>(&'a self, values: &'a Buffer<f64>, pieces: In<'a, f64>, backwards: u32) -> Tiles<'a> {
        Tiles {
            tiles: self.tiles.input(),
            pages: self.pages.input(),
            narrow: self.narrow.input(),
            columns: self.columns.input(),
            starts: self.starts.input(),
            values: values.input(),
            pieces,
            backwards: backwards.into(),
        }
    }
}

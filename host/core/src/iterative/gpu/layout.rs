//! A pattern with the tiles that the product kernels read.

use std::ops::Deref;
use std::sync::Arc;

use hotloop_device::In;
use hotloop_device::sparse::tiles::{PAGES, Stored, Tile, Tiles};
use hotloop_device::sparse::tiling::{
    BAND_ROWS, CutBands, DescribeTiles, LONGEST_WHOLE_ROW, MarkRows, NarrowTiles, PIECE_ENTRIES, tally,
};

use super::pattern::{CardPattern, scan};
use crate::Result;
use crate::gpu::{Buffer, Stream};
use crate::report::Cost;

pub struct Layout {
    pattern: Arc<CardPattern>,
    /// Only if it multiplies vectors.
    pub tiling: Option<Tiling>,
}

impl Deref for Layout {
    type Target = CardPattern;

    fn deref(&self) -> &CardPattern {
        &self.pattern
    }
}

pub struct Tiling {
    /// The length of the vectors.
    pub width: usize,
    tiles: Buffer<Tile>,
    pages: Buffer<u32>,
    narrow: Buffer<u16>,
    starts: Buffer<u8>,
    pieces: Buffer<[u32; 2]>,
    piece_count: usize,
    /// Of one product, with `x` but not its result.
    pub cost: Cost,
}

impl Layout {
    /// Rows with a column from `width` on get no tile.
    pub fn new(gpu: &Stream, pattern: &Arc<CardPattern>, width: Option<usize>) -> Result<Self> {
        let tiling = width.map(|width| Tiling::new(gpu, pattern, width)).transpose()?;
        Ok(Self { pattern: pattern.clone(), tiling })
    }

    pub fn tiling(&self) -> &Tiling {
        self.tiling.as_ref().expect("the matrix is laid out for vectors")
    }

    /// `pieces` has the sums of this matrix's pieces.
    pub fn by_tiles<'a, V: Stored>(
        &'a self,
        values: &'a Buffer<V>,
        pieces: In<'a, f64>,
        backwards: u32,
    ) -> Tiles<'a, V> {
        assert_eq!(values.len(), self.nnz());
        let Tiling { tiles, pages, narrow, starts, .. } = self.tiling();
        Tiles {
            tiles: tiles.input(),
            pages: pages.input(),
            narrow: narrow.input(),
            columns: self.columns.input(),
            starts: starts.input(),
            values: values.input(),
            pieces,
            backwards: backwards.into(),
        }
    }
}

impl Tiling {
    fn new(gpu: &Stream, pattern: &CardPattern, width: usize) -> Result<Self> {
        let (a, rows, nnz) = (pattern.structure(), pattern.rows(), pattern.nnz());
        let (mut starts, mut marks) = (gpu.allocate(rows + 1)?, gpu.allocate(rows)?);
        gpu.launch_for(rows + 1, MarkRows { a, starts: starts.output(), marks: marks.output(), width })?;
        let mut numbers = gpu.allocate(rows + 1)?;
        let cut = CutBands { offsets: a.offsets, marks: marks.output(), counts: numbers.output() };
        gpu.launch(rows.div_ceil(BAND_ROWS), cut)?;
        let [count, _] = scan(gpu, &mut numbers)?;

        let has_pieces = pattern.longest > LONGEST_WHOLE_ROW;
        let most_pieces = if has_pieces { nnz / PIECE_ENTRIES + nnz / LONGEST_WHOLE_ROW } else { 0 };
        let (mut tiles, mut pieces) = (gpu.allocate(count)?, gpu.allocate(most_pieces)?);
        let mut totals = gpu.zeroed(tally::LENGTH)?;
        let describe = DescribeTiles {
            offsets: a.offsets,
            marks: marks.input(),
            numbers: numbers.input(),
            tiles: tiles.output(),
            pieces: pieces.output(),
            tally: totals.output(),
        };
        gpu.launch_for(rows, describe)?;
        let (mut pages, mut narrow) = (gpu.allocate(count * PAGES)?, gpu.allocate(nnz)?);
        let shorten = NarrowTiles {
            columns: a.columns,
            tiles: tiles.output(),
            pages: pages.output(),
            narrow: narrow.output(),
            tally: totals.output(),
        };
        gpu.launch_for(32 * count, shorten)?;

        let totals = Vec::from_iter(gpu.download(totals.input())?.into_iter().map(|total| total as usize));
        let bytes = 8 * (nnz + pattern.cols)
            + size_of::<Tile>() * count
            + totals[tally::SHORT_ROWS]
            + 4 * PAGES * totals[tally::NARROW_TILES]
            + 2 * totals[tally::NARROW_INDICES]
            + 4 * totals[tally::WIDE_INDICES];
        let cost = Cost { bytes: bytes as f64, flops: 2.0 * nnz as f64 };
        Ok(Self { width, tiles, pages, narrow, starts, pieces, piece_count: totals[tally::PIECES], cost })
    }

    pub fn tile_count(&self) -> usize {
        self.tiles.len()
    }

    /// The first entry and the length of each piece of the huge rows.
    pub fn pieces(&self) -> In<'_, [u32; 2]> {
        self.pieces.input().slice(0..self.piece_count)
    }
}

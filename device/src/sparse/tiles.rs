//! A CSR matrix cut into tiles, each the work of one warp.
//!
//! The values stay in CSR order. A tile of short rows is read as one stream, whatever the lengths of its
//! rows; the products meet in shared memory, where a group of lanes adds up each row.

use core::array::from_fn;

use crate::intrinsics::math::fma;
use crate::intrinsics::thread::{count_1d, index_1d};
use crate::intrinsics::warp::{WARP_SIZE, lane_id, sync_warp, warp_id, warp_shuffle_idx, warp_shuffle_xor};
use crate::{In, Out, Plain, Shared, SharedMemory, warp};

/// The entries that one lane has in flight.
pub(super) const SLOTS: usize = 8;
/// The most entries in a tile of short rows. One byte then tells where a row starts.
pub const TILE_ENTRIES: usize = SLOTS * WARP_SIZE - 1;
/// A narrow index has 16 bits: a place in a page of columns, above the number of one of the tile's pages.
pub const PAGE_BITS: u32 = 13;
pub const PAGES: usize = 1 << (16 - PAGE_BITS);
/// The rows of a [`kind::BLOCK`]: the unknowns of a solid's node, or half of a shell's.
pub const BLOCK_ROWS: usize = 3;

/// The shared memory that [`Tiles::for_each_row`] takes in a block of `threads`.
pub const fn shared_bytes(threads: usize) -> usize {
    threads * SLOTS * 8
}

/// Values of [`Tile::kind`].
pub mod kind {
    /// Short rows whose columns lie in a few pages.
    pub const NARROW: u8 = 0;
    /// Short rows with scattered columns.
    pub const WIDE: u8 = 1;
    /// [`super::BLOCK_ROWS`] rows of one pattern. Only the first one's columns are read.
    pub const BLOCK: u8 = 2;
    /// One row of more than [`super::TILE_ENTRIES`].
    pub const LONG: u8 = 3;
    /// One row too long for a warp, whose pieces an earlier launch has summed; or empty rows.
    pub const PIECES: u8 = 4;
}

/// Up to 32 consecutive rows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Tile {
    pub first_row: u32,
    /// Where its values start; for [`kind::PIECES`], its pieces.
    pub first: u32,
    /// Unless the rows are short, the length of one, in values or pieces.
    pub extra: u32,
    /// Three bytes: the kind, the number of rows, and the number of entries if the rows are short.
    pub shape: u32,
}

// SAFETY: `repr(C)` numbers, with no padding.
unsafe impl Plain for Tile {}

impl Tile {
    #[inline(always)]
    pub fn kind(self) -> u8 {
        self.shape as u8
    }

    #[inline(always)]
    pub(super) fn rows(self) -> u32 {
        (self.shape >> 8) & 255
    }

    #[inline(always)]
    pub(super) fn entries(self) -> u32 {
        (self.shape >> 16) & 255
    }
}

/// How a matrix's values are stored. Products are always in double precision.
pub trait Stored: Plain {
    fn widened(self) -> f64;
}

impl Stored for f64 {
    #[inline(always)]
    fn widened(self) -> f64 {
        self
    }
}

/// The upper half of a double: 21 significant bits, and its whole range, so that no matrix needs scaling.
pub type Rounded = u32;

impl Stored for Rounded {
    #[inline(always)]
    fn widened(self) -> f64 {
        f64::from_bits(u64::from(self) << 32)
    }
}

/// The nearest, and for a tie the larger in size.
#[inline(always)]
pub fn rounded(value: f64) -> Rounded {
    (value.to_bits().saturating_add(1 << 31) >> 32) as u32
}

/// A matrix. A product moves 8 or 4 bytes a value, 2 a narrow or 4 a wide index, and 16 a tile; short
/// rows add 1 a row, and narrow indices 32 a tile.
///
/// All arrays are built from a checked pattern, so every index is in range.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tiles<'a, V = f64> {
    pub tiles: In<'a, Tile>,
    /// [`PAGES`] for each tile: the first column of each.
    pub pages: In<'a, u32>,
    /// Beside `columns`.
    pub narrow: In<'a, u16>,
    pub columns: In<'a, u32>,
    /// The low byte of each CSR offset.
    pub starts: In<'a, u8>,
    pub values: In<'a, V>,
    pub pieces: In<'a, f64>,
    pub backwards: u64,
}

impl<V: Stored> Tiles<'_, V> {
    /// No matrix.
    pub fn empty() -> Self {
        Self {
            tiles: In::empty(),
            pages: In::empty(),
            narrow: In::empty(),
            columns: In::empty(),
            starts: In::empty(),
            values: In::empty(),
            pieces: In::empty(),
            backwards: 0,
        }
    }

    /// The grid's warps take tiles in turn, and every thread must call. A row's lanes call `fetch(row)`,
    /// whose loads then overlap the product's, and one of them calls `finish(row, fetched, sum)`.
    ///
    /// The order of a row's sum depends only on the pattern. `products` has [`shared_bytes`].
    #[inline(always)]
    pub fn for_each_row<T>(
        self,
        x: In<f64>,
        products: Shared<f64>,
        fetch: impl Fn(usize) -> T,
        mut finish: impl FnMut(usize, T, f64),
    ) {
        let products = products.skip(warp_id() * SLOTS * WARP_SIZE);
        let (count, stride) = (self.tiles.len() as u32, (count_1d() / WARP_SIZE) as u32);
        let (start, sign) = if self.backwards == 0 { (0, 1) } else { (count.wrapping_sub(1), u32::MAX) };
        let number = |turn: u32| start.wrapping_add(sign.wrapping_mul(turn));
        let describe = |turn: u32| self.tiles.get(number(turn.min(count - 1)) as usize);
        let mut turn = (index_1d() / WARP_SIZE) as u32;
        if count == 0 {
            return;
        }
        let mut next = describe(turn);
        while turn < count {
            let tile = next;
            next = describe(turn + stride);
            // The rows share out the lanes, a power of two each.
            let lane_bits = (tile.rows() - 1).leading_zeros() - 27;
            let (local, part) = (lane_id() as u32 >> lane_bits, lane_id() as u32 & ((1 << lane_bits) - 1));
            let row = (tile.first_row + local.min(tile.rows() - 1)) as usize;
            let is_owner = local < tile.rows() && part == 0;
            let fetched = fetch(row);

            let mut sum = 0.0;
            if tile.kind() <= kind::WIDE {
                let (from, to) = (self.starts.get(row), self.starts.get(row + 1));
                match tile.entries().div_ceil(WARP_SIZE as u32) {
                    ..=4 => self.multiply_short::<4>(tile, number(turn), x, products),
                    5..=7 => self.multiply_short::<7>(tile, number(turn), x, products),
                    _ => self.multiply_short::<SLOTS>(tile, number(turn), x, products),
                }
                let within = |start: u8| u32::from(start.wrapping_sub(tile.first as u8));
                let mut at = within(from) + part;
                while at < within(to) {
                    let term = |k: u32| at + (k << lane_bits);
                    let terms: [_; 4] = from_fn(|k| {
                        if term(k as u32) < within(to) { products.get(term(k as u32) as usize) } else { 0.0 }
                    });
                    sum += (terms[0] + terms[1]) + (terms[2] + terms[3]);
                    at = term(4);
                }
                sync_warp();
            } else if tile.kind() == kind::BLOCK {
                sum = self.multiply_block(tile, x);
            } else if tile.kind() == kind::LONG {
                sum = lane_product(self.columns, self.values, x, tile.first, tile.extra);
            } else {
                let mut piece = lane_id() as u32;
                while piece < tile.extra {
                    sum += self.pieces.get((tile.first + piece) as usize);
                    piece += WARP_SIZE as u32;
                }
            }
            let mut mask = (1 << lane_bits) >> 1;
            while mask > 0u32 {
                sum += warp_shuffle_xor(sum, mask as usize);
                mask >>= 1;
            }
            if is_owner {
                finish(row, fetched, sum);
            }
            turn += stride;
        }
    }

    /// Leaves the product of each entry of the tile in `products`. Lanes past the end repeat the last entry,
    /// which costs less than leaving them out.
    #[inline(always)]
    fn multiply_short<const N: usize>(self, tile: Tile, number: u32, x: In<f64>, products: Shared<f64>) {
        let lane = lane_id() as u32;
        let entries = slots::<N>(tile.first + lane, tile.first + tile.entries() - 1);
        let values: [_; N] = from_fn(|slot| self.values.stream(entries[slot] as usize));
        let columns: [_; N] = if tile.kind() == kind::WIDE {
            from_fn(|slot| self.columns.stream(entries[slot] as usize))
        } else {
            // Every eighth lane holds the same page, so the low bits of an index name a lane that has its page.
            let page = self.pages.stream((number * PAGES as u32 + lane % PAGES as u32) as usize);
            let narrow: [u32; N] = from_fn(|slot| self.narrow.stream(entries[slot] as usize).into());
            from_fn(|slot| warp_shuffle_idx(page, narrow[slot] as usize) + narrow[slot] / PAGES as u32)
        };
        let factors: [_; N] = from_fn(|slot| x.reload(columns[slot] as usize));
        for slot in 0..N {
            products.set(lane as usize + slot * WARP_SIZE, values[slot].widened() * factors[slot]);
        }
        sync_warp();
    }

    /// Each lane takes the same places in all rows. Lanes `8 r` to `8 r + 7` end with shares of row `r`.
    #[inline(always)]
    fn multiply_block(self, tile: Tile, x: In<f64>) -> f64 {
        const N: usize = 3;
        let (lane, last) = (lane_id(), tile.first + tile.extra - 1);
        let (mut at, mut sums) = (tile.first + lane as u32, [0.0; BLOCK_ROWS]);
        while at <= last {
            let entries = slots::<N>(at, last);
            let columns: [_; N] = from_fn(|slot| self.columns.stream(entries[slot] as usize));
            let values: [[_; N]; BLOCK_ROWS] = from_fn(|row| {
                from_fn(|slot| self.values.stream((entries[slot] + row as u32 * tile.extra) as usize))
            });
            let factors: [_; N] = from_fn(|slot| x.reload(columns[slot] as usize));
            for slot in 0..N {
                let factor = if at <= last { factors[slot] } else { 0.0 };
                sums = from_fn(|row| fma(values[row][slot].widened(), factor, sums[row]));
                at += WARP_SIZE as u32;
            }
        }
        // Half of the lanes keep `low` and half `high`, and each gets its partner's share of what it keeps.
        let fold = |low: f64, high: f64, bit: usize| {
            let (kept, sent) = if lane & bit == 0 { (low, high) } else { (high, low) };
            kept + warp_shuffle_xor(sent, bit)
        };
        fold(fold(sums[0], sums[2], 16), fold(sums[1], 0.0, 16), 8)
    }
}

/// A lane's entries from `first` on, none past `last`.
#[inline(always)]
fn slots<const N: usize>(first: u32, last: u32) -> [u32; N] {
    from_fn(|slot| last.min(first + (slot * WARP_SIZE) as u32))
}

/// This lane's share of the product of `x` with `count` entries from `first` on.
#[inline(always)]
fn lane_product(columns: In<u32>, values: In<impl Stored>, x: In<f64>, first: u32, count: u32) -> f64 {
    let (mut at, last) = (first + lane_id() as u32, first + count - 1);
    let mut sum = 0.0;
    while at <= last {
        let entries = slots::<SLOTS>(at, last);
        let columns: [_; SLOTS] = from_fn(|slot| columns.stream(entries[slot] as usize));
        let values: [_; SLOTS] = from_fn(|slot| values.stream(entries[slot] as usize));
        let factors: [_; SLOTS] = from_fn(|slot| x.reload(columns[slot] as usize));
        for slot in 0..SLOTS {
            sum = fma(if at <= last { values[slot].widened() } else { 0.0 }, factors[slot], sum);
            at += WARP_SIZE as u32;
        }
    }
    sum
}

/// Multiplies the pieces of the huge rows with `x`: warp `p` takes `pieces[p]`, a first entry and a count,
/// and its lane 0 writes `sums[p]`. 12 bytes an entry. Reference: `LinearMap::multiply`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MultiplyPieces<'a> {
    pub pieces: In<'a, [u32; 2]>,
    pub columns: In<'a, u32>,
    pub values: In<'a, f64>,
    pub x: In<'a, f64>,
    pub sums: Out<'a, f64>,
}
kernel!(multiply_pieces(MultiplyPieces<'_>), threads = 128);

impl MultiplyPieces<'_> {
    fn run(self) {
        let piece = index_1d() / WARP_SIZE;
        if piece < self.pieces.len() {
            let [first, count] = self.pieces.get(piece);
            let sum =
                warp::reduce(lane_product(self.columns, self.values, self.x, first, count), |a, b| a + b);
            if lane_id() == 0 {
                self.sums.set(piece, sum);
            }
        }
    }
}

/// The `products` of [`Tiles::for_each_row`], for a block of `threads`.
#[inline(always)]
pub fn take_products(shared: &mut SharedMemory, threads: usize) -> Shared<f64> {
    shared.take(threads * SLOTS)
}

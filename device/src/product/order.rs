//! The order in which blocks take the tiles of a product.

/// Tile columns that are swept together, so that the blocks in flight share their operands in L2.
const BAND: u32 = 8;

/// A grid of tiles, swept band by band.
#[derive(Clone, Copy)]
pub struct Tiling {
    rows: u32,
    columns: u32,
    lower: bool,
}

impl Tiling {
    /// With `lower`, the tiles above the diagonal are left out, and `rows` is at least `columns`.
    #[inline(always)]
    pub fn new(rows: u32, columns: u32, side: usize, lower: bool) -> Self {
        Self { rows: rows.div_ceil(side as u32), columns: columns.div_ceil(side as u32), lower }
    }

    /// The number of tiles.
    #[inline(always)]
    pub fn count(self) -> u32 {
        let above = if self.lower { self.columns * self.columns.saturating_sub(1) / 2 } else { 0 };
        self.rows * self.columns - above
    }

    /// The row and column of tile number `index`.
    #[inline(always)]
    pub fn tile(self, mut index: u32) -> (u32, u32) {
        if !self.lower {
            let left = index / (self.rows * BAND) * BAND;
            let (index, width) = (index - left * self.rows, BAND.min(self.columns - left));
            return (index / width, left + index % width);
        }
        let mut left = 0;
        loop {
            let width = BAND.min(self.columns - left);
            let triangle = width * (width + 1) / 2;
            if index < triangle {
                let mut row = 0;
                while index > row {
                    row += 1;
                    index -= row;
                }
                return (left + row, left + index);
            }
            index -= triangle;
            let below = (self.rows - left - width) * width;
            if index < below {
                return (left + width + index / width, left + index % width);
            }
            index -= below;
            left += width;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Tiling;

    #[test]
    fn every_tile_is_taken_once() {
        for (rows, columns) in [(1, 1), (5, 1), (8, 8), (9, 9), (30, 17)] {
            for lower in [false, true] {
                let tiling = Tiling::new(rows * 64 - 3, columns * 64 - 5, 64, lower);
                let taken: BTreeSet<_> = (0..tiling.count()).map(|index| tiling.tile(index)).collect();
                let all = (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j)));
                assert_eq!(taken, all.filter(|&(i, j)| !lower || i >= j).collect());
                assert_eq!(taken.len(), tiling.count() as usize);
            }
        }
    }
}

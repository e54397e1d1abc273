//! The kernel that adds a run to the moments.

use super::cell::{self, Planes, TILE};
use crate::intrinsics::thread::index_1d;
use crate::{In, Out};

/// Welford's update of every cell with one run: see [`cell::update`].
///
/// Thread `i` owns cell `i` of `values.len()`, so a block owns a tile. `cells` holds whole tiles, and `inputs` a
/// value for each threshold and regressor. NaN in `values` is an absent value. The reference is the host's
/// `stats::reference`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UpdateMoments<'a> {
    pub cells: Out<'a, f64>,
    pub values: In<'a, f64>,
    pub inputs: In<'a, f64>,
    pub weight: f64,
    pub planes: Planes,
}
kernel!(update_moments(UpdateMoments<'_>), threads = TILE);

impl UpdateMoments<'_> {
    /// The operations for one cell's first six planes.
    pub const FLOPS: usize = 9;

    /// The bytes moved for a cell that has a value: that is read, and each plane is read and, but for the
    /// origin, written. An exceedance that does not grow is counted too.
    pub fn bytes(planes: Planes) -> usize {
        16 * planes.pooled()[0]
    }

    fn run(self) {
        let i = index_1d();
        if i < self.values.len() {
            let mut cell = self.cells.skip(self.planes.start_of(i));
            let run = (self.values.stream(i), self.weight);
            cell::update(&mut cell, self.planes, run, |input| self.inputs.get(input));
        }
    }
}

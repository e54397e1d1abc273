//! The kernels that add runs to the moments.

use super::cell::{self, Cell, Planes, TILE};
use crate::intrinsics::thread::index_1d;
use crate::{In, Out};

/// Tiled storage, from the cell's start on.
impl Cell for Out<'_, f64> {
    #[inline(always)]
    fn get(&self, plane: usize) -> f64 {
        Out::get(*self, plane * TILE)
    }

    #[inline(always)]
    fn set(&mut self, plane: usize, value: f64) {
        Out::set(*self, plane * TILE, value);
    }
}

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

/// One factor's terms of a Saltelli group: see [`cell::update_sobol`].
///
/// Cells are owned as in [`UpdateMoments`]. `runs` holds the values of A, B and AB, all of one length, and `ba` those
/// of BA or none.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UpdateSobol<'a> {
    pub cells: Out<'a, f64>,
    pub runs: [In<'a, f64>; 3],
    pub ba: In<'a, f64>,
    pub planes: Planes,
    pub factor: u32,
}
kernel!(update_sobol(UpdateSobol<'_>), threads = TILE);

impl UpdateSobol<'_> {
    /// For one cell: three values and the origin are read, and four sums read and written.
    pub const BYTES: usize = 96;
    pub const FLOPS: usize = 12;

    fn run(self) {
        let i = index_1d();
        let [a, b, ab] = self.runs;
        if i < a.len() {
            let mut cell = self.cells.skip(self.planes.start_of(i));
            let ba = (!self.ba.is_empty()).then(|| self.ba.get(i));
            cell::update_sobol(
                &mut cell,
                self.planes,
                self.factor as usize,
                [a.get(i), b.get(i), ab.get(i)],
                ba,
            );
        }
    }
}

/// One step of a Morris trajectory: see [`cell::update_morris`].
///
/// Cells are owned as in [`UpdateMoments`]. `runs` holds the values of the step's two runs, both of one length.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UpdateMorris<'a> {
    pub cells: Out<'a, f64>,
    pub runs: [In<'a, f64>; 2],
    pub earlier: f64,
    pub planes: Planes,
    pub factor: u32,
}
kernel!(update_morris(UpdateMorris<'_>), threads = TILE);

impl UpdateMorris<'_> {
    /// For one cell: two values are read, and three sums read and written.
    pub const BYTES: usize = 64;
    pub const FLOPS: usize = 9;

    fn run(self) {
        let i = index_1d();
        let [low, high] = self.runs;
        if i < low.len() {
            let mut cell = self.cells.skip(self.planes.start_of(i));
            cell::update_morris(
                &mut cell,
                self.planes,
                self.factor as usize,
                [low.get(i), high.get(i)],
                self.earlier,
            );
        }
    }
}

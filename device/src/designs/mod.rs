//! The kernels that add a design's groups to the moments. They are a module of their own, which a plain ensemble
//! never waits to have compiled.

use crate::intrinsics::thread::index_1d;
use crate::stats::cell::{self, Planes, TILE};
use crate::{In, Out};

/// One factor's terms of a Saltelli group: see [`cell::update_sobol`].
///
/// Cells are owned as in [`crate::stats::UpdateMoments`]. `runs` holds the values of A, B and AB, all of one length, and `ba` those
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
/// Cells are owned as in [`crate::stats::UpdateMoments`]. `runs` holds the values of the step's two runs, both of one length.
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

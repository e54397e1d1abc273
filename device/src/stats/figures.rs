//! A run's own figures: each column reduced over pieces of the table's rows.

use crate::In;
use crate::Out;
use crate::intrinsics::thread::index_1d;

/// The figures of a column in a piece, in their order. The time above each threshold follows them.
pub const COUNT: usize = 0;
pub const SUM: usize = 1;
/// Infinity if there is no value.
pub const MIN: usize = 2;
/// Minus infinity if there is no value.
pub const MAX: usize = 3;
/// The first row that has the largest value.
pub const PEAK_ROW: usize = 4;
pub const FIGURES: usize = 5;

/// The figures of no rows at all.
pub const EMPTY: [f64; FIGURES] = [0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY, 0.0];

/// Adds the figures of later rows.
#[inline(always)]
pub fn join(figures: [f64; FIGURES], later: [f64; FIGURES]) -> [f64; FIGURES] {
    let is_peak = later[MAX] > figures[MAX] || figures[COUNT] == 0.0;
    [
        figures[COUNT] + later[COUNT],
        figures[SUM] + later[SUM],
        if later[MIN] < figures[MIN] { later[MIN] } else { figures[MIN] },
        if is_peak { later[MAX] } else { figures[MAX] },
        if is_peak { later[PEAK_ROW] } else { figures[PEAK_ROW] },
    ]
}

/// Hands `store` each figure of a column's `value` over the rows from `first` to before `end`. NaN is absent.
///
/// Sums run down the rows. A row whose value is above a threshold adds its `duration` to that threshold's time.
#[inline(always)]
pub fn reduce(
    [first, end]: [u32; 2],
    value: impl Fn(usize) -> f64,
    thresholds: impl Iterator<Item = f64>,
    duration: impl Fn(usize) -> f64,
    mut store: impl FnMut(usize, f64),
) {
    /// Rows that are loaded before any is used, to hide the wait for memory.
    const AHEAD: usize = 8;
    let (first, end) = (first as usize, end as usize);
    let mut figures = EMPTY;
    for start in (first..end).step_by(AHEAD) {
        let values: [f64; AHEAD] =
            core::array::from_fn(|k| if start + k < end { value(start + k) } else { f64::NAN });
        for k in 0..AHEAD {
            if !values[k].is_nan() {
                figures = join(figures, [1.0, values[k], values[k], values[k], (start + k) as f64]);
            }
        }
    }
    (0..FIGURES).for_each(|figure| store(figure, figures[figure]));
    for (index, threshold) in thresholds.enumerate() {
        let add = |time, row| if value(row) > threshold { time + duration(row) } else { time };
        store(FIGURES + index, if figures[MAX] > threshold { (first..end).fold(0.0, add) } else { 0.0 });
    }
}

/// [`reduce`] of every column of some runs, over every piece. A value is read once, and again for each threshold.
///
/// `values` holds the runs' tables one after another, each row by row. `pieces` has each piece's first row and its
/// end, and `durations` an element for each row. `is_timed` has one for each column: where it is 0, a row's duration
/// counts as 1. Threads go by run, then piece, then column, so that a warp reads along a row, and each writes its
/// own consecutive `figures`. The reference is the host's `stats::reference`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ReduceRuns<'a> {
    pub values: In<'a, f64>,
    pub pieces: In<'a, [u32; 2]>,
    pub thresholds: In<'a, f64>,
    pub durations: In<'a, u32>,
    pub is_timed: In<'a, u8>,
    pub figures: Out<'a, f64>,
}
kernel!(reduce_runs(ReduceRuns<'_>), threads = 128);

impl ReduceRuns<'_> {
    fn run(self) {
        let (i, width, columns) = (index_1d(), FIGURES + self.thresholds.len(), self.is_timed.len());
        if i * width >= self.figures.len() {
            return;
        }
        let (run, piece, column) =
            (i / columns / self.pieces.len(), i / columns % self.pieces.len(), i % columns);
        let values = self.values.skip(run * self.durations.len() * columns + column);
        let is_timed = self.is_timed.get(column) != 0;
        reduce(
            self.pieces.get(piece),
            |row| values.get(row * columns),
            (0..self.thresholds.len()).map(|index| self.thresholds.get(index)),
            |row| if is_timed { self.durations.get(row).into() } else { 1.0 },
            |figure, value| self.figures.set(i * width + figure, value),
        );
    }
}

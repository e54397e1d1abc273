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
/// The first row that has the largest value. It means nothing if there is no value.
pub const PEAK_ROW: usize = 4;
pub const FIGURES: usize = 5;

/// Rows that a thread loads before it uses any, to hide the wait for memory.
const AHEAD: usize = 8;

/// The figures of no rows at all.
pub const EMPTY: [f64; FIGURES] = [0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY, 0.0];

/// Adds the figures of later rows.
#[inline(always)]
pub fn join(figures: [f64; FIGURES], later: [f64; FIGURES]) -> [f64; FIGURES] {
    let is_peak = (later[MAX] > figures[MAX]) | (figures[COUNT] == 0.0);
    [
        figures[COUNT] + later[COUNT],
        figures[SUM] + later[SUM],
        if later[MIN] < figures[MIN] { later[MIN] } else { figures[MIN] },
        if later[MAX] > figures[MAX] { later[MAX] } else { figures[MAX] },
        if is_peak { later[PEAK_ROW] } else { figures[PEAK_ROW] },
    ]
}

/// Adds a later row's value. NaN is absent, and is neither less nor more than any other.
#[inline(always)]
pub fn add(figures: [f64; FIGURES], value: f64, row: f64) -> [f64; FIGURES] {
    let (count, sum) = if value.is_nan() { (0.0, 0.0) } else { (1.0, value) };
    join(figures, [count, sum, value, value, row])
}

/// The `duration` of those rows whose value is above the threshold. None is above `max`.
#[inline(always)]
pub fn time_above(
    max: f64,
    threshold: f64,
    rows: impl Iterator<Item = (usize, f64)>,
    duration: impl Fn(usize) -> f64,
) -> f64 {
    if max > threshold {
        rows.fold(0.0, |time, (row, value)| if value > threshold { time + duration(row) } else { time })
    } else {
        0.0
    }
}

/// The figures of every column of some runs, over every piece. Sums run down the rows. A value is read once, and again
/// for each threshold that its piece passes.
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
        let [first, end] = self.pieces.get(piece).map(|row| row as usize);
        let mut figures = EMPTY;
        for start in (first..end).step_by(AHEAD) {
            let ahead: [f64; AHEAD] =
                core::array::from_fn(|k| values.get((start + k).min(end - 1) * columns));
            for k in 0..AHEAD {
                if start + k < end {
                    figures = add(figures, ahead[k], (start + k) as f64);
                }
            }
        }
        (0..FIGURES).for_each(|figure| self.figures.set(i * width + figure, figures[figure]));
        let duration = |row| if is_timed { self.durations.get(row).into() } else { 1.0 };
        for index in 0..self.thresholds.len() {
            let rows = (first..end).map(|row| (row, values.get(row * columns)));
            self.figures.set(
                i * width + FIGURES + index,
                time_above(figures[MAX], self.thresholds.get(index), rows, duration),
            );
        }
    }
}

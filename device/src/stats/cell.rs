//! The running moments of one cell: Welford's update, and the merge of two sets of runs.
//!
//! A cell is a few doubles, one in each *plane*. All zeros is a cell that has seen nothing. Sums are taken
//! from the cell's first value, its origin, so a spread far smaller than the mean loses no digits and a
//! constant cell has a variance of exactly 0.

/// Cells stored together: a tile holds the first plane of this many cells, then the second, and so on.
pub const TILE: usize = 256;

/// The number of values seen.
pub const COUNT: usize = 0;
/// The first value seen.
pub const ORIGIN: usize = 1;
/// The sum of value - origin.
pub const SUM: usize = 2;
/// The sum of squared deviations from the mean.
pub const M2: usize = 3;
pub const MIN: usize = 4;
pub const MAX: usize = 5;
/// The sum of cubed deviations, if [`Planes::higher_moments`] is set.
pub const M3: usize = 6;
/// The sum of fourth powers of the deviations, likewise.
pub const M4: usize = 7;

/// Which planes follow the six that every cell has.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Planes {
    pub thresholds: u32,
    pub parameters: u32,
    pub higher_moments: bool,
    pub sobol: bool,
}

impl Planes {
    /// The number of values above a threshold.
    #[inline(always)]
    pub fn exceedances(self, threshold: usize) -> usize {
        threshold + if self.higher_moments { M4 + 1 } else { MAX + 1 }
    }

    /// The sum of the value's deviation times a parameter's.
    #[inline(always)]
    pub fn comoment(self, parameter: usize) -> usize {
        self.exceedances(self.thresholds as usize) + parameter
    }

    /// Over the runs A and B of all Saltelli groups: their number, and the sums of value - origin and of its square.
    #[inline(always)]
    pub fn pooled(self) -> [usize; 3] {
        let first = self.comoment(self.parameters as usize);
        [first, first + 1, first + 2]
    }

    /// With d = AB - A for one parameter: the sums over groups of d, of (B - origin) d, and of d squared.
    #[inline(always)]
    pub fn contrasts(self, parameter: usize) -> [usize; 3] {
        self.pooled().map(|plane| plane + 3 * (parameter + 1))
    }

    /// The planes in a cell.
    #[inline(always)]
    pub fn count(self) -> usize {
        if self.sobol { self.contrasts(self.parameters as usize)[0] } else { self.pooled()[0] }
    }

    /// Where plane 0 of a cell is stored. Its other planes follow at intervals of [`TILE`].
    #[inline(always)]
    pub fn start_of(self, cell: usize) -> usize {
        cell / TILE * TILE * self.count() + cell % TILE
    }
}

/// One cell's planes, wherever they are stored.
pub trait Cell {
    fn get(&self, plane: usize) -> f64;
    fn set(&mut self, plane: usize, value: f64);

    #[inline(always)]
    fn add(&mut self, plane: usize, term: f64) {
        self.set(plane, self.get(plane) + term);
    }
}

/// Tiled storage, from the cell's start on.
impl Cell for [f64] {
    #[inline(always)]
    fn get(&self, plane: usize) -> f64 {
        self[plane * TILE]
    }

    #[inline(always)]
    fn set(&mut self, plane: usize, value: f64) {
        self[plane * TILE] = value;
    }
}

/// Adds one run's value to a cell. NaN stands for an absent value and changes nothing.
///
/// `inputs` gives the thresholds, then each parameter's deviation from its mean over the earlier runs.
#[inline(always)]
pub fn update(cell: &mut (impl Cell + ?Sized), planes: Planes, value: f64, inputs: impl Fn(usize) -> f64) {
    let [earlier, origin, sum, m2, min, max] =
        [COUNT, ORIGIN, SUM, M2, MIN, MAX].map(|plane| cell.get(plane));
    if value.is_nan() {
        return;
    }
    let n = earlier + 1.0;
    cell.set(COUNT, n);
    // The value's deviation from the earlier mean, times the earlier count; and the step that the mean takes.
    let (mut excess, mut step) = (0.0, 0.0);
    if earlier == 0.0 {
        [ORIGIN, MIN, MAX].into_iter().for_each(|plane| cell.set(plane, value));
    } else {
        let offset = value - origin;
        excess = earlier * offset - sum;
        step = excess / (earlier * n);
        cell.set(SUM, sum + offset);
        cell.set(M2, m2 + excess * step);
        cell.set(MIN, if value < min { value } else { min });
        cell.set(MAX, if value > max { value } else { max });
    }

    if planes.higher_moments {
        let (m3, square) = (cell.get(M3), excess * step);
        cell.add(M4, step * (step * (square * (n * n - 3.0 * n + 3.0) + 6.0 * m2) - 4.0 * m3));
        cell.set(M3, m3 + step * (square * (n - 2.0) - 3.0 * m2));
    }
    let thresholds = planes.thresholds as usize;
    for threshold in 0..thresholds {
        if value > inputs(threshold) {
            cell.add(planes.exceedances(threshold), 1.0);
        }
    }
    for parameter in 0..planes.parameters as usize {
        cell.add(planes.comoment(parameter), inputs(thresholds + parameter) * (step * earlier));
    }
}

/// Adds a Saltelli group's terms for one parameter, once [`update`] has seen the group's runs.
///
/// Run `ab` has the parameters of run `a`, but for that one, which it has from run `b`.
#[inline(always)]
pub fn update_sobol(cell: &mut (impl Cell + ?Sized), planes: Planes, parameter: usize, [a, b, ab]: [f64; 3]) {
    if a.is_nan() || b.is_nan() || ab.is_nan() {
        return;
    }
    let change = ab - a;
    let (a, b) = (a - cell.get(ORIGIN), b - cell.get(ORIGIN));
    if parameter == 0 {
        let [count, sum, squares] = planes.pooled();
        cell.add(count, 2.0);
        cell.add(sum, a + b);
        cell.add(squares, a * a + b * b);
    }
    let [changes, products, squares] = planes.contrasts(parameter);
    cell.add(changes, change);
    cell.add(products, b * change);
    cell.add(squares, change * change);
}

/// Adds the runs of `other` to `cell`, by the pairwise formulas of Chan and Pébay.
///
/// `parameter_gaps` holds each parameter's mean over the other runs, less its mean over this cell's.
pub fn merge(cell: &mut [f64], other: &[f64], planes: Planes, parameter_gaps: &[f64]) {
    let theirs = |plane| Cell::get(other, plane);
    let [a, origin, sum, m2, min, max] =
        [COUNT, ORIGIN, SUM, M2, MIN, MAX].map(|plane| Cell::get(cell, plane));
    let b = theirs(COUNT);
    if b == 0.0 {
        return;
    }
    if a == 0.0 {
        return (0..planes.count()).for_each(|plane| cell.set(plane, theirs(plane)));
    }
    let n = a + b;
    let shift = theirs(ORIGIN) - origin;
    let gap = shift + (theirs(SUM) / b - sum / a);
    let (step, weight) = (gap / n, a * b / n);
    let square = gap * gap * weight;
    cell.set(COUNT, n);
    cell.add(SUM, theirs(SUM) + b * shift);
    cell.add(M2, theirs(M2) + square);
    cell.set(MIN, min.min(theirs(MIN)));
    cell.set(MAX, max.max(theirs(MAX)));

    if planes.higher_moments {
        let m3 = Cell::get(cell, M3);
        let even = square * (a * a - a * b + b * b) + 6.0 * (a * a * theirs(M2) + b * b * m2);
        cell.add(M4, theirs(M4) + step * (step * even + 4.0 * (a * theirs(M3) - b * m3)));
        cell.add(M3, theirs(M3) + step * (square * (a - b) + 3.0 * (a * theirs(M2) - b * m2)));
    }
    for plane in planes.exceedances(0)..planes.count() {
        cell.add(plane, theirs(plane));
    }
    for (parameter, parameter_gap) in parameter_gaps.iter().enumerate() {
        cell.add(planes.comoment(parameter), parameter_gap * gap * weight);
    }
    if planes.sobol {
        let [count, sum, squares] = planes.pooled();
        cell.add(sum, theirs(count) * shift);
        cell.add(squares, shift * (2.0 * theirs(sum) + theirs(count) * shift));
        for parameter in 0..planes.parameters as usize {
            let [changes, products, _] = planes.contrasts(parameter);
            cell.add(products, shift * theirs(changes));
        }
    }
}

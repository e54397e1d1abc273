//! Statistics from moments.

use hotloop_device::stats::cell::{COUNT, Cell, M2, M3, M4, MAX, MIN, ORIGIN, Planes, SUM};
use rayon::prelude::*;

use super::Moments;

/// Parameters count as collinear if the others explain all but this share of one's variance.
const LEAST_INDEPENDENT_SHARE: f64 = 1e-10;

/// A figure for each cell. Indices count the plan's thresholds or parameters from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// The runs that have a value in the cell.
    Count,
    Sum,
    Mean,
    Variance,
    Std,
    Min,
    Max,
    /// The third central moment over the second to the power 3/2.
    Skewness,
    /// The fourth central moment over the square of the second, less 3.
    Kurtosis,
    /// The share of the cell's values that are above the threshold.
    Exceedance(usize),
    /// The correlation with the parameter.
    Pearson(usize),
    /// The parameter's standardised coefficient in a least-squares fit on all parameters, with an intercept.
    Src(usize),
    /// The share of the variance that this fit explains.
    R2,
    /// The parameter's first-order Sobol index, by the estimator of Saltelli and others (2010).
    SobolFirst(usize),
    /// The parameter's total Sobol index, by Jansen's estimator.
    SobolTotal(usize),
}

/// Reads statistics off moments. NaN stands for one that is undefined.
///
/// Figures that involve parameters are undefined in a constant cell, and in one that some runs lack.
pub struct Summary<'a> {
    moments: &'a Moments,
    planes: Planes,
    ddof: f64,
    /// The root of each parameter's sum of squared deviations.
    spreads: Vec<f64>,
    /// The inverse of the parameters' correlation matrix.
    inverse: Option<Vec<f64>>,
}

/// Inverts a positive definite matrix with a unit diagonal in place, by Gauss-Jordan elimination.
fn inverted(mut matrix: Vec<f64>, n: usize) -> Option<Vec<f64>> {
    for k in 0..n {
        let pivot = std::mem::replace(&mut matrix[k * n + k], 1.0);
        (pivot > LEAST_INDEPENDENT_SHARE).then_some(())?;
        matrix[k * n..][..n].iter_mut().for_each(|entry| *entry /= pivot);
        for i in (0..n).filter(|&i| i != k) {
            let factor = std::mem::take(&mut matrix[i * n + k]);
            (0..n).for_each(|j| matrix[i * n + j] -= factor * matrix[k * n + j]);
        }
    }
    Some(matrix)
}

impl<'a> Summary<'a> {
    pub(super) fn new(moments: &'a Moments, ddof: u32) -> Self {
        let (comoments, n) = (&moments.tally.comoments, moments.plan().parameters);
        let spreads: Vec<_> = (0..n).map(|i| comoments[i * n + i].sqrt()).collect();
        // A constant parameter gets a row of the identity, which keeps it out of the fit.
        let correlation = |entry: usize| match spreads[entry / n] * spreads[entry % n] {
            0.0 => f64::from(entry / n == entry % n),
            scale => comoments[entry] / scale,
        };
        let inverse = inverted((0..n * n).map(correlation).collect(), n);
        Self { moments, planes: moments.plan().planes(), ddof: ddof.into(), spreads, inverse }
    }

    /// Whether the runs are enough, and their parameters independent enough, for [`Statistic::Src`] and R2.
    pub fn has_fit(&self) -> bool {
        self.inverse.is_some()
    }

    /// Whether the parameter has the same value in every run.
    pub fn is_constant(&self, parameter: usize) -> bool {
        self.spreads[parameter] == 0.0
    }

    /// Whether the cell's values are so large that its moments are not finite.
    pub fn overflows(&self, cell: usize) -> bool {
        !Cell::get(&self.moments.words[self.planes.start_of(cell)..], M2).is_finite()
    }

    /// The largest difference between any statistic of any cell here and in `other`, which has the same cells and
    /// plan. Statistics with a unit are taken relative to the cell's largest value.
    pub fn difference(&self, other: &Self) -> f64 {
        use Statistic::*;
        let statistics = self.moments.plan().statistics();
        let of_cell = |cell| {
            let largest = self.value(Max, cell).max(-self.value(Min, cell));
            let differences = statistics.iter().map(|&statistic| {
                let (ours, theirs) = (self.value(statistic, cell), other.value(statistic, cell));
                let scale = match statistic {
                    Mean | Std | Min | Max => largest,
                    Sum => largest * self.value(Count, cell),
                    Variance => largest * largest,
                    _ => ours.abs().max(1.0),
                };
                let is_same = ours == theirs || (ours.is_nan() && theirs.is_nan());
                // `min` turns NaN, from a figure that only one side has, into infinity.
                if is_same { 0.0 } else { ((ours - theirs).abs() / scale).min(f64::INFINITY) }
            });
            differences.fold(0.0, f64::max)
        };
        (0..self.moments.cells()).into_par_iter().map(of_cell).reduce(|| 0.0, f64::max)
    }

    /// The statistic of every cell.
    pub fn values(&self, statistic: Statistic) -> Vec<f64> {
        (0..self.moments.cells()).into_par_iter().map(|cell| self.value(statistic, cell)).collect()
    }

    /// The statistic of one cell. NaN also if the plan does not have it.
    pub fn value(&self, statistic: Statistic, cell: usize) -> f64 {
        use Statistic::*;
        let planes = self.planes;
        let words = &self.moments.words[planes.start_of(cell)..];
        let get = |plane| Cell::get(words, plane);
        let n = get(COUNT);
        let varies = || get(M2) > 0.0 && get(M2).is_finite();
        let is_sensitive = || varies() && n == self.moments.runs() as f64;
        let responds_to =
            |i: usize| self.spreads.get(i).is_some_and(|&spread| spread > 0.0) && is_sensitive();
        match statistic {
            Count => n,
            _ if n == 0.0 => f64::NAN,
            Sum => n.mul_add(get(ORIGIN), get(SUM)),
            Mean => get(ORIGIN) + get(SUM) / n,
            Variance if n > self.ddof => get(M2) / (n - self.ddof),
            Std if n > self.ddof => (get(M2) / (n - self.ddof)).sqrt(),
            Min => get(MIN),
            Max => get(MAX),
            Skewness if planes.higher_moments && varies() => get(M3) / get(M2) * (n / get(M2)).sqrt(),
            Kurtosis if planes.higher_moments && varies() => get(M4) / get(M2) * (n / get(M2)) - 3.0,
            Exceedance(i) if i < planes.thresholds as usize => get(planes.exceedances(i)) / n,
            Pearson(i) if responds_to(i) => self.pearson(words, i).clamp(-1.0, 1.0),
            Src(i) if responds_to(i) => self.src(words, i),
            R2 if planes.parameters > 0 && is_sensitive() => {
                let shares = (0..self.spreads.len()).map(|i| self.pearson(words, i) * self.src(words, i));
                shares.sum::<f64>().clamp(0.0, 1.0)
            }
            SobolFirst(i) | SobolTotal(i) if planes.sobol && responds_to(i) => {
                let [count, sum, squares] = planes.pooled().map(get);
                let [changes, products, squared_changes] = planes.contrasts(i).map(get);
                // Half the pooled squares: the variance times the number of groups.
                let scale = (squares - sum * (sum / count)) / 2.0;
                match statistic {
                    _ if scale <= count * f64::EPSILON * squares => f64::NAN,
                    SobolFirst(_) => (products - get(SUM) / n * changes) / scale,
                    _ => squared_changes / 2.0 / scale,
                }
            }
            _ => f64::NAN,
        }
    }

    fn pearson(&self, words: &[f64], parameter: usize) -> f64 {
        match self.spreads[parameter] {
            0.0 => 0.0,
            spread => {
                Cell::get(words, self.planes.comoment(parameter)) / spread / Cell::get(words, M2).sqrt()
            }
        }
    }

    fn src(&self, words: &[f64], parameter: usize) -> f64 {
        let n = self.spreads.len();
        let row =
            |inverse: &Vec<f64>| (0..n).map(|j| inverse[parameter * n + j] * self.pearson(words, j)).sum();
        self.inverse.as_ref().map_or(f64::NAN, row)
    }
}

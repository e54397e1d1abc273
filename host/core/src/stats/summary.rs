//! Statistics from moments.

use std::borrow::Cow;

use hotloop_device::stats::cell::{COUNT, Cell, M2, M3, M4, MAX, MIN, ORIGIN, Planes, SUM};
use rayon::prelude::*;

use super::regression::{Regression, TINY};
use super::{Moments, Tally};

/// A figure for each cell. Indices count the plan's thresholds, quantiles, parameters or factors from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// The runs that have a value in the cell.
    Count,
    /// With weights, the sum of each value times its weight.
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
    /// As NumPy's default gives it, or with weights its `inverted_cdf`. See [`Summary::quantile_error`].
    Quantile(usize),
    /// The correlation with a numeric parameter.
    Pearson(usize),
    /// Pearson's eta for a categorical parameter: the root of the share of the variance that lies between its levels.
    CorrelationRatio(usize),
    /// The parameter's standardised coefficient in a least-squares fit on all parameters, with an intercept. For a
    /// categorical one, the standard deviation of its term in that fit, over the cell's.
    Src(usize),
    /// The share of the variance that this fit explains.
    R2,
    /// The factor's first-order Sobol index, by the estimator of Saltelli and others (2010).
    SobolFirst(usize),
    /// The factor's total Sobol index, by the estimator of Jansen (1999).
    SobolTotal(usize),
    /// The mean of the factor's elementary effects, after Morris (1991): each the change over a step, by that step.
    Mu(usize),
    /// The mean of their sizes, after Campolongo and others (2007).
    MuStar(usize),
    /// Their standard deviation, with the divisor n - 1.
    Sigma(usize),
}

impl Statistic {
    /// What results call it, and the number of the threshold, quantile, parameter or factor that it is of.
    pub fn name(self) -> (&'static str, Option<usize>) {
        match self {
            Self::Count => ("count", None),
            Self::Sum => ("sum", None),
            Self::Mean => ("mean", None),
            Self::Variance => ("variance", None),
            Self::Std => ("std", None),
            Self::Min => ("min", None),
            Self::Max => ("max", None),
            Self::Skewness => ("skewness", None),
            Self::Kurtosis => ("kurtosis", None),
            Self::R2 => ("r2", None),
            Self::Exceedance(index) => ("exceedance", Some(index)),
            Self::Quantile(index) => ("quantile", Some(index)),
            Self::Pearson(index) => ("pearson", Some(index)),
            Self::CorrelationRatio(index) => ("correlation_ratio", Some(index)),
            Self::Src(index) => ("src", Some(index)),
            Self::SobolFirst(index) => ("sobol_first", Some(index)),
            Self::SobolTotal(index) => ("sobol_total", Some(index)),
            Self::Mu(index) => ("mu", Some(index)),
            Self::MuStar(index) => ("mu_star", Some(index)),
            Self::Sigma(index) => ("sigma", Some(index)),
        }
    }

    pub(crate) fn involves_design(self) -> bool {
        matches!(
            self,
            Self::SobolFirst(_) | Self::SobolTotal(_) | Self::Mu(_) | Self::MuStar(_) | Self::Sigma(_)
        )
    }

    pub(crate) fn involves_parameters(self) -> bool {
        self.involves_design()
            || matches!(self, Self::Pearson(_) | Self::CorrelationRatio(_) | Self::Src(_) | Self::R2)
    }
}

/// Reads statistics off moments. NaN stands for one that is undefined, or that doubles cannot hold.
///
/// Figures that involve parameters are undefined in a cell that some runs lack, and but for Morris's in a constant one.
pub struct Summary<'a> {
    moments: &'a Moments,
    planes: Planes,
    ddof: f64,
    pub(super) regression: Regression,
    quantiles: Cow<'a, [f64]>,
}

fn finite(value: f64) -> f64 {
    if value.is_finite() { value } else { f64::NAN }
}

/// Whether a sum of powers has neither overflowed nor lost terms to underflow.
fn is_held(sum: f64) -> bool {
    (TINY..f64::INFINITY).contains(&sum)
}

fn is_infinite(get: impl Fn(usize) -> f64) -> bool {
    get(MIN) == f64::NEG_INFINITY || get(MAX) == f64::INFINITY
}

impl<'a> Summary<'a> {
    pub(super) fn new(moments: &'a Moments, ddof: u32) -> Self {
        let Tally { plan, means, comoments, varies, cells, .. } = &moments.tally;
        let quantiles = if moments.quantiles.is_empty() && plan.has_quantiles() {
            moments.sketch.quantiles(*cells, plan).into()
        } else {
            Cow::from(&moments.quantiles)
        };
        let regression = Regression::new(plan, means, comoments, varies);
        Self { moments, planes: plan.planes(), ddof: ddof.into(), regression, quantiles }
    }

    pub fn moments(&self) -> &'a Moments {
        self.moments
    }

    /// Whether the runs are enough, and their parameters independent enough, for [`Statistic::Src`] and R2.
    pub fn has_fit(&self) -> bool {
        self.regression.has_fit()
    }

    /// Whether the parameter has the same value in every run.
    pub fn is_constant(&self, parameter: usize) -> bool {
        self.regression.is_constant(parameter)
    }

    /// Whether the cell's values are finite, but so large or so close that powers of their deviations are no doubles.
    #[inline]
    pub fn overflows(&self, cell: usize) -> bool {
        let get = self.planes_of(cell);
        let is_lost = !is_held(get(M2)) || (self.planes.higher_moments && !is_held(get(M4)));
        is_lost && get(MIN) < get(MAX) && !is_infinite(get)
    }

    /// The most by which any quantile's rank can be off, as a share of the runs. 0 for up to 128 runs.
    pub fn quantile_error(&self) -> f64 {
        let cells = if self.quantiles.is_empty() { 0 } else { self.moments.cells() };
        (0..cells).into_par_iter().map(|cell| self.quantile_error_in(cell)).reduce(|| 0.0, f64::max)
    }

    pub(super) fn quantile_error_in(&self, cell: usize) -> f64 {
        self.quantiles[(cell + 1) * (self.moments.plan().quantiles.len() + 1) - 1]
    }

    /// The largest difference between any statistic of any cell here and in `other`, which has the same cells and
    /// plan. Statistics with a unit are taken relative to the cell's largest value.
    pub fn difference(&self, other: &Self) -> f64 {
        let statistics = self.moments.plan().statistics();
        let of_cell = |cell| {
            let differ = |&statistic| self.difference_from(other.value(statistic, cell), statistic, cell);
            statistics.iter().map(differ).fold(0.0, f64::max)
        };
        (0..self.moments.cells()).into_par_iter().map(of_cell).reduce(|| 0.0, f64::max)
    }

    /// As [`Summary::difference`], for one statistic of one cell.
    pub(super) fn difference_from(&self, theirs: f64, statistic: Statistic, cell: usize) -> f64 {
        use Statistic::*;
        let ours = self.value(statistic, cell);
        if ours == theirs || (ours.is_nan() && theirs.is_nan()) {
            return 0.0;
        }
        let largest =
            [Min, Max].map(|end| finite(self.value(end, cell)).abs()).into_iter().fold(f64::NAN, f64::max);
        let difference = (ours - theirs).abs();
        let relative = match statistic {
            Mean | Std | Min | Max | Mu(_) | MuStar(_) | Sigma(_) => difference / largest,
            Quantile(_) => difference / largest.max(ours.abs()),
            Sum => difference / largest / self.planes_of(cell)(self.planes.weights()[0]),
            Variance => difference / largest / largest,
            _ => difference / ours.abs().max(1.0),
        };
        // `min` turns NaN, from a figure that only one side has, into infinity.
        relative.min(f64::INFINITY)
    }

    /// The statistic of every cell.
    pub fn values(&self, statistic: Statistic) -> Vec<f64> {
        (0..self.moments.cells()).into_par_iter().map(|cell| self.value(statistic, cell)).collect()
    }

    /// The same, into an array that has a place for each cell.
    pub fn write_values(&self, statistic: Statistic, values: &mut [f64]) {
        assert_eq!(values.len(), self.moments.cells());
        values.par_iter_mut().enumerate().for_each(|(cell, value)| *value = self.value(statistic, cell));
    }

    #[inline]
    fn planes_of(&self, cell: usize) -> impl Fn(usize) -> f64 + Copy {
        let words = &self.moments.words[self.planes.start_of(cell)..];
        |plane| Cell::get(words, plane)
    }

    /// The statistic of one cell. NaN also if the plan does not have it.
    #[inline]
    pub fn value(&self, statistic: Statistic, cell: usize) -> f64 {
        use Statistic::*;
        let (get, [weight, squared_weights]) = (self.planes_of(cell), self.planes.weights());
        let or_infinite = |sum: f64| match sum.is_finite() {
            false if is_infinite(get) => get(MIN) + get(MAX),
            _ => finite(sum),
        };
        match statistic {
            Count => get(COUNT),
            _ if get(COUNT) == 0.0 => f64::NAN,
            Sum => or_infinite(get(weight).mul_add(get(ORIGIN), get(SUM))),
            Mean => or_infinite(get(ORIGIN) + get(SUM) / get(weight)),
            Variance | Std if get(COUNT) <= self.ddof => f64::NAN,
            Variance | Std if is_held(get(M2)) => {
                let lost =
                    if self.ddof > 0.0 { self.ddof * (get(squared_weights) / get(weight)) } else { 0.0 };
                let variance = finite(get(M2) / (get(weight) - lost));
                if statistic == Std { variance.sqrt() } else { variance }
            }
            Variance | Std if get(MIN) == get(MAX) && !is_infinite(get) => 0.0,
            Min => get(MIN),
            Max => get(MAX),
            _ => self.optional_value(statistic, cell),
        }
    }

    /// A statistic that only some plans have, of a cell that has values.
    #[inline(never)]
    fn optional_value(&self, statistic: Statistic, cell: usize) -> f64 {
        use Statistic::*;
        let (planes, plan, get) = (self.planes, self.moments.plan(), self.planes_of(cell));
        let weight = planes.weights()[0];
        let varies = || is_held(get(M2));
        let has_shape = || planes.higher_moments && varies() && is_held(get(M4));
        let is_everywhere = || get(COUNT) == self.moments.runs() as f64 && !is_infinite(get);
        let is_factor =
            |factor| factor < planes.factors as usize && self.moments.groups() > 0 && is_everywhere();
        match statistic {
            Skewness if has_shape() => finite(get(M3) / get(M2) * (get(weight) / get(M2)).sqrt()),
            Kurtosis if has_shape() => finite(get(M4) / get(M2) * (get(weight) / get(M2)) - 3.0),
            Exceedance(i) if i < planes.thresholds as usize => get(planes.exceedances(i)) / get(weight),
            Quantile(i) if i < plan.quantiles.len() => self.quantiles[cell * (plan.quantiles.len() + 1) + i],
            Pearson(_) | CorrelationRatio(_) | Src(_) | R2
                if plan.parameters > 0 && varies() && is_everywhere() =>
            {
                let spread = get(M2).sqrt();
                let correlation = |i| self.regression.correlation(i, finite(get(planes.comoment(i))), spread);
                self.regression.value(statistic, plan, correlation)
            }
            SobolFirst(i) | SobolTotal(i) if plan.saltelli.is_some() && is_factor(i) && varies() => {
                let [count, sum, squares] = planes.pooled().map(get);
                let [changes, products, squared_changes] = planes.contrasts(i).map(get);
                // Half the pooled squares: the variance times the number of groups.
                let scale = finite((squares - sum * (sum / count)) / 2.0);
                let mean = get(planes.group_means()) / (count / 2.0);
                match statistic {
                    _ if scale <= count * f64::EPSILON * squares => f64::NAN,
                    SobolFirst(_) => finite((products - mean * changes) / scale),
                    _ => finite(squared_changes / 2.0 / scale),
                }
            }
            Mu(i) | MuStar(i) | Sigma(i) if is_factor(i) => {
                let [mean, squares, sizes] = planes.effects(i).map(get);
                let trajectories = self.moments.groups() as f64;
                let change = match statistic {
                    MuStar(_) => sizes / trajectories,
                    Mu(_) if plan.is_directed(i) => mean,
                    _ if plan.is_directed(i) && (varies() || get(MIN) == get(MAX)) => {
                        (squares / (trajectories - 1.0)).sqrt()
                    }
                    _ => f64::NAN,
                };
                finite(change / plan.morris.unwrap_or(f64::NAN))
            }
            _ => f64::NAN,
        }
    }
}

//! What is accumulated beyond count, sum, mean, variance, min and max.

use hotloop_device::stats::cell::Planes;
use serde::{Deserialize, Serialize};

use super::Statistic;

/// The optional statistics. Each adds to the memory of every cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The number of parameters that come with each run, for correlation and regression.
    pub parameters: usize,
    /// Set if runs come in the groups of a Saltelli design, for Sobol indices.
    pub saltelli: Option<Saltelli>,
    /// Skewness and kurtosis.
    pub higher_moments: bool,
    /// The share of runs above each of these values.
    pub thresholds: Vec<f64>,
}

/// The runs of one group of a Saltelli design with D parameters, in SALib's order.
///
/// ABi is run A with parameter i from run B, and BAi the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Saltelli {
    /// A, AB1 to ABD, B.
    FirstOrder,
    /// A, AB1 to ABD, BA1 to BAD, B.
    SecondOrder,
}

impl Saltelli {
    pub fn group_len(self, parameters: usize) -> usize {
        2 + parameters * if self == Self::FirstOrder { 1 } else { 2 }
    }

    /// Whether these are the parameters of one group's runs.
    pub fn is_group(self, runs: &[impl AsRef<[f64]>]) -> bool {
        let [a, crossed @ .., b] = runs else { return false };
        let (a, b) = (a.as_ref(), b.as_ref());
        let is_crossed = |(index, run): (usize, &[f64])| {
            let (base, donor) = if index < a.len() { (a, b) } else { (b, a) };
            (0..a.len())
                .map(|i| if i == index % a.len() { donor[i] } else { base[i] })
                .eq(run.iter().copied())
        };
        runs.len() == self.group_len(a.len())
            && b.len() == a.len()
            && crossed.iter().map(AsRef::as_ref).enumerate().all(is_crossed)
    }

    /// The design that these rows of parameters follow, if any.
    pub fn of(rows: &[Vec<f64>]) -> Option<Self> {
        let first = rows.first().filter(|first| first.len() > 1 && rows.iter().any(|row| row != *first))?;
        let fits =
            |design: &Self| rows.chunks(design.group_len(first.len())).all(|group| design.is_group(group));
        [Self::SecondOrder, Self::FirstOrder].into_iter().find(fits)
    }
}

impl Plan {
    /// The runs that are added together: a Saltelli group, or else one.
    pub fn group_len(&self) -> usize {
        self.saltelli.map_or(1, |design| design.group_len(self.parameters))
    }

    /// Every statistic that the plan gives.
    pub fn statistics(&self) -> Vec<Statistic> {
        use Statistic::*;
        let mut all = vec![Count, Sum, Mean, Variance, Std, Min, Max];
        if self.higher_moments {
            all.extend([Skewness, Kurtosis]);
        }
        all.extend((0..self.thresholds.len()).map(Exceedance));
        all.extend((0..self.parameters).flat_map(|parameter| [Pearson(parameter), Src(parameter)]));
        all.extend((self.parameters > 0).then_some(R2));
        if self.saltelli.is_some() {
            all.extend(
                (0..self.parameters).flat_map(|parameter| [SobolFirst(parameter), SobolTotal(parameter)]),
            );
        }
        all
    }

    pub(crate) fn planes(&self) -> Planes {
        Planes {
            thresholds: self.thresholds.len() as u32,
            parameters: self.parameters as u32,
            higher_moments: self.higher_moments,
            sobol: self.saltelli.is_some(),
        }
    }
}

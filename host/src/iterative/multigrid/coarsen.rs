//! Groups a level's rows into aggregates, and lays out the prolongator.

use hotloop_device::sparse::hierarchy::LUMPED;
use hotloop_device::sparse::scalars::quotient;
use rayon::prelude::*;

use crate::Result;
use crate::iterative::pattern::Pattern;

/// A coupling is strong if it reaches this share of its row's strongest.
const STRONG_SHARE: f64 = 0.25;
/// Below this share of the diagonal a coupling is never strong: smoothing alone settles such a row.
const FAINTEST: f64 = 1e-4;
/// The most aggregates that a row interpolates from, so that a dense row cannot fill the coarse matrix.
const MOST_SLOTS: usize = 24;
/// A row this long, and this many times the mean, joins no aggregate: products with it would take quadratic time.
const HUB_LENGTH: usize = 512;
const HUB_RATIO: usize = 16;
const ALONE: u32 = u32::MAX;

/// The strong couplings of a matrix, and the aggregates that they make.
pub struct Aggregates<'a> {
    pattern: &'a Pattern,
    /// For each entry: 0 if it is weak, else its share of the row's strongest, from 1 to 255.
    strengths: Vec<u8>,
    of_row: Vec<u32>,
    pub count: usize,
}

/// A prolongator's pattern, and the fields of its `Interpolation`.
pub struct Prolongator {
    pub pattern: Pattern,
    pub slots: Vec<u8>,
    pub own: Vec<u8>,
}

impl<'a> Aggregates<'a> {
    pub fn new(pattern: &'a Pattern, values: &[f64]) -> Self {
        let strengths = strengths(pattern, values);
        let mut this = Self { pattern, strengths, of_row: Vec::new(), count: 0 };
        let mut cores = vec![ALONE; pattern.rows()];
        for i in 0..pattern.rows() {
            let is_root = cores[i] == ALONE
                && this.strong(i).all(|(j, _)| cores[j] == ALONE)
                && this.strong(i).count() > 0;
            if is_root {
                this.strong(i).map(|(j, _)| j).chain([i]).for_each(|j| cores[j] = this.count as u32);
                this.count += 1;
            }
        }
        let nearest = |i| {
            this.strong(i).filter(|&(j, _)| cores[j] != ALONE).max_by_key(|&(j, strength)| (strength, !j))
        };
        let join =
            |i: usize| if cores[i] == ALONE { nearest(i).map_or(ALONE, |(j, _)| cores[j]) } else { cores[i] };
        this.of_row = (0..pattern.rows()).into_par_iter().with_min_len(4096).map(join).collect();
        if this.count == 1 {
            // The one coarse value of a singular system would be round-off, with nothing to tell it by.
            this.of_row.iter_mut().filter(|own| **own == 0).step_by(2).for_each(|own| *own = 1);
            this.count = 2;
        }
        this
    }

    /// The columns and strengths of a row's strong couplings.
    fn strong(&self, i: usize) -> impl Iterator<Item = (usize, u8)> + use<'_> {
        let entries = self.pattern.row(i).iter().zip(&self.strengths[self.pattern.span(i)]);
        entries.filter(|&(_, &strength)| strength > 0).map(|(&j, &strength)| (j as usize, strength))
    }

    /// A row interpolates from its own aggregate and, if `is_smoothed`, from those of its strong neighbours.
    pub fn prolongator(&self, is_smoothed: bool) -> Result<Prolongator> {
        let (rows, most) = (self.pattern.rows(), if is_smoothed { MOST_SLOTS } else { 1 });
        let pattern = Pattern::from_rows(rows, self.count, |i, row| {
            for j in [i].into_iter().chain(self.strong(i).map(|(j, _)| j)) {
                if self.of_row[j] != ALONE && row.count() < most {
                    row.insert(self.of_row[j]);
                }
            }
        })?;
        let slot = |i, j: usize| {
            pattern.row(i).iter().position(|&k| k == self.of_row[j]).map_or(LUMPED, |at| at as u8)
        };
        let mut slots = vec![LUMPED; self.pattern.nnz()];
        self.pattern.fill_rows(
            &mut slots,
            || (),
            |(), i, slots| {
                for (place, k) in
                    slots.iter_mut().zip(self.pattern.span(i)).filter(|&(_, k)| self.strengths[k] > 0)
                {
                    *place = slot(i, self.pattern.columns[k] as usize);
                }
            },
        );
        let own = (0..rows).into_par_iter().with_min_len(4096).map(|i| slot(i, i)).collect();
        Ok(Prolongator { pattern, slots, own })
    }
}

/// Couplings are compared after scaling the diagonal to one, so a face between water and air is weak from the
/// water's side too. Only those of the sign opposite to the diagonal count.
fn strengths(pattern: &Pattern, values: &[f64]) -> Vec<u8> {
    let longest = HUB_LENGTH.max(HUB_RATIO * pattern.nnz() / pattern.rows());
    let signed_root = |i| {
        let diagonal =
            pattern.find(i, i).filter(|_| pattern.span(i).len() <= longest).map_or(0.0, |at| values[at]);
        quotient(diagonal.signum(), diagonal.abs().sqrt()).unwrap_or(0.0)
    };
    let roots: Vec<f64> = (0..pattern.rows()).into_par_iter().with_min_len(4096).map(signed_root).collect();
    let mut strengths = vec![0; pattern.nnz()];
    pattern.fill_rows(
        &mut strengths,
        || (),
        |(), i, strengths| {
            let scaled =
                pattern.span(i).map(|k| -values[k] * roots[i] * roots[pattern.columns[k] as usize].abs());
            let strongest = scaled.clone().fold(FAINTEST, f64::max);
            let threshold = FAINTEST.max(STRONG_SHARE * strongest);
            for (strength, coupling) in strengths.iter_mut().zip(scaled) {
                *strength =
                    if coupling > threshold { (255.0 * (coupling.max(0.0) / strongest)) as u8 } else { 0 };
            }
        },
    );
    strengths
}

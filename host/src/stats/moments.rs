//! Accumulated moments on the host: what is saved, merged and summarised.

use hotloop_device::stats::cell::{self, TILE};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Plan, Summary};
use crate::{Error, Result};

const MAX_CELLS: usize = u32::MAX as usize;
const MAX_INPUTS: usize = 1000;

/// All that is known of an ensemble but its cells: their number, the plan, and the moments of the parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub(super) cells: usize,
    pub(super) plan: Plan,
    pub(super) runs: u64,
    means: Vec<f64>,
    /// Sums of products of deviations, row by row.
    pub(super) comoments: Vec<f64>,
}

impl Tally {
    pub(super) fn new(cells: usize, plan: Plan) -> Result<Self> {
        let refuse = |cause: String| Err(Error::Input(cause));
        if cells > MAX_CELLS {
            return refuse(format!("a run has {cells} cells, and the limit is {MAX_CELLS}"));
        }
        if plan.parameters.max(plan.thresholds.len()) > MAX_INPUTS {
            return refuse(format!("there may be at most {MAX_INPUTS} parameters, and as many thresholds"));
        }
        if !plan.thresholds.iter().all(|threshold| threshold.is_finite()) {
            return refuse("a threshold must be a finite number".into());
        }
        if plan.saltelli.is_some() && plan.parameters == 0 {
            return refuse("a Saltelli design needs parameters".into());
        }
        let (means, comoments) = (vec![0.0; plan.parameters], vec![0.0; plan.parameters.pow(2)]);
        Ok(Self { cells, plan, runs: 0, means, comoments })
    }

    /// The doubles that the cells take: whole tiles.
    pub(super) fn words(&self) -> usize {
        self.cells.next_multiple_of(TILE) * self.plan.planes().count()
    }

    /// Adds `runs` runs whose parameters have these means. Returns those less the earlier means.
    fn add(&mut self, runs: u64, means: &[f64]) -> Vec<f64> {
        let gaps: Vec<_> = means.iter().zip(&self.means).map(|(theirs, ours)| theirs - ours).collect();
        let share = runs as f64 / (self.runs + runs) as f64;
        for (i, gap) in gaps.iter().enumerate() {
            self.means[i] += gap * share;
            let row = &mut self.comoments[i * gaps.len()..];
            row.iter_mut().zip(&gaps).for_each(|(sum, other)| *sum += gap * other * share * self.runs as f64);
        }
        self.runs += runs;
        gaps
    }

    /// Counts a run, and returns the inputs of [`cell::update`] for it.
    pub(super) fn count(&mut self, parameters: &[f64]) -> Vec<f64> {
        [self.plan.thresholds.clone(), self.add(1, parameters)].concat()
    }
}

/// The moments of every cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Moments {
    pub(super) tally: Tally,
    pub(super) words: Vec<f64>,
}

impl Moments {
    /// Puts together what [`Moments::parts`] gave, as after a journey through a file or a network.
    pub fn from_parts(tally: Tally, words: Vec<f64>) -> Result<Self> {
        let empty = Tally::new(tally.cells, tally.plan.clone())?;
        let lengths = |tally: &Tally| (tally.means.len(), tally.comoments.len());
        if words.len() != empty.words() || lengths(&tally) != lengths(&empty) {
            return Err(Error::Input("the parts of the moments do not fit each other".into()));
        }
        Ok(Self { tally, words })
    }

    pub fn parts(&self) -> (&Tally, &[f64]) {
        (&self.tally, &self.words)
    }

    pub fn cells(&self) -> usize {
        self.tally.cells
    }

    pub fn runs(&self) -> u64 {
        self.tally.runs
    }

    pub fn plan(&self) -> &Plan {
        &self.tally.plan
    }

    /// Adds the runs of `other`. Merging the same parts in the same order gives the same bits.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if (self.cells(), self.plan()) != (other.cells(), other.plan()) {
            return Err(Error::Input("moments of different cells or statistics cannot be merged".into()));
        }
        if other.runs() == 0 {
            return Ok(());
        }
        let gaps = self.tally.add(other.runs(), &other.tally.means);
        self.tally
            .comoments
            .iter_mut()
            .zip(&other.tally.comoments)
            .for_each(|(ours, theirs)| *ours += theirs);
        let planes = self.plan().planes();
        let tile = TILE * planes.count();
        self.words.par_chunks_mut(tile).zip(other.words.par_chunks(tile)).for_each(|(ours, theirs)| {
            (0..TILE).for_each(|lane| cell::merge(&mut ours[lane..], &theirs[lane..], planes, &gaps));
        });
        Ok(())
    }

    /// The statistics. The variance divides by n - `ddof`.
    pub fn summary(&self, ddof: u32) -> Summary<'_> {
        Summary::new(self, ddof)
    }
}

//! Which ranks have how much of the work, and how long they have taken over it.

use super::Ranks;
use super::balance::{Balancer, Lap};
use super::partition::{Partition, weight_before};
use super::rows::RowBlock;
use crate::Result;

/// A period lasts this many iterations, or a quarter of those before it if that is more, unless rows move.
const SHORTEST_PERIOD: u32 = 32;

/// Some iterations with one split of the rows.
#[derive(Clone, Debug)]
pub struct Period {
    /// Counted over all solves.
    pub first_iteration: u32,
    /// What moving rows took just before, if any moved.
    pub seconds_moving: f64,
    pub lap: Lap,
}

/// The same on every rank.
pub struct Ledger {
    /// Each rank's part of the work.
    pub shares: Vec<f64>,
    /// The ranks that hold rows. No other holds any of a coarse level.
    pub workers: Vec<usize>,
    pub periods: Vec<Period>,
    pub balancer: Option<Box<dyn Balancer>>,
    /// What a move has just taken.
    pub seconds_moving: f64,
}

impl Ledger {
    pub fn new(ranks: &Ranks, a: &RowBlock, balancer: Option<Box<dyn Balancer>>) -> Result<Self> {
        let mut ledger = Self {
            shares: Vec::new(),
            workers: Vec::new(),
            periods: Vec::new(),
            balancer,
            seconds_moving: 0.0,
        };
        ledger.take_stock(ranks, a).map(|()| ledger)
    }

    pub fn take_stock(&mut self, ranks: &Ranks, a: &RowBlock) -> Result<()> {
        let weights = Partition::of_lengths(ranks.all(weight_before(&a.own, a.own.rows()))?);
        self.shares = weights.ranges().map(|own| own.len() as f64 / weights.total().max(1) as f64).collect();
        self.workers = (0..ranks.size()).filter(|&rank| !a.rows.of(rank).is_empty()).collect();
        Ok(())
    }

    /// Notes some iterations, with each rank's seconds of work and of work and waiting.
    pub fn note(&mut self, iterations: u32, seconds: &[[f64; 2]]) {
        let lap = Lap {
            iterations,
            shares: self.shares.clone(),
            seconds: self.workers.iter().map(|&rank| seconds[rank][1]).fold(0.0, f64::max),
            seconds_working: seconds.iter().map(|[working, _]| *working).collect(),
        };
        if let Some(balancer) = &mut self.balancer {
            balancer.note(&lap);
        }
        let seconds_moving = std::mem::take(&mut self.seconds_moving);
        let is_open = |last: &Period| last.lap.iterations < SHORTEST_PERIOD.max(last.first_iteration / 4);
        match self.periods.last_mut() {
            Some(last) if seconds_moving == 0.0 && is_open(last) => last.lap.extend(&lap),
            last => {
                let first_iteration = last.map_or(0, |last| last.first_iteration + last.lap.iterations);
                self.periods.push(Period { first_iteration, seconds_moving, lap });
            }
        }
    }
}

//! The preconditioner that chooses for itself. It counts iterations, never time, so that reruns agree.

use super::controls::Preconditioner;
use super::kernels::Vector;
use super::multigrid::{Coarsening, Multigrid};
use super::operator::Assembled;
use super::preconditioner::{Jacobi, Pace, Precondition};
use crate::report::Phases;
use crate::{Error, Result};

/// Jacobi's pace is judged over so many iterations.
const WINDOW: u32 = 16;
/// Multigrid takes over if a run would need more iterations than the first of these, and has more than the second left.
const MOST_ITERATIONS: [f64; 2] = [100.0, 40.0];
/// On an asymmetric matrix it may do harm. It has so many iterations to gain a digit.
const PATIENCE: u32 = 100;

/// Jacobi, until a run would take long; then multigrid, unless that fails.
pub struct Automatic<K: Coarsening> {
    state: State<K>,
    is_known_symmetric: bool,
}

enum State<K: Coarsening> {
    /// With the pace at each look of the present run.
    TryingJacobi(Vec<Pace>),
    Multigrid(Multigrid<K>),
    BackToJacobi,
}

impl<K: Coarsening> Automatic<K> {
    pub fn new(is_known_symmetric: bool) -> Self {
        Self { state: State::TryingJacobi(Vec::new()), is_known_symmetric }
    }
}

fn would_take_long(looks: &[Pace], now: Pace) -> bool {
    let Some(since) = now.iterations.checked_sub(WINDOW) else { return false };
    let before = looks.iter().rfind(|look| look.iterations <= since);
    let (iterations, decades) = before.map_or((0, 0.0), |look| (look.iterations, look.decades));
    let left = now.decades_left * f64::from(now.iterations - iterations) / (now.decades - decades).max(1e-6);
    let all = f64::from(now.iterations) + left;
    all > MOST_ITERATIONS[0] && left > MOST_ITERATIONS[1] || all > f64::from(now.max_iterations)
}

impl<K: Coarsening> Precondition<K, Assembled<K>> for Automatic<K> {
    fn apply(&mut self, k: &mut K, a: &Assembled<K>, r: &Vector<K>, z: &mut Vector<K>) -> Result<()> {
        match &mut self.state {
            State::Multigrid(multigrid) => multigrid.apply(k, a, r, z),
            _ => Jacobi.apply(k, a, r, z),
        }
    }

    fn kind(&self) -> Preconditioner {
        if matches!(self.state, State::Multigrid(_)) { Preconditioner::Amg } else { Preconditioner::Jacobi }
    }

    fn update(
        &mut self,
        k: &mut K,
        a: &Assembled<K>,
        was_failing: bool,
        seconds: &mut Phases,
    ) -> Result<bool> {
        let State::Multigrid(multigrid) = &mut self.state else { return Ok(false) };
        match multigrid.update(k, a, was_failing, seconds) {
            // Jacobi needs no more memory.
            Err(Error::Machine(_) | Error::Cuda { .. }) if K::SURVIVES_FAILURE => {
                self.give_way();
                Ok(true)
            }
            result => result,
        }
    }

    fn would_refresh(&self, k: &K) -> bool {
        matches!(&self.state, State::Multigrid(multigrid) if multigrid.would_refresh(k))
    }

    fn is_failing(&self, pace: Pace) -> bool {
        matches!(&self.state, State::Multigrid(multigrid) if multigrid.is_failing(pace))
    }

    fn is_hopeless(&mut self, pace: Pace) -> bool {
        match &mut self.state {
            State::TryingJacobi(looks) => {
                looks.push(pace);
                would_take_long(looks, pace)
            }
            State::Multigrid(multigrid) => {
                !multigrid.is_symmetric() && pace.iterations >= PATIENCE && pace.decades < 1.0
                    || multigrid.is_hopeless(pace)
            }
            State::BackToJacobi => false,
        }
    }

    fn is_on_trial(&self) -> bool {
        !matches!(self.state, State::BackToJacobi)
    }

    fn give_way(&mut self) {
        self.state = match self.state {
            State::TryingJacobi(_) => State::Multigrid(Multigrid::new(self.is_known_symmetric)),
            _ => State::BackToJacobi,
        };
    }

    fn note(&mut self, pace: Pace) {
        match &mut self.state {
            State::TryingJacobi(looks) => looks.clear(),
            State::Multigrid(multigrid) => multigrid.note(pace),
            State::BackToJacobi => {}
        }
    }

    fn follow_rows(&mut self, k: &mut K, a: &Assembled<K>) -> Result<()> {
        if let State::Multigrid(multigrid) = &mut self.state { multigrid.follow_rows(k, a) } else { Ok(()) }
    }

    fn coarse_sizes(&self) -> Vec<[usize; 2]> {
        if let State::Multigrid(multigrid) = &self.state { multigrid.coarse_sizes() } else { Vec::new() }
    }
}
